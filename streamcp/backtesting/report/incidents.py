"""Drift and other incidents, on a timeline and in a list."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from xml.etree.ElementTree import Element

import numpy as np

from streamcp.backtesting import wording
from streamcp.backtesting.comparison import Comparison
from streamcp.backtesting.report import axes
from streamcp.backtesting.report.chart import WIDE, Chart, Scale
from streamcp.backtesting.report.markup import Child, key, name_text, table, tag
from streamcp.backtesting.results import RowIncident, Summary

_MOST_LISTED = 300
_LANE_HEIGHT, _LANE_NAME = 30, 28
# Each kind has its own height in a lane, so that one does not hide another.
_MARKS = {
    "breach": ("Breach", 0.22),
    "biased_labels": ("Biased labels", 0.22),
    "drift": ("Drift", 0.0),
    "unlabelled_drift": ("Label-free warning", -0.22),
}


def incident_figures(comparison: Comparison, names: Sequence[str]) -> list[Element]:
    """Each named group has a lane of the timeline, and all others share one."""
    summary = comparison.summary
    incidents = [incident for incident in summary.incidents if incident.kind in _MARKS]
    if not incidents:
        return [tag("p", "empty", "No drift, breach or biased labels were detected.")]
    kinds = {incident.kind for incident in incidents}
    keys = (key(f"dot {kind}", text) for kind, (text, _) in _MARKS.items() if kind in kinds)
    timeline = tag("figure", "", _timeline(comparison, incidents, names))
    return [tag("p", "legend", *keys), timeline, *_listing(summary, incidents)]


def _timeline(
    comparison: Comparison, incidents: Sequence[RowIncident], names: Sequence[str]
) -> Element:
    lanes = [name_text(name, _LANE_NAME) for name in names]
    if others := len(comparison.summary.groups) - len(names):
        lanes.append(wording.counted(others, "other group"))
    lane_of = {name: lane for lane, name in enumerate(names)}
    moments: dict[tuple[str, int], list[datetime]] = defaultdict(list)
    for incident in incidents:
        lane = lane_of.get(incident.group, len(lanes) - 1)
        moments[incident.kind, lane].append(incident.detected_at)
    time = comparison.stream.events.time
    chart = Chart(
        "When incidents were detected",
        *(WIDE, 40 + _LANE_HEIGHT * len(lanes), axes.time_scale(time)),
        Scale(0.5 - len(lanes), 0.5),
        left=max(56, 16 + 7 * max(map(len, lanes))),
    )
    chart.y_axis((-lane, name) for lane, name in enumerate(lanes))
    chart.x_axis(axes.time_ticks(time, comparison.stream.has_time, 6))
    for (kind, lane), detected in moments.items():
        heights = np.full(len(detected), _MARKS[kind][1] - lane)
        chart.dots(f"point {kind}", axes.places_of(detected, time), heights)
    return chart.svg


def _listing(summary: Summary, incidents: Sequence[RowIncident]) -> list[Element]:
    def median(incident: RowIncident) -> str:
        before, after = incident.median_before, incident.median_after
        if before is None or after is None:
            return ""
        digits = next((d for d in range(3, 9) if f"{before:.{d}g}" != f"{after:.{d}g}"), 3)
        return f"{before:.{digits}g} \N{RIGHTWARDS ARROW} {after:.{digits}g}"

    rows: list[list[Child]] = [
        [
            wording.when(summary, incident.detected_at),
            tag("span", "name", name_text(incident.group)),
            wording.what_happened(incident),
            wording.when(summary, incident.since) if incident.since else "",
            median(incident),
        ]
        for incident in incidents[:_MOST_LISTED]
    ]
    headings = ["Detected", "Group", "What happened", "Began about", "Median score"]
    parts = [table("", headings, rows)]
    if len(incidents) > _MOST_LISTED:
        text = f"The first {_MOST_LISTED} of {len(incidents):,}. The JSON summary has them all."
        parts.append(tag("p", "aside", text))
    return parts
