"""Sends events from a bounded buffer, on a thread of its own."""

import contextlib
import logging
import math
import threading
import time
from collections import deque
from typing import Any

from kafka import KafkaProducer, errors

from streamcp.errors import BrokerError, InputError, StreamcpError
from streamcp.kafka_io import clients
from streamcp.kafka_io.failures import explained, retry_seconds

log = logging.getLogger(__name__)

MESSAGE_BYTES = 512 * 1024
"""Half of what a broker takes by default."""
_MESSAGES_IN_FLIGHT = 4
_LINGER_SECONDS = 0.02
_WARN_EVERY_SECONDS = 60.0
# Labels are rare and dear, so unlabelled scores may not crowd them out during an outage.
_UNLABELLED_SHARE = 0.75
_PRODUCER = {
    "compression_type": "lz4",
    "max_block_ms": 5000,
    # Only the producer that first sent a message can repeat it without making a duplicate.
    "delivery_timeout_ms": 3_600_000,
}


class Reporter:
    """Each event ends up counted as sent or as dropped, and is never sent twice."""

    def __init__(
        self, options: clients.Options, topic: str, buffer_bytes: int, message_bytes: int
    ) -> None:
        self.error: StreamcpError | None = None
        self._options = {**_PRODUCER, **options}
        self._topic = topic
        self._buffer_bytes = buffer_bytes
        self._message_bytes = min(message_bytes, MESSAGE_BYTES)
        self._waiting: deque[bytes] = deque()
        self._held_bytes = 0
        self._accepted = self._sent = self._failed = self._refused = 0
        self._warned_at = -math.inf
        self._changed = threading.Condition(threading.Lock())
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamcp-reporter", daemon=True)

    def add(self, event: bytes, labelled: bool) -> bool:
        """Queue an event, or drop it and return False if the buffer is full."""
        if len(event) + 2 > self._message_bytes:
            raise InputError(f"the event has {len(event)} bytes; the most is {self._message_bytes}")
        room = self._buffer_bytes * (1 if labelled else _UNLABELLED_SHARE)
        with self._changed:
            if self._closed.is_set():
                raise StreamcpError("the client is closed")
            if self._held_bytes + len(event) <= room:
                # Started late, so that a client that only reads needs no right to write.
                if not self._accepted:
                    self._thread.start()
                if not self._waiting:
                    self._changed.notify_all()
                self._waiting.append(event)
                self._held_bytes += len(event)
                self._accepted += 1
                return True
            self._refused += 1
        if (now := time.monotonic()) - self._warned_at > _WARN_EVERY_SECONDS:
            self._warned_at = now
            log.warning("the buffer for %s is full; %d reports dropped", self._topic, self._refused)
        return False

    def counts(self) -> tuple[int, int, int]:
        """Events sent, pending and dropped."""
        with self._changed:
            pending = self._accepted - self._sent - self._failed
            return self._sent, pending, self._failed + self._refused

    def flush(self, timeout: float | None) -> bool:
        """Wait for what is queued now. True if Kafka acknowledged all of it in time."""
        with self._changed:
            goal, failed = self._accepted, self._failed
            settled = self._changed.wait_for(lambda: self._sent + self._failed >= goal, timeout)
            return settled and self._failed == failed

    def close(self, timeout: float | None) -> bool:
        """Flush and stop. What is still pending then counts as dropped."""
        delivered = self.flush(timeout)
        with self._changed:
            self._closed.set()
            left = self._accepted - self._sent - self._failed
            self._failed += left
            self._waiting.clear()
            self._changed.notify_all()
        if left:
            log.warning("closed with %d reports not delivered to %s", left, self._topic)
        elif self._thread.is_alive():
            self._thread.join(1)
        return delivered and not left

    def _run(self) -> None:
        failures = 0
        while not self._closed.is_set():
            try:
                producer = clients.producer(self._options)
                try:
                    # Its exit hook would run before our last flush, and in forked children too.
                    producer._unregister_cleanup()
                    self._find_topic(producer)
                    while messages := self._take():
                        self._deliver(producer, messages)
                        self.error, failures = None, 0
                finally:
                    clients.discard(producer)
            except Exception as error:
                known = error if isinstance(error, StreamcpError) else BrokerError(repr(error))
                if self.error is None and not self._closed.is_set():
                    log.warning("%s; buffering reports and trying again", known)
                self.error = known
                self._closed.wait(retry_seconds(known, failures))
                failures += 1

    def _find_topic(self, producer: KafkaProducer) -> None:
        with explained(f"write to {self._topic}"):
            try:
                producer.partitions_for(self._topic)
            except (errors.KafkaTimeoutError, errors.UnknownTopicOrPartitionError):
                raise BrokerError(f"cannot find the topic {self._topic}; does it exist?") from None

    def _take(self) -> list[list[bytes]]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed.is_set())
        if self._held_bytes < self._message_bytes:
            self._closed.wait(_LINGER_SECONDS)
        messages: list[list[bytes]] = []
        while len(messages) < _MESSAGES_IN_FLIGHT and (events := self._take_message()):
            messages.append(events)
        return messages

    def _take_message(self) -> list[bytes]:
        events: list[bytes] = []
        room = self._message_bytes - 1
        with self._changed:
            while self._waiting and (room := room - len(self._waiting[0]) - 1) >= 0:
                events.append(self._waiting.popleft())
        return events

    def _deliver(self, producer: KafkaProducer, messages: list[list[bytes]]) -> None:
        futures: list[Any] = []
        try:
            with explained(f"write to {self._topic}"):
                for events in messages:
                    futures.append(producer.send(self._topic, b"[%b]" % b",".join(events)))
                for future in futures:
                    self._await(future)
                for future in futures:
                    if future.failed():
                        raise future.exception
        finally:
            sent = sum(len(m) for m, f in zip(messages, futures, strict=False) if f.succeeded())
            self._settle(messages, sent)

    def _await(self, future: Any) -> None:
        while not future.is_done and not self._closed.is_set():
            with contextlib.suppress(errors.KafkaError):
                future.get(timeout=0.5)

    def _settle(self, messages: list[list[bytes]], sent: int) -> None:
        failed = sum(map(len, messages)) - sent
        size = sum(sum(map(len, events)) for events in messages)
        with self._changed:
            if self._closed.is_set():
                return
            self._sent += sent
            # Kafka may have stored a message that it did not acknowledge, so none is sent again.
            self._failed += failed
            self._held_bytes -= size
            self._changed.notify_all()
        if failed:
            log.warning("%d reports were not acknowledged by %s: dropped", failed, self._topic)
