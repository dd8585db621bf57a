"""Records of the state topic: a shard's whole state, in chunks."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import lz4.frame
import msgspec
import numpy as np

from streamcp.core.engine import Engine
from streamcp.core.kernel.layout import HISTORY, WINDOW
from streamcp.core.merge import Merge
from streamcp.core.plan import Plan
from streamcp.core.tables import Table
from streamcp.errors import InputError
from streamcp.wire import samples
from streamcp.wire.rejections import LARGEST_VALUE

FORMAT = 1
# The format, the chunks in the snapshot, and the offset in the samples topic that it stands at.
_HEADER = struct.Struct(">HIq")
_TABLES = ("groups", "watchers", "biases")
_SERIES = {"window": WINDOW, "history": HISTORY}


class Array(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


class MonitorState(msgspec.Struct):
    plan: Plan
    topic: str
    retired_at: int | None
    ticked_at: int
    version_floor: int
    groups: list[str]
    fields: dict[str, Array]
    """Named `table.field`, with a row for each group."""
    waiting: list[samples.Columns]
    bounds: list[int]
    stalled: list[int]
    clock: int


class Input(msgspec.Struct):
    """What a shard has heard of one input topic."""

    topic_id: str
    partitions: int
    places: dict[int, samples.Place]


class Snapshot(msgspec.Struct):
    next_offset: int
    version_floor: int
    inputs: dict[str, Input]
    monitors: list[MonitorState]


def capture(
    engine: Engine, merge: Merge, topic: str, retired_at: int | None, ticked_at: int
) -> MonitorState:
    tables, count = engine.tables, len(engine.tables.names)
    fields = {name: _array(column) for name, column in _columns(engine)}
    for name, column in _SERIES.items():
        parts = [tables.read(slot, column) for slot in range(count)]
        fields[f"{name}.count"] = _array(tables.series["count"][:count, column])
        for i, (part, dtype) in enumerate((("times", np.int64), ("values", np.float64))):
            whole = np.concatenate([np.empty(0, dtype), *(each[i] for each in parts)])
            fields[f"{name}.{part}"] = _array(whole)
    return MonitorState(
        plan=engine.plan,
        topic=topic,
        retired_at=retired_at,
        ticked_at=ticked_at,
        version_floor=engine.version_floor,
        groups=tables.names,
        fields=fields,
        waiting=[samples.pack(part) for part in merge.parts],
        bounds=merge.bounds,
        stalled=merge.stalled,
        clock=merge.clock,
    )


def revive(state: MonitorState, engine: Engine, merge: Merge) -> None:
    """Fill a new engine and merge. A field that the snapshot lacks keeps its initial value."""
    stored = {
        name: np.frombuffer(array.data, array.dtype).reshape(array.shape)
        for name, array in state.fields.items()
    }
    engine.version_floor = state.version_floor
    engine.tables.add(state.groups[len(engine.tables.names) :])
    for name, column in _columns(engine):
        if name in stored:
            column[...] = stored[name]
    for name, series in _SERIES.items():
        times, values, start = stored[f"{name}.times"], stored[f"{name}.values"], 0
        for slot, end in enumerate(np.cumsum(stored[f"{name}.count"]).tolist()):
            engine.store(slot, series, times[start:end], values[start:end])
            start = end
    merge.parts = [samples.unpack(part) for part in state.waiting]
    merge.bounds, merge.stalled, merge.clock = state.bounds, state.stalled, state.clock


def encode(snapshot: Snapshot) -> list[bytes]:
    """The values of the chunks. The key of each is its index, in decimal."""
    next_offset, body = snapshot.next_offset, memoryview(msgspec.msgpack.encode(snapshot))
    # A copy is as large as the shard, so no more than two are held at once.
    del snapshot
    starts = range(0, len(body), LARGEST_VALUE)
    header = _HEADER.pack(FORMAT, len(starts), next_offset)
    frame = lz4.frame.LZ4FrameCompressor(content_checksum=True, auto_flush=True)
    opening = frame.begin(len(body))
    chunks = [
        header + (b"" if at else opening) + frame.compress(body[at : at + LARGEST_VALUE])
        for at in starts
    ]
    chunks[-1] += frame.flush()
    return chunks


def decode(chunks: Mapping[bytes, bytes]) -> Snapshot:
    """From the latest value of each key."""
    try:
        header = chunks[b"0"][: _HEADER.size]
        found, count, _ = _HEADER.unpack(header)
        if found > FORMAT:
            raise samples.newer_format("state", found)
        parts = [memoryview(chunks[b"%d" % i]) for i in range(count)]
        if any(part[: _HEADER.size] != header for part in parts):
            raise KeyError("chunks of different snapshots")
        body = lz4.frame.decompress(b"".join(part[_HEADER.size :] for part in parts))
        return msgspec.msgpack.decode(body, type=Snapshot)
    except (KeyError, RuntimeError, struct.error, msgspec.DecodeError) as error:
        raise InputError(
            "the state topic holds a snapshot that is incomplete or is not streamcp's; to start "
            "afresh, delete the state and samples topics, or choose another `name`"
        ) from error


def _columns(engine: Engine) -> Iterator[tuple[str, Table]]:
    for name in _TABLES:
        table = getattr(engine.tables, name)[: len(engine.tables.names)]
        for field in table.dtype.names:
            # The largest values are rebuilt from the window, and padding holds nothing.
            if not field.startswith("top_") and field != "padding":
                yield f"{name}.{field}", table[field]


def _array(column: Any) -> Array:
    flat = np.ascontiguousarray(column).reshape(-1)
    return Array(column.dtype.str, column.shape, flat.view(np.uint8).data)
