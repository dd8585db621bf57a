"""Telling a file's format from its content."""

import re
from collections.abc import Collection
from pathlib import Path

from streamcp.errors import InputError
from streamcp.files.delimited import DelimitedSheet
from streamcp.files.frames import parquet_sheet
from streamcp.files.json_lines import JsonSheet
from streamcp.files.sheet import Sheet
from streamcp.files.source import open_source


def open_sheet(where: str | Path, expected: Collection[str] = ("score",)) -> Sheet:
    """Open a file, or standard input for `-`. The `expected` names help to find a CSV header."""
    source = open_source(where)
    if source.data[:4] == b"PAR1":
        return parquet_sheet(source)
    head = source.head()
    start = "".join(head).lstrip()
    if not start:
        raise InputError(f"{source.name} is empty")
    if "\0" in start[:4]:
        raise source.not_text()
    is_array = bool(re.match(r"\[\s*([{\]]|[-\d.]+\s*[,\]])", start))
    if is_array or re.search(r'^\s*\{\s*(["}\']|$)', "".join(start.splitlines(True)[:2]), re.M):
        return JsonSheet(source, is_array)
    return DelimitedSheet(source, head, expected)
