"""Input messages as typed rows, one for each event."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from streamcp.config.monitor import MonitorSettings
from streamcp.core.events import Ints
from streamcp.wire.rejections import Reason, Rejection

_Scalar = str | int | float | bool | None
_ALONE = -1


@dataclass(frozen=True)
class _Leaf:
    kind: Any
    reason: Reason
    """Why an event is rejected if this field has another type."""


@dataclass(frozen=True)
class Parsed:
    """Rows in the order of their messages."""

    rows: list[Any]
    messages: Ints
    positions: Ints
    """Each row's place in its message's array, or -1 if it came alone."""
    rejections: list[Rejection]


class Parser:
    """Reads only the fields that a monitor names. Any of them may be absent or null."""

    def __init__(self, monitor: MonitorSettings) -> None:
        fields = monitor.input.fields
        self._leaves = {
            fields.label: _Leaf(_Scalar, "unknown_label"),
            fields.timestamp: _Leaf(float | datetime | None, "bad_timestamp"),
            fields.label_probability: _Leaf(float | None, "bad_label_probability"),
            **dict.fromkeys(monitor.input.group_by, _Leaf(_Scalar, "bad_group")),
        }
        if monitor.target.prediction_sets:
            listed = dict[str, float] | list[float] | None
            self._leaves[fields.probabilities] = _Leaf(listed, "bad_probabilities")
        else:
            self._leaves[fields.score] = _Leaf(float | None, "bad_score")
            self._leaves[fields.threshold] = _Leaf(float | None, "bad_threshold")
        self._attributes: dict[str, str] = {}
        self._event = self._struct({tuple(path.split(".")): path for path in self._leaves}, "")
        # Thrice as fast as attrgetter. The names are our own f0, f1..., and never the user's text.
        self._columns: dict[str, Callable[[list[Any]], list[Any]]] = {
            path: eval(f"lambda rows: [row.{attribute} for row in rows]")
            for path, attribute in self._attributes.items()
        }
        self._decode = msgspec.json.Decoder(self._event | list[self._event]).decode  # type: ignore[name-defined]
        self._timestamp = fields.timestamp
        self._largest = monitor.limits.message_bytes

    def column(self, path: str, rows: list[Any]) -> list[Any]:
        """Each row's value at a path."""
        return self._columns[path](rows)

    def parse(self, values: Sequence[bytes], size: int | None = None) -> Parsed:
        """`size`, if known, is at least that of the largest value."""
        rejections: list[Rejection] = []
        if size is None or size > self._largest:
            values = [self._within_limit(v, i, rejections) for i, v in enumerate(values)]
        found: list[Any] = []
        salvaged: dict[int, list[int]] = {}
        remaining = map(self._decode, values)
        while len(found) < len(values):
            try:
                found.extend(remaining)
            except (msgspec.MsgspecError, ValueError, RecursionError):
                message = len(found)
                events = self._salvage(values[message], message, rejections)
                found.append(list(events.values()))
                salvaged[message] = list(events)
        return _flattened(found, salvaged, rejections)

    def _within_limit(self, value: bytes, message: int, rejections: list[Rejection]) -> bytes:
        if len(value) <= self._largest:
            return value
        detail = f"{len(value):,} bytes, and limits.message_bytes is {self._largest:,}"
        rejections.append(Rejection(message, _ALONE, "too_large", detail))
        return b"[]"

    def _salvage(self, value: bytes, message: int, rejections: list[Rejection]) -> dict[int, Any]:
        """The readable events of a message that did not decode whole, by position."""
        try:
            # Unlike msgspec this reads NaN, which must cost one event rather than a whole array.
            content = json.loads(value)
        except RecursionError:
            rejections.append(Rejection(message, _ALONE, "too_deep", "it is nested too deeply"))
            return {}
        except ValueError as error:
            rejections.append(Rejection(message, _ALONE, "not_json", str(error)[:200]))
            return {}
        events = {}
        for position, event in enumerate(content) if type(content) is list else [(_ALONE, content)]:
            try:
                events[position] = msgspec.convert(self._respelled(event), self._event)
            except (msgspec.ValidationError, OverflowError, UnicodeError) as error:
                rejections.append(Rejection(message, position, *self._explain(str(error))))
        return events

    def _respelled(self, event: Any) -> Any:
        """msgspec reads RFC 3339; this adds the rest of ISO 8601, and epochs in quotes."""
        *parents, name = self._timestamp.split(".")
        holder = event
        for parent in parents:
            holder = holder.get(parent) if type(holder) is dict else None
        if type(holder) is dict and type(text := holder.get(name)) is str:
            is_epoch = re.fullmatch(r"\d{9,}(\.\d*)?", text)
            with contextlib.suppress(ValueError):
                holder[name] = float(text) if is_epoch else datetime.fromisoformat(text.strip())
        return _without_nulls(event, {path.rpartition(".")[0] for path in self._leaves} - {""})

    def _explain(self, error: str) -> tuple[Reason, str]:
        problem, _, place = error.partition(" - at `$.")
        place = place.removesuffix("`")
        for path, leaf in self._leaves.items():
            if place and (f"{path}.".startswith(f"{place}.") or place.startswith(f"{path}[")):
                return leaf.reason, f"{place}: {problem}"
        return "not_an_event", problem

    def _struct(self, below: Mapping[tuple[str, ...], str], prefix: str) -> Any:
        children: dict[str, dict[tuple[str, ...], str]] = {}
        for steps, path in below.items():
            children.setdefault(steps[0], {})[steps[1:]] = path
        fields = []
        for i, (key, inner) in enumerate(children.items()):
            if () in inner:
                self._attributes[inner[()]] = f"{prefix}f{i}"
                kind, default = self._leaves[inner[()]].kind, None
            else:
                kind = self._struct(inner, f"{prefix}f{i}.")
                default = kind()
            fields.append((f"f{i}", kind, msgspec.field(default=default, name=key)))
        return msgspec.defstruct("Event", fields, frozen=True, gc=False)


def _flattened(
    found: list[Any], salvaged: dict[int, list[int]], rejections: list[Rejection]
) -> Parsed:
    """From a row or a list of rows for each message. `salvaged` has the positions in some."""
    arrays = [i for i, each in enumerate(found) if type(each) is list]
    if not arrays:
        return Parsed(found, np.arange(len(found)), np.full(len(found), _ALONE), rejections)
    counts = np.ones(len(found), np.int64)
    counts[arrays] = [len(found[message]) for message in arrays]
    positions = np.full(counts.sum(), _ALONE)
    rows: list[Any] = []
    for before, message in pairwise([-1, *arrays]):
        rows += found[before + 1 : message]
        first = len(rows)
        rows += found[message]
        positions[first : len(rows)] = salvaged.get(message) or np.arange(len(rows) - first)
    rows += found[arrays[-1] + 1 :]
    return Parsed(rows, np.repeat(np.arange(len(found)), counts), positions, rejections)


def _without_nulls(event: Any, parents: set[str]) -> Any:
    """A null where an object should be means that its fields are absent."""
    for path in parents:
        holder = event
        for step in path.split("."):
            if type(holder) is not dict:
                break
            if holder.get(step) is None:
                holder.pop(step, None)
            holder = holder.get(step)
    return event
