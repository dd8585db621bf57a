"""Finding the separator and the header row of delimited text."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from streamcp.errors import InputError
from streamcp.files.sheet import plain_name

SEPARATORS = ",;\t|"
ROWS_SEARCHED = 100
BARE_COLUMN = "score"

# The header that pandas writes for a Series with no name.
_UNNAMED_SERIES = ",0"
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """How a table is laid out."""

    separator: str
    names: list[str]
    line: int
    """The last line of the header, or 0 for a bare column of scores. Data follows it."""
    title_lines: int = 0
    """Lines above the header that are not empty."""


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, with a decimal point or a decimal comma."""
    return len(cell) < 400 and bool(_NUMBER.fullmatch(cell.strip()))


def find_header(name: str, lines: Sequence[str], expected: Collection[str]) -> Header:
    """The row that has one of the `expected` names, or else the one most like a header."""
    filled = [line.strip() for line in lines[: 10 * ROWS_SEARCHED] if line.strip()]
    if filled and filled[0] != _UNNAMED_SERIES and is_number(filled[0].strip('"')):
        _refuse_two_columns(name, filled)
        return Header(";", [BARE_COLUMN], 0)
    expected = set(map(plain_name, expected))
    candidates = [c for separator in SEPARATORS for c in _candidates(lines, separator, expected)]
    if not candidates:
        raise InputError(
            f"{name} has no header in its first {ROWS_SEARCHED} rows; "
            "add a line that names the columns, such as: timestamp,score,label"
        )
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _candidates(
    lines: Sequence[str], separator: str, expected: set[str]
) -> Iterator[tuple[tuple[bool, int, int], Header]]:
    """Rows that could be the header, each with a rank: named, wide and early is best."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    known_columns: list[int] = []
    above = 0
    try:
        for row in islice(reader, ROWS_SEARCHED):
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if any(i < len(cells) and is_number(cells[i]) for i in known_columns):
                return
            known = [i for i, cell in enumerate(cells) if plain_name(cell) in expected]
            known_columns = known or known_columns
            is_data = any(map(is_number, cells)) and ",".join(cells) != _UNNAMED_SERIES
            is_unsplit = len(cells) == 1 and any(other in cells[0] for other in SEPARATORS)
            if known or not (is_data or is_unsplit):
                while not cells[-1]:
                    cells.pop()
                rank = (bool(known), len(cells), -reader.line_num)
                # A comma below a lone name is a decimal comma.
                used = separator if len(row) > 1 else ";"
                yield rank, Header(used, cells, reader.line_num, above)
            above += 1
    except csv.Error:
        return


def _refuse_two_columns(name: str, lines: Sequence[str]) -> None:
    """`12,1` is a decimal, unless the file reads as well as a score beside a label or an index."""
    pairs = [line.split(",") for line in lines]
    if any(len(pair) != 2 or '"' in pair[0] for pair in pairs):
        return
    left, right = zip(*pairs, strict=True)
    counts_up = any(left == tuple(map(str, range(i, i + len(left)))) for i in (0, 1))
    if set(right) <= {"0", "1"} or counts_up:
        raise InputError(
            f"{name} has no header, and {lines[0]!r} could be one number or two columns; "
            "add a line that names the columns, such as: score,label"
        )
