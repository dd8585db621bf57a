"""JSON Lines, and a JSON array of events."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from streamcp.errors import InputError
from streamcp.files.sheet import Column, Hints, Sheet
from streamcp.files.source import Source

RECORDS_SAMPLED = 1000
Keys = tuple[str, ...]


class JsonSheet(Sheet):
    """One object per event. Values are read as text, as a field may change type between rows."""

    open_ended = True

    def __init__(self, source: Source, is_array: bool) -> None:
        super().__init__(source.name, ())
        if source.data[:3] == b"\xef\xbb\xbf":
            source = Source(source.name, source.data[3:])
        self._unit = "record" if is_array else "line"
        self._source = _one_record_a_line(source) if is_array else source
        self._keys: dict[str, Keys] = {}
        for _, record in islice(self._records(), RECORDS_SAMPLED):
            self._learn(record, ())
        self.columns = list(self._keys)

    def place(self, row: int) -> str:
        number, _ = next(islice(self._lines(), row, None))
        return f"{self._unit} {number}"

    def load(self, names: Sequence[str], hints: Hints) -> list[pl.Series]:
        paths = [self._path(name) for name in names]
        try:
            frame = self._parse(self._source, paths)
        except pl.exceptions.PolarsError as error:
            for number, record in self._records():
                for path in paths:
                    self._value(number, record, path)
            # Every line is sound, so what Polars stumbled on is how they end.
            lines = "\n".join(line.strip() for _, line in self._lines())
            try:
                frame = self._parse(Source(self.name, lines.encode()), paths)
            except pl.exceptions.PolarsError:
                raise InputError(f"cannot read {self.name}: {str(error).splitlines()[0]}") from None
        return frame.get_columns()

    def exact_values(self, column: Column) -> list[object]:
        path = self._path(column.name)
        return [self._value(number, record, path) for number, record in self._records()]

    def _path(self, name: str) -> Keys:
        return self._keys.get(name) or tuple(name.split("."))

    @staticmethod
    def _parse(source: Source, paths: Sequence[Keys]) -> pl.DataFrame:
        # Polars would take a path for a pattern.
        frame = pl.read_ndjson(bytes(source.data), schema=_schema(paths))
        return pl.DataFrame(
            reduce(lambda v, key: v.struct.field(key), path[1:], frame[path[0]]).alias(str(i))
            for i, path in enumerate(paths)
        )

    def _learn(self, record: Mapping[str, Any], parents: Keys) -> None:
        for key, value in record.items():
            keys = (*parents, key)
            self._keys.setdefault(".".join(keys), keys)
            if isinstance(value, dict | list):
                self.containers.add(".".join(keys))
            if isinstance(value, dict) and len(keys) < 16:
                self._learn(value, keys)

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self._source.text() as text:
            try:
                yield from ((n, line) for n, line in enumerate(text, 1) if line.strip())
            except UnicodeDecodeError:
                raise self._source.not_text() from None

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in self._lines():
            try:
                yield number, msgspec.json.decode(line, type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError) as error:
                hint = " (JSON has no NaN or Infinity)" * ("NaN" in line or "Infinity" in line)
                raise InputError(
                    f"{self.name}, {self._unit} {number}: each must be one JSON object; "
                    f"{error}{hint}"
                ) from None

    def _value(self, number: int, record: dict[str, Any], path: Keys) -> object:
        value: object = record
        for depth, key in enumerate(path):
            if isinstance(value, dict):
                value = value.get(key)
            elif value is not None:
                raise InputError(
                    f"{self.name}, {self._unit} {number}: {path[depth - 1]!r} must be an object, "
                    f"to hold {'.'.join(path)!r}"
                )
        return value


def _schema(paths: Sequence[Keys]) -> dict[str, pl.DataType]:
    children: dict[str, list[Keys]] = {}
    for key, *rest in paths:
        children.setdefault(key, []).extend([tuple(rest)] if rest else [])
    return {k: pl.Struct(_schema(rest)) if rest else pl.String() for k, rest in children.items()}


def _one_record_a_line(source: Source) -> Source:
    try:
        records = msgspec.json.decode(bytes(source.data), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{source.name} is not one JSON array of events: {error}") from None
    return Source(source.name, b"\n".join(bytes(r).translate(None, b"\r\n") for r in records))
