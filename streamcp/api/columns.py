"""A caller's arrays, checked and turned into the engine's columns."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamcp.core.classes import MOST_CLASSES, ClassProbabilities
from streamcp.core.events import Floats, Ints, epoch_to_time
from streamcp.core.groups import UNGROUPED, group_name, value_text
from streamcp.errors import InputError

_LIMIT_MICROSECONDS = 9 * 10**15


def column(values: ArrayLike, name: str, count: int) -> NDArray[Any]:
    """One value for each score."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} must be one column of single values") from None
    if array.shape != (count,):
        raise InputError(f"there are {count} scores, but {name} has the shape {array.shape}")
    return array


def optional_numbers(
    values: ArrayLike | None,
    name: str,
    count: int,
    allowed: Callable[[Floats], NDArray[np.bool_]],
    rule: str,
) -> Floats | None:
    """Numbers, with NaN for an absent one."""
    if values is None:
        return None
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    column(numbers, name, count)
    refuse(~allowed(numbers) & ~np.isnan(numbers), numbers, f"{name} must be {rule}")
    return numbers


def times(values: ArrayLike, count: int) -> Ints:
    """From datetimes or epoch numbers. A time without a zone is UTC."""
    given = column(values, "times", count)
    rule = "times must be datetimes, or epoch seconds or milliseconds"
    if given.dtype.kind in "iuf":
        refuse(~(np.abs(given) < _LIMIT_MICROSECONDS / 1000), given, rule)
        return epoch_to_time(given.astype(np.float64))
    if given.dtype.kind != "M":
        moments = given.tolist()
        refuse([not isinstance(m, datetime) or _is_missing(m) for m in moments], given, rule)
        naive = [m.astimezone(UTC).replace(tzinfo=None) if m.tzinfo else m for m in moments]
        given = np.array(naive, "datetime64[us]")
    micros = given.astype("datetime64[us]").astype(np.int64)
    refuse(np.isnat(given) | (np.abs(micros) >= _LIMIT_MICROSECONDS), given, rule)
    return micros * 1000


def groups(values: Any, count: int) -> tuple[list[str], NDArray[np.int32]]:
    """Group names and each row's index into them, from one name or a value or tuple per row."""
    if values is None or isinstance(values, str):
        return [UNGROUPED if values is None else values], np.zeros(count, np.int32)
    given = np.asarray(values, object)
    if given.ndim not in (1, 2) or len(given) != count:
        raise InputError(f"there are {count} scores, but groups has the shape {given.shape}")
    distinct, index = _factorized(given.tolist() if given.ndim == 1 else [*map(tuple, given)])
    combinations = [value if isinstance(value, tuple) else (value,) for value in distinct]
    missing = np.array([any(map(_is_missing, parts)) for parts in combinations], np.bool_)
    refuse(missing[index], given, "every score needs a group")
    return [group_name(parts) for parts in combinations], index


def class_probabilities(
    matrix: Floats, labels: ArrayLike | None, classes: Sequence[object] | None
) -> ClassProbabilities:
    """From a row of probabilities per event, and each event's true class or None."""
    if matrix.ndim != 2 or not 0 < matrix.shape[1] <= MOST_CLASSES:
        raise InputError(
            f"prediction sets need a row of up to {MOST_CLASSES:,} class probabilities per event; "
            f"found the shape {matrix.shape}"
        )
    refuse(((matrix < 0) | (matrix > 1)).any(axis=1), matrix, "a probability is from 0 to 1")
    count, width = matrix.shape
    names = [value_text(name) for name in (range(width) if classes is None else classes)]
    positions = {name: i for i, name in enumerate(names)}
    if not len(positions) == len(names) == width:
        raise InputError(f"classes must name each of the {width} columns once")
    if labels is None:
        return ClassProbabilities(names, matrix, np.full(count, -1))
    given = column(np.asarray(labels, object), "labels", count)
    distinct, index = _factorized(given.tolist())
    found = [-1 if _is_missing(v) else positions.get(value_text(v), width) for v in distinct]
    true_class = np.array(found, np.int64)[index]
    refuse(true_class == width, given, "a label is None or one of the classes")
    return ClassProbabilities(names, matrix, true_class)


def refuse(bad: ArrayLike, values: NDArray[Any], rule: str) -> None:
    """Raise for the first value that is bad, if any is."""
    if len(rows := np.flatnonzero(bad)):
        raise InputError(f"{rule}; the one at index {rows[0]} is {values[rows[0]]!s:.60}")


def _factorized(values: list[Any]) -> tuple[list[Any], NDArray[np.int32]]:
    try:
        positions = {value: i for i, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise InputError(f"a group or a class must be a number or text: {error}") from None
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.int32, len(values))


def _is_missing(value: object) -> bool:
    """None, or what numpy and pandas put in its place."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
