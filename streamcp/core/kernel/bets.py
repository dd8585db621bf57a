"""The alternatives that the drift detector bets on.

A rank is read as a standard normal score z. Each bet is a distribution for z, and pays its
probability of the rank's cell over that cell's probability when nothing has changed, so that its
expected pay is then exactly 1. Cells are narrowest in the tails, where thresholds sit.
"""

from statistics import NormalDist

import numpy as np

from streamcp.compiling import inlined

CELLS = 64
UP, DOWN, WIDER, NARROWER, UPPER_TAIL, LOWER_TAIL = range(6)

# Sizes step by about two, as a bet that is off by less than that loses under a ninth of its growth.
# A smaller weight costs a large change a sample or two, and a slight one dozens, so those get more.
_ALTERNATIVES = [
    # What changes, weight, the share of scores affected, their mean and spread, the others' mean.
    (UP, 2.0, 1.0, 0.2, 1.0, 0.0),
    (UP, 1.5, 1.0, 0.45, 1.0, 0.0),
    (UP, 1.0, 1.0, 0.95, 1.0, 0.0),
    (UP, 0.25, 1.0, 2.0, 1.0, 0.0),
    (DOWN, 1.25, 1.0, -0.22, 1.0, 0.0),
    (DOWN, 1.0, 1.0, -0.5, 1.0, 0.0),
    (DOWN, 0.5, 1.0, -1.1, 1.0, 0.0),
    (WIDER, 1.5, 1.0, 0.0, 1.25, 0.0),
    (WIDER, 0.5, 1.0, 0.0, 1.8, 0.0),
    (NARROWER, 1.0, 1.0, 0.0, 0.75, 0.0),
    (NARROWER, 0.25, 0.99, 0.0, 0.4, 0.0),
    (UPPER_TAIL, 1.0, 0.007, 4.0, 0.8, 0.0),
    (UPPER_TAIL, 1.5, 0.02, 3.0, 0.6, 0.0),
    (UPPER_TAIL, 1.0, 0.06, 2.2, 0.6, 0.0),
    (UPPER_TAIL, 1.0, 0.03, 2.8, 0.7, -0.12),
    (LOWER_TAIL, 0.75, 0.025, -3.0, 0.8, 0.0),
]
BETS = len(_ALTERNATIVES)
CHANGE = np.array([alternative[0] for alternative in _ALTERNATIVES])
WEIGHT = np.array([alternative[1] for alternative in _ALTERNATIVES])
WEIGHT /= WEIGHT.mean()

# Two cells for each halving of the distance to an end, by a float's exponent and leading bit.
_SHIFT = 51
_FIRST = int(np.float64(0.5).view(np.int64) >> _SHIFT) - CELLS // 2
_LOWER_EDGES = np.append(0.0, (_FIRST + np.arange(1, CELLS // 2 + 1) << _SHIFT).view(np.float64))
EDGES = np.concatenate([_LOWER_EDGES, 1.0 - _LOWER_EDGES[-2::-1]])
_WIDTHS = np.diff(EDGES)
_NORMAL = NormalDist()
_NORMAL_EDGES = [-np.inf, *map(_NORMAL.inv_cdf, EDGES[1:-1]), np.inf]


@inlined
def cell_of(rank: float) -> int:
    bits = np.float64(min(rank, 1.0 - rank)).view(np.int64)
    cell: int = min(max((bits >> _SHIFT) - _FIRST, 0), CELLS // 2 - 1)  # type: ignore[assignment]
    return cell if rank < 0.5 else CELLS - 1 - cell


def _chances(mean: float, spread: float) -> np.ndarray:
    return np.diff([NormalDist(mean, spread).cdf(edge) for edge in _NORMAL_EDGES])


def _pays(share: float, mean: float, spread: float, others: float) -> np.ndarray:
    return (share * _chances(mean, spread) + (1.0 - share) * _chances(others, 1.0)) / _WIDTHS  # type: ignore[no-any-return]


PAY = np.ascontiguousarray(np.array([_pays(*a[2:]) for a in _ALTERNATIVES]).T)
"""Cells by bets."""
LOG_PAY = np.log(PAY)
NORMAL_SCORE = -np.diff([_NORMAL.pdf(edge) for edge in _NORMAL_EDGES]) / _WIDTHS
"""The mean of z in each cell."""
TAIL_CELLS = int(np.searchsorted(EDGES, 0.01))
TAIL_SHARE = float(EDGES[TAIL_CELLS])
