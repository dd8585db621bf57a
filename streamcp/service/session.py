"""One session with Kafka: join the group, restore, then read, compute and commit in steps."""

import logging
import time
from collections.abc import Iterable
from functools import partial

from kafka import TopicPartition, errors
from kafka.admin import OffsetSpec

from streamcp.core.events import SECOND
from streamcp.errors import BrokerError
from streamcp.kafka_io.batches import Fetch
from streamcp.kafka_io.membership import Rebalancing
from streamcp.service.cluster import Cluster
from streamcp.service.commits import Step, commit
from streamcp.service.helper import Helper
from streamcp.service.intake import Intake
from streamcp.service.replica import Replica
from streamcp.service.takeover import take_over
from streamcp.service.ticks import Ticker
from streamcp.wire import samples

log = logging.getLogger(__name__)

# A transaction costs some milliseconds whatever it holds, so a step gathers work for a while.
_SHORTEST_STEP, _LONGEST_STEP, _IDLE_STEP = 0.05, 0.3, 1.0
# A step's rows are copied several times over, which is most of a replica's memory in a backlog.
_STEP_ROWS = 300_000
_COMMIT_SECONDS, _FETCH_WAIT = 60.0, 0.02
# The second stage goes first: the input waits while any shard is this many offsets behind.
_SHARD_BACKLOG = 48
# A smaller fetch that stops short of the end has met an open transaction.
_FULL_FETCH = 2**18


class Session:
    def __init__(self, replica: Replica, cluster: Cluster, helper: Helper) -> None:
        self._replica, self._cluster, self._member = replica, cluster, cluster.member
        self._helper = helper
        self._samples = replica.settings.topic("samples")
        self._intake = Intake([], [], cluster.shards, helper)
        self._ticker = Ticker(time.time_ns())
        self._committed: dict[TopicPartition, int] = {}
        # Transaction markers take up offsets too, so this runs ahead of a shard's own offset.
        self._fetched_to: dict[TopicPartition, int] = {}
        self._unapplied: list[Fetch] = []
        self._backlogged: set[TopicPartition] = set()
        """Input partitions that had more to give than their last fetch could carry."""
        self._had_backlog = False
        self._removals = 0

    def run(self) -> None:
        """Until the service stops or Kafka fails, each of which is raised."""
        cluster = self._cluster
        cluster.patiently(cluster.writer.open, "start transactions", _COMMIT_SECONDS)
        while True:
            self._join()
            while not self._member.must_join:
                cluster.interrupt()
                self._read()
                self._commit()
                if cluster.check():
                    self._replica.board.progressed()
                self._replica.show(self._lags(), at_once=self._backlog_has_ended())

    def _join(self) -> None:
        replica, cluster = self._replica, self._cluster
        replica.board.not_ready("joining the consumer group")
        assigned = cluster.join()
        replica.board.not_ready("restoring state")
        self._intake = take_over(replica, cluster, assigned, self._helper)
        self._ticker = Ticker(time.time_ns())
        self._committed, self._unapplied, self._backlogged = {}, [], set()
        self._fetched_to = {self._log_of(n): h.shard.next_offset for n, h in replica.held.items()}
        self._member.pause_only(cluster.held_back)
        for partition, offset in self._positions().items():
            self._member.consumer.seek(partition, offset)
        self._commit()
        while replica.unsaved:
            cluster.stay_alive()
            self._commit()
        replica.now_ready(len(self._intake.lanes))

    def _read(self) -> None:
        """Work on what arrives, for at least the shortest step and at most the longest."""
        started = time.monotonic()
        settling = any(pacer.settling for pacer in self._intake.pacers.values())
        took_rows = any(held.shard.took_rows for held in self._replica.held.values())
        unfinished = self._unapplied or self._positions() != self._committed
        soon = settling or took_rows or unfinished or self._replica.board.outdated
        until_tick = (self._ticker.next_due - time.time_ns()) / SECOND + 0.001
        wait_until = started + min(_SHORTEST_STEP if soon else _IDLE_STEP, until_tick)
        end = started + max(until_tick, _SHORTEST_STEP)
        # Long steps make the most of a transaction, and short ones get a threshold out soon.
        longest = _LONGEST_STEP if self._backlogged else _SHORTEST_STEP
        self._note_removals()
        self._apply()
        while time.monotonic() < end and self._take_input(wait_until - time.monotonic()):
            self._apply()
            wait_until = min(wait_until, started + _SHORTEST_STEP)
            end = min(end, time.monotonic() + longest)
        self._listen(time.time_ns())

    def _take_input(self, seconds: float) -> bool:
        """Read a piece of the input, or else fetch, waiting that long. False if nothing came."""
        if self._intake.rows >= _STEP_ROWS:
            return False
        lags = (self._member.lag(*at) or 0 for at in self._fetched_to.items())
        if max(lags, default=0) > _SHARD_BACKLOG:
            return self._fetch(seconds, set(self._intake.lanes))
        if self._backlogged:
            # Fetch and decode ahead, so that neither process waits.
            if self._member.has_fetched and self._backlogged - self._intake.stocked:
                self._fetch(0, self._intake.stocked)
            self._intake.share_out(time.time_ns())
        return self._intake.read_a_piece(time.time_ns()) or self._fetch(
            seconds, self._intake.stocked
        )

    def _fetch(self, seconds: float, paused: set[TopicPartition]) -> bool:
        self._member.pause_only(paused | self._cluster.held_back)
        try:
            fetches = self._member.poll(seconds)
        except Rebalancing:
            return False
        except errors.OffsetOutOfRangeError as error:
            self._step_over_gaps(error.args[0])
            return True
        for fetch in fetches:
            if fetch.topic_partition.topic == self._samples:
                self._unapplied.append(fetch)
            else:
                self._intake.add(fetch)
                left = self._member.lag(fetch.topic_partition, fetch.next_fetch_offset)
                self._backlogged.discard(fetch.topic_partition)
                if left and fetch.bytes_read >= _FULL_FETCH:
                    self._backlogged.add(fetch.topic_partition)
                    self._had_backlog = True
        self._listen(time.time_ns())
        return bool(fetches)

    def _apply(self) -> None:
        """The second stage."""
        fetches, self._unapplied = self._unapplied, []
        for fetch in fetches:
            self._fetched_to[fetch.topic_partition] = fetch.next_fetch_offset
            shard = self._replica.held[fetch.topic_partition.partition].shard
            for piece in fetch.pieces():
                for offset, value in zip(piece.offsets.tolist(), piece.values, strict=True):
                    shard.apply(offset, value)

    def _listen(self, now: int) -> None:
        self._note_caught_up()
        # Every shard is told of every partition's progress, so any one will do.
        held = next(iter(self._replica.held.values()), None)
        for pacer in self._intake.pacers.values():
            if held is None:
                pacer.hear_nothing(now)
            elif (known := held.shard.inputs.get(pacer.topic)) and known.topic_id == pacer.topic_id:
                pacer.hear(known.places.values(), now)

    def _commit(self) -> None:
        replica, now = self._replica, time.time_ns()
        step = Step(replica.settings, self._cluster.threshold_partition)
        self._note_caught_up()
        entries = self._intake.entries(now)
        tallies = {name: router.tally() for name, router in self._intake.routers.items()}
        reading = any(tally.accepted for tally in tallies.values())
        catching_up = reading and bool(self._backlogged)
        shards = [held.shard for held in replica.held.values()]
        for number, tick in self._ticker.ticks(shards, now, catching_up):
            entries[number].append(samples.encode_entry(tick))
        step.add_entries(entries, now)
        for tally in tallies.values():
            step.add_dead_letters(tally)
        for held in replica.snapshots_due():
            step.add_snapshot(held)
        unsaved = set(replica.unsaved)
        outputs = [held.shard.collect() for n, held in replica.held.items() if n not in unsaved]
        for output in outputs:
            step.add_output(output)
        positions = self._positions()
        for number in unsaved:
            del positions[self._log_of(number)]
        if positions and (step.records or positions != self._committed):
            self._write(step, positions)
            replica.committed(tallies, outputs, positions)

    def _write(self, step: Step, positions: dict[TopicPartition, int]) -> None:
        cluster, held = self._cluster, self._replica.held
        for p, offset in positions.items():
            is_shard = p.topic == self._samples
            note = held[p.partition].pointer if is_shard else cluster.inputs[p.topic][0]
            step.offsets[p] = offset, note
        cluster.check_topic_ids()
        work = partial(commit, step, cluster.writer, self._member.generation())
        hurry = self._replica.board.not_ready_because is None and bool(self._backlogged)
        until = time.monotonic() + _LONGEST_STEP

        def read_on() -> bool:
            # For the next step. Shards are left alone, so that they show only what is committed.
            return hurry and time.monotonic() < until and self._take_input(_FETCH_WAIT)

        cluster.patiently(work, "commit", _COMMIT_SECONDS, urgent=True, meanwhile=read_on)
        self._committed = positions
        for number in step.snapshots:
            _, held[number].pointer = step.offsets[self._log_of(number)]
        cluster.trim({p: positions[p] for p in map(self._log_of, step.snapshots)})

    def _backlog_has_ended(self) -> bool:
        """True once, when the engines have taken in the last of a backlog."""
        if self._backlogged or self._intake.unread or self._replica.waiting_rows:
            return False
        ended, self._had_backlog = self._had_backlog, False
        return ended

    def _note_caught_up(self) -> None:
        # What is known of a paused partition's end is out of date.
        paused = self._member.consumer.paused()
        for partition, lane in self._intake.lanes.items():
            at_end = self._member.lag(partition, lane.next_offset) == 0
            lane.caught_up = at_end and partition not in paused

    def _lags(self) -> Iterable[tuple[TopicPartition, int]]:
        positions = self._positions() | self._fetched_to
        return ((p, self._member.lag(p, offset) or 0) for p, offset in positions.items())

    def _positions(self) -> dict[TopicPartition, int]:
        shards = {self._log_of(n): held.shard.next_offset for n, held in self._replica.held.items()}
        return shards | {
            partition: lane.next_offset for partition, lane in self._intake.lanes.items()
        }

    def _log_of(self, shard: int) -> TopicPartition:
        return TopicPartition(self._samples, shard)

    def _note_removals(self) -> None:
        if self._removals != (removals := self._replica.directory.removals):
            self._removals = removals
            for router in self._intake.routers.values():
                router.forget_admissions()

    def _step_over_gaps(self, offsets: dict[TopicPartition, int]) -> None:
        first = self._cluster.offsets(list(offsets), OffsetSpec.EARLIEST)
        for partition, offset in offsets.items():
            if partition.topic == self._samples or offset >= first[partition]:
                raise BrokerError(f"{partition.topic} no longer has offset {offset}")
            self._replica.skipped(partition, offset, first[partition])
            self._member.consumer.seek(partition, first[partition])
            self._intake.lanes[partition].next_offset = first[partition]
