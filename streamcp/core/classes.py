"""Multi-class events as rows for the same engine.

The score of a class is 1 - p(class). The true class is the "negative" that calibrates, so a false
alarm is a prediction set that misses it. The other classes only count towards the set's size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamcp.core.events import Events, Floats, Ints
from streamcp.core.groups import class_group
from streamcp.core.labels import NEGATIVE, OTHER_CLASS, UNLABELLED

MOST_CLASSES = 1000
LONGEST_CLASS_NAME = 200


@dataclass(frozen=True)
class ClassProbabilities:
    """The multi-class part of some events, row for row."""

    classes: Sequence[str]
    probabilities: Floats
    """Events by classes; NaN where an event does not list a class."""
    true_class: Ints
    """Index into `classes`, or -1 for an unlabelled event."""


def class_rows(events: Events, given: ClassProbabilities, per_class: bool) -> tuple[Events, Ints]:
    """One row for each class of a labelled event, and the event that each row came from.

    An unlabelled event gives one row, for its likeliest class. The `score` and `label` of
    `events` are not read.
    """
    labelled = given.true_class >= 0
    lead = np.where(labelled, given.true_class, np.nanargmax(given.probabilities, axis=1))
    is_lead = np.arange(len(given.classes)) == lead[:, None]
    origin, column = np.nonzero(is_lead | (labelled[:, None] & ~np.isnan(given.probabilities)))
    # The true class goes last, so that no class is judged by a threshold that its event moved.
    order = np.lexsort((is_lead[origin, column], origin))
    origin, column = origin[order], column[order]
    label = np.where(labelled[origin], NEGATIVE, UNLABELLED).astype(np.int8)
    label[~is_lead[origin, column]] = OTHER_CLASS
    score = 1.0 - given.probabilities[origin, column]
    rows = replace(events.take(origin), score=score, label=label, threshold=None)
    if not per_class:
        return rows, origin
    width = len(given.classes)
    pairs, group = np.unique(rows.group.astype(np.int64) * width + column, return_inverse=True)
    names = [class_group(events.groups[p // width], given.classes[p % width]) for p in pairs]
    return replace(rows, groups=names, group=group.astype(np.int32)), origin
