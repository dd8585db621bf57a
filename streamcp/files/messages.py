"""A table as the JSON messages that a monitor's service reads back as the same events."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streamcp.config.monitor import MonitorSettings
from streamcp.core.events import SECOND, Floats, Ints
from streamcp.core.labels import NEGATIVE, POSITIVE, UNLABELLED, LabelCodes
from streamcp.errors import InputError
from streamcp.files.reader import Table

MESSAGE_BYTES = 2**18
"""A quarter of Kafka's default limit, and enough that the cost of a message hardly counts."""

_ROWS_AT_ONCE = 2**18


def encode_events(table: Table, monitor: MonitorSettings) -> pl.Series:
    """One JSON object for each row, in the table's order."""
    events, paths = table.events, monitor.input.fields
    values: dict[str, pl.Expr] = {}
    columns: dict[str, pl.Series] = {}

    def column(data: pl.Series) -> pl.Expr:
        name = str(len(columns))
        columns[name] = data
        return pl.col(name)

    def number(data: Floats) -> pl.Expr:
        return column(pl.Series(data, nan_to_null=True)).cast(pl.String)

    def one_of(choices: Sequence[object], index: Any) -> pl.Expr:
        texts = [None if choice is None else _json(choice) for choice in choices]
        return column(pl.Series(texts, dtype=pl.String).gather(index))

    if table.has_time:
        values[paths.timestamp] = _timestamp(column(pl.Series(events.time)))
    for i, path in enumerate(monitor.input.group_by):
        values[path] = one_of([group[i] for group in table.group_values], events.group)
    if (given := table.classes) is None:
        values[paths.score] = number(events.score)
        values[paths.label] = one_of(_label_spellings(monitor), events.label)
    else:
        by_class = zip(given.classes, map(number, given.probabilities.T), strict=True)
        values[paths.probabilities] = _object(dict(by_class))
        values[paths.label] = one_of([None, *given.classes], given.true_class + 1)
    if events.threshold is not None:
        values[paths.threshold] = number(events.threshold)
    if events.label_probability is not None:
        values[paths.label_probability] = number(events.label_probability)
    event = _nested({tuple(path.split(".")): value for path, value in values.items()})
    return pl.LazyFrame(columns).select(event).collect(engine="streaming").to_series()


def refuse_unacceptable(table: Table, monitor: MonitorSettings, now: int) -> None:
    """Raise for rows that are readable, but that the service would reject."""
    events, limits = table.events, monitor.limits
    if len(events.groups) > limits.groups:
        raise InputError(
            f"the data has {len(events.groups):,} groups, and limits.groups is {limits.groups:,}"
        )
    too_long = np.array([len(name) > limits.group_name_length for name in events.groups])
    if too_long.any():
        raise InputError(
            f"{table.place(int(too_long[events.group].argmax()))}: the group's name is longer "
            f"than limits.group_name_length, {limits.group_name_length}"
        )
    ahead = events.time > now + monitor.allowed_skew * SECOND
    if table.has_time and ahead.any():
        raise InputError(
            f"{table.place(int(ahead.argmax()))}: the timestamp is further in the future than "
            "input.max_clock_skew allows; a time without a zone is read as UTC"
        )


def refuse_oversized(table: Table, encoded: pl.Series, limit: int) -> None:
    """Raise if some event does not fit in a message of `limit` bytes."""
    sizes = encoded.str.len_bytes().to_numpy()
    if sizes[row := int(sizes.argmax())] + len("[]") > limit:
        raise InputError(
            f"{table.place(row)}: the event takes {sizes[row]:,} bytes, and a message may hold "
            f"{limit:,}; see limits.message_bytes and the topic's max.message.bytes"
        )


def pack(
    table: Table, encoded: pl.Series, partitions: int, size: int
) -> Iterator[tuple[int, bytes, int]]:
    """Each message's partition, its JSON array and its number of events.

    A group keeps to one partition, in event-time order; equal times keep the file's order.
    A message holds at most `size` bytes, unless it is a single event.
    """
    events = table.events
    homes = np.array([zlib.crc32(name.encode()) % partitions for name in events.groups], np.int32)
    order = np.argsort(events.time, kind="stable")
    # Partitions advance together, as they would with live traffic.
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        home = homes[events.group[rows]]
        for partition in np.unique(home).tolist():
            texts = encoded.gather(rows[home == partition])
            for first, end in _spans(texts.str.len_bytes().to_numpy().astype(np.int64), size):
                joined = texts[first:end].str.join(",").cast(pl.Binary).item()
                yield partition, b"[%b]" % joined, end - first


def _spans(sizes: Ints, limit: int) -> Iterator[tuple[int, int]]:
    # Each event brings a comma or the closing bracket; the opening one is the extra byte.
    before = np.concatenate([[0], np.cumsum(sizes + 1)])
    first = 0
    while first < len(sizes):
        end = max(first + 1, int(np.searchsorted(before, before[first] + limit - 1, "right")) - 1)
        yield first, end
        first = end


def _label_spellings(monitor: MonitorSettings) -> list[object]:
    """How each label code is written: the monitor's own word if it has one."""
    words = monitor.input.labels
    codes = LabelCodes(words.negative, words.positive)
    written: dict[int, object] = {}
    for label in (*words.negative, *words.positive, 0, 1):
        written.setdefault(codes[label], label)
    written[UNLABELLED] = None
    return [written.get(code) for code in sorted((NEGATIVE, POSITIVE, UNLABELLED))]


def _timestamp(time: pl.Expr) -> pl.Expr:
    return time.cast(pl.Datetime("ns")).dt.to_string('"%Y-%m-%dT%H:%M:%S%.fZ"')


def _nested(values: Mapping[tuple[str, ...], pl.Expr]) -> pl.Expr:
    if () in values:
        return values[()]
    children: dict[str, dict[tuple[str, ...], pl.Expr]] = {}
    for path, value in values.items():
        children.setdefault(path[0], {})[path[1:]] = value
    return _object({key: _nested(inner) for key, inner in children.items()})


def _object(members: Mapping[str, pl.Expr]) -> pl.Expr:
    """JSON text from the JSON text of each member. A null member is left out."""
    pairs = [pl.concat_str(pl.lit(f"{_json(key)}:"), value) for key, value in members.items()]
    inside = pl.concat_str(pairs, separator=",", ignore_nulls=True)
    return pl.concat_str(pl.lit("{"), inside, pl.lit("}"))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
