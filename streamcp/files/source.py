"""The bytes of a data file, wherever they come from."""

import gzip
import io
import mmap
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from streamcp.errors import InputError

LARGEST_STREAM = 4 * 2**30
"""Bytes that a pipe or a gzip file may expand to. Plain files are mapped, and have no limit."""

SMALLEST_MAPPED = 2**20

HEAD_BYTES = 2**20
"""How far into a file its column names are looked for."""


@dataclass(frozen=True)
class Source:
    """A file's content, after any decompression."""

    name: str
    data: bytes | mmap.mmap
    path: Path | None = None
    """Set if the file on disk holds exactly `data`."""

    def for_polars(self) -> Path | bytes:
        """The content in a form that Polars reads without a copy."""
        return self.path or bytes(self.data)

    def has(self, needle: bytes, start: int) -> bool:
        """Whether those bytes occur from there on."""
        found = self.data.find(needle, start) >= 0
        # Polars maps the file too, and the pages would count twice towards our memory.
        if isinstance(self.data, mmap.mmap) and sys.platform == "linux":
            self.data.madvise(mmap.MADV_DONTNEED)
        return found

    def text(self) -> IO[str]:
        """The content as lines of text, with their ends as they are."""
        stream = self.path.open("rb") if self.path else io.BytesIO(self.data)
        return io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")

    def head(self) -> list[str]:
        """The first lines."""
        with self.text() as text:
            try:
                return text.readlines(HEAD_BYTES)
            except UnicodeDecodeError:
                raise self.not_text() from None

    def not_text(self) -> InputError:
        """The error for content that could not be decoded."""
        return InputError(f"{self.name} is not UTF-8 text; save it as CSV UTF-8, or as Parquet")


def open_source(where: str | Path) -> Source:
    """A file, or standard input for `-`. Gzip is recognised by content, not by name."""
    name = "standard input" if str(where) == "-" else str(where)
    try:
        source = _load(name, where)
        if source.data[:2] == b"\x1f\x8b":
            source = Source(name, _drain(name, gzip.GzipFile(fileobj=io.BytesIO(source.data))))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if source.data[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is a workbook or a zip archive; save the table as CSV")
    return source


def _load(name: str, where: str | Path) -> Source:
    if str(where) == "-":
        return Source(name, _drain(name, sys.stdin.buffer))
    path = Path(where).absolute()
    with path.open("rb") as file:
        if path.is_file() and path.stat().st_size >= SMALLEST_MAPPED:
            return Source(name, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
        return Source(name, _drain(name, file))


def _drain(name: str, stream: IO[bytes] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(2**22):
        content.write(chunk)
        if content.tell() > LARGEST_STREAM:
            raise InputError(
                f"{name} holds more than {LARGEST_STREAM / 2**30:g} GiB; "
                "save it as an uncompressed file or as Parquet, and name that"
            )
    return content.getvalue()
