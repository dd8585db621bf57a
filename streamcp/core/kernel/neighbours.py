"""How a score ranks among the unlabelled scores of its own time, however late its label is.

Unlabelled scores are summed up in blocks by three levels, which a score like them exceeds with
chance 1/2, 1/8 and 1/32. Old blocks are joined, keeping the higher levels, so that a rank is never
overstated. A shift moves labelled and unlabelled scores alike, and so leaves ranks as they were.
"""

import math

from streamcp.compiling import Record, compiled

_BLOCK = 31
_LEVEL_PLACES = (15, 27, 30)
LEVELS = len(_LEVEL_PLACES)
_SUMMARIES = 32
FIELDS = [
    ("block", "f8", (_BLOCK,)),  # Ascending.
    ("block_count", "i8"),
    ("block_end", "i8"),
    ("summaries", "i8"),
    ("summary_ends", "i8", (_SUMMARIES,)),
    ("summary_blocks", "f8", (_SUMMARIES,)),
    ("summary_levels", "f8", (_SUMMARIES, LEVELS)),
]


@compiled
def add(state: Record, time: int, score: float) -> bool:
    """Take in an unlabelled score, and say whether it completed a block."""
    block, place = state.block, state.block_count
    while place and block[place - 1] > score:
        block[place] = block[place - 1]
        place -= 1
    block[place] = score
    state.block_end = max(state.block_end, time)
    state.block_count += 1
    if state.block_count < _BLOCK:
        return False
    state.block_count = 0
    last = state.summaries
    state.summary_ends[last] = state.block_end
    state.summary_blocks[last] = 1.0
    for level in range(LEVELS):
        state.summary_levels[last, level] = block[_LEVEL_PLACES[level]]
    state.summaries += 1
    if state.summaries == _SUMMARIES:
        _join_two(state)
    return True


@compiled
def _join_two(state: Record) -> None:
    """Join the neighbours that are shortest for their age."""
    blocks, levels = state.summary_blocks, state.summary_levels
    age, shortest, first = blocks[_SUMMARIES - 1], math.inf, 0
    for i in range(_SUMMARIES - 3, -1, -1):
        length = (blocks[i] + blocks[i + 1]) / age
        if length < shortest:
            shortest, first = length, i
        age += blocks[i + 1]
    blocks[first + 1] += blocks[first]
    for level in range(LEVELS):
        levels[first + 1, level] = max(levels[first + 1, level], levels[first, level])
    state.summaries -= 1
    for i in range(first, state.summaries):
        state.summary_ends[i], blocks[i] = state.summary_ends[i + 1], blocks[i + 1]
        for level in range(LEVELS):
            levels[i, level] = levels[i + 1, level]


@compiled
def levels_exceeded(state: Record, time: int, score: float) -> int:
    """From 0 to LEVELS: the least over the blocks that hold this time, or the newest block."""
    exceeded = LEVELS
    for i in range(state.summaries - 1, -1, -1):
        if i == 0 or state.summary_ends[i - 1] <= time:
            while exceeded and score <= state.summary_levels[i, exceeded - 1]:
                exceeded -= 1
            if i and state.summary_ends[i - 1] < time:
                break
    return exceeded
