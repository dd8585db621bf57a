"""The alternatives that the drift detector bets on.

A rank is read as a standard normal score z. Each bet is a distribution for z, and pays its
probability of the rank's cell over that cell's probability when nothing has changed, so that its
expected pay is then exactly 1. Cells are narrowest in the tails, where thresholds sit.
"""

from statistics import NormalDist

import numpy as np

CELLS = 64
UP, DOWN, WIDER, NARROWER, UPPER_TAIL, LOWER_TAIL = range(6)

# What changes, the share of scores that it affects, and their mean and spread. Sizes step by about
# two, as a bet that is off by less than that loses under a ninth of its growth.
_ALTERNATIVES = [
    (UP, 1.0, 0.15, 1.0),
    (UP, 1.0, 0.3, 1.0),
    (UP, 1.0, 0.6, 1.0),
    (UP, 1.0, 1.1, 1.0),
    (UP, 1.0, 2.2, 1.0),
    (DOWN, 1.0, -0.25, 1.0),
    (DOWN, 1.0, -0.55, 1.0),
    (DOWN, 1.0, -1.2, 1.0),
    (WIDER, 1.0, 0.0, 1.25),
    (WIDER, 1.0, 0.0, 1.7),
    (NARROWER, 1.0, 0.0, 0.8),
    (NARROWER, 1.0, 0.0, 0.5),
    (UPPER_TAIL, 0.007, 3.5, 1.0),
    (UPPER_TAIL, 0.025, 3.0, 0.6),
    (UPPER_TAIL, 0.1, 2.5, 1.0),
    (LOWER_TAIL, 0.03, -3.0, 1.0),
]
BETS = len(_ALTERNATIVES)
CHANGE = np.array([alternative[0] for alternative in _ALTERNATIVES])

_NORMAL = NormalDist()
_LOWER_EDGES = 0.5 * np.linspace(0.0, 1.0, CELLS // 2 + 1) ** 2
_EDGES = np.concatenate([_LOWER_EDGES, 1.0 - _LOWER_EDGES[-2::-1]])
_WIDTHS = np.diff(_EDGES)


def _pays(share: float, mean: float, spread: float) -> np.ndarray:
    below = [NormalDist(mean, spread).cdf(_NORMAL.inv_cdf(edge)) for edge in _EDGES[1:-1]]
    return 1.0 - share + share * np.diff([0.0, *below, 1.0]) / _WIDTHS


PAY = np.ascontiguousarray(np.array([_pays(*a[1:]) for a in _ALTERNATIVES]).T)
"""Cells by bets."""
LOG_PAY = np.log(PAY)
MIDDLE = _EDGES[:-1] + _WIDTHS / 2
NORMAL_SCORE = np.array([_NORMAL.inv_cdf(middle) for middle in MIDDLE])
TAIL_CELLS = 5
TAIL_SHARE = float(_EDGES[TAIL_CELLS])
