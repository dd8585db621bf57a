"""Alerts about the service as a whole."""

from streamcp.config.settings import Settings
from streamcp.generate.alerts.alert import VALUE, Alert
from streamcp.generate.links import Panel
from streamcp.generate.promql import Scope, duration

OPEN_SECONDS = 3600
"""How long a ticket about a passing event stays open."""
_LAG_FLOOR_RECORDS = 1000


def bridge(settings: Settings) -> str:
    """How long a series may be absent, as it is while its group moves, and still count."""
    return duration(2 * settings.alerts.grace)


def working(settings: Settings) -> str:
    """PromQL with a series while some replica is ready and commits its work."""
    replicas = Scope(settings.name, by="job, instance")
    progress = replicas.age("last_progress_timestamp_seconds")
    return f"({replicas.now('ready')} == 1 and {progress} <= {settings.alerts.grace:g})"


def service_alerts(settings: Settings) -> list[Alert]:
    """The alerts that belong to no monitor."""
    return [_down(settings), _stuck(settings), _lag(settings), _skipped(settings)]


def _down(settings: Settings) -> Alert:
    return Alert(
        name="StreamcpDown",
        severity="page",
        summary="no replica is ready",
        description=f"No replica has been scraped and ready for {duration(settings.alerts.grace)}. "
        "Scorers keep their last thresholds, and nothing checks the budget.",
        panel=Panel.REPLICAS,
        condition=f"absent({Scope(settings.name).now('ready')} == 1)",
        pending_seconds=settings.alerts.grace,
    )


def _stuck(settings: Settings) -> Alert:
    grace = settings.alerts.grace
    replicas = Scope(settings.name, by="job, instance")
    # Each replica is timed alone, so that the steps of a rolling restart do not add up.
    ready = replicas.selector("ready")
    never_ready = (
        f"{replicas.over('max_over_time', 'ready', duration(grace))} == 0\n"
        f"and on (job, instance) ({ready} and {ready} offset {duration(grace)})"
    )
    return Alert(
        name="StreamcpStuck",
        severity="page",
        summary="a replica is stuck",
        description=f"{{{{ {VALUE} }}}} replica(s) have committed nothing, or have not been ready, "
        f"for {duration(grace)}. Their groups get no new thresholds.",
        panel=Panel.PROGRESS,
        condition=(
            f"count({replicas.age('last_progress_timestamp_seconds')} > {grace:g}\n"
            f"or {never_ready})\n"
            # With none ready, StreamcpDown is the page.
            f"and on () {Scope(settings.name).now('ready')} == 1"
        ),
    )


def _lag(settings: Settings) -> Alert:
    partitions = Scope(settings.name, by="topic, partition")

    def lag(offset: str = "") -> str:
        each = partitions.over(
            "last_over_time", "consumer_lag_records", bridge(settings), offset=offset
        )
        return f"sum by (topic) ({each})"

    return Alert(
        name="StreamcpLagGrowing",
        severity="ticket",
        summary="consumer lag is growing",
        description="Lag keeps growing on {{ .Labels.affected }} topic(s). {{ .Labels.topic }} is "
        f'{{{{ printf "%.0f" {VALUE} }}}} records behind, so thresholds follow old scores.',
        panel=Panel.LAG,
        condition=f"{lag()} > {_LAG_FLOOR_RECORDS}\n> {lag(bridge(settings))}",
        part="topic",
        # The backlog of a restart compares as growth for less than this.
        pending_seconds=5 * settings.alerts.grace,
    )


def _skipped(settings: Settings) -> Alert:
    last = Scope(settings.name, by="topic").over(
        "max_over_time", "last_skip_timestamp_seconds", duration(OPEN_SECONDS)
    )
    return Alert(
        name="StreamcpRecordsSkipped",
        severity="ticket",
        summary="records were deleted before they were read",
        description="Retention deleted unread records from {{ .Labels.affected }} topic(s), "
        "most recently {{ .Labels.topic }}.",
        panel=Panel.LOST,
        condition=f"{last} > time() - {OPEN_SECONDS}",
        part="topic",
    )
