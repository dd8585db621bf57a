"""Is the budget broken? E-detectors on the errors, against a rate of alpha * (1 + tolerance).

While each sample's chance of an error, given the past, is within that limit, the bound on false
alerts is that of the drift detector. A breach then stands until a CUSUM finds the rate well under
the limit again.
"""

import math

from streamcp.compiling import Record, compiled, inlined

_MULTIPLES = (1.5, 2.5, 6.0, 20.0)
BETS = len(_MULTIPLES)
FIELDS = [
    ("breach_wealth", "f8", (BETS,)),
    ("breach_pay", "f8", (2, BETS)),  # Without an error, and with one.
    ("breach_limit", "f8"),
    ("breach_recovery", "f8"),
    ("breached", "i8"),
    ("breaches", "i8"),
]
_RECOVERED = math.exp(4.0)


@compiled
def set_limit(group: Record, limit: float) -> None:
    limit = group.breach_limit = min(limit, 1.0 - 1e-9)
    for bet in range(BETS):
        odds = _MULTIPLES[bet]
        group.breach_pay[0, bet] = 1.0 / (1.0 - limit + odds * limit)
        group.breach_pay[1, bet] = odds * group.breach_pay[0, bet]


@inlined
def watch(group: Record, error: int, staked: float) -> bool:
    """Take in a judged sample, and say whether the state should flip."""
    if group.breached:
        # The likelihood ratio of odds a third under the limit to odds a third over it.
        limit = group.breach_limit
        ratio = (3.0 + limit) / (3.0 - limit) * (0.5 if error else 1.0)
        group.breach_recovery = max(1.0, group.breach_recovery) * ratio
        return group.breach_recovery >= _RECOVERED  # type: ignore[no-any-return]
    total = 0.0
    for bet in range(BETS):
        group.breach_wealth[bet] += staked
        group.breach_wealth[bet] *= group.breach_pay[error, bet]
        total += group.breach_wealth[bet]
    return total >= BETS


@compiled
def restart(group: Record) -> None:
    group.breach_recovery = 1.0
    for bet in range(BETS):
        group.breach_wealth[bet] = 0.0
