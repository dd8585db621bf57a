"""The first stage: this replica's input partitions, read level with each other into shards."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from kafka import TopicPartition

from streamcp.kafka_io.batches import Fetch, Piece
from streamcp.service.pacing import Lane, Pacer
from streamcp.service.routing import Router
from streamcp.wire import samples


class Intake:
    def __init__(self, pacers: Iterable[Pacer], routers: Iterable[Router], shards: int) -> None:
        self.pacers = {pacer.topic: pacer for pacer in pacers}
        self.routers = list(routers)
        self.lanes: Mapping[TopicPartition, Lane] = {
            TopicPartition(topic, partition): lane
            for topic, pacer in self.pacers.items()
            for partition, lane in pacer.lanes.items()
        }
        self._shards = shards
        # The pieces not yet read, and the offset at which they end.
        self._fetched: dict[TopicPartition, tuple[Iterator[Piece], int]] = {}

    @property
    def unread(self) -> set[TopicPartition]:
        """The partitions that have been fetched further than they have been read."""
        return set(self._fetched)

    def add(self, fetch: Fetch) -> None:
        earlier, _ = self._fetched.get(fetch.topic_partition, (iter(()), 0))
        self._fetched[fetch.topic_partition] = (
            chain(earlier, fetch.pieces()),
            fetch.next_fetch_offset,
        )
        self.lanes[fetch.topic_partition].caught_up = False

    def read_a_piece(self, now: int) -> bool:
        """Read on in the partition that is furthest behind. False if none can be read now."""
        ahead = {
            TopicPartition(topic, partition)
            for topic, pacer in self.pacers.items()
            for partition in pacer.ahead(now)
        }
        if not (readable := self._fetched.keys() - ahead):
            return False
        partition = min(readable, key=lambda each: (self.lanes[each].newest, each))
        pieces, end = self._fetched[partition]
        piece, newest = next(pieces), self.lanes[partition].newest
        if piece.next_offset == end:
            del self._fetched[partition]
        routers = [router for router in self.routers if router.topic == partition.topic]
        taken = [router.take(piece, partition.partition, newest, now) for router in routers]
        newest, rows = map(max, zip(*taken, strict=True))
        self.pacers[partition.topic].read(partition.partition, piece.next_offset, newest, rows, now)
        return True

    def entries(self, now: int) -> defaultdict[int, list[bytes]]:
        """Hand over, by shard, the rows read so far and then the progress that covers them."""
        entries = defaultdict(list)
        for router in self.routers:
            for shard, entry in router.entries():
                entries[shard].append(entry)
        for pacer in self.pacers.values():
            if progress := pacer.progress(now):
                encoded = samples.encode_entry(progress)
                for shard in range(self._shards):
                    entries[shard].append(encoded)
        return entries
