"""Alerts about one monitor."""

from dataclasses import replace

from streamcp.config.settings import Settings
from streamcp.core.groups import POOLED
from streamcp.generate.alerts.alert import VALUE, Alert
from streamcp.generate.alerts.service import OPEN_SECONDS, bridge, working
from streamcp.generate.links import Panel
from streamcp.generate.promql import Scope, duration

_REJECTION_OPEN_SECONDS = 900
_BASELINE = "6h"
# A count's square root has a standard deviation of about 1/2, so this is three of them.
_NOISE = 1.5

_GROUPS = "{{ .Labels.affected }} group(s)"
_GROUP = '{{ printf "%q" .Labels.group }}'
_SIZE = f'{{{{ printf "%.1f" {VALUE} }}}}'
_AGE = f"{{{{ humanizeDuration {VALUE} }}}}"
_CHANGES = {
    "up": f"moved up by about {_SIZE} standard deviations",
    "down": f"moved down by about {_SIZE} standard deviations",
    "wider": f"spread wider, to about {_SIZE} times their spread",
    "narrower": f"drew closer, to about {_SIZE} times their spread",
    "upper_tail": f"fall in the upper tail about {_SIZE} times as often",
    "lower_tail": f"fall in the lower tail about {_SIZE} times as often",
}


def monitor_alerts(settings: Settings, name: str) -> list[Alert]:
    """The alerts that make sense for this monitor's target."""
    alerts = _alerts(settings, name)
    if not settings.monitors[name].target.borrow:
        return alerts
    # The pool repeats the groups' events, so it counts only while no group does: it can show a
    # shift that is spread over groups too small to show it.
    groups, pool = (_alerts(settings, name, f'group{test}"{POOLED}"') for test in ("!=", "="))
    return [
        replace(alert, condition=f"({first.condition})\nor on () ({second.condition})")
        if alert.part == "group"
        else alert
        for alert, first, second in zip(alerts, groups, pool, strict=True)
    ]


def _alerts(settings: Settings, name: str, *matchers: str) -> list[Alert]:
    target, make = settings.monitors[name].target, _MonitorAlerts(settings, name, *matchers)
    # A recall target has its own budget, and prediction sets have no positives.
    watch_recall = target.recall is None and target.prediction_sets is None
    return [
        make.budget_breached(),
        make.thresholds_stale(),
        make.drift(),
        make.unlabelled_drift(),
        make.labels_stopped(),
        make.labels_biased(),
        make.no_events(),
        make.insufficient_data(),
        *([make.guard_at_limit()] if target.guard else []),
        *([make.recall_fell()] if watch_recall else []),
        make.alarm_rate_jumped(),
        make.records_rejected(),
    ]


class _MonitorAlerts:
    def __init__(self, settings: Settings, name: str, *matchers: str) -> None:
        self._monitor = settings.monitors[name]
        self._grace = settings.alerts.grace
        self._bridge = bridge(settings)
        self._working = working(settings)
        self._groups = Scope(settings.name, (f'monitor="{name}"', *matchers), by="group")

    def budget_breached(self) -> Alert:
        if self._monitor.target.recall is None:
            errors = "missed classes" if self._monitor.target.prediction_sets else "false alarms"
            observed = self._last("observed_false_alarm_ratio")
            allowed = self._last("target_false_alarm_ratio")
        else:
            errors = "missed positives"
            observed = f"(1 - {self._last('observed_recall_ratio')})"
            allowed = f"(1 - {self._last('target_recall_ratio')})"
        return Alert(
            name="StreamcpBudgetBreached",
            severity="page",
            summary=f"the budget for {errors} is breached",
            description=f"{_GROUPS} have too many {errors}, such as {_GROUP}"
            f"{{{{ if gt {VALUE} 0.0 }}}}, at {_SIZE} times its budget{{{{ end }}}}.",
            panel=Panel.ERROR_RATE,
            condition=f"{self._last('breach')} == 1",
            part="group",
            detail=f"{observed}\n/ {allowed}",
        )

    def thresholds_stale(self) -> Alert:
        age = self._groups.age("last_recalibration_timestamp_seconds")
        if (period := self._monitor.recalibrate.period) is not None:
            overdue = f"{age} > {2 * period + self._grace:.0f}"
        else:
            # A quiet group is not stale: only events can make a recalibration due.
            span = 5 * self._grace
            due = 2 * (self._monitor.recalibrate.every_events or 0)
            overdue = f"{age} > {span:.0f}\nand {self._new_events(span)} > {due}"
        return Alert(
            name="StreamcpThresholdsStale",
            severity="page",
            summary="thresholds are stale",
            description=f"{_GROUPS} missed their recalibration. "
            f"The threshold of {_GROUP} is {_AGE} old.",
            panel=Panel.FRESHNESS,
            condition=f"{overdue}\nand {self._groups.now('threshold')}\n"
            f"and on () {self._working}\n"
            f"unless {self._groups.now('biased_labels')} == 1",
            part="group",
            pending_seconds=self._grace,
        )

    def drift(self) -> Alert:
        changes = "".join(
            f'{{{{ if eq .Labels.change "{change}" }}}}{words}{{{{ end }}}}'
            for change, words in _CHANGES.items()
        )
        return Alert(
            name="StreamcpDrift",
            severity="ticket",
            summary="scores drifted",
            description=f"Labelled scores drifted in {_GROUPS}. In {_GROUP} they "
            f"{{{{ if .Labels.change }}}}{changes}{{{{ else }}}}changed{{{{ end }}}}.",
            panel=Panel.DRIFT,
            condition=self._happened("last_drift_timestamp_seconds"),
            part="group",
            # Not bridged, or the change before this one could be the one described.
            detail=self._groups.where(by="group, change").now("drift_effect_size"),
        )

    def unlabelled_drift(self) -> Alert:
        return Alert(
            name="StreamcpUnlabelledDrift",
            severity="ticket",
            summary="unlabelled scores drifted",
            description=f"Unlabelled scores drifted in {_GROUPS}, most recently {_GROUP}. "
            "Labels have not yet shown whether the guarantee is affected.",
            panel=Panel.DRIFT,
            condition=f"{self._happened('last_unlabelled_drift_timestamp_seconds')}\n"
            f"unless on () {self._happened('last_drift_timestamp_seconds')}",
            part="group",
            # Prompt labels get time to report the same shift, as StreamcpDrift.
            pending_seconds=self._grace,
        )

    def labels_stopped(self) -> Alert:
        after = self._monitor.alerts.labels_stopped_after
        last_label = self._last("last_label_timestamp_seconds")
        silence = f"(time() - ({last_label}\nor {self._last('first_event_timestamp_seconds')}))"
        # A retired group has no events either, and only counts if the whole monitor is silent.
        active = f"{self._new_events(min(after / 2, OPEN_SECONDS))} > 0"
        return Alert(
            name="StreamcpLabelsStopped",
            severity="ticket",
            summary="labels stopped",
            description=f"{_GROUPS} have had no label for over {duration(after)}; "
            f"{_GROUP} has had none for {_AGE}.",
            panel=Panel.FRESHNESS,
            condition=f"{silence} > {after:.0f}\nand ({active}\n"
            f"or {self._last('events_total')}\n"
            f"unless on () {last_label} > time() - {after:.0f})",
            part="group",
            pending_seconds=self._grace,
        )

    def labels_biased(self) -> Alert:
        return Alert(
            name="StreamcpLabelsBiased",
            severity="ticket",
            summary="labels are biased",
            description=f"Labels are not a fair sample in {_GROUPS}, such as {_GROUP}. "
            "Each keeps its last sound threshold, if it had one.",
            panel=Panel.STATE,
            condition=f"{self._last('biased_labels')} == 1",
            part="group",
        )

    def no_events(self) -> Alert:
        after = self._monitor.alerts.labels_stopped_after
        replicas = Scope(self._groups.deployment)
        groups = self._groups.where(by="").over("max_over_time", "groups", self._bridge)
        return Alert(
            name="StreamcpNoEvents",
            severity="ticket",
            summary="no event has arrived",
            description=f"The service has run for {duration(after)} without a valid event for "
            f"this monitor from {self._monitor.input.topic}.",
            panel=Panel.THROUGHPUT,
            condition=f"{replicas.over('max_over_time', 'ready', self._bridge)} == 1\n"
            f"unless {groups} > 0",
            pending_seconds=after,
        )

    def insufficient_data(self) -> Alert:
        after = self._monitor.alerts.insufficient_data_after
        borrowed = f"\nunless {self._last('borrowed')} == 1" if self._monitor.target.borrow else ""
        return Alert(
            name="StreamcpInsufficientData",
            severity="ticket",
            summary="too little data for a threshold",
            description=f"{_GROUPS} have had no threshold for over {duration(after)}, "
            f"such as {_GROUP}.",
            panel=Panel.WINDOW,
            condition=f"time() - {self._last('first_event_timestamp_seconds')} > {after:.0f}\n"
            f"and {self._groups.over('max_over_time', 'calibrated', duration(after))} == 0\n"
            f"unless {self._last('biased_labels')} == 1{borrowed}",
            part="group",
            pending_seconds=self._grace,
        )

    def guard_at_limit(self) -> Alert:
        return Alert(
            name="StreamcpGuardAtLimit",
            severity="ticket",
            summary="the guard is at its limit",
            description=f"The guard cannot tighten any further in {_GROUPS}, such as {_GROUP}.",
            panel=Panel.GUARD,
            condition=f"{self._last('guard_at_limit')} == 1",
            part="group",
            pending_seconds=5 * self._grace,
        )

    def recall_fell(self) -> Alert:
        caught, positives, caught_before, positives_before = self._counts(
            "true_alarms_total", "judged_positives_total", "1h"
        )
        return Alert(
            name="StreamcpRecallFell",
            severity="ticket",
            summary="recall fell",
            description=f"In {_GROUPS}, such as {_GROUP}, recall over the last hour is under 80% "
            f"of what it was in the {_BASELINE} before.",
            panel=Panel.RECALL,
            condition=f"(sqrt({caught_before}) - {_NOISE})\n"
            f"* sqrt(0.8 * {positives}\n/ ({positives_before} > 0))\n"
            f"- sqrt({caught}) > {_NOISE}",
            part="group",
            pending_seconds=self._grace,
        )

    def alarm_rate_jumped(self) -> Alert:
        alarms, scores, alarms_before, scores_before = self._counts(
            "unlabelled_alarms_total", "judged_unlabelled_total", "15m"
        )
        return Alert(
            name="StreamcpAlarmRateJumped",
            severity="ticket",
            summary="the alarm rate jumped",
            description=f"In {_GROUPS}, such as {_GROUP}, unlabelled scores raised alarms over "
            f"twice as often in the last 15m as in the {_BASELINE} before.",
            panel=Panel.ALARM_RATE,
            condition=f"sqrt({alarms})\n- (sqrt({alarms_before}) + {_NOISE})\n"
            f"* sqrt(2 * {scores}\n/ ({scores_before} > 0)) > {_NOISE}",
            part="group",
            pending_seconds=self._grace,
        )

    def records_rejected(self) -> Alert:
        last = self._groups.where(by="reason").over(
            "max_over_time", "last_rejection_timestamp_seconds", duration(_REJECTION_OPEN_SECONDS)
        )
        return Alert(
            name="StreamcpRecordsRejected",
            severity="ticket",
            summary="records are being rejected",
            description="Events went to the dead-letter topic for {{ .Labels.affected }} "
            "reason(s), most recently {{ .Labels.reason }}.",
            panel=Panel.REJECTS,
            condition=f"{last} > time() - {_REJECTION_OPEN_SECONDS}",
            part="reason",
        )

    def _last(self, metric: str) -> str:
        return self._groups.over("last_over_time", metric, self._bridge)

    def _happened(self, timestamp: str) -> str:
        # A counter's increase would miss a group's first event, and a statistic's peak can fall
        # between two scrapes.
        return f"{self._last(timestamp)} > time() - {OPEN_SECONDS}"

    def _new_events(self, seconds: float) -> str:
        # The counter moves with its group, so the extremes over all replicas give its exact growth.
        newest = self._groups.over("max_over_time", "events_total", duration(seconds))
        oldest = self._groups.over("min_over_time", "events_total", duration(seconds), "min")
        return f"{newest}\n- {oldest}"

    def _counts(self, hits: str, trials: str, recent: str) -> list[str]:
        """Hits and trials in the recent span, then in the baseline before it."""
        return [
            self._groups.over("increase", metric, window, "sum", offset)
            for window, offset in ((recent, ""), (_BASELINE, recent))
            for metric in (hits, trials)
        ]
