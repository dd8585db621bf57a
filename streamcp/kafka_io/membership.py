"""This replica's place in the consumer group.

kafka-python rejoins from inside `poll`, drops a join that ends between two polls, and tells its
listeners on a thread that may not block. So polling here never joins: it raises `Rebalancing`,
and the caller commits what it has and then joins, patiently, in one call.
"""

import itertools
import time
from collections.abc import Iterable
from typing import Any, NoReturn

from kafka import OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment

from streamcp.errors import BrokerError
from streamcp.kafka_io import clients
from streamcp.kafka_io.batches import Fetch, read_whole_batches

_DEFAULTS = {
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1000,
    "fetch_max_bytes": 6 * 2**20,
    "metadata_max_age_ms": 30_000,
}
_LONGEST_WAIT_MS = 3_600_000
_LOOKUP_SECONDS = 0.1


class Rebalancing(Exception):
    """The group is being rebalanced, and this member must join again."""


class _InTurn(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """The library's raises if members read different topics, as while a new config rolls out."""

    @classmethod
    def assign(cls, cluster: Any, members: Any) -> dict[str, Any]:
        reads = {member.member_id: member.metadata.topics for member in members}
        dealt: dict[str, dict[str, list[int]]] = {member: {} for member in sorted(reads)}
        turns = itertools.cycle(dealt)
        for topic in sorted(set().union(*reads.values())):
            for partition in sorted(cluster.partitions_for_topic(topic) or ()):
                taker = next(member for member in turns if topic in reads[member])
                dealt[taker].setdefault(topic, []).append(partition)
        return {
            member: ConsumerProtocolAssignment(cls.version, list(partitions.items()), b"")
            for member, partitions in dealt.items()
        }


class Member:
    def __init__(
        self, options: clients.Options, group: str, client_id: str, topics: Iterable[str]
    ) -> None:
        self.consumer = clients.consumer(
            {**_DEFAULTS, **options},
            group_id=group,
            client_id=client_id,
            # A position that retention has passed is reported, and never reset in silence.
            auto_offset_reset="none",
            partition_assignment_strategy=(_InTurn,),
            max_poll_records=100_000,
        )
        read_whole_batches(self.consumer)
        self._coordinator = self.consumer._coordinator
        self._join = self._coordinator.ensure_active_group
        self._coordinator.ensure_active_group = _refuse
        _pace_lookups(self._coordinator)
        self.consumer.subscribe(list(topics))

    @property
    def must_join(self) -> bool:
        return bool(self._coordinator.need_rejoin())

    def join(self) -> set[TopicPartition]:
        """Block until the group is stable, and return this member's partitions."""
        self.stay_alive()
        # The leader deals out only the partitions that it has heard of. The first refresh may be
        # one already in flight, from before the subscription.
        for _ in range(2):
            self._coordinator._net.run(self._coordinator._cluster.refresh_metadata)
        while self.must_join:
            self._join(timeout_ms=_LONGEST_WAIT_MS)
        return set(self.consumer.assignment())

    def stay_alive(self) -> None:
        """Counts as a poll, without which the library leaves after `max_poll_interval_ms`."""
        self._coordinator.poll_heartbeat()

    def topic_id(self, topic: str) -> object:
        """As the consumer last heard it; None if it has not."""
        return self._coordinator._cluster.topic_id(topic)

    def committed(self, partitions: Iterable[TopicPartition]) -> dict[Any, OffsetAndMetadata]:
        """The group's offsets, once no open transaction can still change them."""
        found = self._coordinator.fetch_committed_offsets(list(partitions), _LONGEST_WAIT_MS)
        return {partition: at for partition, at in found.items() if at.offset >= 0}

    @property
    def has_fetched(self) -> bool:
        """Whether a response is waiting for `poll`."""
        return bool(self.consumer._fetcher._completed_fetches)

    def poll(self, seconds: float) -> list[Fetch]:
        polled = self.consumer.poll(timeout_ms=max(0, round(1000 * seconds)))
        # The library asks for more only if it did not have to wait for this.
        if polled:
            self.consumer._fetcher.send_fetches()
        return [fetch for fetches in polled.values() for fetch in fetches]

    def lag(self, partition: TopicPartition, offset: int) -> int | None:
        """Offsets from there to the end, as of the last fetch; None before the first."""
        end = self.consumer.highwater(partition)
        return None if end is None else max(0, end - offset)

    def pause_only(self, partitions: set[TopicPartition]) -> None:
        paused = self.consumer.paused()
        self.consumer.pause(*partitions - paused)
        self.consumer.resume(*paused - partitions)

    def generation(self) -> Any:
        """What the broker fences a transaction's offsets by."""
        metadata = self.consumer.group_metadata()
        # The library leaves this at -1 once it has lost its place, and the broker lets -1 pass.
        if metadata.generation_id < 0:
            raise BrokerError("this replica lost its place in the consumer group")
        return metadata

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=2000)


def _pace_lookups(coordinator: Any) -> None:
    """Until Kafka replaces a dead coordinator it names that one, and the library asks again."""
    look_up, allowed_at = coordinator._send_group_coordinator_request, 0.0

    async def paced() -> Any:
        nonlocal allowed_at
        if (early := allowed_at - time.monotonic()) > 0:
            await coordinator._net.sleep(early)
        allowed_at = time.monotonic() + _LOOKUP_SECONDS
        return await look_up()

    coordinator._send_group_coordinator_request = paced


def _refuse(timeout_ms: float | None = None) -> NoReturn:
    raise Rebalancing
