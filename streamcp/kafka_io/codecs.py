"""Opening a compressed record batch, up to a limit."""

import threading
import zlib
from collections.abc import Callable

import lz4.frame
import zstandard
from kafka import codec

LARGEST_BATCH = 128 * 2**20
"""Bytes in one record batch, after decompression."""
_READ_BYTES = 2**20


def decompress(codec_id: int, stored: memoryview) -> bytes | None:
    """None if it is malformed or too large."""
    try:
        body = _DECOMPRESSORS[codec_id](stored)
    except Exception:  # Each codec has errors of its own.
        return None
    return body if len(body) <= LARGEST_BATCH else None


def _unzstd(stored: memoryview) -> bytes:
    with _zstd.decompressor.stream_reader(stored, read_across_frames=True) as reader:
        parts, size = [], 0
        while size <= LARGEST_BATCH and (part := reader.read(_READ_BYTES)):
            parts.append(part)
            size += len(part)
    return b"".join(parts)


class _Zstd(threading.local):
    """A decompressor is slow to make, and cannot be shared."""

    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()
_DECOMPRESSORS: dict[int, Callable[[memoryview], bytes]] = {
    0: bytes,
    1: lambda stored: zlib.decompressobj(31).decompress(stored, LARGEST_BATCH + 1),
    # Snappy expands by about twenty times at most, so it needs no bound.
    2: lambda stored: codec.snappy_decode(bytes(stored)),
    3: lambda stored: lz4.frame.decompress_chunk(
        lz4.frame.create_decompression_context(), stored, max_length=LARGEST_BATCH + 1
    )[0],
    4: _unzstd,
}
