"""The demo's live view: three charts on one time axis, and what happened."""

import math
from collections import deque
from collections.abc import Callable, Sequence

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from streamcp.demo.plain import SHOWN_GROUPS, number, percent
from streamcp.demo.readings import Reading
from streamcp.demo.session import Frame
from streamcp.terminal import printable

_BLOCKS = " ▁▂▃▄▅▆▇█"
_AXIS_WIDTH = 9
_LONGEST_SPAN_SECONDS = 60.0
_DRIFT_DECADES = 12
_NEWS_LINES = 5

Column = tuple[Reading, bool] | None
"""The last reading in a slice of time, and whether drift was detected during it."""


class View:
    """A rich renderable. It charts one group: the busiest of the first to get a threshold."""

    def __init__(self, title: str, duration: float) -> None:
        self._title = title
        self._duration = duration
        self._span = min(duration, _LONGEST_SPAN_SECONDS)
        self._frame = Frame(0.0, "", {}, [])
        self._charted: str | None = None
        self._history: deque[tuple[float, Reading]] = deque()
        self._news: deque[tuple[float, str]] = deque(maxlen=_NEWS_LINES)

    def add(self, frame: Frame) -> None:
        """Take in the next frame."""
        self._frame = frame
        self._news.extend((frame.elapsed, line) for line in frame.news)
        if self._charted is None:
            ready = (name for name, each in frame.readings.items() if each.threshold is not None)
            self._charted = next(ready, None)
        if self._charted is not None and self._charted in frame.readings:
            self._history.append((frame.elapsed, frame.readings[self._charted]))
            while self._history[0][0] < frame.elapsed - self._span:
                self._history.popleft()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        frame = self._frame
        groups = min(len(frame.readings), SHOWN_GROUPS) if len(frame.readings) > 1 else 0
        spare = console.height - 7 - _NEWS_LINES - (groups + 1 if groups else 0)
        height = max(1, min(5, spare // 3))
        columns = self._columns(max(1, options.max_width - _AXIS_WIDTH))
        latest = self._history[-1][1] if self._history else Reading()
        of = f" of {printable(self._charted)}" if groups and self._charted is not None else ""
        clock = f"{min(frame.elapsed, self._duration):.0f} of {self._duration:.0f} s"
        yield _line(("streamcp demo", "bold"), f"  {printable(self._title)}  ", (clock, "dim"))
        yield from _threshold_chart(columns, latest, of, height)
        yield from _false_alarm_chart(columns, latest, height)
        yield from _drift_chart(columns, latest, height)
        if groups:
            yield _group_table(frame)
        yield Text()
        for when, line in self._news:
            yield _line((f"{when:6.1f}s  ", "dim"), printable(line))
        yield _line((f"{' ' * _AXIS_WIDTH}metrics are on {frame.url}", "dim"))

    def _columns(self, width: int) -> list[Column]:
        columns: list[Column] = [None] * width
        start = max(0.0, self._frame.elapsed - self._span)
        index, previous = 0, None
        for when, reading in self._history:
            reached = max(0, min(width - 1, int((when - start) / self._span * width)))
            drifted = previous is not None and reading.drifts > previous.drifts
            if previous is not None:
                columns[index + 1 : reached] = [(previous, False)] * max(0, reached - index - 1)
            earlier = columns[reached]
            columns[reached] = reading, drifted or bool(earlier and earlier[1])
            index, previous = reached, reading
        return columns


def _threshold_chart(columns: Sequence[Column], now: Reading, of: str, height: int) -> list[Text]:
    values = [column[0].threshold if column else None for column in columns]
    known = [value for value in values if value is not None] or [0.0]
    low, high = min(known), max(known)
    low -= (high - low) / 4 or abs(high) / 4 or 1
    guard = f"; {number(now.conformal_threshold)} before the guard" if now.guarded else ""
    aside = f"alarms are above it{guard}"
    heading = _heading(f"threshold{of}", number(now.threshold), "cyan", aside)
    return [heading, *_bars(values, low, high, height, "{:.3g}".format, lambda _: "cyan")]


def _false_alarm_chart(columns: Sequence[Column], now: Reading, height: int) -> list[Text]:
    values = [column[0].observed if column else None for column in columns]
    high = max([2 * (now.target or 0.01), *(value for value in values if value is not None)])

    def colour(reading: Reading) -> str:
        return "red" if reading.breach else "green"

    colours = [colour(column[0]) if column else "" for column in columns]
    aside = f"target {percent(now.target)}" + (", breached" if now.breach else "")
    heading = _heading("false-alarm rate", percent(now.observed), colour(now), aside)
    return [heading, *_bars(values, 0, high, height, "{:.1%}".format, colours.__getitem__)]


def _drift_chart(columns: Sequence[Column], now: Reading, height: int) -> list[Text]:
    def decades(reading: Reading, drifted: bool) -> float:
        # The statistic restarts as it reaches 1, so no scrape sees the peak.
        return 0.0 if drifted else math.log10(max(reading.drift, 10.0**-_DRIFT_DECADES))

    values = [decades(*column) if column else None for column in columns]
    aside = f"alerts at 1; log scale; {now.drifts:.0f} detected"
    bars = _bars(
        values,
        -_DRIFT_DECADES,
        0,
        height,
        lambda power: f"{10.0**power:.0g}",
        lambda i: "yellow" if values[i] == 0 else "blue",
    )
    return [_heading("drift statistic", f"{now.drift:.2g}", "blue", aside), *bars]


def _bars(
    values: Sequence[float | None],
    low: float,
    high: float,
    height: int,
    label: Callable[[float], str],
    colour: Callable[[int], str],
) -> list[Text]:
    steps = len(_BLOCKS) - 1
    # At least a sliver, so that the lowest value does not look like a missing one.
    levels = [
        0 if value is None else max(1, round((value - low) / (high - low) * height * steps))
        for value in values
    ]
    rows = []
    for row in reversed(range(height)):
        mark = label(high) if row == height - 1 else label(low) if row == 0 else ""
        cells = [_BLOCKS[min(steps, max(0, level - row * steps))] for level in levels]
        axis = f"{mark:>{_AXIS_WIDTH - 1}} "
        rows.append(_line((axis, "dim"), *((cell, colour(i)) for i, cell in enumerate(cells))))
    return rows


def _group_table(frame: Frame) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    hidden = len(frame.readings) - SHOWN_GROUPS
    table.add_column(
        f"group (+{hidden} more)" if hidden > 0 else "group", no_wrap=True, max_width=24
    )
    for name in ("events", "threshold", "false alarms", "drift", "drifts"):
        table.add_column(name, justify="right", no_wrap=True)
    for name, each in list(frame.readings.items())[:SHOWN_GROUPS]:
        table.add_row(
            Text(printable(name)),
            f"{each.events:,.0f}",
            number(each.threshold),
            Text(percent(each.observed), "red" if each.breach else ""),
            f"{each.drift:.2g}",
            f"{each.drifts:.0f}",
        )
    return table


def _heading(name: str, value: str, colour: str, aside: str) -> Text:
    indent = " " * _AXIS_WIDTH
    return _line((f"{indent}{name}  ", "bold"), (value, f"bold {colour}"), (f"  {aside}", "dim"))


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="crop")
