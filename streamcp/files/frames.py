"""Typed tables: Parquet files, and pandas and Polars frames."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streamcp.core.groups import value_text
from streamcp.errors import InputError
from streamcp.files.sheet import Hints, Sheet
from streamcp.files.source import Source


class PolarsSheet(Sheet):
    """A Polars frame, or a file that Polars scans as one."""

    def __init__(self, name: str, frame: pl.LazyFrame) -> None:
        self._frame = frame
        try:
            fields = list(_fields(frame.collect_schema()))
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _unreadable(name, error) from None
        super().__init__(name, [field for field, _, _ in fields])
        self._selectors = {field: selector for field, selector, _ in fields}
        self.containers = {field for field, _, kind in fields if kind.is_nested()}

    def load(self, names: Sequence[str], hints: Hints) -> list[pl.Series]:
        selectors = [self._selectors[name].alias(str(i)) for i, name in enumerate(names)]
        try:
            return self._frame.select(selectors).collect().get_columns()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _unreadable(self.name, error) from None


class PandasSheet(Sheet):
    """A pandas frame, converted column by column so that pyarrow is not needed."""

    def __init__(self, frame: Any) -> None:
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        self._frame = frame.reset_index(levels) if levels else frame
        super().__init__("the frame", [str(name) for name in self._frame.columns])

    def load(self, names: Sequence[str], hints: Hints) -> list[pl.Series]:
        return [_from_pandas(self._frame.iloc[:, self.columns.index(name)]) for name in names]


def parquet_sheet(source: Source) -> Sheet:
    """A Parquet file."""
    frame = pl.scan_parquet(source.for_polars(), glob=False, hive_partitioning=False)
    return PolarsSheet(source.name, frame)


def frame_sheet(frame: object) -> Sheet:
    """A pandas or Polars frame."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return PolarsSheet("the frame", frame.lazy())
    if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        return PandasSheet(frame)
    raise InputError(f"expected a pandas or Polars DataFrame, not {type(frame).__name__}")


def _fields(
    schema: Mapping[str, Any], prefix: str = "", parent: pl.Expr | None = None
) -> Iterator[tuple[str, pl.Expr, pl.DataType]]:
    # By position, because Polars reads some names as patterns.
    for i, (name, kind) in enumerate(schema.items()):
        selector = pl.nth(i) if parent is None else parent.struct[i]
        yield prefix + name, selector, kind
        if isinstance(kind, pl.Struct):
            yield from _fields(kind.to_schema(), f"{prefix}{name}.", selector)


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        utc = column.dt.tz_convert(None) if column.dt.tz else column
        return pl.Series(utc.to_numpy().astype("datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    try:
        codes, distinct = column.factorize()
    except TypeError:
        cells = zip(column, column.isna(), strict=True)
        return pl.Series([None if empty else _json(cell) for cell, empty in cells], dtype=pl.String)
    # factorize marks a missing value with -1, which picks the last entry.
    return pl.Series([*map(value_text, distinct.tolist()), None], dtype=pl.String).gather(codes)


def _json(cell: object) -> str:
    def plain(value: Any) -> object:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return msgspec.json.encode(cell, enc_hook=plain).decode()


def _unreadable(name: str, error: Exception) -> InputError:
    return InputError(f"cannot read {name}: {str(error).splitlines()[0]}")
