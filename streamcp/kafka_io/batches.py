"""Reading whole record batches, in place of kafka-python's decoder, which is many times slower.

This stands in for the fetcher's `PartitionRecords`, a private class, and is why the library's
minor version is pinned. Only committed records are given.
"""

import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import lz4.frame
import numpy as np
import zstandard
from crc32c import crc32c
from kafka import KafkaConsumer, TopicPartition, codec

from streamcp.core.events import Ints
from streamcp.errors import BrokerError
from streamcp.kafka_io.splitting import COUNT, END, OFFSET, TIME, split
from streamcp.wire.lines import Lines

LARGEST_BATCH = 128 * 2**20
"""Bytes in one record batch, after decompression."""

_HEADER = struct.Struct(">qiibIhiqqq6xi")
_LENGTH_ENDS, _CHECKED_FROM = 12, 21
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
_SMALLEST_RECORD = 7
# Small enough that a piece of nothing but dead letters takes about a second.
_PIECE_RECORDS, _PIECE_BYTES = 8192, 2**20


@dataclass(frozen=True)
class Piece:
    """Consecutive messages of one partition. A null value is given as an empty one."""

    values: Lines
    offsets: Ints
    times_ms: Ints
    unreadable: list[tuple[int, bytes]]
    """The offset and the bytes of each batch that is malformed or too large to open."""
    next_offset: int


def read_whole_batches(consumer: KafkaConsumer) -> None:
    """Make `poll` return, for each partition, a list of `Fetch`."""
    consumer._fetcher.PartitionRecords = Fetch


class Fetch:
    """What one fetch brought for one partition."""

    def __init__(
        self,
        fetch_offset: int,
        partition: TopicPartition,
        records: Any,
        *,
        aborted_transactions: Any,
        on_drain: Callable[["Fetch"], None],
        check_crcs: bool = True,
        **_: Any,
    ) -> None:
        self.topic_partition = partition
        self.first_offset = self.next_fetch_offset = fetch_offset
        self.leader_epoch = -1
        self.bytes_read = 0
        self._data: memoryview | None = memoryview(records._buffer)
        self._aborted = sorted((t.first_offset, t.producer_id) for t in aborted_transactions or ())
        self._on_drain = on_drain
        self._check_crcs = check_crcs
        self._batches: list[tuple[Any, ...]] = []

    def __bool__(self) -> bool:
        return self._data is not None

    def drain(self) -> None:
        if self._data is not None:
            self._data = None
            self._on_drain(self)

    def take(self, _limit: int | None = None) -> list["Fetch"]:
        self._find_committed(self._data or memoryview(b""))
        self.drain()
        return [self] if self.next_fetch_offset > self.first_offset else []

    def pieces(self) -> Iterator[Piece]:
        """The messages, opened a few at a time so that memory does not depend on compression."""
        bodies: list[Any] = []
        batches: list[tuple[int, int, int, int, int]] = []
        unreadable: list[tuple[int, bytes]] = []
        records = size = 0
        for offset, count, base_time, append_time, codec_id, stored in self._batches:
            if records >= _PIECE_RECORDS or size >= _PIECE_BYTES:
                yield self._piece(bodies, batches, unreadable, offset)
                bodies, batches, unreadable, records, size = [], [], [], 0, 0
            body = _decompress(codec_id, stored) if codec_id else stored
            if body is None or not 0 <= count * _SMALLEST_RECORD <= len(body):
                unreadable.append((offset, bytes(stored)))
                continue
            bodies.append(body)
            batches.append((offset, count, base_time, append_time, len(body)))
            records += count
            size += len(body)
        yield self._piece(bodies, batches, unreadable, self.next_fetch_offset)

    def _find_committed(self, data: memoryview) -> None:
        aborted, aborting = self._aborted[::-1], set()
        at, last_start = 0, len(data) - _HEADER.size
        while at <= last_start:
            (
                offset,
                length,
                epoch,
                magic,
                crc,
                flags,
                delta,
                base_time,
                top_time,
                producer,
                count,
            ) = _HEADER.unpack_from(data, at)
            end = at + _LENGTH_ENDS + length
            if end > len(data):
                break
            if magic != 2 or (self._check_crcs and crc != crc32c(data[at + _CHECKED_FROM : end])):
                topic, partition = self.topic_partition
                cause = "is damaged" if magic == 2 else "is in a format from before Kafka 0.11"
                raise BrokerError(f"the batch at {topic}[{partition}] offset {offset} {cause}")
            body, at = data[at + _HEADER.size : end], end
            self.leader_epoch = epoch
            self.next_fetch_offset = max(self.next_fetch_offset, offset + delta + 1)
            while aborted and aborted[-1][0] <= offset + delta:
                aborting.add(aborted.pop()[1])
            if flags & _CONTROL:
                # A marker ends its producer's transaction. Compaction can leave the batch empty.
                if count:
                    aborting.discard(producer)
            elif count and not (flags & _TRANSACTIONAL and producer in aborting):
                append_time = top_time if flags & _APPEND_TIME else -1
                self._batches.append((offset, count, base_time, append_time, flags & _CODEC, body))
        self.bytes_read = at

    def _piece(
        self,
        bodies: list[Any],
        batches: list[tuple[int, int, int, int, int]],
        unreadable: list[tuple[int, bytes]],
        next_offset: int,
    ) -> Piece:
        while True:
            joined = np.frombuffer(b"".join(bodies), np.uint8)
            table = np.array(batches, np.int64).reshape(-1, 5)
            marks = np.empty((3, table[:, COUNT].sum()), np.int64)
            # A record's own framing is longer than the newline that takes its place.
            text = np.empty(len(joined), np.uint8)
            count, written = split()(joined, table, self.first_offset, text, marks)
            if count >= 0:
                break
            unreadable.append((batches.pop(written)[0], bytes(bodies.pop(written))))
        values = Lines(text[:written], marks[END, :count])
        return Piece(values, marks[OFFSET, :count], marks[TIME, :count], unreadable, next_offset)


def _unzstd(stored: memoryview) -> bytes:
    with _zstd.decompressor.stream_reader(stored, read_across_frames=True) as reader:
        parts, size = [], 0
        while size <= LARGEST_BATCH and (part := reader.read(_PIECE_BYTES)):
            parts.append(part)
            size += len(part)
    return b"".join(parts)


class _Zstd(threading.local):
    """A decompressor is slow to make, and cannot be shared."""

    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()
_DECOMPRESSORS: dict[int, Callable[[memoryview], bytes]] = {
    1: lambda stored: zlib.decompressobj(31).decompress(stored, LARGEST_BATCH + 1),
    # Snappy expands by about twenty times at most, so it needs no bound.
    2: lambda stored: codec.snappy_decode(bytes(stored)),
    3: lambda stored: lz4.frame.decompress_chunk(
        lz4.frame.create_decompression_context(), stored, max_length=LARGEST_BATCH + 1
    )[0],
    4: _unzstd,
}


def _decompress(codec_id: int, stored: memoryview) -> bytes | None:
    try:
        body = _DECOMPRESSORS[codec_id](stored)
    except Exception:  # Each codec has errors of its own.
        return None
    return body if len(body) <= LARGEST_BATCH else None
