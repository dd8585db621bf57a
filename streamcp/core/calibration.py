"""One threshold from one set of scores: split conformal calibration, with no stream."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamcp.core import ranks
from streamcp.core.events import Floats
from streamcp.core.labels import NEGATIVE, POSITIVE, UNKNOWN, UNLABELLED, LabelCodes
from streamcp.errors import InputError

Ratio = float | str | Fraction
_CLOSEST_TO_EDGE = 1e-12
_SLICE_ROWS = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A threshold, or the reason why there is none."""

    status: Literal["calibrated", "insufficient_data"]
    threshold: float | None
    n: int
    """Scores that counted: the negatives or, for a recall target, the positives."""
    rank: int | None
    """The threshold comes from the rank-th of the n scores, counted from the safe side."""
    needed: int
    """The fewest scores that give a threshold."""
    alpha: float
    confidence: float | None
    alarm_when: Literal["above", "below"]
    controls: Literal["false_alarms", "misses"]
    """The rate that alpha bounds."""
    percentile: float | None
    """The plain, interpolated percentile at the same level. It carries no guarantee."""

    def alarms(self, scores: ArrayLike) -> NDArray[np.bool_]:
        """Which of these scores are alarms."""
        if self.threshold is None:
            raise InputError(f"there is no threshold: it needs {self.needed} scores, not {self.n}")
        values = finite_scores(scores)
        return values > self.threshold if self.alarm_when == "above" else values < self.threshold


def calibrate(
    scores: ArrayLike,
    alpha: Ratio | None = None,
    confidence: Ratio | None = None,
    *,
    labels: ArrayLike | None = None,
    recall: Ratio | None = None,
    alarm_when: Literal["above", "below"] = "above",
) -> Calibration:
    """The threshold that a new negative passes, except with probability at most `alpha`.

    This holds on average over calibration sets, if the scores and the new one are exchangeable.
    With `confidence`, it holds for this very threshold with that probability, if they are
    independent draws from one distribution. The model must not have been fitted on these scores.

    `scores` are negatives. Given `labels` (0, 1, or None or NaN if unlabelled), only those labelled
    0 count. With `recall` in place of `alpha` the positives count instead, and a new positive is an
    alarm with at least that probability.

    >>> found = calibrate([0.02, 0.05, 0.05, 0.08, 0.10, 0.12, 0.15, 0.22, 0.31], alpha=0.2)
    >>> found.threshold, found.rank, round(found.percentile, 3)
    (0.22, 8, 0.178)
    >>> found.alarms([0.10, 0.22, 0.25]).tolist()
    [False, False, True]
    """
    level = error_rate(alpha, recall)
    sure = None if confidence is None else float(probability(confidence, "confidence"))
    if alarm_when not in ("above", "below"):
        raise InputError(f"alarm_when is 'above' or 'below', not {alarm_when!r}")
    sample = finite_scores(scores)
    if sample.ndim != 1:
        raise InputError(f"scores must be one column; these have the shape {sample.shape}")
    counted = np.ones(len(sample), np.bool_)
    if labels is not None:
        counted = label_codes(labels, len(sample)) == (NEGATIVE if recall is None else POSITIVE)
    n = int(np.count_nonzero(counted))
    depth = ranks.depth(n, *level.as_integer_ratio(), sure or 0.0)
    # Scores are mirrored if need be, so that errors are always the high ones.
    sign = 1.0 if (alarm_when == "above") == (recall is None) else -1.0
    threshold = percentile = None
    if n:
        plain_position = (n - 1) * (1 - level)
        start = min(n - depth, int(plain_position))
        top = _largest(sample, counted, sign, n - start)
        percentile = sign * float(
            np.interp(float(plain_position - start), np.arange(len(top)), top)
        )
        if depth:
            # Alarms are strict, and a positive that ties with the order statistic must be caught.
            edge = top[-depth] if recall is None else np.nextafter(top[-depth], np.inf)
            threshold = sign * float(edge)
    return Calibration(
        status="calibrated" if depth else "insufficient_data",
        threshold=threshold,
        n=n,
        rank=n + 1 - depth if depth else None,
        needed=ranks.needed(*level.as_integer_ratio(), sure or 0.0),
        alpha=float(level),
        confidence=sure,
        alarm_when=alarm_when,
        controls="false_alarms" if recall is None else "misses",
        percentile=percentile,
    )


def error_rate(alpha: Ratio | None, recall: Ratio | None) -> Fraction:
    """The share of errors that a target allows."""
    if alpha is not None and recall is None:
        return probability(alpha, "alpha")
    if recall is not None and alpha is None:
        return 1 - probability(recall, "recall")
    raise InputError("give exactly one of alpha and recall")


def probability(value: Ratio, name: str) -> Fraction:
    """The number as it was typed, which must lie strictly between 0 and 1."""
    try:
        if _CLOSEST_TO_EDGE <= float(value) <= 1 - _CLOSEST_TO_EDGE:
            return ranks.as_typed(value)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{name} must be a number between 0 and 1, such as {0.01 if name == 'alpha' else 0.95}, "
        f"and at least {_CLOSEST_TO_EDGE:g} from both; found {value!r:.60}"
    )


def _largest(scores: Floats, counted: NDArray[np.bool_], sign: float, wanted: int) -> Floats:
    """`sorted(sign * scores[counted])[-wanted:]`, without a copy of them all."""
    top, floor, size = np.empty(0), -np.inf, max(_SLICE_ROWS, 2 * wanted)
    for start in range(0, len(scores), size):
        values = sign * scores[start : start + size]
        top = np.concatenate([top, values[(values > floor) & counted[start : start + size]]])
        if len(top) > wanted:
            top.partition(-wanted)
            top, floor = top[-wanted:], top[-wanted]
    return np.sort(top)


def finite_scores(scores: ArrayLike) -> Floats:
    """A caller's scores as floats, all finite."""
    try:
        values = np.asarray(scores, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"scores must be numbers: {error}") from None
    if not (finite := np.isfinite(values)).all():
        first = int(finite.argmin())
        raise InputError(f"scores must be finite; the one at index {first} is {values.flat[first]}")
    return values


def label_codes(labels: ArrayLike, count: int, known: LabelCodes | None = None) -> NDArray[np.int8]:
    """A caller's `count` labels as codes. `known` may add words, or give 0 and 1 other meanings."""
    given, known = np.asarray(labels), known or LabelCodes()
    if given.shape != (count,):
        raise InputError(f"there are {count} scores, but labels of the shape {given.shape}")
    if given.dtype == bool and (known[0], known[1]) == (0, 1):
        return given.astype(np.int8)
    codes = np.full(count, UNKNOWN, np.int8)
    if given.dtype.kind in "biuf":
        # Sums are many times as fast as assignments through a mask.
        for found, code in ((given == 0, known[0]), (given == 1, known[1])):
            codes += found.view(np.int8) * (code - UNKNOWN)
        codes += (given != given).view(np.int8) * (UNLABELLED - UNKNOWN)
    if not (rest := codes == UNKNOWN).any():
        return codes
    # NaN and pandas' NA are unlabelled, as None is.
    codes[rest] = [known[None if str(v) in ("nan", "<NA>") else v] for v in given[rest].tolist()]
    if (unknown := codes == UNKNOWN).any():
        first = int(unknown.argmax())
        raise InputError(
            f"a label is 0, 1, False, True or None; the one at index {first} is "
            f"{given.item(first)!r:.60}. For words, pass a comparison such as labels == 'spam'"
        )
    return codes
