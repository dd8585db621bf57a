"""The rolling window: a group's newest samples by event time."""

from streamcp.compiling import Record, compiled, inlined
from streamcp.core.kernel import series, top
from streamcp.core.kernel.chance import uniform
from streamcp.core.kernel.series import elapsed, times_of, values_of

FIELDS = [("shuffled_time", "i8")]


@inlined
def admit(group: Record, window: Record, plan: Record, time: int, value: float) -> None:
    """Add a sample, and drop those that it pushes out, which may be itself."""
    series.insert(window, time, value)
    if value >= group.top_floor:
        top.add(group, value, window.count)
    newest = times_of(window)[window.count - 1]
    while window.count > plan.window or elapsed(times_of(window)[0], newest) > plan.max_age:
        times = times_of(window)
        if times[0] == times[1] and times[0] != group.shuffled_time:
            _shuffle_oldest(group, window, plan)
        if values_of(window)[0] >= group.top_floor:
            top.remove(group, values_of(window)[0])
        window.head += 1
        window.count -= 1


@compiled
def _shuffle_oldest(group: Record, window: Record, plan: Record) -> None:
    """Choose which samples of one timestamp leave first.

    Their order of arrival depends on how the input is partitioned, and their order by value would
    bias the window. Sorting and then shuffling with a fixed seed depends on neither.
    """
    time = group.shuffled_time = times_of(window)[0]
    tied = series.count_until(window, time)
    # With timestamps this coarse, the order of arrival is the better guide to what is newest.
    if tied == window.count or tied > max(256, plan.window // 8):
        return
    values = values_of(window)
    top.sort_largest(values, tied, values, tied)
    for i in range(1, tied):
        other = int(uniform(group.seed + 2_000_003 * time + i) * (i + 1))
        values[i], values[other] = values[other], values[i]
