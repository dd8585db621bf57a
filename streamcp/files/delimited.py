"""CSV and its relatives.

Polars reads only the columns asked for, so it does not notice a row with too few cells, and a stray
quote can make it join rows. Its result is used only if it has one full row for each line.
Any other file is first rewritten by the `csv` module, which names the line of a malformed row.
"""

import contextlib
import csv
import io
import re
from array import array
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from streamcp.errors import InputError
from streamcp.files.header import find_header, is_number
from streamcp.files.sheet import Hints, Sheet
from streamcp.files.source import Source

Types = Sequence[type[pl.DataType]]

LONGEST_CELL = 2**24
_TOTALS = re.compile(rb'\n"?(grand total|totals?|sum|average|mean):?"?[,;\t|]', re.IGNORECASE)


class DelimitedSheet(Sheet):
    """Text with one row a line, under a header or as a bare column of scores."""

    untyped = True

    def __init__(self, source: Source, head: list[str], expected: Collection[str]) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        self.header = header = find_header(source.name, head, expected)
        super().__init__(source.name, header.names)
        self._source = source
        self._lines: Sequence[int] | None = None
        self._start = len("".join(head[: header.line]).encode())
        self._start += 3 * (source.data[:3] == b"\xef\xbb\xbf")
        self._first_row = "".join(head[header.line : header.line + 1]).split(header.separator)
        self._has_bare_returns = bool(re.search("\r(?!\n)", "".join(head)))
        if header.title_lines:
            self.notes.append(f"line {header.line} is the header; the lines above it are not read")
        if not header.line and head[0].strip() == "0" and "." in "".join(head[1:2]):
            self.notes.append("line 1 is read as a score of 0; remove it if pandas wrote it")

    def place(self, row: int) -> str:
        return f"line {self._lines[row] if self._lines else self.header.line + row + 1}"

    def load(self, names: Sequence[str], hints: Hints) -> list[pl.Series]:
        wanted = [self.columns.index(name) for name in names]
        self._lines = None
        frame = self._read_regular(wanted, hints)
        if frame is None:
            tidy, self._lines = self._tidy(wanted)
            gaps = self._lines[-1] - self._lines[0] + 1 - len(self._lines)
            if gaps and len(self.columns) == 1:
                self.notes.append(f"empty lines among the scores are not counted: {gaps:,}")
            frame = _scan(tidy, ",", 0, [pl.String] * len(wanted)).collect()
        self._refuse_totals(frame.height)
        return frame.get_columns()

    def _read_regular(self, wanted: list[int], hints: Hints) -> pl.DataFrame | None:
        """The wanted columns, or None unless each line is a row as wide as the header."""
        if self._has_bare_returns:
            return None
        quoted = self._source.has(b'"', self._start)
        columns = range(len(self.columns))
        # Whole numbers are parsed fastest, but a later row may not be one.
        for types in dict.fromkeys(
            tuple(self._type(i, hints, whole) for i in columns) for whole in (True, False)
        ):
            with contextlib.suppress(pl.exceptions.PolarsError):
                return self._read_as(types, wanted, quoted)
        return None

    def _read_as(self, types: Types, wanted: list[int], quoted: bool) -> pl.DataFrame | None:
        source, header, width = self._source, self.header, len(types)
        # One more column than the header has, to catch rows that are too long.
        rows = _scan(
            source.for_polars(), header.separator, header.line, [*types, pl.String], quoted
        )
        tail = source.data[-4096:]
        empty_lines_at_end = max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)
        frame = rows.select(
            *map(str, wanted),
            short=pl.col(str(width - 1)).is_null(),
            long=pl.col(str(width)).is_not_null(),
        ).collect()
        frame = frame.head(max(0, frame.height - empty_lines_at_end))
        lead = frame.to_series(0)
        if frame["long"].any() or lead.has_nulls():
            return None
        if lead.dtype == pl.String and (lead.str.strip_chars() == "").any():
            return None
        # An empty last cell and a missing one both read as null.
        if (quoted or frame["short"].any()) and not self._lines_are_rows(frame.height):
            return None
        return frame.drop("short", "long")

    def _type(self, column: int, hints: Hints, whole: bool) -> type[pl.DataType]:
        hint, first = hints.get(self.columns[column]), "".join(self._first_row[column : column + 1])
        if whole and hint in ("time", "bit") and re.fullmatch(r"\d*", first.rstrip("\r\n")):
            return pl.Int64 if hint == "time" else pl.Int8
        if hint in ("number", "time") and is_number(first) and "," not in first:
            return pl.Float64
        return pl.Categorical if hint in ("category", "bit") else pl.String

    def _lines_are_rows(self, count: int) -> bool:
        separator = f"[{self.header.separator}]"
        cell = f'(?:"(?:[^"]|"")*"|[^"\\r{self.header.separator}]*)'
        row = f"^{cell}(?:{separator}{cell}){{{len(self.columns) - 1}}}{separator}*$"
        lines = pl.scan_lines(self._source.for_polars(), glob=False).slice(self.header.line, count)
        return bool(lines.select(pl.first().str.contains(row).all()).collect().item())

    def _tidy(self, wanted: list[int]) -> tuple[bytes, Sequence[int]]:
        """The wanted cells as regular CSV, and the line on which each row began."""
        width, lines, tidy = len(self.columns), array("q"), io.StringIO()
        write = csv.writer(tidy, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow
        skipped = self.header.line
        line = skipped + 1
        with self._source.text() as text:
            for _ in range(skipped):
                text.readline()
            reader = csv.reader(
                text, delimiter=self.header.separator, skipinitialspace=True, strict=True
            )
            try:
                for cells in reader:
                    if "".join(cells).strip():
                        if len(cells) < width or "".join(cells[width:]).strip():
                            raise self._misshapen(line, len(cells))
                        write([cells[i] for i in wanted])
                        lines.append(line)
                    line = skipped + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.name}, line {line}: {error}; a cell that opens with a quote must close "
                    "with one, and quotes inside it must be doubled"
                ) from None
            except UnicodeDecodeError:
                raise self._source.not_text() from None
        if not lines:
            raise InputError(f"{self.name} has no rows of data")
        return tidy.getvalue().encode(), lines

    def _misshapen(self, line: int, cells: int) -> InputError:
        width, separator = len(self.columns), self.header.separator
        hint = f"; a value with {separator!r} in it needs quotes" if cells > width else ""
        return InputError(
            f"{self.name}, line {line}: {cells} cell{'s' * (cells != 1)} "
            f"where the table has {width}{hint}"
        )

    def _refuse_totals(self, rows: int) -> None:
        """A spreadsheet's totals row would pass for an event with a very large score."""
        data = self._source.data
        tail = data[-4096:].rstrip(b"\r\n\t ,;|")
        found = _TOTALS.match(tail, max(0, tail.rfind(b"\n")))
        if found and data.find(found[0]) == data.rfind(found[0]):
            raise InputError(
                f"{self.name}, {self.place(rows - 1)}: "
                f"{found[1].decode()!r} looks like a row of totals; remove it"
            )


def _scan(
    content: Path | bytes, separator: str, skip: int, types: Types, quoted: bool = True
) -> pl.LazyFrame:
    return pl.scan_csv(
        content,
        has_header=False,
        separator=separator,
        quote_char='"' if quoted else None,
        skip_lines=skip,
        schema={str(i): kind for i, kind in enumerate(types)},
        missing_columns="insert",
        glob=False,
    )
