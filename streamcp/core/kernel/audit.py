"""A uniform sample from labels of unequal probability: keep each at floor / probability."""

from streamcp.compiling import Record, compiled
from streamcp.core.kernel import top
from streamcp.core.kernel.chance import uniform
from streamcp.core.kernel.series import times_of, values_of

FIELDS = [
    ("audit_floor", "f8"),  # The least probability known, or 0 before any is.
    ("thinned", "i8"),  # Some label was likelier than the floor.
    ("audited", "i8"),  # Some label was not certain.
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
        group.thinned = 1
    group.audit_floor = probability


@compiled
def keeps(group: Record, probability: float) -> bool:
    """Whether a label is part of the uniform sample. One with no probability was certain."""
    if not probability > 0.0:
        probability = 1.0
    group.audited |= probability < 1.0
    group.thinned |= probability > group.audit_floor
    # Keyed by count: labels can share a time and a score, and must not share a fate.
    draw = uniform(group.seed + group.seen[0] + group.seen[1])
    return draw * probability < group.audit_floor  # type: ignore[no-any-return]
