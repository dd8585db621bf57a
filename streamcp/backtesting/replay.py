"""One pass of a rule over a stream."""

from collections.abc import Callable

import msgspec
import numpy as np

from streamcp.backtesting.decide import Decisions, Rule, decide
from streamcp.backtesting.results import RowIncident
from streamcp.backtesting.stream import Stream
from streamcp.core import reports
from streamcp.core.engine import Engine, Update
from streamcp.core.events import Events, Ints
from streamcp.core.groups import POOLED
from streamcp.core.kernel.layout import HISTORY
from streamcp.core.plan import Plan
from streamcp.core.tables import Table

Advance = Callable[[int], None]
"""Told how many more rows are done."""


class EngineRule:
    """The service's engine, with a history that forgets no threshold a late label needs."""

    def __init__(self, stream: Stream, plan: Plan) -> None:
        self._late = bool(stream.delay)
        if self._late:
            plan = msgspec.structs.replace(plan, history=3 * len(stream))
        self.engine = Engine(plan)

    def __call__(self, rows: Events, arrival: Ints) -> Update:
        update = self.engine.update(rows, arrival)
        lends = self._late and self.engine.plan.borrow
        return self._lend_to_newcomers(rows, update) if lends else update

    def _lend_to_newcomers(self, rows: Events, update: Update) -> Update:
        """Until a group's first label arrives the engine has not heard of it; clients then use
        the pool's threshold."""
        tables = self.engine.tables
        slots = np.array([tables.slots.get(name, 0) for name in rows.groups])[rows.group]
        unheard = np.flatnonzero(rows.time < tables.groups["first_arrival"][slots])
        since, bounds = tables.read(tables.slots[POOLED], HISTORY)
        lent = np.append(np.nan, bounds)[np.searchsorted(since, rows.time[unheard], "right")]
        update.thresholds[unheard] = self.engine.plan.thresholds(lent)
        return update


def replay(stream: Stream, rule: Rule, advance: Advance) -> Decisions:
    """The rule's decisions on every row."""
    count = len(stream)
    threshold, alarm = np.empty(count), np.empty(count, np.bool_)
    sets = np.empty((count, len(stream.classes.classes)), np.bool_) if stream.classes else None
    findings = []
    for part, events, classes in stream.batches():
        batch = decide(rule, stream.plan, events, classes, stream.arrival[part])
        threshold[part], alarm[part] = batch.threshold, batch.alarm
        if sets is not None:
            sets[part] = batch.sets
        batch.findings["row"] += part.start
        findings.append(batch.findings)
        advance(len(events))
    return Decisions(threshold, alarm, sets, np.concatenate(findings))


def watch(stream: Stream, advance: Advance) -> tuple[Decisions, list[RowIncident]]:
    """The monitor's own decisions, and what it had found by the end of the stream."""
    rule = EngineRule(stream, stream.plan)
    decisions = replay(stream, rule, advance)
    findings = decisions.findings
    findings = findings[findings["arrival"] <= stream.source.time[-1]]
    if stream.plan.borrow:
        findings = findings[findings["slot"] != rule.engine.tables.slots[POOLED]]
    rows = _rows_when_found(stream, findings)
    if stream.order is not None:
        rows = np.where(rows >= 0, stream.order[rows], -1)
    incidents = [
        RowIncident(**msgspec.structs.asdict(incident), row=None if row < 0 else row)
        for incident, row in zip(
            reports.incidents(rule.engine, findings), rows.tolist(), strict=True
        )
    ]
    return decisions, incidents


def _rows_when_found(stream: Stream, findings: Table) -> Ints:
    """The group's first row once the deciding label had arrived; -1 if it had no more."""
    rows: Ints = findings["row"].copy()
    if stream.delay:
        earliest = np.searchsorted(stream.source.time, findings["arrival"])
        for i, group in enumerate(stream.events.group[rows].tolist()):
            own = stream.rows_by_group[group]
            place = np.searchsorted(own, earliest[i])
            rows[i] = own[place] if place < len(own) else -1
    return rows
