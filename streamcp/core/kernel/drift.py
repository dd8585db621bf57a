"""Is exchangeability broken? A mixture of Shiryaev-Roberts e-detectors on conformal ranks.

Each bet's wealth follows R <- (R + w) * pay, and an alert is raised when their mean reaches 1. On
exchangeable values the expected number of alerts is at most the sum of the stakes w, at any time
(Shin, Ramdas and Rinaldo, "E-detectors"). Stakes sum to at most the event time that has passed
over `false_alert_every`.
"""

import math
from typing import Any

import numpy as np

from streamcp.compiling import Record, compiled, inlined
from streamcp.core.kernel import bag, bets
from streamcp.core.kernel.bets import BETS, CELLS, LOG_PAY, NORMAL_SCORE, PAY, TAIL_CELLS, WEIGHT
from streamcp.core.kernel.series import elapsed

CACHE_LINE = 64
_TRAIL = 1024
_CLOCKED = 32
_FIELDS: list[Any] = [
    ("wealth", "f8", (BETS,)),
    *bag.FIELDS,
    ("newest", "i8"),
    ("unspent", "f8"),  # Event time not yet staked.
    ("tied", "f8"),  # Values since event time last moved.
    ("seen", "i8"),  # Values in this epoch.
    ("alerts", "i8"),
    ("alerted_at", "i8"),
    ("change", "i8"),
    ("effect", "f8"),
    ("trail_times", "i8", (_TRAIL // _CLOCKED,)),
    ("trail", "u1", (_TRAIL,)),  # The latest cells, to say what changed and when.
]
# Whole cache lines, so that no vector of a watcher straddles two.
WATCHER = np.dtype([*_FIELDS, ("padding", "u1", (-np.dtype(_FIELDS).itemsize % CACHE_LINE,))])
_SPREAD_OVER = 16.0
_LARGEST_STAKE = 1e-3
# Keeps a stream whose clock stands still watched, at one false alert in 10^18 values.
_SMALLEST_STAKE = 1e-18


@inlined
def spend_time(watcher: Record, time: int, false_alert_rate: float) -> float:
    """The event time to stake on this value. Some is kept back for values of the same timestamp."""
    if time > watcher.newest:
        if watcher.tied:
            # A long silence is no reason to expect a false alert right after it.
            most = _SPREAD_OVER * _LARGEST_STAKE / false_alert_rate
            watcher.unspent = min(watcher.unspent + elapsed(watcher.newest, time), most)
        watcher.newest = time
        watcher.tied = 0.0
    spent: float = watcher.unspent / (_SPREAD_OVER + watcher.tied)
    watcher.unspent -= spent
    watcher.tied += 1.0
    return spent


@inlined
def stake(spent: float, false_alert_rate: float) -> float:
    return min(spent * false_alert_rate, _LARGEST_STAKE) + _SMALLEST_STAKE


@inlined
def place(watcher: Record, time: int, value: float) -> int:
    """Take in a value, and return the cell of its rank."""
    cell = bets.cell_of(bag.rank(watcher, value))
    step = watcher.seen % _TRAIL
    watcher.trail[step] = cell
    watcher.trail_times[step // _CLOCKED] = time
    watcher.seen += 1
    return cell


@inlined
def settle(watcher: Record, cell: int, staked: float) -> bool:
    """Pay the bets on the value last placed, and say whether they raise an alert."""
    wealth = watcher.wealth
    high = False
    for bet in range(BETS):
        wealth[bet] = (wealth[bet] + staked * WEIGHT[bet]) * PAY[cell, bet]
        high |= wealth[bet] >= 1.0
    if not high:
        return False
    total = 0.0
    for bet in range(BETS):
        total += wealth[bet]
    return total >= BETS


@compiled
def restart(watcher: Record) -> None:
    """Begin an epoch."""
    bag.empty(watcher)
    watcher.seen = 0
    for bet in range(BETS):
        watcher.wealth[bet] = 0.0


@compiled
def explain(watcher: Record, incident: Record) -> None:
    """Say what changed, from the stretch of the trail on which the winning bet gained most."""
    winner = 0
    for bet in range(BETS):
        if watcher.wealth[bet] > watcher.wealth[winner]:
            winner = bet
    gain, best, count = 0.0, -math.inf, 1
    for back in range(1, min(watcher.seen, _TRAIL - 2 * _CLOCKED) + 1):
        gain += LOG_PAY[watcher.trail[(watcher.seen - back) % _TRAIL], winner]
        if gain > best:
            best, count = gain, back
    mean = square = upper = lower = 0.0
    for back in range(1, count + 1):
        cell = watcher.trail[(watcher.seen - back) % _TRAIL]
        mean += NORMAL_SCORE[cell] / count
        square += NORMAL_SCORE[cell] * NORMAL_SCORE[cell] / count
        upper += cell >= CELLS - TAIL_CELLS
        lower += cell < TAIL_CELLS
    change, effect = bets.CHANGE[winner], math.sqrt(square)
    # A large shift pays the bets on spread and tails as well.
    if change <= bets.DOWN or mean * mean > 0.5 * square:
        change, effect = (bets.UP if mean > 0 else bets.DOWN), abs(mean)
    elif change >= bets.UPPER_TAIL:
        effect = (upper if change == bets.UPPER_TAIL else lower) / (count * bets.TAIL_SHARE)
    incident.change = watcher.change = change
    incident.effect = watcher.effect = effect
    incident.samples = count
    # Only the last time in each stretch of the trail is kept.
    step, times = watcher.seen - count, watcher.trail_times
    end = times[step % _TRAIL // _CLOCKED]
    start = times[(step - _CLOCKED) % _TRAIL // _CLOCKED] if step >= _CLOCKED else end
    passed = step % _CLOCKED
    incident.since = start + int((end - start) / min(passed + count, _CLOCKED) * (passed + 1))
    incident.before = bag.quantile(watcher, 0.5)
    shifted = mean if change <= bets.DOWN else 0.0
    incident.after = bag.quantile(watcher, 0.5 * math.erfc(-shifted / math.sqrt(2.0)))
