"""One monitor's thresholds in memory, and the decisions that follow from them.

One thread writes and any number read, with no lock: a group's rule is a single tuple that is
replaced whole, so no reader sees half of an update.
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamcp.client.values import (
    Group,
    Probabilities,
    as_doubles,
    as_probabilities,
    as_score,
    group_values,
    name_of,
    plain,
    split_classes,
)
from streamcp.core.groups import POOLED, UNGROUPED, class_group
from streamcp.core.results import Threshold
from streamcp.errors import InputError, StreamcpError

Rule = tuple[float, bool]
"""A threshold, and whether the alarms are the scores above it."""


class NoThresholdError(StreamcpError, LookupError):
    """The group has no threshold, and no fallback was given."""


class ThresholdTable:
    """Answers from the thresholds that `update` was given. It knows nothing of Kafka."""

    def __init__(
        self,
        monitor: str,
        *,
        fallback: float | None = None,
        alarm_when: Literal["above", "below"] = "above",
        group_by: str | Sequence[str] | None = None,
    ) -> None:
        if alarm_when not in ("above", "below"):
            raise InputError(f"alarm_when must be 'above' or 'below', not {alarm_when!r}")
        if fallback is not None and math.isnan(fallback := as_score(fallback)):
            raise InputError("the fallback threshold is NaN")
        self.monitor = monitor
        self._fallback = fallback
        self._alarm_when = alarm_when
        self._given_group_by = (group_by,) if isinstance(group_by, str) else group_by
        self._published: dict[str, Threshold] = {}
        self._rules: dict[str | None, Rule] = {}
        # Every message of a monitor repeats its direction and its grouping.
        self._newest: Threshold | None = None

    def update(self, group: str, threshold: Threshold | None) -> None:
        """Take in a group's message; None removes the group."""
        if threshold is None:
            self._published.pop(group, None)
        else:
            self._published[group] = self._newest = threshold
        # The only group of an ungrouped monitor is asked for as None.
        names = [group, None] if group == UNGROUPED else [group]
        for name in names:
            if (
                threshold is None
                or threshold.threshold is None
                or (name is None and threshold.group_by)
            ):
                self._rules.pop(name, None)
            else:
                self._rules[name] = threshold.threshold, threshold.alarm_when == "above"

    def is_alarm(self, score: float, group: Group = None) -> bool:
        """Whether the score is strictly beyond its group's threshold."""
        return beyond(score, self.rule(group))

    def alarms(
        self, scores: ArrayLike, group: Group = None, *, groups: ArrayLike | None = None
    ) -> NDArray[np.bool_]:
        """`is_alarm` for an array: all of one `group`, or with `groups` giving each score's."""
        array = as_doubles(scores, "scores")
        if groups is None:
            threshold, above = self.rule(group)
            return array > threshold if above else array < threshold
        distinct, codes = _coded(group, groups, array.shape)
        thresholds, aboves = np.array([self.rule(g) for g in distinct]).reshape(-1, 2).T
        # Negating both sides turns "below" into "above", exactly.
        signs = 2 * aboves - 1
        alarms: NDArray[np.bool_] = array * signs[codes] > (thresholds * signs)[codes]
        return alarms

    def prediction_set(self, probabilities: Probabilities, group: Group = None) -> list[Any]:
        """The classes that cannot be ruled out, likeliest first.

        A class with no threshold is kept, since a set that holds it is right whatever the truth.
        """
        classes, array = split_classes(probabilities)
        [kept] = self.prediction_sets(array[None], group, classes=classes)
        return [classes[i] for i in np.argsort(-array, kind="stable") if kept[i]]

    def prediction_sets(
        self,
        probabilities: ArrayLike,
        group: Group = None,
        *,
        groups: ArrayLike | None = None,
        classes: Sequence[Any] | None = None,
    ) -> NDArray[np.bool_]:
        """A mask of events by classes. `classes` names the columns; by default 0, 1, 2..."""
        array = as_probabilities(probabilities, 2)
        events, width = array.shape
        names = range(width) if classes is None else [plain(name) for name in classes]
        if len(names) != width:
            raise InputError(f"there are {len(names)} classes for {width} columns of probabilities")
        if groups is None:
            return 1.0 - array <= np.array(self._class_thresholds(group, names))
        distinct, codes = _coded(group, groups, (events,))
        thresholds = np.array([self._class_thresholds(g, names) for g in distinct])
        return 1.0 - array <= thresholds.reshape(-1, width)[codes]

    def rule(self, group: Group = None) -> Rule:
        """The threshold in force for a group: its own, else the pooled one, else the fallback."""
        name = group if type(group) is str or group is None else name_of(group)
        return self._rules.get(name) or self._stand_in(group)

    def threshold(self, group: Group = None) -> Threshold | None:
        """The message behind a group's decisions, or the one that says why it has no threshold."""
        name = self._name(group)
        lent = name not in self._rules and POOLED in self._rules
        return self._published.get(POOLED if lent else name)

    def thresholds(self) -> dict[str, Threshold]:
        """Every group's latest message, by the group's name."""
        return self._published.copy()

    def age(self, group: Group = None) -> float | None:
        """Seconds since the service computed `threshold(group)`, or None if there is none."""
        message = self.threshold(group)
        if message is None or message.threshold is None:
            return None
        return max(0.0, time.time() - message.computed_at.timestamp())

    @property
    def group_by(self) -> Sequence[str] | None:
        """The fields that make a group, or None if nothing has told of them yet."""
        if self._given_group_by is None and self._newest:
            return self._newest.group_by
        return self._given_group_by

    def _name(self, group: Group) -> str:
        name = name_of(group)
        return UNGROUPED if name is None else name

    def _check(self, group: Group) -> None:
        # A group of the wrong shape would otherwise get the fallback for ever.
        if (group_by := self.group_by) is not None:
            group_values(group, group_by)

    def _stand_in(self, group: Group) -> Rule:
        self._check(group)
        if pooled := self._rules.get(POOLED):
            return pooled
        if self._fallback is not None:
            alarm_when = self._newest.alarm_when if self._newest else self._alarm_when
            return self._fallback, alarm_when == "above"
        name = self._name(group)
        raise NoThresholdError(
            f"monitor {self.monitor!r} has no threshold for group {name!r}: "
            f"{self._why_none(self._published.get(name))}; give the client a fallback"
        )

    def _why_none(self, message: Threshold | None) -> str:
        if message is None:
            return "none has been published" + ("" if self._published else " for any of its groups")
        if message.status == "biased_labels":
            return "its labels are not a fair sample"
        if message.needed is None:
            return "its traffic has not been measured yet"
        return f"it has {message.n} of the {message.needed} samples needed"

    def _class_thresholds(self, group: Group, classes: Sequence[Any]) -> list[float]:
        newest = self._newest
        if newest and newest.controls != "coverage":
            raise InputError(f"monitor {self.monitor!r} does not set target.prediction_sets")
        self._check(group)
        name = self._name(group)
        if newest and newest.per_class:
            rules = [self._rules.get(class_group(name, each)) for each in classes]
        else:
            rules = [self._rules.get(name)] * len(classes)
        return [rule[0] if rule else math.inf for rule in rules]


def beyond(score: float, rule: Rule) -> bool:
    """Whether a score is an alarm under a rule. NaN fails all three comparisons."""
    threshold, above = rule
    if type(score) is not float:
        score = as_score(score)
    if score < threshold:
        return not above
    if score > threshold:
        return above
    if score == threshold:
        return False
    raise InputError("the score is NaN")


def _coded(
    group: Group, groups: ArrayLike, shape: tuple[int, ...]
) -> tuple[list[Group], NDArray[np.intp]]:
    if group is not None:
        raise InputError("give group or groups, not both")
    # As objects, because NumPy would turn a mixed tuple such as ("v2", True) into other text.
    table = np.asarray(groups, dtype=object)
    if table.shape[:1] != shape or table.ndim not in (1, 2):
        raise InputError(f"groups has the shape {table.shape}; give one for each of {shape} events")
    rows = table.tolist() if table.ndim == 1 else zip(*table.T.tolist(), strict=True)
    codes: defaultdict[Group, int] = defaultdict(count().__next__)
    coded = np.fromiter(map(codes.__getitem__, rows), np.intp, len(table))
    return list(codes), coded
