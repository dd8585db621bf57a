"""What the demo shows, taken from the service's own /metrics."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

_FIELDS = {
    "streamcp_threshold": "threshold",
    "streamcp_conformal_threshold": "conformal_threshold",
    "streamcp_target_false_alarm_ratio": "target",
    "streamcp_observed_false_alarm_ratio": "observed",
    "streamcp_drift_statistic": "drift",
    "streamcp_drift_events_total": "drifts",
    "streamcp_drift_effect_size": "effect_size",
    "streamcp_breach": "breach",
    "streamcp_events_total": "events",
    "streamcp_judged_negatives_total": "judged",
    "streamcp_false_alarms_total": "false_alarms",
}
_CHANGES = {
    "up": "scores are up by about {:.1f} standard deviations",
    "down": "scores are down by about {:.1f} standard deviations",
    "wider": "scores are spread about {:.1f} times as wide",
    "narrower": "scores are spread about {:.1f} times as wide",
    "upper_tail": "very high scores are about {:.1f} times as common",
    "lower_tail": "very low scores are about {:.1f} times as common",
}


@dataclass
class Reading:
    """One group at one moment."""

    threshold: float | None = None
    conformal_threshold: float | None = None
    target: float | None = None
    observed: float | None = None
    drift: float = 0
    drifts: float = 0
    change: str | None = None
    effect_size: float = 0
    breach: float = 0
    events: float = 0
    judged: float = 0
    false_alarms: float = 0

    @property
    def guarded(self) -> bool:
        """Whether the guard has raised the threshold."""
        return self.conformal_threshold not in (None, self.threshold)


def scrape(port: int) -> dict[str, Reading]:
    """Each group's reading, busiest first."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().split("\n")
    # The parser is slow, and most of the page is not shown.
    page = "\n".join(line for line in lines if line.partition("{")[0] in _FIELDS)
    readings: defaultdict[str, Reading] = defaultdict(Reading)
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            reading = readings[sample.labels["group"]]
            setattr(reading, _FIELDS[sample.name], sample.value)
            reading.change = sample.labels.get("change", reading.change)
    return dict(sorted(readings.items(), key=lambda item: (-item[1].events, item[0])))


def news(before: Mapping[str, Reading], after: Mapping[str, Reading]) -> Iterator[str]:
    """What happened between two scrapes, in words."""
    for group, now in after.items():
        then = before.get(group, Reading())
        prefix = f"{group}: " if len(after) > 1 else ""
        if now.threshold is not None and then.threshold is None:
            yield f"{prefix}calibrated: the first threshold is {now.threshold:.4g}"
        if now.drifts > then.drifts:
            what = _CHANGES.get(now.change or "", "scores have changed")
            yield f"{prefix}drift detected: {what.format(abs(now.effect_size))}"
        if now.breach > then.breach:
            yield f"{prefix}breach: false alarms are well over budget"
        if now.breach < then.breach:
            repaying = "; the guard keeps the threshold high to repay the excess"
            yield f"{prefix}back within budget{repaying if now.guarded else ''}"
