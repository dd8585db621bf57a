"""Are only high scores being labelled? CUSUM tests on the labelled negatives.

Four tests rank labels among the unlabelled scores of their time. They take at most one label for
two blocks of those, since labels that share their neighbours are not separate evidence. The fifth
is for streams with no unlabelled scores: it looks for a run of labels that are all alarms and that
come far more rarely than labels used to. Scores here are turned so that high is suspicious.
"""

import math

import numpy as np

from streamcp.compiling import Record, compiled, inlined
from streamcp.core.kernel import neighbours, series
from streamcp.core.kernel.neighbours import BLOCK, LEVELS

# In order of how soon fair labels clear them.
_UPPER_HALF, _FAR_TAIL, _SOME_TAIL, _ALARMS, _RUN = range(5)
TESTS = _RUN + 1
# Pay by the number of levels exceeded; a fair label's expected pay is at most 1 in each row.
_LOG_PAY = np.log(
    [
        [0.1, 1.9, 1.9, 1.9, 1.9, 1.9],
        [0.2, 0.6, 2.0, 3.0, 6.0, 10.6],
        [0.88, 0.88, 0.88, 0.88, 2.0, 3.6],
    ]
)
_ALARM_ODDS = 16.0  # The bet: an alarm is this many times as likely to be labelled as the rest.
_CONVINCED = 23.0  # Odds of 10^10.
_SUSPICIOUS = 4.0
# A bound that followed labels this doubtful could rise until too few came to settle the matter.
_DOUBTFUL = 9.0
_BLOCKS_PER_LABEL = 2
_MOST_SPARE_BLOCKS = 256  # For labels that come in batches.

BIAS = np.dtype(
    [
        ("evidence", "f8", (TESTS,)),
        ("labelled_at", "i8"),
        ("usual_gap", "f8"),
        ("passes", "i8"),  # Labelled negatives that were no alarm.
        ("unanswered", "i8"),  # Labels newer than every block, since the last unlabelled score.
        ("low_unanswered", "i8"),  # Those under the median, since the last block.
        ("spare_blocks", "i8"),
        ("audit_trusted", "i8"),
        ("blocks_awaited", "i8"),  # By the label to be ranked next:
        ("label_time", "i8"),
        ("label_score", "f8"),
        ("label_bound", "f8"),
        ("block_duration", "f8"),  # Around the label last ranked.
        ("onset", "i8", (TESTS,)),  # Labels from this time on are behind each test's evidence.
        ("sound", "f8", (TESTS, 3)),  # The conformal bound, n and depth from before them.
        *neighbours.FIELDS,
    ]
)
FIELDS = [
    ("biased", "i8"),
    ("suspected", "i8"),  # The guard and the breach alert wait, lest they act on biased labels.
    ("frozen", "i8"),  # So does the bound.
    ("bias_verdict", "i8"),  # 0 for none, else 1 + the test that is convinced.
]


@inlined
def see_unlabelled(state: Record, time: int, score: float) -> bool:
    """Take in an unlabelled score, and say whether a label is now ready for `rank`."""
    state.unanswered = 0
    if not neighbours.add(state, time, score):
        return False
    ready: bool = state.blocks_awaited == 1
    state.blocks_awaited -= state.blocks_awaited > 0
    state.spare_blocks += state.spare_blocks < _MOST_SPARE_BLOCKS
    state.low_unanswered = 0
    return ready


@compiled
def offer(group: Record, state: Record, time: int, score: float, bound: float) -> bool:
    """Choose whether to rank a label, whatever its score, and say whether it is ready now."""
    edges, last = state.summary_edges, state.summaries
    ahead = time >= edges[last]
    state.unanswered += ahead
    state.low_unanswered += ahead and score <= state.summary_levels[last - 1, 0]
    # Nearly everything is being labelled, or the unlabelled scores have stopped. Only low scores
    # tell those apart, so only they can end a hold.
    if state.low_unanswered == 128 or (state.unanswered == 4096 and not group.biased):
        state.low_unanswered += 1
        _acquit(group, state)
    awaited = ahead + (time >= edges[last - 1])
    # Prompt and late labels draw on one allowance, or those reviewed first would count for more.
    if state.blocks_awaited or state.spare_blocks < _BLOCKS_PER_LABEL:
        return False
    if not awaited and abs(time - state.label_time) <= state.block_duration:
        return False
    state.spare_blocks -= _BLOCKS_PER_LABEL
    state.blocks_awaited = awaited
    state.label_time, state.label_score, state.label_bound = time, score, bound
    return not awaited


@inlined
def see_negative(
    group: Record, state: Record, window: Record, time: int, alarm: bool, stamped: bool
) -> None:
    gap = float(time - state.labelled_at) if state.passes else 0.0
    state.labelled_at = max(state.labelled_at, time) if state.passes else time
    if alarm or state.evidence[_RUN]:
        run: int = np.int64(_RUN)  # type: ignore[assignment]  # A literal would compile it again.
        _weigh(group, state, window, run, time, _run_gain(group, state, gap, alarm, stamped))
    if not alarm:
        state.passes += 1
        if not group.biased:
            weight = 1.0 / 128.0 if state.passes > 128 else 1.0 / state.passes
            state.usual_gap += (max(gap, 0.0) - state.usual_gap) * weight


@compiled
def rank(group: Record, state: Record, window: Record) -> None:
    time, score, bound = state.label_time, state.label_score, state.label_bound
    edges, levels = state.summary_edges, state.summary_levels
    if not edges[0] <= time <= edges[state.summaries]:
        return
    first, end = neighbours.around(state, time)
    exceeded, alarms, blocks, countable = LEVELS, 0.0, 0.0, not math.isnan(bound)
    for i in range(first, end):
        blocks += state.summary_blocks[i]
        countable &= levels[i, 1] <= bound
        for level in range(LEVELS - 1, -1, -1):
            alarms += levels[i, level] > bound
            if score <= levels[i, level]:
                exceeded = min(exceeded, level)
    state.block_duration = abs(edges[end] - edges[first]) / blocks
    for test in range(_ALARMS + countable):
        if test == _ALARMS:
            # Given how many of these scores are alarms, a fair label is as likely as any to be one.
            share = (alarms + (score > bound)) / ((end - first) * BLOCK + 1)
            odds = _ALARM_ODDS if score > bound else 1.0
            gain = math.log(odds / (1.0 + (_ALARM_ODDS - 1.0) * share))
        else:
            gain = _LOG_PAY[test, exceeded]
        # The labels since the one ranked before may be like this one.
        _weigh(group, state, window, test, edges[max(first - 1, 0)], gain)


@compiled
def _run_gain(group: Record, state: Record, gap: float, alarm: bool, stamped: bool) -> float:
    evidence: float = state.evidence[_RUN]
    if not alarm:
        return -1.0 if group.biased else -_CONVINCED
    if group.biased:
        return 1.0 if evidence else 0.0
    if state.summaries and state.unanswered < 4:
        return -1.0  # The ranks know better.
    if not state.passes:
        # Every label so far is above the scorer's own threshold.
        return _CONVINCED / 30.0 if stamped else 0.0
    # A shift makes every label an alarm too, but it does not make labels rare.
    if state.passes >= 32 and 8.0 <= gap / state.usual_gap <= 300.0 / group.alpha:
        return _CONVINCED / 10.0
    # They may become rare once the bound has ratcheted, so a trace marks where the run began.
    return max(-1.0, 1e-6 - evidence)


@compiled
def _weigh(
    group: Record, state: Record, window: Record, test: int, onset: int, gain: float
) -> None:
    evidence = state.evidence
    if gain > 0.0 and not group.biased:
        if evidence[test] == 0.0:
            state.onset[test] = onset
            state.sound[test, 0] = group.conformal
            state.sound[test, 1] = group.n
            state.sound[test, 2] = group.depth
            # Labels that were biased from the start leave no sound bound.
            since = 0 if test == _RUN else window.count - series.count_until(window, onset)
            if group.seen[0] < 2 * since:
                state.sound[test, 2] = 0.0
        state.onset[test] = min(state.onset[test], onset)
    evidence[test] = min(max(evidence[test] + gain, 0.0), _CONVINCED)
    # The other tests linger for hundreds of fair labels at a time, too long to idle the guard.
    by_rank = max(evidence[_UPPER_HALF], evidence[_FAR_TAIL])
    group.suspected = max(by_rank, evidence[_RUN]) >= _SUSPICIOUS
    group.frozen = by_rank >= _DOUBTFUL
    if evidence[test] == _CONVINCED and not 0 < group.bias_verdict <= test:
        group.bias_verdict = 1 + test
    elif evidence[test] == 0.0 and group.bias_verdict == 1 + test:
        _acquit(group, state)


@compiled
def _acquit(group: Record, state: Record) -> None:
    group.bias_verdict = group.suspected = group.frozen = 0
    for test in range(TESTS):
        state.evidence[test] = 0.0


@compiled
def trust_audit(group: Record, state: Record) -> None:
    """Stop ranking: the unlabelled scores are what an audit left, and so no fair comparison."""
    state.audit_trusted = 1
    state.summaries = state.block_count = state.blocks_awaited = state.passes = 0
    _acquit(group, state)
