"""Are only high scores being labelled? CUSUM tests on the labelled negatives.

Three tests rank each one among the unlabelled scores of its time. A fourth needs none: it looks
for a run of labels that are all alarms and that come about as rarely as alarms do. Scores here
are turned so that high is suspicious, whatever the target.
"""

import numpy as np

from streamcp.compiling import Record, compiled, inlined
from streamcp.core.kernel import neighbours

# Pay by the number of levels exceeded; a fair label's expected pay is 1 in each row.
_LOG_PAY = np.log(
    [
        [0.1, 1.9, 1.9, 1.9],  # Labels come from the upper half.
        [0.3, 0.8, 2.4, 10.4],  # They come from the far tail.
        [0.88, 0.88, 0.88, 4.72],  # An eighth of them do.
    ]
)
_RANK_TESTS = len(_LOG_PAY)
_RUN_TEST = _RANK_TESTS
TESTS = _RANK_TESTS + 1
_CONVINCED = 23.0  # About one false finding in 10^10 fair labels, for each rank test.
_SUSPICIOUS = 4.0
_WAITING = 16
# Ranks say little where unlabelled scores are scarce, so a label needs this many to count against.
_NEIGHBOURS_PER_LABEL = 2
_MOST_NEIGHBOURS = 256

BIAS = np.dtype(
    [
        ("evidence", "f8", (TESTS,)),
        ("spare_neighbours", "i8"),
        ("labelled_at", "i8"),
        ("usual_gap", "f8"),
        ("passes", "i8"),  # Labelled negatives that were no alarm.
        ("waiting", "i8"),  # Labels whose block is not complete.
        ("onset", "i8", (TESTS,)),  # The oldest label behind each test's evidence.
        ("sound", "f8", (TESTS, 3)),  # The conformal bound, n and depth from before it.
        ("waiting_times", "i8", (_WAITING,)),
        ("waiting_scores", "f8", (_WAITING,)),
        *neighbours.FIELDS,
    ]
)
FIELDS = [
    ("biased", "i8"),
    ("suspected", "i8"),  # The guard and the breach alert wait, lest they act on biased labels.
    ("bias_verdict", "i8"),  # 0 for none, else 1 + the test that is convinced.
]


@compiled
def see_unlabelled(group: Record, state: Record, time: int, score: float) -> None:
    state.spare_neighbours = min(state.spare_neighbours + 1, _MOST_NEIGHBOURS)
    if neighbours.add(state, time, score):
        for i in range(state.waiting):
            _rank(group, state, state.waiting_times[i], state.waiting_scores[i], np.inf)
        state.waiting = 0


@inlined
def see_negative(
    group: Record, state: Record, time: int, score: float, alarm: bool, stamped: bool
) -> None:
    if state.spare_neighbours or state.summaries:
        _place_among_neighbours(group, state, time, score)
    gap = float(time - state.labelled_at) if state.passes else 0.0
    state.labelled_at = max(state.labelled_at, time)
    if alarm or state.evidence[_RUN_TEST]:
        _follow_run(group, state, time, gap, alarm, stamped)
    if not alarm:
        state.passes += 1
        if not group.biased:
            state.usual_gap += (max(gap, 0.0) - state.usual_gap) * (1.0 / 128.0)


@compiled
def _place_among_neighbours(group: Record, state: Record, time: int, score: float) -> None:
    counts = state.spare_neighbours >= _NEIGHBOURS_PER_LABEL
    state.spare_neighbours = max(state.spare_neighbours - _NEIGHBOURS_PER_LABEL, 0)
    summed_up = state.summaries > 0 and time < state.summary_ends[state.summaries - 1]
    if counts and not summed_up:
        if state.waiting < _WAITING:
            state.waiting_times[state.waiting] = time
            state.waiting_scores[state.waiting] = score
            state.waiting += 1
    elif state.summaries:
        _rank(group, state, time, score, np.inf if counts else 0.0)


@compiled
def _rank(group: Record, state: Record, time: int, score: float, most_gain: float) -> None:
    exceeded = neighbours.levels_exceeded(state, time, score)
    for test in range(_RANK_TESTS):
        _weigh(group, state, test, time, min(_LOG_PAY[test, exceeded], most_gain))


@compiled
def _follow_run(
    group: Record, state: Record, time: int, gap: float, alarm: bool, stamped: bool
) -> None:
    if not alarm:
        gain = -1.0 if group.biased else -_CONVINCED
    elif group.biased:
        gain = 1.0 if state.evidence[_RUN_TEST] else 0.0
    elif not state.passes:
        # Every label so far is above the scorer's own threshold.
        gain = _CONVINCED / 30.0 if stamped else 0.0
    else:
        # A shift makes every label an alarm too, but it does not make labels rare.
        slowdown = gap / state.usual_gap
        rare = state.passes >= 128 and 8.0 <= slowdown <= 300.0 / group.alpha
        gain = _CONVINCED / 10.0 if rare else -1.0
    _weigh(group, state, np.int64(_RUN_TEST), time, gain)


@compiled
def _weigh(group: Record, state: Record, test: int, time: int, gain: float) -> None:
    evidence = state.evidence
    if gain > 0.0:
        if evidence[test] == 0.0:
            state.onset[test] = time
            state.sound[test, 0] = group.conformal
            state.sound[test, 1] = group.n
            state.sound[test, 2] = group.depth
        state.onset[test] = min(state.onset[test], time)
    evidence[test] = min(max(evidence[test] + gain, 0.0), _CONVINCED)
    # The third test wanders for hundreds of fair labels at a time, too long to idle the guard.
    strongest = max(evidence[0], evidence[1], evidence[_RUN_TEST])
    group.suspected = strongest >= _SUSPICIOUS
    if evidence[test] == _CONVINCED and not group.bias_verdict:
        group.bias_verdict = 1 + test
    elif strongest == 0.0 and evidence[2] == 0.0:
        group.bias_verdict = 0


@compiled
def acquit(group: Record, state: Record) -> None:
    """Drop all evidence: the labels have declared probabilities, which are corrected for."""
    group.bias_verdict = group.suspected = 0
    for test in range(TESTS):
        state.evidence[test] = 0.0
