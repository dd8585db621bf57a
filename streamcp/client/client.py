"""The client: a table kept current from Kafka, and a way to report back."""

import atexit
import logging
import os
import random
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from streamcp.client.events import Decision, EventWriter
from streamcp.client.reporter import MESSAGE_BYTES, Reporter
from streamcp.client.table import ThresholdTable, beyond
from streamcp.client.values import Group, Probabilities, as_score, name_of
from streamcp.core.labels import LabelCodes
from streamcp.core.results import Threshold
from streamcp.errors import BrokerError, InputError
from streamcp.kafka_io.follower import ThresholdFollower

if TYPE_CHECKING:
    from streamcp.config.settings import Settings

log = logging.getLogger(__name__)

_open_clients: set["Client"] = set()


class Health(NamedTuple):
    """The state of a client, for a health check or for metrics. Counts are of this process."""

    following: bool
    """The thresholds topic has been read, and Kafka still answers."""
    error: str | None
    """Why thresholds are not followed, or why reports are not sent."""
    sent: int
    pending: int
    dropped: int


class Client(ThresholdTable):
    """Follows one monitor's thresholds in the background, and reports scores and labels.

    Only the constructor, `wait_ready`, `flush` and `close` can block. A client may be shared
    between threads, and goes on working on both sides of a fork.

    Args:
        servers: Kafka's bootstrap servers, as host:port.
        monitor: The monitor's name in the service's config.
        fallback: The threshold for a group that has none. Without it, that is an error.
        audit: The chance that a score which is no alarm is chosen for review.
        audit_alarms: The same chance for an alarm, when there is an audit.
        wait: Seconds to wait here for the first thresholds. An outage is not an error.
        input_topic: Where reports go.
        thresholds_topic: `<name>.thresholds`, unless the service's config says otherwise.
        group_by: As in the config. Needed to report before any threshold is published.
        alarm_when: As in the config. Needed for a fallback before any threshold is published.
        fields: As in the config, for those that are not at their defaults.
        labels: The labels that the monitor accepts, if reports are to be checked.
        kafka: Further kafka-python options, such as those for TLS and SASL.
        buffer_bytes: The most that unsent reports may hold.
        message_bytes: The largest message to send.
        seed: Makes the audit's choices repeatable.
    """

    def __init__(
        self,
        servers: str | Sequence[str],
        monitor: str,
        *,
        fallback: float | None = None,
        audit: float | None = None,
        audit_alarms: float = 1.0,
        wait: float = 10.0,
        input_topic: str | None = None,
        thresholds_topic: str = "streamcp.thresholds",
        group_by: str | Sequence[str] | None = None,
        alarm_when: Literal["above", "below"] = "above",
        fields: Mapping[str, str] | None = None,
        labels: LabelCodes | None = None,
        kafka: Mapping[str, Any] | None = None,
        buffer_bytes: int = 32 * 2**20,
        message_bytes: int = MESSAGE_BYTES,
        seed: int | None = None,
    ) -> None:
        super().__init__(monitor, fallback=fallback, alarm_when=alarm_when, group_by=group_by)
        for name, chance in (("audit", audit), ("audit_alarms", audit_alarms)):
            if chance is not None and not 0 < chance <= 1:
                raise InputError(f"{name} must be above 0 and at most 1, not {chance}")
        listed = servers.split(",") if isinstance(servers, str) else servers
        options = {**(kafka or {}), "bootstrap_servers": [server.strip() for server in listed]}
        self._review_chances = None if audit is None else (float(audit), float(audit_alarms))
        self._random = random.Random(seed)
        self._writer = EventWriter(fields or {}, labels)
        self._input_topic = input_topic
        self._new_reporter = partial(
            Reporter, options, input_topic or "", buffer_bytes, message_bytes
        )
        self._reporter = self._new_reporter()
        self._follower = ThresholdFollower(
            options, thresholds_topic, lambda _, group, new: self.update(group, new), monitor
        ).start()
        _open_clients.add(self)
        try:
            self._await_first_attempt(wait)
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_config(cls, path: str | Path, monitor: str | None = None, **options: Any) -> Self:
        """A client for a monitor in the service's own config; `options` as for the constructor."""
        from streamcp.config.loader import load

        return cls.from_settings(load(Path(path)), monitor, **options)

    @classmethod
    def from_settings(
        cls, settings: "Settings", monitor: str | None = None, **options: Any
    ) -> Self:
        """`from_config`, for a config that is already loaded."""
        if monitor is None and len(settings.monitors) == 1:
            [monitor] = settings.monitors
        if monitor is None or monitor not in settings.monitors:
            names = ", ".join(settings.monitors)
            raise InputError(f"monitor must be one of the config's ({names}), not {monitor!r}")
        source = settings.monitors[monitor].input
        kafka = {**settings.kafka.options(), **options.pop("kafka", {})}
        configured: dict[str, Any] = {
            "input_topic": source.topic,
            "thresholds_topic": settings.topic("thresholds"),
            "group_by": source.group_by,
            "alarm_when": source.alarm_when,
            "fields": source.fields.model_dump(),
            "labels": LabelCodes(source.labels.negative, source.labels.positive),
            "message_bytes": settings.monitors[monitor].limits.message_bytes,
        }
        return cls(kafka["bootstrap_servers"], monitor, kafka=kafka, **(configured | options))

    def decide(self, score: float, group: Group = None) -> Decision:
        """`is_alarm`, with all that a report needs, and the audit's choice."""
        score, rule = as_score(score), self.rule(group)
        alarm = beyond(score, rule)
        chance = self._review_chances[alarm] if self._review_chances else None
        review = None if chance is None else self._random.random() < chance
        return Decision(score, time.time(), name_of(group), alarm, rule[0], review, chance)

    def report(self, decision: Decision, label: object = None) -> bool:
        """Queue a decision, with its label if known. False if a full buffer dropped it."""
        event = self._writer.decision(decision, label, self._fields_of(decision.group))
        return self._reporter.add(event, label is not None)

    def report_classes(
        self,
        probabilities: Probabilities,
        label: object = None,
        group: Group = None,
        *,
        scored_at: float | None = None,
    ) -> bool:
        """`report` for prediction sets. `label` is the true class; `scored_at` defaults to now."""
        when = time.time() if scored_at is None else scored_at
        event = self._writer.classes(probabilities, label, when, group, self._fields_of(group))
        return self._reporter.add(event, label is not None)

    def health(self) -> Health:
        """Whether thresholds are current, and what has become of the reports."""
        follower = self._follower
        following = self in _open_clients and follower.wait_synced(0) and follower.error is None
        error = follower.error or self._reporter.error
        return Health(following, str(error) if error else None, *self._reporter.counts())

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Whether the thresholds topic has been read once, waiting up to `timeout` seconds."""
        return self._follower.wait_synced(timeout)

    def flush(self, timeout: float | None = 10.0) -> bool:
        """Wait for the reports queued so far. True if Kafka acknowledged all of them."""
        return self._reporter.flush(timeout)

    def close(self, timeout: float | None = 10.0) -> bool:
        """Flush, and stop the threads. True if nothing pending was lost. Also runs at exit."""
        _open_clients.discard(self)
        delivered = self._reporter.close(timeout)
        self._follower.close()
        return delivered

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await_first_attempt(self, seconds: float) -> None:
        follower, deadline = self._follower, time.monotonic() + seconds
        while time.monotonic() < deadline and not (follower.error or follower.wait_synced(0.02)):
            pass
        # An outage passes; a wrong password or setting does not, and should stop a deployment.
        if follower.error and not isinstance(follower.error, BrokerError):
            raise follower.error
        if follower.wait_synced(0) and not self._published:
            log.warning("%s has no threshold of monitor %r yet", follower.topic, self.monitor)

    def _fields_of(self, group: Group) -> Sequence[str]:
        if self._input_topic is None:
            raise InputError("to report, give the client input_topic, or make it from_config")
        if self.group_by is None and group is not None:
            raise InputError("to report a group, give the client group_by, or make it from_config")
        return self.group_by or ()

    def _why_none(self, message: Threshold | None) -> str:
        if message is None and (error := self._follower.error):
            return str(error)
        if message is None and not self._follower.wait_synced(0):
            return f"{self._follower.topic} has not been read yet"
        return super()._why_none(message)

    def _restart_in_child(self) -> None:
        # Threads do not survive a fork. The parent keeps its sockets, and sends what it queued.
        self._random.seed()
        self._reporter = self._new_reporter()
        self._follower = self._follower.successor().start()


def _restart_in_child() -> None:
    for client in _open_clients:
        client._restart_in_child()


def _close_at_exit() -> None:
    for client in list(_open_clients):
        client.close()


atexit.register(_close_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
