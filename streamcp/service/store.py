"""Bringing a shard back from Kafka: its last snapshot, and then the samples since."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition
from kafka.admin import OffsetSpec

from streamcp.config.settings import Settings
from streamcp.kafka_io import clients
from streamcp.kafka_io.committed import read_to_end
from streamcp.service.shard import Shard
from streamcp.wire import snapshots

log = logging.getLogger(__name__)

_FETCH = {"fetch_max_wait_ms": 5, "fetch_min_bytes": 1, "max_partition_fetch_bytes": 4 * 2**20}


@dataclass
class Held:
    """A shard, and what Kafka has of it."""

    shard: Shard
    committed: int | None = None
    """The offset in the samples topic up to which its output has been published."""
    pointer: str = ""
    """Where its snapshot starts in the state topic. It is committed along with that offset."""
    chunks: int = 0

    def matches(self, at: OffsetAndMetadata | None) -> bool:
        """Whether it is what a restore would give."""
        return at is not None and (at.offset, at.metadata) == (self.shard.next_offset, self.pointer)


class Store:
    """`on_skip(partition, start, end)` hears of samples that are gone. `check` may interrupt."""

    def __init__(
        self,
        settings: Settings,
        admin: KafkaAdminClient,
        shards: int,
        on_skip: Callable[[TopicPartition, int, int], None],
        check: Callable[[], None],
    ) -> None:
        self._settings, self._admin, self._shards = settings, admin, shards
        self._on_skip, self._check = on_skip, check

    def restore(self, wanted: dict[int, OffsetAndMetadata | None]) -> dict[int, Held]:
        """Each shard as of its committed offset or, if that has expired, as of the log's end."""
        if not wanted:
            return {}
        logs = {n: TopicPartition(self._settings.topic("samples"), n) for n in wanted}
        states = {n: TopicPartition(self._settings.topic("state"), n) for n in wanted}
        partitions = [*logs.values(), *states.values()]
        first, end = (
            self._admin.list_partition_offsets(dict.fromkeys(partitions, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        restored = {}
        with closing(clients.consumer(self._settings.kafka.options(), **_FETCH)) as consumer:

            def records(partition: TopicPartition, start: int, stop: int | None = None):  # type: ignore[no-untyped-def]
                if start < (end[partition].offset if stop is None else stop):
                    yield from read_to_end(consumer, self._admin, {partition: start})

            for n, at in wanted.items():
                pointer = at.metadata if at and at.metadata.isdecimal() else ""
                start = int(pointer) if pointer and int(pointer) < end[states[n]].offset else 0
                chunks = {}
                for record in records(states[n], max(start, first[states[n]].offset)):
                    self._check()
                    chunks[record.key] = record.value
                held = self._from_chunks(n, {k: v for k, v in chunks.items() if v is not None}, at)
                shard, oldest = held.shard, first[logs[n]].offset
                if shard.next_offset < oldest:
                    self._on_skip(logs[n], shard.next_offset, oldest)
                    shard.next_offset, shard.must_snapshot = oldest, True
                if shard.next_offset > end[logs[n]].offset:
                    log.error(
                        "the samples of shard %d were deleted; it goes on from its snapshot", n
                    )
                    shard.next_offset, shard.must_snapshot, held.committed = oldest, True, None
                elif held.chunks:
                    stop = at.offset if at else None
                    for record in records(logs[n], shard.next_offset, stop):
                        self._check()
                        if stop is None or record.offset < stop:
                            shard.apply(record.offset, record.value or b"", replaying=True)
                        if stop is not None and record.offset + 1 >= stop:
                            break
                # With no offset to say what was published, every threshold is published again.
                if held.committed is not None:
                    shard.skip_output()
                held.pointer = pointer
                restored[n] = held
        return restored

    def _from_chunks(
        self, n: int, chunks: dict[bytes, bytes], at: OffsetAndMetadata | None
    ) -> Held:
        if chunks:
            shard = Shard(n, self._shards, snapshots.decode(chunks))
            shard.must_snapshot = at is None
            return Held(shard, at.offset if at else None, chunks=len(chunks))
        if at:
            log.error("the snapshot of shard %d is gone; it is rebuilt from the samples left", n)
        return Held(Shard(n, self._shards))
