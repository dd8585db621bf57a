"""When a bound is recomputed, held and released."""

import math

from streamcp.compiling import Record, compiled
from streamcp.core.kernel import breach, guard, series, thresholds, top, traffic
from streamcp.core.kernel.layout import BEFORE_TIME

_YOUNG = 600 * 10**9


@compiled
def end_period(group: Record, window: Record, plan: Record) -> None:
    guard.end_period(group)
    traffic.end_period(group)
    thresholds.compute(group, window, plan)
    group.replay_bound, group.replay_basis = group.bound, group.basis
    group.events_in_period = 0


@compiled
def cannot_wait(group: Record, window: Record, plan: Record, now: int) -> bool:
    """Whether to announce ahead of the schedule: the group is new, or has just been warmed up."""
    if group.announced_at == BEFORE_TIME:
        if plan.period:
            return True
        # A count is kept to exactly, but it does no harm to say that there is too little data.
        thresholds.compute(group, window, plan)
        too_little = math.isnan(group.bound)
        group.bound = math.nan
        return too_little
    if not plan.period or group.biased:
        return False
    doubled: bool = window.count > 2 * group.announced_n
    return doubled or (group.replayed != 0 and now - group.first_arrival < _YOUNG)


@compiled
def forget_errors(group: Record) -> None:
    """Drop what was concluded from labels that turn out not to be a fair sample."""
    group.debt = 0.0
    breach.restart(group)
    for kind in range(2):
        group.recent_judged[kind] = group.recent_exceeded[kind] = 0.0


@compiled
def undo(group: Record, window: Record, bias: Record) -> None:
    """Take back what biased labels did."""
    window.count = series.count_until(window, bias.onset[group.bias_verdict - 1] - 1)
    group.frozen = 0
    top.forget(group)
    forget_errors(group)


@compiled
def hold(group: Record, bias: Record) -> None:
    """Keep the bound computed after `undo`, or the one from before the biased labels."""
    test = group.bias_verdict - 1
    # They may have pushed most of the sound samples out already.
    if bias.sound[test, 2] and (not group.depth or 2 * group.n < bias.sound[test, 1]):
        group.bound = group.conformal = bias.sound[test, 0]
        group.n = bias.sound[test, 1]
        group.depth = group.guarded_depth = bias.sound[test, 2]
        group.untied_depth = 0
    group.replay_bound, group.replay_basis = group.bound, group.basis
    group.biased = 1
