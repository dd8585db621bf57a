"""The demo as plain lines, for a pipe or a log."""

from collections.abc import Iterable, Iterator

from streamcp.demo.feeds import ALPHA
from streamcp.demo.readings import Reading
from streamcp.demo.session import Frame
from streamcp.terminal import printable

SHOWN_GROUPS = 8


def percent(ratio: float | None) -> str:
    """A rate for display; a dash if there is none yet."""
    return "-" if ratio is None else f"{ratio:.2%}"


def number(value: float | None) -> str:
    """A threshold or a statistic for display; a dash if there is none yet."""
    return "-" if value is None else f"{value:.4g}"


def lines(frames: Iterable[Frame]) -> Iterator[str]:
    """News as it happens, and the busiest groups once a second."""
    second = frame = None
    for frame in frames:
        if second is None:
            yield f"metrics are on {frame.url}"
        said = list(frame.news)
        if second != (second := int(frame.elapsed)):
            said += [_state(*each) for each in list(frame.readings.items())[:SHOWN_GROUPS]]
        yield from (f"{frame.elapsed:5.1f}s  {printable(line)}" for line in said)
    if frame:
        yield summary(frame)


def summary(frame: Frame) -> str:
    """The whole run in a sentence."""
    readings = frame.readings.values()
    taken = f"The service took in {sum(each.events for each in readings):,.0f} events"
    if not (judged := sum(each.judged for each in readings)):
        return f"{taken}; no negative was scored under a threshold."
    false_alarms = sum(each.false_alarms for each in readings)
    return (
        f"{taken}; {percent(false_alarms / judged)} of {judged:,.0f} judged negatives "
        f"raised an alarm, for a target of {percent(ALPHA)}."
    )


def _state(group: str, reading: Reading) -> str:
    return (
        f"{group}: {reading.events:,.0f} events, threshold {number(reading.threshold)}, "
        f"false alarms {percent(reading.observed)} (target {percent(reading.target)}), "
        f"drift statistic {reading.drift:.2g}"
    )
