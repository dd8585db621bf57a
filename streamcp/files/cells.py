"""Columns as the file has them, turned into numbers, labels and group values."""

from collections.abc import Callable, Container
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamcp.core.events import Floats
from streamcp.core.groups import value_text
from streamcp.core.labels import UNKNOWN, UNLABELLED, LabelCodes
from streamcp.files.sheet import Column

Code = TypeVar("Code", bound=np.integer)
Number = TypeVar("Number", bound=np.number)

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")
"""How R, pandas, spreadsheets and databases write an absent value, in lower case."""
_SLICE_ROWS = 1 << 14


def mapped(
    values: pl.Series, kind: type[Number], convert: Callable[[Any], Any] = lambda part: part
) -> NDArray[Number]:
    """A column, converted in slices: temporaries as long as a file cost more than the work."""
    result, start = np.empty(len(values), kind), 0
    for chunk in values.get_chunks():
        whole = chunk.to_numpy()
        for at in range(0, len(whole), _SLICE_ROWS):
            part = convert(whole[at : at + _SLICE_ROWS])
            result[start : start + len(part)] = part
            start += len(part)
    return result


def scalars(column: Column) -> pl.Series:
    """The values, with NaN as null, provided that none is a list or an object."""
    values = column.values
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object):
        column.refuse(values.is_not_null(), "it must be a single number or text")
        return pl.repeat(None, len(values), dtype=pl.String, eager=True)
    if column.sheet.open_ended and values.str.contains(r"^[\[{]").any():
        nested = [isinstance(value, dict | list) for value in column.sheet.exact_values(column)]
        column.refuse(nested, "it must be a single number or text")
    return values.fill_nan(None) if values.dtype.is_float() and values.is_nan().any() else values


def numbers(column: Column, *, required: bool) -> Floats:
    """Finite numbers, with NaN for an absent value unless one is `required`."""
    values = column.values
    if values.dtype.is_numeric():
        parsed = values.cast(pl.Float64)
    else:
        values = scalars(column).cast(pl.String)
        parsed = values.cast(pl.Float64, strict=False)
        if parsed.null_count() > values.null_count():
            parsed = _typed_by_hand(column, values.str.strip_chars())
    result = mapped(parsed, np.float64)
    if not np.isfinite(result).all():
        bad = pl.Series(~np.isfinite(result))
        if not required:
            text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
            bad &= ~text.is_in(MISSING).fill_null(True)
        column.refuse(bad, "it must be a finite number")
    return result


def _typed_by_hand(column: Column, text: pl.Series) -> pl.Series:
    """Numbers with padding or a decimal comma."""
    has_comma = text.str.contains(r"^[+-]?\d*,\d+([eE][+-]?\d+)?$")
    if has_comma.any():
        if text.str.contains(r"^[+-]?\d*\.\d+$").any():
            column.refuse(has_comma, "other rows have a decimal point, so the comma is unclear")
        if text.filter(has_comma).str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$").all():
            column.refuse(
                has_comma,
                "the comma could mark decimals or thousands; save the numbers with a decimal "
                "point and no thousands separator",
            )
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def distinct(column: Column) -> tuple[list[object], NDArray[np.unsignedinteger]]:
    """The different values, None among them, and each row's index into them."""
    values = scalars(column)
    if values.dtype.is_decimal():
        values = values.cast(pl.Float64)
    elif values.dtype in (pl.String, pl.Null):
        values = values.cast(pl.Categorical)
    found = values.unique(maintain_order=True)
    listed = found.to_list()
    if column.sheet.untyped:
        listed = [(value.strip() or None) if isinstance(value, str) else value for value in listed]
    if values.dtype != pl.Categorical:
        positions = pl.int_range(len(found), dtype=pl.UInt32, eager=True)
        return listed, values.replace_strict(found, positions).to_numpy()
    # A category is already a small number, so a lookup table does, and null takes the next one.
    spare = int(found.to_physical().fill_null(0).to_numpy().max()) + 1
    table = np.zeros(spare + 1, np.min_scalar_type(len(found)))
    table[found.to_physical().fill_null(spare).to_numpy()] = np.arange(len(found))
    return listed, mapped(values.to_physical().fill_null(spare), table.dtype.type, table.take)


def coded(
    column: Column, code_of: Callable[[object], int | None], problem: str, kind: type[Code]
) -> NDArray[Code]:
    """Each row's code. A value whose code is None is refused, with `problem` as the reason."""
    values, index = distinct(column)
    codes = [code_of(value) for value in values]
    if None in codes:
        column.refuse(np.array([code is None for code in codes])[index], problem)
    return mapped(pl.Series(index), kind, np.array(codes, kind).take)


def as_meant(value: object, known: Container[str]) -> str | None:
    """A label or a class as the `known` text that it stands for, or None if it means "absent".

    Text files lose types: pandas writes the class 2 as `2.0` once any row lacks one.
    """
    if value is None or (text := value_text(value)) in known:
        return None if value is None else text
    if text.strip().casefold() in MISSING:
        return None
    try:
        return value_text(float(text.replace(",", ".")))
    except ValueError:
        return text.casefold() if text.casefold() in ("true", "false") else text


def label_code(value: object, codes: LabelCodes) -> int:
    """The code of one label, or UNKNOWN."""
    code = codes[value]
    return codes[as_meant(value, ())] if code == UNKNOWN else code


def label_hint(codes: LabelCodes | None) -> Literal["bit", "category"]:
    """Labels can be parsed as numbers unless they are classes, or a word such as 007 is one."""
    return "bit" if codes == LabelCodes() else "category"


def labels(column: Column, codes: LabelCodes, setting: str) -> NDArray[np.int8]:
    """Label codes. `setting` is where more label words can be declared."""
    values = column.values
    if values.dtype == pl.Int8 and label_hint(codes) == "bit":
        # 0 and 1 are their own codes.
        bits = mapped(values.fill_null(UNLABELLED), np.int8)
        if np.count_nonzero(bits.view(np.uint8) > 1) == values.null_count():
            return bits

    def code_of(value: object) -> int | None:
        code = UNLABELLED if value is None else label_code(value, codes)
        return None if code == UNKNOWN else code

    problem = f"a label is 0, 1, false, true, empty, or a word declared with {setting}"
    return coded(column, code_of, problem, np.int8)


def group_values(column: Column) -> tuple[list[str], NDArray[np.int32]]:
    """The different values of a `group_by` field as text, and each row's index into them."""
    positions: dict[str, int] = {}
    values, index = distinct(column)
    if None in values or "" in values:
        absent = np.array([value in (None, "") for value in values])[index]
        column.refuse(absent, "every row needs a value for each group_by field")
    texts = [value_text(value) for value in values]
    # Spreadsheets and pandas write JSON's true as TRUE and True.
    if column.sheet.untyped and {text.casefold() for text in texts} <= {"true", "false"}:
        texts = [text.casefold() for text in texts]
    merged = np.array([positions.setdefault(text, len(positions)) for text in texts], np.int32)
    return list(positions), mapped(pl.Series(index), np.int32, merged.take)
