"""The class probabilities of multi-class events: one column per class, or all in one cell."""

from collections.abc import Collection, Mapping

import msgspec
import numpy as np

from streamcp.core.classes import LONGEST_CLASS_NAME, MOST_CLASSES, ClassProbabilities
from streamcp.core.events import Floats
from streamcp.errors import InputError
from streamcp.files.cells import as_meant, coded, numbers
from streamcp.files.sheet import Column, Sheet, plain_name, shown

_Cell = dict[str, float | None] | list[float]


def class_columns(sheet: Sheet, field: str) -> dict[str, str]:
    """The columns named `<field>.<class>`, by class. Empty if one JSON field holds all classes."""
    if sheet.open_ended and sheet.has_column(field):
        return {}
    prefix = f"{plain_name(field)}."
    return {n[len(prefix) :]: n for n in sheet.columns if n[: len(prefix)].casefold() == prefix}


def from_columns(columns: Mapping[str, Column], label: Column | None) -> ClassProbabilities:
    """From one column per class."""
    first = next(iter(columns.values()))
    _check_classes(first.sheet, columns)
    matrix = np.column_stack([numbers(column, required=False) for column in columns.values()])
    for column, values in zip(columns.values(), matrix.T, strict=True):
        column.refuse((values < 0) | (values > 1), "a probability is from 0 to 1")
    return _with_true_class(list(columns), matrix, first, label)


def from_cells(column: Column, label: Column | None) -> ClassProbabilities:
    """From cells that each hold a list, or an object of class to probability."""
    cells = column.sheet.exact_values(column)
    classes: dict[str, int] = {}
    rows, positions, values = [], [], []
    for row, cell in enumerate(cells):
        for name, probability in _listed(cell).items():
            rows.append(row)
            positions.append(classes.setdefault(name, len(classes)))
            values.append(probability)
    _check_classes(column.sheet, classes)
    matrix = np.full((len(cells), len(classes)), np.nan)
    matrix[rows, positions] = np.array(values, np.float64)
    outside = ((matrix < 0) | (matrix > 1)).any(axis=1)
    column.refuse(outside, "a probability is from 0 to 1")
    return _with_true_class(list(classes), matrix, column, label)


def _check_classes(sheet: Sheet, classes: Collection[str]) -> None:
    if len(classes) > MOST_CLASSES:
        raise InputError(f"{sheet.name} has more than {MOST_CLASSES:,} classes")
    for name in classes:
        if len(name) > LONGEST_CLASS_NAME or not name.isprintable():
            raise InputError(
                f"{sheet.name} has the class {shown(name)}; a class name is up to "
                f"{LONGEST_CLASS_NAME} printable characters"
            )


def _listed(cell: object) -> Mapping[str, float | None]:
    """A cell's probabilities by class; none if it is malformed, which is refused later."""
    try:
        parsed = msgspec.json.decode(cell) if isinstance(cell, str) else cell
        given: _Cell = msgspec.convert(parsed, _Cell)
    except (msgspec.DecodeError, RecursionError):
        return {}
    return given if isinstance(given, dict) else {str(i): p for i, p in enumerate(given)}


def _with_true_class(
    classes: list[str], matrix: Floats, first: Column, label: Column | None
) -> ClassProbabilities:
    first.refuse(
        np.isnan(matrix).all(axis=1),
        "each row needs probabilities: a list of numbers, or an object of class to number",
    )
    if label is None:
        return ClassProbabilities(classes, matrix, np.full(len(matrix), -1))
    positions = {name: i for i, name in enumerate(classes)}

    def position(value: object) -> int | None:
        name = as_meant(value, positions)
        return -1 if name is None else positions.get(name)

    problem = "the true class must be one that the row has a probability for"
    true_class = coded(label, position, problem, np.int64)
    unlisted = (true_class >= 0) & np.isnan(matrix[np.arange(len(matrix)), true_class])
    label.refuse(unlisted, problem)
    return ClassProbabilities(classes, matrix, true_class)
