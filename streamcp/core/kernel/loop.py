"""The loop over rows. For each: keep the schedule, judge it, and only then learn from it."""

import math
from typing import Any

from numba import types

from streamcp.compiling import Record, array, compiled, entry_point
from streamcp.core.kernel import (
    audit,
    bias,
    breach,
    drift,
    guard,
    layout,
    ledger,
    schedule,
    thresholds,
    traffic,
)
from streamcp.core.kernel.layout import BEFORE_TIME, OPPOSITE, SAMPLE, TICK
from streamcp.core.kernel.series import SERIES
from streamcp.core.kernel.window import admit
from streamcp.core.labels import NEGATIVE, OTHER_CLASS, UNLABELLED

_MOST_INCIDENTS_PER_ROW = 4


@entry_point(
    array(layout.PLAN),
    array(layout.GROUP, writable=True),
    array(SERIES, 2, writable=True),
    array(drift.WATCHER, 2, writable=True),
    array(bias.BIAS, writable=True),
    *map(array, ("i4", "i8", "f8", "i1", "f8", "f8", "i8")),
    array("f8", writable=True),
    array(layout.INCIDENT, writable=True),
    types.boolean,
    types.int64,
)
def take_rows(
    plans: Any,
    groups: Any,
    series: Any,
    watchers: Any,
    biases: Any,
    slots: Any,
    times: Any,
    scores: Any,
    labels: Any,
    stamps: Any,
    probabilities: Any,
    arrivals: Any,
    judged_under: Any,
    incidents: Any,
    simulated: bool,
    start: int,
) -> tuple[int, int]:
    """Take rows from `start` until `incidents` is full; return the next row and their number.

    If `simulated`, each row has its own arrival, and that clock runs the schedule. Otherwise all
    arrive at `arrivals[0]`, and ticks run it. `stamps` and `probabilities` may be empty.

    The steps stay in one function, since numba optimises a callee again in each of its callers.
    """
    plan = plans[0]
    lender = groups[0]
    found = start - start  # Not a literal, for which numba would compile its callees again.
    # Unsigned indexes spare the check for negative ones.
    for row in range(types.uint64(start), types.uint64(len(slots))):
        if found + _MOST_INCIDENTS_PER_ROW > len(incidents):
            return types.int64(row), found
        slot, time, label = types.uint32(slots[row]), times[row], labels[row]
        now = arrivals[row] if simulated else arrivals[0]
        group = groups[slot]
        window, history = series[slot, layout.WINDOW], series[slot, layout.HISTORY]
        if label >= TICK:
            if label == TICK or schedule.cannot_wait(group, window, plan, now):
                thresholds.compute(group, window, plan)
                thresholds.announce(group, history, plan, lender, now)
            continue

        # Keep the schedule.
        if group.first_arrival == BEFORE_TIME:
            group.first_arrival = now
            drift.restart(watchers[slot, layout.LABELLED_WATCHER])
            drift.restart(watchers[slot, layout.UNLABELLED_WATCHER])
            thresholds.compute(group, window, plan)
            if plan.borrow:
                thresholds.announce(group, history, plan, lender, now)
        group.last_arrival = now
        clock = now if simulated else time
        if plan.period and clock >= group.due:
            if group.due != BEFORE_TIME:
                schedule.end_period(group, window, plan)
                if simulated:
                    thresholds.announce(group, history, plan, lender, group.due)
            group.due = (clock // plan.period + 1) * plan.period

        # Judge the row by the bound that it was scored under.
        replay = not simulated and time < group.first_in_force
        stamped = len(stamps) > 0 and not math.isnan(stamps[row])
        if stamped:
            bound = stamps[row]
        elif replay:
            bound = thresholds.replayed_at(group, time)
        else:
            bound = thresholds.in_force_at(group, history, time)
        judged_under[row] = bound
        value = plan.sign * scores[row]
        known, exceeds = not math.isnan(bound), value > bound
        kind = (label ^ plan.recall if label <= OPPOSITE else label) & 3
        group.seen[kind] += 1

        probability = probabilities[row] if len(probabilities) else math.nan
        if probability > 0.0 and (probability < group.audit_floor or not group.audit_floor):
            if group.audit_floor:
                schedule.forget_errors(group)
                drift.restart(watchers[slot, layout.LABELLED_WATCHER])
            audit.lower_floor(group, window, probability)
        kept = True
        if kind <= OPPOSITE:
            ledger.note_label(group, time, now)
            if group.audit_floor:
                kept = audit.keeps(group, probability)
        if kept:
            ledger.judge(group, plan, kind, known, exceeds)
        if kind == OTHER_CLASS:
            continue
        if plan.per_hour and kind != OPPOSITE:
            traffic.count(group, time)

        # Learn from it.
        if kind == UNLABELLED or (kind == SAMPLE and kept and not group.biased):
            watcher = watchers[slot, kind // UNLABELLED]
            spent = drift.spend_time(watcher, time, min(plan.drift_rate, plan.breach_rate))
            cell = drift.place(watcher, time, value) if plan.watch else 0
            if kind == SAMPLE:
                if known and group.depth and not group.suspected:
                    # A late error that today's bound would not make is already dealt with.
                    current = group.replay_bound if replay else group.in_force
                    guard.charge(group, plan, exceeds and not value <= current)
                staked = drift.stake(spent, plan.breach_rate)
                watched = known and group.alpha > 0.0 and (group.breached or not group.suspected)
                if plan.watch and watched and breach.watch(group, int(exceeds), staked):
                    found = _report(incidents, found, row, layout.BREACH + group.breached, group)
                    group.breached ^= 1
                    group.breaches += group.breached
                    breach.restart(group)
                admit(group, window, plan, time, value)
                group.replayed |= replay
            # Last, so that the processor has other work while it waits for the cell.
            if plan.watch and drift.settle(watcher, cell, drift.stake(spent, plan.drift_rate)):
                drift.explain(watcher, incidents[found])
                found = _report(incidents, found, row, layout.DRIFT + kind // UNLABELLED, group)
                watcher.alerts += 1
                watcher.alerted_at = now
                drift.restart(watcher)

        # Hold the bound while labels are biased.
        if plan.checks_bias:
            state, turn = biases[slot], 1.0 - 2.0 * plan.recall
            if group.audited and group.thinned and not state.audit_trusted:
                bias.trust_audit(group, state)
            ready = False
            if kind == UNLABELLED and not state.audit_trusted:
                ready = bias.see_unlabelled(state, time, turn * value)
            elif label == NEGATIVE and kept:
                if state.summaries:
                    ready = bias.offer(group, state, time, turn * value, turn * group.bound)
                alarm = known and exceeds != plan.recall
                bias.see_negative(group, state, window, time, alarm, stamped)
            if ready:
                bias.rank(group, state, window)
        turned = (group.bias_verdict > 0) != group.biased
        if turned:
            found = _report(incidents, found, row, layout.BIASED_LABELS + group.biased, group)
            if group.biased:
                group.biased = 0
            else:
                if group.breached:
                    found = _report(incidents, found, row, layout.BREACH + group.breached, group)
                    group.breached = 0
                schedule.undo(group, window, biases[slot])
                drift.restart(watchers[slot, layout.LABELLED_WATCHER])
            thresholds.compute(group, window, plan)
            if group.bias_verdict:
                schedule.hold(group, biases[slot])

        group.events_in_period += 1
        counted_out = plan.every_events and group.events_in_period >= plan.every_events
        if counted_out:
            schedule.end_period(group, window, plan)
        if counted_out or turned:
            thresholds.announce(group, history, plan, lender, now)
    return len(slots), found


@compiled
def _report(incidents: Any, found: int, row: int, kind: int, group: Record) -> int:
    incident = incidents[found]
    incident.row, incident.kind, incident.alpha = row, kind, group.alpha
    incident.ratio = group.recent_exceeded[SAMPLE] / group.recent_judged[SAMPLE]
    return found + 1
