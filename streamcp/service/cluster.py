"""The connections of one session with Kafka. Any error ends the session, and all are remade."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from typing import TypeVar

from kafka import TopicPartition, errors

from streamcp.config.settings import Settings
from streamcp.errors import BrokerError
from streamcp.kafka_io import clients, topics
from streamcp.kafka_io.membership import Member
from streamcp.kafka_io.transactions import Writer
from streamcp.service.peers import Identity

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_CHECK_SECONDS, _JOIN_SECONDS = 3.0, 600.0


class Stopping(Exception):
    """The service was asked to stop while it had nothing to commit."""


class Cluster:
    """`shards` is given only for the embedded broker, which cannot create or trim topics."""

    def __init__(
        self,
        settings: Settings,
        identity: Identity,
        stopping: threading.Event,
        shards: int | None,
        stack: ExitStack,
    ) -> None:
        options = settings.kafka.options()
        self.embedded = shards is not None
        self._settings, self._identity, self._stopping = settings, identity, stopping
        self._may_trim = not self.embedded
        self._checked_at = time.monotonic()
        patient = {"request_timeout_ms": 10_000, **options}
        self.admin = stack.enter_context(closing(clients.admin(patient)))
        names = sorted({monitor.input.topic for monitor in settings.monitors.values()})
        topics.input_partitions(self.admin, names)
        self.shards = shards or topics.ensure_topics(self.admin, settings)
        self._layout = self._describe([*names, *(t.name for t in topics.planned_topics(settings))])
        self.inputs = {name: self._layout[name] for name in names}
        """The id and the number of partitions of each input topic."""
        self.threshold_partition = 0 if self._layout[settings.topic("thresholds")][1] == 1 else None
        if not self.embedded:
            identity.refuse_strangers(self.admin)
        self._joined = False
        self.held_back: set[TopicPartition] = set()
        """Input that must not be read yet: a shard whose owner lacks its monitor would drop it."""
        self.writer = stack.enter_context(closing(Writer(options, identity.transactional_id)))
        subscribed = [*names, settings.topic("samples")]
        member = Member(options, settings.name, identity.client_id, subscribed)
        self.member = stack.enter_context(closing(member))

    def join(self) -> set[TopicPartition]:
        if not (self._joined or self.embedded):
            # At the last moment, or the others would share out the old self's work in between.
            self._identity.make_way(self.admin)
        assigned = self.patiently(self.member.join, "join the consumer group", _JOIN_SECONDS)
        if self.embedded:
            return assigned
        if not self._joined:
            # Strangers that start together each saw an empty group.
            self._identity.refuse_strangers(self.admin)
            self._joined = True
        unshared = self._identity.unshared(self.admin, self.inputs)
        for name in sorted(unshared):
            log.warning("%s is not read until it is in every replica's config", name)
        self.held_back = {partition for partition in assigned if partition.topic in unshared}
        return assigned

    def check_topic_ids(self) -> None:
        """Before a commit. The consumer would read on at its old offset in a topic made anew."""
        for name, (id_, _) in self.inputs.items():
            if str(self.member.topic_id(name) or id_) != id_:
                raise BrokerError(f"the input topic {name} was made anew")

    def check(self) -> bool:
        """Every few seconds, prove that the broker is there; polling would never say otherwise."""
        if time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return False
        for name, found in self._describe(list(self._layout)).items():
            if found != self._layout[name]:
                raise BrokerError(f"the topic {name} was made anew, or given more partitions")
        self._checked_at = time.monotonic()
        return True

    def interrupt(self) -> None:
        if self._stopping.is_set():
            raise Stopping

    def stay_alive(self) -> None:
        """Call this now and then during long work."""
        self.interrupt()
        self.member.stay_alive()

    def patiently(
        self,
        call: Callable[[], Result],
        doing: str,
        seconds: float,
        *,
        urgent: bool = False,
        meanwhile: Callable[[], bool] = lambda: False,
    ) -> Result:
        """Bound a call that could block for ever. An `urgent` one outlasts a request to stop.

        Until it returns, `meanwhile` is called for as long as that has work to do.
        """
        future: Future[Result] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, name="streamcp-call", daemon=True).start()
        deadline = time.monotonic() + seconds
        while not future.done() and meanwhile():
            pass
        while not wait([future], 0.5).done:
            if not urgent:
                self.interrupt()
            self.check()
            if time.monotonic() > deadline:
                raise BrokerError(f"cannot {doing}: Kafka did not answer in {seconds:g} s")
        return future.result()

    def trim(self, offsets: dict[TopicPartition, int]) -> None:
        """Delete the samples that a committed snapshot holds. Failing to costs only disk."""
        for partition, offset in offsets.items():
            if not (offset and self._may_trim):
                continue
            try:
                self.admin.delete_records({partition: offset}, timeout_ms=1)
            except errors.RequestTimedOutError as timeout:
                # The leader has deleted them, and its followers would take half a second to say so.
                # The traceback is part of a cycle, which would keep the caller's step alive.
                timeout.__traceback__ = None
            except errors.KafkaError as error:
                self._may_trim = not isinstance(error, errors.AuthorizationError)
                log.warning("cannot trim %s, so it grows: %s", partition.topic, error)

    def _describe(self, names: list[str]) -> dict[str, tuple[str, int]]:
        found = self.admin.describe_topics(names)
        for topic in found:
            if topic["error_code"]:
                cause = errors.for_code(topic["error_code"]).__name__
                raise BrokerError(f"the topic {topic['name']} is gone or out of reach ({cause})")
        return {t["name"]: (str(t.get("topic_id")), len(t["partitions"])) for t in found}
