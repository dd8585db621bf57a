"""The report's sections, in order, and their prose."""

from collections.abc import Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from streamcp import __version__
from streamcp.backtesting import wording
from streamcp.backtesting.comparison import Comparison
from streamcp.backtesting.passes import Progress
from streamcp.backtesting.report.incidents import incident_figures
from streamcp.backtesting.report.markup import Child, tag
from streamcp.backtesting.report.rates import budget_figures, trade_figures
from streamcp.backtesting.report.scores import threshold_figures
from streamcp.backtesting.report.tables import group_table, method_table
from streamcp.backtesting.results import Summary
from streamcp.backtesting.tradeoff import try_other_budgets
from streamcp.config.durations import format_duration
from streamcp.core.plan import Plan
from streamcp.terminal import printable

_MOST_PLOTTED_GROUPS = 9
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def render(comparison: Comparison, progress: Progress | None = None) -> str:
    """The page. This replays the stream once more for each of up to six other budgets."""
    summary = comparison.summary
    head = tag(
        "head",
        "",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "", f"Backtest of {summary.monitor}"),
        tag("style", "", files(__package__).joinpath("style.css").read_text("utf-8")),
    )
    body = tag("body", "", tag("main", "", _header(comparison), *_sections(comparison, progress)))
    page = tostring(tag("html", "", head, body, lang="en"), "unicode", method="html")
    return f"<!DOCTYPE html>\n{page}\n"


def _header(comparison: Comparison) -> Element:
    summary = comparison.summary
    lead, colon, rest = summary.verdict.partition(": ")
    return tag(
        "header",
        summary.overall.streamcp.status,
        tag("h1", "", tag("strong", "", lead + colon), rest),
        tag("p", "", "Backtest of ", tag("b", "", summary.monitor), f": {wording.scope(summary)}."),
        tag("p", "", _settings(comparison.stream.plan)),
        tag("dl", "tiles", *_tiles(summary)),
    )


def _settings(plan: Plan) -> str:
    every = format_duration(plan.period) if plan.period else f"{plan.every_events:,} events"
    parts = [
        f"A window of {wording.counted(plan.window, wording.SAMPLES[plan.controls])}",
        plan.max_age and f"at most {format_duration(plan.max_age)} old",
        f"recalibrated every {every}",
        f"guard {'on' if plan.guard else 'off'}",
        plan.confidence and f"{wording.percent(plan.confidence)} confidence",
        plan.alarm_when == "below" and "alarms below the threshold",
        plan.borrow and "new groups borrow the pooled threshold",
    ]
    return f"{', '.join(part for part in parts if isinstance(part, str))}."


def _tiles(summary: Summary) -> Iterator[Element]:
    def tile(name: str, value: str, detail: str) -> Element:
        return tag("div", "", tag("dt", "", name), tag("dd", "", value), tag("dd", "", detail))

    overall, measures = summary.overall, wording.measures(summary)
    interval = measures.pop("90% interval")(overall.streamcp)
    for i, (name, measure) in enumerate(measures.items()):
        detail = f"plain rolling: {measure(overall.rolling)}" if i else f"90% interval: {interval}"
        yield tile(name.replace("/h", " per hour"), measure(overall.streamcp), detail)
    breaches = f"budget breaches: {overall.breach_events:,}"
    yield tile("Drift events", f"{overall.drift_events:,}", breaches)


def _sections(comparison: Comparison, progress: Progress | None) -> Iterator[Element]:
    summary = comparison.summary
    controls, own = summary.target.controls, summary.overall.streamcp
    names = [name for name, _ in wording.by_concern(summary)[:_MOST_PLOTTED_GROUPS]]
    measured = own.error_ratio is not None
    which = ""
    if len(names) < len(summary.groups):
        which = f" These are {len(names)} of the groups: in trouble, drifting or busiest."
    yield _section(
        "The threshold over the scores",
        "Each row is judged by the threshold in force when it was scored. Rows are evenly spaced "
        f"in time order; dots are a random sample of each kind, with outliers at the edge.{which}",
        *threshold_figures(comparison, names),
    )
    yield _section(
        f"{wording.ERRORS[controls]} against the budget",
        "Beside two baselines: the same window without the guard, and a percentile of each "
        "group's first samples that never changes.",
        method_table(summary),
        *(budget_figures(comparison, own.budget) if measured and own.budget else ()),
    )
    yield _section(
        "Drift events",
        "Drift means that scores no longer look like earlier ones, so the textbook guarantee has "
        "lapsed. A breach means that errors are running well beyond the budget.",
        *incident_figures(comparison, names),
    )
    if len(summary.groups) > 1:
        yield _section(
            "Groups",
            "Those in trouble come first, then those that drifted, then the busiest. Rolling and "
            f"Fixed are the baselines' {next(iter(wording.measures(summary))).lower()}.",
            *group_table(summary),
        )
    if measured:
        trade = {
            "false_alarms": "alpha and recall",
            "misses": "recall and false alarms",
            "coverage": "coverage and set size",
        }
        yield _section(
            f"The trade between {trade[controls]}",
            "Each point is a full replay with only the target changed. This monitor's is marked. "
            "A stricter target needs more samples to start, so it judges fewer rows.",
            trade_figures(summary, try_other_budgets(comparison, progress)),
        )
    yield _footer(comparison)


def _section(title: str, introduction: str, *content: Child) -> Element:
    return tag("section", "", tag("h2", "", title), tag("p", "", introduction), *content)


def _footer(comparison: Comparison) -> Element:
    notes = [
        "rates are measured on this data and promise nothing about other data",
        "intervals assume independent errors, so they are too narrow where errors come in bursts",
        "a method is over budget when its whole interval is, and at budget when only its rate is",
        *["rates are weighted by 1 / label_probability"] * (comparison.stream.weight is not None),
        *comparison.summary.notes,
    ]
    items = (tag("li", "", f"{note[0].upper()}{printable(note[1:])}.") for note in notes)
    made_by = tag("p", "aside", f"Made by streamcp {__version__}.")
    return tag("footer", "", tag("h2", "", "Notes"), tag("ul", "", *items), made_by)
