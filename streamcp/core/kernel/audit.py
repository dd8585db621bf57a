"""A uniform sample from labels of unequal probability: keep each with chance floor / probability."""

from streamcp.compiling import Record, compiled
from streamcp.core.kernel import top
from streamcp.core.kernel.chance import uniform
from streamcp.core.kernel.series import times_of, values_of

FIELDS = [
    ("audit_floor", "f8"),  # The least probability known, or 0 before any is.
    ("audited", "i8"),  # Labels have been thinned, so their probabilities differ.
    ("audit_time", "i8"),
    ("audit_repeats", "i8"),
]


@compiled
def lower_floor(group: Record, window: Record, probability: float) -> None:
    """Thin the window to what it would be had this floor been known all along."""
    if group.audit_floor:
        times, values = times_of(window), values_of(window)
        kept = 0
        for i in range(window.count):
            if uniform(group.seed - times[i] * 7919 - i) * group.audit_floor < probability:
                times[kept], values[kept] = times[i], values[i]
                kept += 1
        window.count = kept
        top.forget(group)
        group.audited = 1
    group.audit_floor = probability


@compiled
def keeps(group: Record, time: int, probability: float) -> bool:
    """Whether a label is part of the uniform sample. One with no probability was certain."""
    if not probability > 0.0:
        probability = 1.0
    if probability <= group.audit_floor:
        return True
    group.audited = 1
    # Keyed by event time, so that the choice does not depend on the order of reading.
    group.audit_repeats = group.audit_repeats + 1 if time == group.audit_time else 0
    group.audit_time = time
    draw = uniform(group.seed + time * 1_000_003 + group.audit_repeats)
    return draw * probability < group.audit_floor  # type: ignore[no-any-return]
