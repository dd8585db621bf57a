"""The series of each group: which groups are shown, and their text.

prometheus-client takes a third of a second over a thousand groups, so these lines are joined here.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from streamcp.core import readings, reports
from streamcp.core.engine import Engine
from streamcp.core.events import SECOND, Floats, Ints
from streamcp.core.labels import OTHER_CLASS
from streamcp.metrics.catalog import GROUP_METRICS

_RECENT_DRIFT = 86_400 * SECOND
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def choose(engines: Sequence[Engine], limit: int, now: int) -> list[Ints]:
    """Each engine's slots among a monitor's `limit` groups: those in trouble, then the busiest."""
    slots = [reports.own_slots(engine) for engine in engines]
    if sum(map(len, slots)) <= limit:
        return slots
    urgency = np.concatenate([_urgency(e, s, now) for e, s in zip(engines, slots, strict=True)])
    chosen = np.zeros(len(urgency), np.bool_)
    chosen[np.argsort(-urgency, kind="stable")[:limit]] = True
    parts = np.split(chosen, np.cumsum(list(map(len, slots)))[:-1])
    return [own[part] for own, part in zip(slots, parts, strict=True)]


def statuses(engines: Iterable[Engine]) -> dict[str, int]:
    counts = dict.fromkeys(("calibrated", "insufficient_data", "biased_labels"), 0)
    for engine in engines:
        groups, slots = engine.tables.groups, reports.own_slots(engine)
        biased = groups["biased"][slots] > 0
        calibrated = (groups["announced_depth"][slots] > 0) & ~biased
        counts["biased_labels"] += int(biased.sum())
        counts["calibrated"] += int(calibrated.sum())
        counts["insufficient_data"] += int((~biased & ~calibrated).sum())
    return counts


def events_outside(engines: Sequence[Engine], chosen: Sequence[Ints]) -> int:
    total = 0
    for engine, slots in zip(engines, chosen, strict=True):
        seen = engine.tables.groups["seen"][:, :OTHER_CLASS]
        total += int(seen[reports.own_slots(engine)].sum() - seen[slots].sum())
    return total


def render(parts: Sequence[tuple[str, readings.Readings]]) -> bytes:
    """The exposition text for readings, each with its monitor's name."""
    labelled = [
        (part, [f'{{group="{_text(g)}",monitor="{monitor}"'.encode() for g in part.groups])
        for monitor, part in parts
        if part.groups
    ]
    page = []
    for metric in GROUP_METRICS:
        name = metric.full_name.encode()
        lines = [line for each in labelled for line in _lines(metric.name, *each)]
        if lines:
            page.append(f"# HELP {metric.full_name} {metric.help}\n".encode())
            page.append(f"# TYPE {metric.full_name} {metric.kind}\n".encode())
            page += [name, name.join(lines)]
    return b"".join(page)


def _lines(name: str, part: readings.Readings, labels: list[bytes]) -> Iterator[bytes]:
    if name == "recent_score":
        for percentile, column in zip(readings.PERCENTILES, part.recent_scores.T, strict=True):
            yield from _series([b'%b,percentile="%d"' % (s, percentile) for s in labels], column)
    elif name == "drift_effect_size":
        pairs = zip(labels, part.changes, strict=True)
        yield from _series(
            [b'%b,change="%b"' % (s, c.encode()) for s, c in pairs], part.columns[name]
        )
    elif name in part.columns:
        yield from _series(labels, part.columns[name])


def _series(labels: list[bytes], values: Floats) -> list[bytes]:
    numbers = msgspec.json.encode(values.tolist())[1:-1].split(b",")
    return [b"%b} %b\n" % pair for pair in zip(labels, numbers, strict=True) if pair[1] != b"null"]


def _text(value: str) -> str:
    return value.translate(_ESCAPES)


def _urgency(engine: Engine, slots: Ints, now: int) -> Floats:
    groups, watchers = engine.tables.groups, engine.tables.watchers
    drifted = (watchers["alerted_at"][slots] > now - _RECENT_DRIFT).any(axis=1)
    ticket = drifted | (groups["biased"][slots] > 0) | (groups["guard_at_limit"][slots] > 0)
    trouble = np.where(groups["breached"][slots] > 0, 2, ticket)
    busy: Floats = np.log1p(groups["seen"][slots].sum(axis=1))
    return busy + 100.0 * trouble
