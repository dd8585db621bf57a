"""How a score ranks among the unlabelled scores of its own time, however late its label is.

Unlabelled scores are summed up in blocks of 31, by their median and their four largest. A score is
compared with its own block and with the one on each side, so that neither a shift nor a trend
lifts its rank. Old blocks are joined, keeping the higher levels, so a rank is never overstated.
"""

import math

from streamcp.compiling import Record, compiled

BLOCK = 31
# A score like the block's exceeds these with chance 16/32, 4/32, 3/32, 2/32 and 1/32.
_LEVEL_PLACES = (15, 27, 28, 29, 30)
LEVELS = len(_LEVEL_PLACES)
_SUMMARIES = 32
FIELDS = [
    ("block", "f8", (BLOCK,)),  # Ascending.
    ("block_count", "i8"),
    ("summaries", "i8"),
    # Summary i runs from edge i to edge i + 1. The block being filled follows the last.
    ("summary_edges", "i8", (_SUMMARIES + 1,)),
    ("summary_blocks", "f8", (_SUMMARIES,)),
    ("summary_levels", "f8", (_SUMMARIES, LEVELS)),
]


@compiled
def add(state: Record, time: int, score: float) -> bool:
    """Take in an unlabelled score, and say whether it completed a block."""
    block, place, last, edges = state.block, state.block_count, state.summaries, state.summary_edges
    if not place and not last:
        edges[0] = time
    edges[last + 1] = max(edges[last + (place > 0)], time)
    while place and block[place - 1] > score:
        block[place] = block[place - 1]
        place -= 1
    block[place] = score
    state.block_count += 1
    if state.block_count < BLOCK:
        return False
    state.block_count = 0
    state.summary_blocks[last] = 1.0
    for level in range(LEVELS):
        state.summary_levels[last, level] = block[_LEVEL_PLACES[level]]
    state.summaries += 1
    if state.summaries == _SUMMARIES:
        _join_two(state)
    return True


@compiled
def _join_two(state: Record) -> None:
    """Join the neighbours that are shortest for their age. The newest three stay as they are."""
    blocks, levels, edges = state.summary_blocks, state.summary_levels, state.summary_edges
    age, shortest, first = 3.0, math.inf, 0
    for i in range(_SUMMARIES - 5, -1, -1):
        length = (blocks[i] + blocks[i + 1]) / age
        if length < shortest:
            shortest, first = length, i
        age += blocks[i + 1]
    blocks[first + 1] += blocks[first]
    for level in range(LEVELS):
        levels[first + 1, level] = max(levels[first + 1, level], levels[first, level])
    state.summaries -= 1
    for i in range(first, state.summaries):
        edges[i + 1], blocks[i] = edges[i + 2], blocks[i + 1]
        for level in range(LEVELS):
            levels[i, level] = levels[i + 1, level]


@compiled
def around(state: Record, time: int) -> tuple[int, int]:
    """The range of the summaries that hold a time, and of one more on each side."""
    last = state.summaries - 1
    while last and state.summary_edges[last] > time:
        last -= 1
    first = last
    while first and state.summary_edges[first] >= time:
        first -= 1
    return max(first - 1, 0), min(last + 2, state.summaries)
