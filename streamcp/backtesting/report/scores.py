"""The threshold over the scores, for each of a few groups."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from streamcp.backtesting import wording
from streamcp.backtesting.comparison import Comparison
from streamcp.backtesting.report import axes
from streamcp.backtesting.report.chart import HALF, WIDE, Chart
from streamcp.backtesting.report.markup import figure, key, name_text, tag
from streamcp.backtesting.report.tables import status_chip
from streamcp.core.events import Ints
from streamcp.core.labels import NEGATIVE, POSITIVE, UNLABELLED

_DOTS_PER_PIXEL = {UNLABELLED: 1.5, NEGATIVE: 5.0, POSITIVE: 0.7}
_KINDS = {UNLABELLED: "unlabelled", NEGATIVE: "negative", POSITIVE: "positive"}


def threshold_figures(comparison: Comparison, names: Sequence[str]) -> list[Element]:
    """A legend, then one or two groups across the page and the others in pairs."""
    wide = 1 if len(names) % 2 else 2
    pairs = tag("div", "pairs", *(_figure(comparison, name, HALF) for name in names[wide:]))
    return [_legend(comparison), *(_figure(comparison, n, WIDE) for n in names[:wide]), pairs]


def _legend(comparison: Comparison) -> Element:
    controls, overall = comparison.stream.plan.controls, comparison.summary.overall
    sets = controls == "coverage"
    error = {"false_alarms": "False alarm", "misses": "Miss", "coverage": "Left out of the set"}
    entries = [
        ("stroke streamcp", "Threshold", True),
        ("stroke fixed", wording.METHODS["fixed"], True),
        ("dot negative", "True class" if sets else "Negative", overall.negatives),
        ("dot positive", "Positive", overall.positives),
        ("dot unlabelled", "Unlabelled", overall.rows - overall.negatives - overall.positives),
        ("dot error", error[controls], True),
        ("pennant drift", "Drift detected", overall.drift_events),
    ]
    return tag("p", "legend", *(key(shape, text) for shape, text, shown in entries if shown))


def _figure(comparison: Comparison, name: str, width: int) -> Element:
    stream, summary = comparison.stream, comparison.summary
    own = stream.rows_by_group[stream.events.groups.index(name)]
    time, label = stream.events.time[own], stream.events.label[own]
    decided = comparison.decisions["streamcp"]
    dots = {
        code: _sample(np.flatnonzero(label == code), int(density * width))
        for code, density in _DOTS_PER_PIXEL.items()
    }
    trace = np.unique(np.linspace(0, len(own) - 1, width).round().astype(np.int64))
    scores = stream.events.score[own[np.concatenate(list(dots.values()))]]
    scale = axes.score_scale(scores, decided.threshold[own[trace]])
    ticks = list(axes.score_ticks(scale))
    chart = Chart(
        f"The threshold over the scores of {name_text(name)}",
        *(width, 330 if width == WIDE else 220, axes.time_scale(time), scale),
        left=max(56, 12 + 7 * max(len(text) for _, text in ticks)),
    )
    chart.y_axis(ticks)
    chart.x_axis(axes.time_ticks(time, stream.has_time, 6 if width == WIDE else 4))
    drifts = [i.detected_at for i in summary.incidents if i.kind == "drift" and i.group == name]
    chart.flags("drift", axes.places_of(drifts, time))
    for code, places in dots.items():
        chart.dots(_KINDS[code], places, stream.events.score[own[places]])
    misses = stream.plan.controls == "misses"
    samples = dots[POSITIVE if misses else NEGATIVE]
    judged = samples[~np.isnan(decided.threshold[own[samples]])]
    errors = judged[decided.alarm[own[judged]] != misses]
    chart.line("fixed", trace, comparison.decisions["fixed"].threshold[own[trace]])
    chart.dots("error", errors, stream.events.score[own[errors]])
    chart.line("streamcp", trace, decided.threshold[own[trace]])

    group = summary.groups[name]
    heading, measure = next(iter(wording.measures(summary).items()))
    facts = f"{wording.counted(group.rows, 'row')}, {heading.lower()} {measure(group.streamcp)} "
    title = name_text(name) if len(summary.groups) > 1 or stream.plan.group_by else "All rows"
    return figure(title, chart.svg, facts, status_chip(group.streamcp))


def _sample(places: Ints, most: int) -> Ints:
    """At random, since every n-th row could fall in step with a cycle in the data."""
    if len(places) <= most:
        return places
    return np.sort(np.random.default_rng(0).choice(places, most, replace=False))
