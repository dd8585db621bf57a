"""How soon each detector finds a shift, once all are tuned to the same rate of false alerts."""

import copy
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import gmean

from benchmarks.statistics.detectors import PEERS, STREAMCP, Candidate, Oracle
from benchmarks.statistics.shifts import SHIFTS

WATCHED = 3000
"""A shift not found in this many samples counts as found then, which favours a slow detector."""


@dataclass(frozen=True)
class Size:
    runs: int
    quiet: int
    """Samples before the shift. There is to be one false alert in five such spells."""
    tuning_runs: int
    """Quiet spells to tune on. Slow detectors have only the `runs`."""


def _quiet(size, run):
    return np.random.default_rng([1, run]).normal(size=size.quiet)


def _shifted(name, run):
    return SHIFTS[name].draw(np.random.default_rng([2, run, list(SHIFTS).index(name)]), WATCHED)


def _peaks(make, size, runs):
    """Each quiet spell's highest statistic, and the first detectors as the spell left them."""
    peaks, warmed = [], []
    for run in range(runs):
        detector = make()
        peaks.append(detector.feed(_quiet(size, run)).max())
        warmed += [detector] * (run < size.runs)
    return np.array(peaks), warmed


def _tune(candidate, size):
    """The level, the share of quiet spells that reach it, and the warmed detectors."""
    runs = size.runs if candidate.slow else size.tuning_runs
    wanted = math.ceil(runs * -math.expm1(-0.2))
    if not candidate.dial:
        peaks, warmed = _peaks(candidate.make, size, runs)
        level = np.sort(peaks)[-wanted]
        return level, np.mean(peaks >= level), warmed
    low, high = candidate.dial
    while high / low > 1.05:
        middle = math.sqrt(low * high)
        peaks, _ = _peaks(partial(candidate.make, middle), size, runs)
        low, high = (low, middle) if peaks.sum() >= wanted else (middle, high)
    # Any slack goes to the peers.
    peaks, warmed = _peaks(
        partial(candidate.make, low if candidate is STREAMCP else high), size, runs
    )
    return 1, peaks.mean(), warmed


def _median_delay(warmed, name, level, step):
    """All runs advance together, so that they can stop once the median is known."""
    detectors, delays = copy.deepcopy(warmed), np.full(len(warmed), WATCHED)
    shifted = [_shifted(name, run) for run in range(len(warmed))]
    for start in range(0, WATCHED, step):
        for run in np.flatnonzero(delays == WATCHED):
            statistic = detectors[run].feed(shifted[run][start : start + step])
            if len(alerts := np.flatnonzero(statistic >= level)):
                delays[run] = start + alerts[0] + 1
        if np.mean(delays < WATCHED) > 0.5:
            break
    return np.median(delays)


def measure(candidate, size, shifts=tuple(SHIFTS)):
    level, share, warmed = _tune(candidate, size)
    step = 50 if candidate.slow else WATCHED
    delays = {name: _median_delay(warmed, name, level, step) for name in shifts}
    return {
        "peer": candidate.peer,
        "setting": candidate.setting,
        "samples per false alert": size.quiet / -math.log1p(-share) if share else None,
        "delays": delays,
    }


def _measure_oracle(name, size):
    return measure(Candidate("oracle", name, partial(Oracle, SHIFTS[name].density)), size, [name])


def _measure(index, size):
    return measure([STREAMCP, *PEERS][index], size)


def jobs(size):
    return [
        *(partial(_measure, index, size) for index in range(1 + len(PEERS))),
        *(partial(_measure_oracle, name, size) for name in SHIFTS),
    ]


def compare(results):
    """Delays by shift, with each peer at the setting that is best over all the shifts."""
    results = sorted(results, key=lambda result: gmean(list(result["delays"].values())))
    chosen = {}
    for result in results:
        chosen.setdefault(result["peer"], result)
    ours = chosen.pop("streamcp")
    del chosen["oracle"]

    def least(name, among):
        return min(result["delays"].get(name, math.inf) for result in among)

    oracles = [result for result in results if result["peer"] == "oracle"]
    settings = [result for result in results if result["peer"] in chosen]
    rows = [
        {
            "shift": name,
            "oracle": least(name, oracles),
            "streamcp": ours["delays"][name],
            **{peer: result["delays"][name] for peer, result in chosen.items()},
            "best peer": least(name, chosen.values()),
            "best of all settings": least(name, settings),
        }
        for name in SHIFTS
    ]
    means = {key: gmean([row[key] for row in rows]) for key in list(rows[0])[1:]}
    tuning = [
        {key: value for key, value in result.items() if key != "delays"}
        for result in (ours, *chosen.values())
    ]
    return [*rows, {"shift": "geometric mean", **means}], tuning
