"""Columns of parsed rows, and a record of which rows have been rejected."""

import reprlib
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcp.core.events import Floats
from streamcp.wire.parsing import Parsed, Parser
from streamcp.wire.rejections import Reason, Rejection

_brief = reprlib.Repr().repr


class Checks:
    """Each row is rejected at most once, for the first check that it fails."""

    def __init__(self, parser: Parser, parsed: Parsed) -> None:
        self.parsed = parsed
        self.valid = np.ones(len(parsed.rows), np.bool_)
        self._getter = parser.getter

    def column(self, path: str) -> list[Any]:
        return list(map(self._getter(path), self.parsed.rows))

    def numbers(self, path: str) -> Floats:
        return np.fromiter(map(self._getter(path), self.parsed.rows), np.float64, len(self.valid))

    def optional_numbers(self, path: str) -> Floats | None:
        column = self.column(path)
        return None if column.count(None) == len(column) else np.array(column, np.float64)

    def coded(self, codes: dict[Any, int], dtype: type, *paths: str) -> NDArray[Any]:
        keys = map(self._getter(*paths), self.parsed.rows)
        return np.fromiter(map(codes.__getitem__, keys), dtype, len(self.valid))

    def fail(
        self, wrong: NDArray[np.bool_], reason: Reason, paths: str | Sequence[str], rule: str
    ) -> None:
        if not wrong.any():
            return
        paths, parsed = [paths] if isinstance(paths, str) else paths, self.parsed
        value_of = self._getter(*paths)
        for row in np.flatnonzero(wrong & self.valid).tolist():
            value = value_of(parsed.rows[row])
            found = "nothing" if value is None else _brief(_plain(value))
            detail = f"{', '.join(paths)} {rule}; found {found}"
            place = int(parsed.messages[row]), int(parsed.positions[row])
            parsed.rejections.append(Rejection(*place, reason, detail))
        self.valid &= ~wrong


def _plain(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else value
