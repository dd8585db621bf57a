"""What every format looks like to the reader: named columns, and a place for each row."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from streamcp.errors import InputError

Hints = Mapping[str, Literal["number", "time", "bit", "category"]]
"""What some columns probably hold, so that text can be parsed straight into a compact form."""

_INDEX = re.compile(r"|unnamed: \d+|index|__index_level_\d+__")


def plain_name(name: str) -> str:
    """The form in which column names are compared. `numpy.savetxt` puts a # before the first."""
    return name.strip().removeprefix("#").strip().casefold()


def shown(value: object) -> str:
    """A user's value, short and safe to print."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


class Sheet(ABC):
    """An opened file or frame. Nested values have dotted names."""

    untyped = False
    """Every cell is text, so padding means nothing and `NA` may stand for a missing value."""
    open_ended = False
    """A row may have fields that `columns` does not list."""

    def __init__(self, name: str, columns: Sequence[str]) -> None:
        self.name = name
        self.columns = list(columns)
        self.containers: set[str] = set()
        """Columns known to hold objects or lists."""
        self.notes: list[str] = []
        """What was assumed or passed over, for the user to see."""

    @abstractmethod
    def load(self, names: Sequence[str], hints: Hints) -> list[pl.Series]:
        """These columns, without empty rows. The hints may be ignored."""

    def place(self, row: int) -> str:
        """Where to find a row of the last `load`."""
        return f"row {row + 1}"

    def exact_values(self, column: "Column") -> list[object]:
        """A column as Python values, for a format whose `load` turns lists and objects to text."""
        return column.values.to_list()

    def read(self, names: Sequence[str], hints: Hints) -> dict[str, "Column"]:
        """These columns by name, leaving out the fields that no row turns out to have."""
        names = list(dict.fromkeys(names))
        loaded = self.load(names, hints)
        if not len(loaded[0]):
            raise InputError(f"{self.name} has no rows of data")
        return {
            name: Column(self, name, values)
            for name, values in zip(names, loaded, strict=True)
            if name in self.columns or values.null_count() < len(values)
        }

    def find(self, wanted: str) -> str | None:
        """The column of that name; failing that, the one that differs only in case or padding."""
        found = [name for name in self.columns if name == wanted] or [
            name for name in self.columns if plain_name(name) == plain_name(wanted)
        ]
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {wanted!r}; keep one")
        return found[0] if found else None

    def has_column(self, wanted: str) -> bool:
        """Whether `find` finds it."""
        return self.find(wanted) is not None

    def only_column(self) -> str | None:
        """The name of the column, if there is just one besides any row index."""
        named = [name for name in self.columns if not _INDEX.fullmatch(plain_name(name))]
        return named[0] if len(named) == 1 and not self.open_ended else None

    def lacks(self, wanted: str, setting: str) -> InputError:
        """The error for a column that is not there. `setting` is where another can be named."""
        listed = ", ".join(shown(name) for name in self.columns[:20] if name)
        more = ", ..." if len(self.columns) > 20 else ""
        return InputError(
            f"{self.name} has no column {wanted!r}; it has {listed or 'none'}{more}. "
            f"Name the right one with {setting}"
        )


@dataclass(frozen=True)
class Column:
    """One column as the file has it."""

    sheet: Sheet
    name: str
    values: pl.Series

    def refuse(self, bad: pl.Series | ArrayLike, problem: str) -> None:
        """Raise for the first row that is `bad`, if any is."""
        rows = (bad if isinstance(bad, pl.Series) else pl.Series(np.asarray(bad, bool))).arg_true()
        if rows.is_empty():
            return
        value = self.values[rows[0]]
        value = value.to_list() if isinstance(value, pl.Series) else value
        found = "empty" if value is None or value == "" else shown(value)
        others = f" ({len(rows):,} rows are like this)" if len(rows) > 1 else ""
        raise InputError(
            f"{self.sheet.name}, {self.sheet.place(rows[0])}: "
            f"column {shown(self.name)} is {found}; {problem}{others}"
        )
