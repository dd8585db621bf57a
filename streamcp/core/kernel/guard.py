"""The budget guard: tighten the bound while errors run beyond the budget.

It only moves the bound up among the window's values, so the conformal guarantee still holds, and
it stops at the largest, so the detector is never switched off.
"""

import math

from streamcp.compiling import Record, compiled, inlined

FIELDS = [
    ("debt", "f8"),  # Errors beyond the budget.
    ("charged", "f8"),  # Samples charged in this period.
    ("pace", "f8"),  # Samples charged per period, smoothed.
    ("guard_at_limit", "i8"),
]
_NOISE = 3.3
# One bad day is not repaid for ever.
_WINDOWS_OWED = 5.0
# Errors that come when the debt is already deep come in clusters. Repaying them only at par would
# leave such a stream over its budget after every cluster, so part of the next is saved up.
_INTEREST = 0.25


@inlined
def charge(group: Record, plan: Record, error: bool) -> None:
    debt = group.debt - group.alpha
    if error:
        debt += 1.0 + _INTEREST * (debt > 2.0 * _scale(group))
        debt = min(debt, max(_WINDOWS_OWED * group.alpha * plan.window, 2.0 * _NOISE))
    group.debt = max(debt, 0.0)
    group.charged += 1.0


@compiled
def end_period(group: Record) -> None:
    if group.charged:
        group.pace = 0.5 * (group.pace + group.charged) if group.pace else group.charged
        group.charged = 0.0


@compiled
def tightened(group: Record, depth: int) -> int:
    """The depth to use in place of the conformal one."""
    wanted = depth * math.exp(-max(0.0, group.debt / _scale(group) - 1.0))
    group.guard_at_limit = wanted < 1.0
    return max(1, int(wanted))


@compiled
def _scale(group: Record) -> float:
    """The debt that is only noise, or that one period's budget repays without overshooting."""
    return max(_NOISE, 2.0 * group.alpha * max(group.pace, group.charged))
