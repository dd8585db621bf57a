"""Methods and groups, side by side."""

from xml.etree.ElementTree import Element

from streamcp.backtesting import wording
from streamcp.backtesting.report.chart import gauge
from streamcp.backtesting.report.markup import Child, key, name_text, table, tag
from streamcp.backtesting.results import Method, Outcome, Summary

_MOST_GROUPS = 500


def status_chip(outcome: Outcome) -> Element:
    return tag("span", f"chip {outcome.status}", wording.STANDINGS[outcome.status])


def method_table(summary: Summary) -> Element:
    measures = wording.measures(summary)
    rows = (
        [
            key(f"stroke {method}", name),
            *(measure(summary.overall.of(method)) for measure in measures.values()),
            f"{summary.overall.of(method).judged_rows:,}",
            *_against_budget(summary.overall.of(method), method),
        ]
        for method, name in wording.METHODS.items()
    )
    return table("numbers", ["Method", *measures, "Rows judged", "Budget used", ""], rows)


def group_table(summary: Summary) -> list[Element]:
    measures = wording.measures(summary)
    promised = next(iter(measures.values()))
    groups = wording.by_concern(summary)
    rows = (
        [
            tag("span", "name", name_text(name)),
            f"{group.rows:,}",
            *(measure(group.streamcp) for measure in measures.values()),
            promised(group.rolling),
            promised(group.fixed),
            f"{group.drift_events:,}",
            *_against_budget(group.streamcp, "streamcp"),
        ]
        for name, group in groups[:_MOST_GROUPS]
    )
    headings = ["Group", "Rows", *measures, "Rolling", "Fixed", "Drifts", "Budget used", ""]
    parts = [table("numbers", headings, rows)]
    if len(groups) > _MOST_GROUPS:
        text = f"The first {_MOST_GROUPS} of {len(groups):,}. The JSON summary has them all."
        parts.append(tag("p", "aside", text))
    return parts


def _against_budget(outcome: Outcome, method: Method) -> list[Child]:
    used = wording.budget_used(outcome)
    if used is None or not outcome.error_interval or not outcome.budget:
        return [wording.NOTHING, status_chip(outcome)]
    low, high = (end / outcome.budget for end in outcome.error_interval)
    times = tag("span", "times", f"{used:.2f}\N{MULTIPLICATION SIGN}")
    return [tag("span", "used", gauge(low, used, high, method), times), status_chip(outcome)]
