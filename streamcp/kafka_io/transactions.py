"""Writing a step's records and offsets, all or nothing."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition, errors

from streamcp.kafka_io import clients

# How long a crashed replica's open transaction can hide the records behind it.
_DEFAULTS = {"transaction_timeout_ms": 20_000, "retry_backoff_ms": 10, "max_block_ms": 30_000}


class Outgoing(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


def was_fenced(error: Exception) -> bool:
    """Whether the transactional id has a newer holder, or the transaction timed out."""
    # The library often passes such an error on only as text inside another.
    return "ProducerFenced" in str(error) or "InvalidProducerEpoch" in str(error)


class Writer:
    """Do not use one again after an error: the library would resend the aborted offsets."""

    def __init__(self, options: clients.Options, transactional_id: str) -> None:
        self._producer = clients.producer(
            {**_DEFAULTS, **options},
            transactional_id=transactional_id,
            # Nothing is urgent before the flush, and one request costs less than many.
            linger_ms=1000,
            batch_size=2**18,
            max_request_size=8 * 2**20,
        )
        self._producer._unregister_cleanup()
        self._closed = False

    def open(self) -> None:
        """Fence any earlier holder of the id, and abort what it left open."""
        self._producer.init_transactions()

    def begin(self) -> None:
        self._producer.begin_transaction()

    def write(self, records: Iterable[Outgoing]) -> list[Any]:
        """Send the records, and wait until each is stored. Returns their futures."""
        send = self._producer.send
        futures = [send(r.topic, r.value, r.key, r.headers, r.partition) for r in records]
        self._producer.flush()
        for future in futures:
            if future.failed():
                raise future.exception
        return futures

    def commit(self, offsets: Mapping[TopicPartition, tuple[int, str]], generation: Any) -> None:
        """The broker refuses offsets from an old generation, and with them the transaction."""
        noted = {p: OffsetAndMetadata(offset, note, -1) for p, (offset, note) in offsets.items()}
        manager = self._producer._transaction_manager
        self._wait(manager.send_offsets_to_transaction(noted, generation))
        self._wait(manager.begin_commit())

    def close(self) -> None:
        self._closed = True
        clients.discard(self._producer)

    def _wait(self, request: Any) -> None:
        """The producer's own methods wait for a dead broker for ever, even once it is closed."""
        self._producer._sender.wakeup()
        while not request.wait(timeout_ms=500):
            if self._closed:
                raise errors.Cancelled
