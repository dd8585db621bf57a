"""From a monitor's settings to the plan that its engine follows."""

import hashlib

import msgspec

from streamcp.config.monitor import MonitorSettings
from streamcp.core.labels import spelling
from streamcp.core.plan import Plan
from streamcp.core.results import Controls


def plan_for(name: str, monitor: MonitorSettings) -> Plan:
    target, alpha = monitor.target, monitor.target.exact_alpha
    return Plan(
        monitor=name,
        meaning=_meaning(monitor),
        controls=_controls(monitor),
        alarm_when=monitor.input.alarm_when,
        alpha=None if alpha is None else str(alpha),
        per_hour=target.per_hour if alpha is None else None,
        confidence=target.confidence,
        guard=target.guard,
        borrow=target.borrow,
        per_class=target.prediction_sets == "per_class",
        group_by=monitor.input.group_by,
        audit_floor=monitor.input.audit_floor,
        window=monitor.window.size,
        max_age=monitor.window.max_age,
        history=monitor.window.history,
        period=monitor.recalibrate.period,
        every_events=monitor.recalibrate.every_events,
        drift_false_alert_every=monitor.drift.false_alert_every,
        breach_false_alert_every=monitor.breach.false_alert_every,
        tolerance=monitor.breach.tolerance,
        expire_after=monitor.limits.expire_groups_after,
    )


def _controls(monitor: MonitorSettings) -> Controls:
    if monitor.target.prediction_sets:
        return "coverage"
    return "false_alarms" if monitor.target.recall is None else "misses"


def _meaning(monitor: MonitorSettings) -> str:
    """Stored with the state: a release that changed this recipe would discard every window."""
    source, fields, sets = monitor.input, monitor.input.fields, monitor.target.prediction_sets
    parts = [
        source.topic,
        source.group_by,
        [fields.probabilities if sets else fields.score, fields.label, fields.timestamp],
        [
            sorted(map(spelling, words))
            for words in (source.labels.negative, source.labels.positive)
        ],
        source.alarm_when,
        _controls(monitor),
        sets,
    ]
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
