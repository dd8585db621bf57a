"""Following the thresholds topic from a background thread."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, Self

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from streamcp.core.results import Threshold
from streamcp.errors import BrokerError, StreamcpError
from streamcp.kafka_io import clients
from streamcp.kafka_io.committed import read_to_end
from streamcp.kafka_io.failures import explained, retry_seconds
from streamcp.wire import thresholds

log = logging.getLogger(__name__)

Key = tuple[str, str]
"""A monitor and a group."""
OnChange = Callable[[str, str, Threshold | None], None]

_SCHEMA = 1
_POLL_MS = 1000
_CHECK_SECONDS = 3.0


def describe_topic(admin: KafkaAdminClient, topic: str) -> tuple[object, list[TopicPartition]]:
    """A topic's id, which changes when it is made anew, and its partitions."""
    with explained(f"read {topic}"):
        [found] = admin.describe_topics([topic])
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            raise BrokerError(f"the topic {topic} does not exist; `streamcp run` creates it")
        if error is not errors.NoError:
            raise error()
    indexes = sorted(partition["partition_index"] for partition in found["partitions"])
    return found.get("topic_id"), [TopicPartition(topic, index) for index in indexes]


def latest_thresholds(
    records: Iterable[ConsumerRecord], monitor: str | None = None
) -> tuple[dict[Key, Threshold | None], int]:
    """Each group's last threshold, None for a tombstone; and how many records were unreadable."""
    latest: dict[Key, Threshold | None] = {}
    unreadable = 0
    prefix = b"" if monitor is None else thresholds.key_for(monitor, "")
    for record in records:
        if not (record.key or b"").startswith(prefix):
            continue
        try:
            key = thresholds.split_key(record.key or b"")
            found = None if record.value is None else thresholds.decode(record.value)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            unreadable += 1
            continue
        if found is None or (found.schema == _SCHEMA and (found.monitor, found.group) == key):
            latest[key] = found
        else:
            unreadable += 1
    return latest, unreadable


class ThresholdFollower:
    """Calls `on_change(monitor, group, threshold)` from its own thread; None means removed.

    Thresholds outlast an outage and the loss of the topic. After either, the whole topic is read
    before any change is passed on, so a threshold that has been replaced never comes back.
    """

    def __init__(
        self, options: clients.Options, topic: str, on_change: OnChange, monitor: str | None = None
    ) -> None:
        clients.check_names(options)
        self.topic = topic
        self.error: StreamcpError | None = None
        """Why the topic is not being followed right now."""
        self.skipped = 0
        """Records that were not thresholds, or were of a newer schema."""
        self._options = {"request_timeout_ms": 10_000, "fetch_max_wait_ms": 2000, **options}
        self._on_change = on_change
        self._monitor = monitor
        self._known: dict[Key, tuple[object, Threshold]] = {}
        self._failures = 0
        self._synced = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamcp-follower", daemon=True)

    def start(self) -> Self:
        """Start following. This neither blocks nor needs the broker to be up."""
        self._thread.start()
        return self

    def successor(self) -> "ThresholdFollower":
        """A follower, not yet started, that goes on from what this one knows: for after a fork."""
        follower = ThresholdFollower(self._options, self.topic, self._on_change, self._monitor)
        follower._known = self._known.copy()
        follower.error = self.error
        if self._synced.is_set():
            follower._synced.set()
        return follower

    def wait_synced(self, timeout: float | None = None) -> bool:
        """Whether the topic has been read to its end once, waiting up to `timeout` seconds."""
        return self._synced.wait(timeout)

    def close(self, timeout: float = 2.0) -> None:
        """Stop. A thread that is waiting on a silent broker ends by itself soon after."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(clients.admin(self._options)) as admin:
                    described = describe_topic(admin, self.topic)
                    with closing(self._consumer()) as consumer:
                        self._follow(consumer, admin, described)
            except StreamcpError as error:
                self._pause(error)
            except Exception as error:
                # Whatever went wrong, ending here would freeze every threshold for good.
                self._pause(BrokerError(f"cannot read {self.topic}: {error!r}"))

    def _consumer(self) -> KafkaConsumer:
        # A reset in mid-stream would replay old thresholds one by one; an error starts afresh.
        return clients.consumer(self._options, auto_offset_reset="none", fetch_min_bytes=1)

    def _follow(
        self, consumer: KafkaConsumer, admin: KafkaAdminClient, described: tuple[object, Any]
    ) -> None:
        topic_id, partitions = described
        # Not past an open transaction: a crashed service must not hold up a scorer's start.
        latest = self._read(read_to_end(consumer, admin, partitions, isolation="read_committed"))
        # What this very topic no longer has was removed, and its tombstone compacted away.
        gone = [key for key, (source, _) in self._known.items() if source == topic_id]
        self._apply(dict.fromkeys(gone) | latest, topic_id)
        if self.error:
            log.info("following %s again", self.topic)
        self.error, self._failures = None, 0
        self._synced.set()
        # Asking about the topic also shows a dead broker, which polling never does.
        while describe_topic(admin, self.topic) == described:
            check_at = time.monotonic() + _CHECK_SECONDS
            while time.monotonic() < check_at:
                if self._closing.is_set():
                    return
                with explained(f"read {self.topic}"):
                    polled = consumer.poll(timeout_ms=_POLL_MS)
                for records in polled.values():
                    self._apply(self._read(records), topic_id)

    def _read(self, records: Iterable[ConsumerRecord]) -> dict[Key, Threshold | None]:
        latest, unreadable = latest_thresholds(records, self._monitor)
        if unreadable and not self.skipped:
            log.warning("skipping records on %s that this version cannot read", self.topic)
        self.skipped += unreadable
        return latest

    def _apply(self, latest: dict[Key, Threshold | None], topic_id: object) -> None:
        for key, threshold in latest.items():
            _, before = self._known.get(key, (None, None))
            if threshold != before and not self._closing.is_set():
                try:
                    self._on_change(*key, threshold)
                except Exception:
                    log.exception("cannot take in the threshold of %r", key)
            # Only now, so that a fork in between repeats the change and cannot lose it.
            if threshold is None:
                self._known.pop(key, None)
            else:
                self._known[key] = topic_id, threshold

    def _pause(self, error: StreamcpError) -> None:
        if self.error is None and not self._closing.is_set():
            log.warning("%s; keeping the last thresholds and trying again", error)
        self.error = error
        self._closing.wait(retry_seconds(error, self._failures))
        self._failures += 1
