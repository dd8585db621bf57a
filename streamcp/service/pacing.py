"""How far each partition of an input topic has been read, and which to read next. No I/O."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from streamcp.core import merge
from streamcp.core.events import SECOND
from streamcp.wire.samples import Place, Progress

# Time for a record that is on its way to one partition to arrive, after another shows a newer one.
SETTLE = SECOND // 10


@dataclass
class Lane:
    """One input partition that this replica reads."""

    next_offset: int
    moved_at: int
    newest: int = merge.NO_BOUND
    bound: int = merge.NO_BOUND
    caught_up: bool = False
    reported: Place | None = None
    reads: deque[tuple[int, int]] = field(default_factory=deque)
    """The newest key and the rows of each read that may still be waiting in a shard."""
    rows_ahead: int = 0


class Pacer:
    """Keeps partitions level in event time, so that few rows wait to be merged."""

    def __init__(
        self, topic: str, topic_id: str, partitions: int, offsets: Mapping[int, int], now: int
    ) -> None:
        self.topic, self.topic_id, self._partitions = topic, topic_id, partitions
        self.lanes = {partition: Lane(offset, now) for partition, offset in offsets.items()}
        self._others = {p: (merge.NO_BOUND, now) for p in range(partitions) if p not in offsets}
        self._seen: deque[tuple[int, int]] = deque()
        self._highest = self._settled = merge.NO_BOUND

    @property
    def settling(self) -> bool:
        return bool(self._seen)

    def read(self, partition: int, next_offset: int, newest: int, rows: int, now: int) -> None:
        lane = self.lanes[partition]
        lane.next_offset, lane.newest = next_offset, newest
        lane.bound, lane.moved_at = max(lane.bound, newest), now
        lane.reads.append((newest, rows))
        lane.rows_ahead += rows
        self._see(newest, now)

    def hear(self, places: Iterable[Place], now: int) -> None:
        """Take in what a shard has been told, by other replicas or by an earlier run."""
        for place in places:
            self._see(place.newest, now)
            if place.bound > self._others.get(place.partition, (place.bound,))[0]:
                self._others[place.partition] = place.bound, now

    def hear_nothing(self, now: int) -> None:
        """For a replica with no shard, and so no news. No key is later than the clock."""
        self._others = {}
        self._settled = max(self._settled, now // SECOND * SECOND - SECOND)

    def ahead(self, now: int) -> set[int]:
        """The partitions to leave alone until the rest catch up."""
        lanes = [(lane.bound, lane.moved_at) for lane in self.lanes.values() if not lane.caught_up]
        awaited = [
            b for b, moved in (*lanes, *self._others.values()) if now - moved < merge.PATIENCE
        ]
        least = min(awaited, default=-merge.NO_BOUND)
        # The last quarter is for the read that takes a partition past its share.
        most = merge.most_waiting(self._partitions) // self._partitions * 3 // 4
        for lane in self.lanes.values():
            while lane.reads and lane.reads[0][0] <= least:
                lane.rows_ahead -= lane.reads.popleft()[1]
        return {partition for partition, lane in self.lanes.items() if lane.rows_ahead > most}

    def progress(self, now: int) -> Progress | None:
        """What the shards have not been told yet."""
        while self._seen and self._seen[0][0] <= now - SETTLE:
            self._settled = max(self._settled, self._seen.popleft()[1])
        places = []
        for partition, lane in self.lanes.items():
            if lane.caught_up:
                # With nothing left to read, it has nothing older than what others have shown.
                lane.bound, lane.moved_at = max(lane.bound, self._settled + 1), now
            place = Place(partition, lane.next_offset, lane.newest, lane.bound)
            if place != lane.reported:
                places.append(place)
                lane.reported = place
        return Progress(self.topic, self.topic_id, self._partitions, places) if places else None

    def _see(self, key: int, now: int) -> None:
        if key > self._highest:
            self._highest = key
            self._seen.append((now, key))
