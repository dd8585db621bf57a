"""A table's rows as the service would have met them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamcp.backtesting.clock import LabelDelay, without_timestamps
from streamcp.backtesting.decide import lead_rows
from streamcp.config.monitor import MonitorSettings
from streamcp.config.plans import plan_for
from streamcp.core.classes import ClassProbabilities
from streamcp.core.events import Events, Floats, Ints, order_by_group
from streamcp.core.groups import POOLED
from streamcp.core.labels import UNLABELLED
from streamcp.core.plan import Plan
from streamcp.errors import InputError

if TYPE_CHECKING:
    from streamcp.files.reader import Table

BATCH_ROWS = 1 << 17
"""Small enough for a batch's columns to stay in the processor's cache."""
# The engine does a little work for every group in each batch.
_ROWS_PER_GROUP = 40


@dataclass(frozen=True)
class Stream:
    """Rows in time order. Each reaches the engine once, when its label would have."""

    monitor: MonitorSettings
    plan: Plan
    delay: LabelDelay
    has_time: bool
    source: Events
    classes: ClassProbabilities | None
    arrival: Ints
    order: Ints | None
    """Where each row stands in the table, if that was not in time order."""
    notes: list[str]

    def __len__(self) -> int:
        return len(self.source)

    @cached_property
    def events(self) -> Events:
        """What is judged: the rows themselves, or each one's lead class."""
        if self.classes is None:
            return self.source
        return lead_rows(self.source, self.classes, self.plan.per_class)

    @cached_property
    def weight(self) -> Floats | None:
        """How many rows each label stands for, if labels had unequal chances."""
        chance = self.source.label_probability
        if chance is None:
            return None
        return 1.0 / np.where(np.isnan(chance) | (self.events.label == UNLABELLED), 1.0, chance)

    @cached_property
    def rows_by_group(self) -> list[Ints]:
        return split_by_group(self.events.group, len(self.events.groups))

    def batches(self) -> Iterator[tuple[slice, Events, ClassProbabilities | None]]:
        width = len(self.classes.classes) if self.classes else 1
        size = max(BATCH_ROWS, _ROWS_PER_GROUP * len(self.source.groups), width) // width
        for part in slices(len(self), size):
            yield part, self.source.take(part), _take(self.classes, part)

    def before_labels(self) -> "Stream":
        """Every score at the moment it was scored, with no label."""
        source = replace(self.source, label=np.full(len(self), UNLABELLED, np.int8))
        classes = self.classes and replace(self.classes, true_class=np.full(len(self), -1))
        return replace(
            self, source=source, classes=classes, arrival=source.time, delay=LabelDelay()
        )

    def in_table_order(self, column: NDArray[Any]) -> NDArray[Any]:
        if self.order is None:
            return column
        restored = np.empty_like(column)
        restored[self.order] = column
        return restored


def stream_of(table: "Table", name: str, monitor: MonitorSettings, delay: LabelDelay) -> Stream:
    """Put a table in time order, and work out when each label arrives."""
    notes = list(table.notes)
    if not table.has_time:
        monitor = without_timestamps(monitor)
        notes.append(
            f"with no timestamps, thresholds are recomputed every "
            f"{monitor.recalibrate.every_events:,} events (recalibrate.every_events), "
            "and a row counts as one second towards false_alert_every"
        )
    _check_groups(table.events, monitor)
    if table.events.threshold is not None:
        notes.append("the data's own thresholds are ignored: a backtest computes its own")
    if monitor.limits.expire_groups_after:
        notes.append("limits.expire_groups_after is not simulated: no group is forgotten")
    events, classes = replace(table.events, threshold=None), table.classes
    if (order := _time_order(events.time)) is not None:
        events, classes = events.take(order), _take(classes, order)
        notes.append("the rows are not in time order, so they are replayed by timestamp")
    arrival = delay.arrivals(events.time, table.has_time)
    plan = plan_for(name, monitor)
    return Stream(monitor, plan, delay, table.has_time, events, classes, arrival, order, notes)


def slices(count: int, size: int = 0) -> Iterator[slice]:
    size = size or BATCH_ROWS
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def split_by_group(group: NDArray[np.int32], groups: int) -> list[Ints]:
    ends = np.cumsum(np.bincount(group, minlength=groups))
    return np.split(order_by_group(group, groups), ends[:-1])


def _time_order(time: Ints) -> Ints | None:
    if (time[1:] >= time[:-1]).all():
        return None
    # In a file that runs newest first, so do the rows of one timestamp.
    if (time[1:] <= time[:-1]).all():
        return np.arange(len(time))[::-1]
    return np.argsort(time, kind="stable")


def _take(classes: ClassProbabilities | None, rows: Ints | slice) -> ClassProbabilities | None:
    if classes is None:
        return None
    return replace(
        classes, probabilities=classes.probabilities[rows], true_class=classes.true_class[rows]
    )


def _check_groups(events: Events, monitor: MonitorSettings) -> None:
    if len(events.groups) > monitor.limits.groups:
        raise InputError(
            f"the data has {len(events.groups):,} groups, and limits.groups allows "
            f"{monitor.limits.groups:,}; raise it, or group by fields with fewer values"
        )
    if monitor.target.borrow and POOLED in events.groups:
        raise InputError(f"a group cannot be named {POOLED!r}: that is the pool that others borrow")
