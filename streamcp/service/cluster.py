"""The connections of one session with Kafka. Any error ends the session, and all are remade."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from typing import TypeVar

from kafka import TopicPartition, errors
from kafka.admin import OffsetSpec

from streamcp.config.settings import Settings
from streamcp.errors import BrokerError
from streamcp.kafka_io import clients, topics
from streamcp.kafka_io.follower import describe_topic
from streamcp.kafka_io.membership import Member
from streamcp.kafka_io.transactions import Writer

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_CHECK_SECONDS = 3.0
_MONITORS_MARK = "-monitors-"


class Stopping(Exception):
    """The service was asked to stop while it had nothing to commit."""


class Cluster:
    """`shards` is given only for the embedded broker, which cannot create or trim topics."""

    def __init__(
        self,
        settings: Settings,
        transactional_id: str,
        stopping: threading.Event,
        shards: int | None,
        stack: ExitStack,
    ) -> None:
        options = settings.kafka.options()
        self.embedded = shards is not None
        self._settings, self._stopping = settings, stopping
        self._may_trim = not self.embedded
        self._checked_at = time.monotonic()
        patient = {"request_timeout_ms": 10_000, **options}
        self.admin = stack.enter_context(closing(clients.admin(patient)))
        names = list(topics.input_partitions(self.admin, self._input_names()))
        self.shards = shards or topics.ensure_topics(self.admin, settings)
        self.inputs = self._describe_inputs()
        """The id and the number of partitions of each input topic."""
        _, listed = describe_topic(self.admin, settings.topic("thresholds"))
        self.threshold_partition = 0 if len(listed) == 1 else None
        client_id = options.get("client_id", "streamcp") + _MONITORS_MARK + self._monitor_marks()
        if not self.embedded:
            self._refuse_strangers()
        self.writer = stack.enter_context(closing(Writer(options, transactional_id)))
        member = Member(options, settings.name, client_id, [*names, settings.topic("samples")])
        self.member = stack.enter_context(closing(member))

    def check(self) -> bool:
        """Every few seconds, prove that the broker is there; polling would never say otherwise."""
        if time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return False
        if self._describe_inputs() != self.inputs:
            raise BrokerError("an input topic was made anew, or given more partitions")
        self._checked_at = time.monotonic()
        return True

    def interrupt(self) -> None:
        if self._stopping.is_set():
            raise Stopping

    def patiently(
        self, call: Callable[[], Result], doing: str, seconds: float, *, urgent: bool = False
    ) -> Result:
        """Bound a call that could block for ever. An `urgent` one outlasts a request to stop."""
        future: Future[Result] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, name="streamcp-call", daemon=True).start()
        deadline = time.monotonic() + seconds
        while not wait([future], 0.5).done:
            if not urgent:
                self.interrupt()
            self.check()
            if time.monotonic() > deadline:
                raise BrokerError(f"cannot {doing}: Kafka did not answer in {seconds:g} s")
        return future.result()

    def offsets(
        self, partitions: list[TopicPartition], spec: OffsetSpec
    ) -> dict[TopicPartition, int]:
        found = (
            self.admin.list_partition_offsets(dict.fromkeys(partitions, spec)) if partitions else {}
        )
        return {partition: at.offset for partition, at in found.items()}

    def trim(self, offsets: dict[TopicPartition, int]) -> None:
        """Delete the samples that a committed snapshot holds. Failing to costs only disk."""
        offsets = {partition: offset for partition, offset in offsets.items() if offset}
        if not offsets or not self._may_trim:
            return
        try:
            self.admin.delete_records(offsets)
        except errors.KafkaError as error:
            self._may_trim = not isinstance(error, errors.AuthorizationError)
            log.warning("cannot trim %s, so it grows: %s", self._settings.topic("samples"), error)

    def _input_names(self) -> list[str]:
        return sorted({monitor.input.topic for monitor in self._settings.monitors.values()})

    def _describe_inputs(self) -> dict[str, tuple[str, int]]:
        described = {name: describe_topic(self.admin, name) for name in self._input_names()}
        return {name: (str(id_), len(listed)) for name, (id_, listed) in described.items()}

    def _monitor_marks(self) -> str:
        names = self._settings.monitors
        return ".".join(sorted(hashlib.sha256(n.encode()).hexdigest()[:6] for n in names)[:64])

    def _refuse_strangers(self) -> None:
        """Replicas share some monitor. Strangers would retire each other's monitors."""
        name, ours = self._settings.name, set(self._monitor_marks().split("."))
        try:
            members = self.admin.describe_groups([name])[name]["members"]
        except errors.GroupIdNotFoundError:
            return
        for member in members:
            if ours.isdisjoint(member["client_id"].rpartition(_MONITORS_MARK)[2].split(".")):
                host = member["client_host"].lstrip("/")
                raise BrokerError(
                    f"the consumer group {name} is in use, from {host}, "
                    "by something with none of these monitors; give this deployment its own `name`"
                )
