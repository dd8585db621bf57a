"""What a group has seen, and how it fared against the bounds in force."""

from streamcp.compiling import Record, inlined

# Arrays are by kind of row. The first two kinds are the labelled ones.
FIELDS = [
    ("seen", "i8", (4,)),
    ("judged", "i8", (4,)),
    ("exceeded", "i8", (4,)),
    ("recent_judged", "f8", (2,)),
    ("recent_exceeded", "f8", (2,)),
    ("unjudged_labels", "i8"),
    ("label_delay", "f8"),
    ("last_label_arrival", "i8"),
]


@inlined
def note_label(group: Record, time: int, now: int) -> None:
    """Call it once the label has been counted as seen."""
    first = group.seen[0] + group.seen[1] == 1
    group.label_delay += (now - time - group.label_delay) * (1.0 if first else 1.0 / 64.0)
    group.last_label_arrival = now


@inlined
def judge(group: Record, plan: Record, kind: int, known: bool, exceeds: bool) -> None:
    """Count a row against its bound, if that is `known`."""
    labelled = kind < len(group.recent_judged)
    if not known:
        group.unjudged_labels += labelled
        return
    group.judged[kind] += 1
    group.exceeded[kind] += exceeds
    if labelled and not group.biased:
        group.recent_judged[kind] = group.recent_judged[kind] * plan.retention + 1.0
        # The tiny addition keeps a long quiet spell clear of slow subnormal arithmetic.
        faded = group.recent_exceeded[kind] * plan.retention + 1e-200
        group.recent_exceeded[kind] = faded + exceeds
