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


@inlined
def charge(group: Record, plan: Record, error: bool) -> None:
    most = max(_WINDOWS_OWED * group.alpha * plan.window, 2.0 * _NOISE)
    group.debt = min(max(group.debt + error - group.alpha, 0.0), most)
    group.charged += 1.0


@compiled
def end_period(group: Record) -> None:
    if group.charged:
        group.pace = 0.5 * (group.pace + group.charged) if group.pace else group.charged
        group.charged = 0.0


@compiled
def tightened(group: Record, depth: int) -> int:
    """The depth to use in place of the conformal one."""
    # A debt that one period's budget can repay needs no help, and more would overshoot.
    scale = max(_NOISE, 2.0 * group.alpha * max(group.pace, group.charged))
    wanted = depth * math.exp(-max(0.0, group.debt / scale - 1.0))
    group.guard_at_limit = wanted < 1.0
    return max(1, int(wanted))
