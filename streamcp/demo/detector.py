"""A made-up detector that uses the client as a real one would."""

import time

import numpy as np

from streamcp.client import Client, Decision, NoThresholdError
from streamcp.config.monitor import MonitorSettings

_GROUPS = ("a", "b", "c")
_CLASSES = ("cat", "dog", "fox")
_NEGATIVE_LOGIT = -3.0
_SEPARATION = 4.0


class Detector:
    """Scores events for any kind of monitor. Logits are normal, with a standard deviation of 1."""

    def __init__(
        self, client: Client, monitor: MonitorSettings, labelled_share: float, seed: int | None
    ) -> None:
        self._client = client
        self._monitor = monitor
        self._labelled_share = labelled_share
        self._random = np.random.default_rng(seed)
        words = monitor.input.labels
        self._labels = (*words.negative, 0)[0], (*words.positive, 1)[0]

    def emit(self, count: int, shift: float) -> None:
        """Report events. `shift` moves the calibrated class towards error, in deviations."""
        width = len(self._monitor.input.group_by)
        for _ in range(count):
            home = int(self._random.integers(len(_GROUPS) if width else 1))
            group = (_GROUPS[home],) * width
            labelled = self._random.random() < self._labelled_share
            # Groups differ, so that each needs a threshold of its own.
            if self._monitor.target.prediction_sets:
                self._classify(group, labelled, shift + home / 2)
            else:
                self._detect(group, labelled, shift + home / 2)

    def _detect(self, group: tuple[str, ...], labelled: bool, shift: float) -> None:
        for_recall = self._monitor.target.recall is not None
        positive = bool(self._random.random() < (0.3 if for_recall else 0.03))
        logit = self._random.normal(_NEGATIVE_LOGIT + _SEPARATION * positive)
        if positive == for_recall:
            logit += -shift if for_recall else shift
        sign = -1 if self._monitor.input.alarm_when == "above" else 1
        score = float(1 / (1 + np.exp(sign * logit)))
        try:
            decision = self._client.decide(score, group)
        except NoThresholdError:
            decision = Decision(score, time.time(), group)
        self._client.report(decision, self._labels[positive] if labelled else None)

    def _classify(self, group: tuple[str, ...], labelled: bool, shift: float) -> None:
        truth = self._random.integers(len(_CLASSES))
        logits = self._random.normal(size=len(_CLASSES))
        logits[truth] += _SEPARATION - shift
        weights = np.exp(logits)
        probabilities = dict(zip(_CLASSES, weights / weights.sum(), strict=True))
        self._client.report_classes(probabilities, _CLASSES[truth] if labelled else None, group)
