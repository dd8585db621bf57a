"""Computing a group's bound, putting it in force, and finding the one an event was scored under."""

import math

from streamcp.compiling import Record, compiled, inlined
from streamcp.core import ranks
from streamcp.core.kernel import breach, guard, series, top, traffic
from streamcp.core.kernel.series import times_of, values_of

FIELDS = [
    # The latest computation.
    ("alpha", "f8"),
    ("alpha_numerator", "i8"),
    ("n", "i8"),
    ("depth", "i8"),
    ("guarded_depth", "i8"),
    ("untied_depth", "i8"),
    ("conformal", "f8"),
    ("bound", "f8"),
    ("basis", "i8"),  # The newest sample that it used.
    # Events from before any bound was in force are replayed on their own clock, under this one.
    ("replay_bound", "f8"),
    ("replay_basis", "i8"),
    ("replayed", "i8"),
    # What is in force.
    ("first_in_force", "i8"),
    ("in_force", "f8"),
    ("in_force_since", "i8"),
    ("announced_conformal", "f8"),
    ("announced_alpha_numerator", "i8"),
    ("announced_n", "i8"),
    ("announced_depth", "i8"),
    ("announced_guarded_depth", "i8"),
    ("announced_untied_depth", "i8"),
    ("announced_biased", "i8"),
    ("announced_at", "i8"),
    ("borrowed", "i8"),
    ("version", "i8"),
]
_depth = compiled(ranks.depth)


@compiled
def compute(group: Record, window: Record, plan: Record) -> None:
    """Recompute the bound from the window, unless it is being held."""
    # A new promise, marked by a negative numerator, is applied to the held window too.
    if (group.biased or (group.frozen and group.depth)) and group.alpha_numerator >= 0:
        return
    numerator = traffic.alpha_numerator(group, plan.per_hour) if plan.per_hour else plan.numerator
    if window.count != group.n or numerator != group.alpha_numerator:
        group.n, group.alpha_numerator = window.count, numerator
        group.alpha = numerator / plan.denominator
        group.depth = 0
        if numerator:
            group.depth = _depth(group.n, numerator, plan.denominator, plan.confidence)
            breach.set_limit(group, group.alpha * (1.0 + plan.tolerance))
    group.guarded_depth = group.depth
    group.bound = group.conformal = math.nan
    group.guard_at_limit = 0
    if group.depth:
        if plan.guard and not group.suspected:
            group.guarded_depth = guard.tightened(group, group.depth)
        group.conformal = top.largest(group, window, group.depth)
        group.bound = top.largest(group, window, group.guarded_depth)
        group.untied_depth = top.untied_depth(group, group.guarded_depth)
        group.basis = times_of(window)[group.n - 1]


@compiled
def announce(group: Record, history: Record, plan: Record, lender: Record, now: int) -> None:
    """Put the latest bound in force, or the lender's if the group has none and may borrow."""
    bound = group.bound
    can_lend = not math.isnan(lender.bound + lender.in_force)
    group.borrowed = plan.borrow and math.isnan(bound) and can_lend
    if group.borrowed:
        bound = lender.in_force
        now = max(now, lender.announced_at)
    now = max(now, group.announced_at)
    if bound != group.in_force and not (math.isnan(bound) and math.isnan(group.in_force)):
        if history.count and now == group.in_force_since:
            history.count -= 1
        elif history.count >= plan.history:
            history.head += 1
            history.count -= 1
        series.insert(history, now, bound)
        group.in_force, group.in_force_since = bound, now
        group.first_in_force = min(group.first_in_force, now)
    group.announced_conformal = group.conformal
    group.announced_alpha_numerator = group.alpha_numerator
    group.announced_n = group.n
    group.announced_depth = group.depth
    group.announced_guarded_depth = group.guarded_depth
    group.announced_untied_depth = group.untied_depth
    group.announced_biased = group.biased
    group.announced_at = now
    group.replayed = 0
    group.version += 1


@inlined
def in_force_at(group: Record, history: Record, time: int) -> float:
    """The bound in force at a time; NaN if there was none, or it is forgotten."""
    if time >= group.in_force_since:
        return group.in_force  # type: ignore[no-any-return]
    earlier = series.count_until(history, time)
    return values_of(history)[earlier - 1] if earlier else math.nan


@inlined
def replayed_at(group: Record, time: int) -> float:
    """The bound for an event older than any in force: one computed only from earlier samples."""
    if math.isnan(group.replay_bound):
        return group.bound if time >= group.basis else math.nan
    return group.replay_bound if time >= group.replay_basis else math.nan
