"""Input messages as columns of valid events. A bad event never takes its neighbours with it."""

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcp.config.monitor import MonitorSettings
from streamcp.core.events import SECOND, Events, Floats, Ints, epoch_to_time
from streamcp.core.groups import POOLED, UNGROUPED, group_name, value_text
from streamcp.core.labels import UNKNOWN, UNLABELLED, LabelCodes
from streamcp.wire.parsing import Parsed, Parser
from streamcp.wire.probabilities import ClassReader
from streamcp.wire.rejections import Reason, Rejection

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = 1_000_000
_MISSING, _TOO_LONG, _UNUSABLE = -1, -2, -3
_brief = reprlib.Repr().repr


@dataclass(frozen=True)
class Decoded:
    """The valid events of some messages, and why the others are not."""

    events: Events
    clock: Ints
    """Each row's time as it was given, before any ties were broken."""
    origin: Ints
    """The event that each row came from. Only multi-class events have several rows."""
    messages: Ints
    positions: Ints
    """Where each event sits, by `origin`."""
    rejections: list[Rejection]

    @property
    def accepted(self) -> int:
        return int(np.count_nonzero(np.diff(self.origin, prepend=-1)))

    def refuse(self, rows: NDArray[np.bool_], reason: Reason, detail: str) -> "Decoded":
        """Without the events that those rows came from."""
        refused = np.unique(self.origin[rows])
        places = zip(self.messages[refused].tolist(), self.positions[refused].tolist(), strict=True)
        kept = ~np.isin(self.origin, refused)
        return replace(
            self,
            events=self.events.take(kept),
            clock=self.clock[kept],
            origin=self.origin[kept],
            rejections=self.rejections + [Rejection(*place, reason, detail) for place in places],
        )


class EventDecoder:
    """Decodes for one monitor. Successive results share one growing list of groups."""

    def __init__(self, monitor: MonitorSettings) -> None:
        self._monitor = monitor
        self._fields = monitor.input.fields
        self._parser = Parser(monitor)
        self._labels = LabelCodes(monitor.input.labels.negative, monitor.input.labels.positive)
        self._groups = _GroupCodes(monitor)
        self._classes = ClassReader(monitor.target.prediction_sets == "per_class")
        self._skew = min(monitor.input.max_clock_skew, (monitor.window.max_age or np.inf) / 2)

    def decode(
        self, values: Sequence[bytes], record_times_ms: Ints, now: int, offsets: Ints | None = None
    ) -> Decoded:
        """`offsets` keep events that have no timestamp in order within a millisecond."""
        parsed = self._parser.parse(values)
        checks, fields = _Checks(self._parser, parsed), self._fields
        multi_class = self._monitor.target.prediction_sets
        count = len(parsed.rows)
        if multi_class:
            score, label, stamp = np.zeros(count), np.zeros(count, np.int8), None
            listed, true_classes = checks.column(fields.probabilities), checks.column(fields.label)
            self._classes.check(listed, true_classes, checks.fail, fields)
        else:
            score, label, stamp = self._outcome(checks)
        clock, time = self._times(checks, record_times_ms, now, offsets)
        probability = checks.optional_numbers(fields.label_probability)
        if probability is not None:
            impossible = (probability == 0) & (label != UNLABELLED) & (not multi_class)
            wrong = (probability < 0) | (probability > 1) | impossible
            rule = "must be above 0 and at most 1"
            checks.fail(wrong, "bad_label_probability", fields.label_probability, rule)
        group = self._group_codes(checks)
        events = Events(self._groups.names, group, time, score, label, stamp, probability)
        origin = np.flatnonzero(checks.valid)
        if len(origin) < count:
            events = events.take(origin)
        if multi_class and len(origin):
            chosen = [[column[i] for i in origin] for column in (listed, true_classes)]
            events, within = self._classes.rows(events, *chosen)
            origin = origin[within]
        clock = clock if len(origin) == count and not multi_class else clock[origin]
        return Decoded(events, clock, origin, parsed.messages, parsed.positions, parsed.rejections)

    def _outcome(self, checks: "_Checks") -> tuple[Floats, NDArray[np.int8], Floats | None]:
        fields = self._fields
        score = checks.numbers(fields.score)
        if not (finite := np.isfinite(score)).all():
            absent = np.array([value is None for value in checks.column(fields.score)])
            checks.fail(absent, "missing_score", fields.score, "is needed")
            checks.fail(~finite, "bad_score", fields.score, "must be a finite number")
        label = checks.coded(self._labels, np.int8, fields.label)
        rule = "must be 0, 1, true, false or a word in input.labels"
        checks.fail(label == UNKNOWN, "unknown_label", fields.label, rule)
        return score, label, checks.optional_numbers(fields.threshold)

    def _times(
        self, checks: "_Checks", record_times_ms: Ints, now: int, offsets: Ints | None
    ) -> tuple[Ints, Ints]:
        path, parsed = self._fields.timestamp, checks.parsed
        given = checks.column(path)
        epoch = _epochs(given)
        absent = np.isnan(epoch)
        clock = time = epoch_to_time(np.where(absent, 0.0, epoch))
        if absent.any():
            if given.count(None) < absent.sum():
                not_a_number = absent & np.array([value is not None for value in given])
                checks.fail(not_a_number, "bad_timestamp", path, "must be a time")
            recorded = np.minimum(record_times_ms[parsed.messages], 9 * 10**12)
            recorded = np.where(recorded < 0, now // _MILLISECOND, recorded) * _MILLISECOND
            offset = parsed.messages if offsets is None else offsets[parsed.messages]
            in_array = offset % 50 * 20_000 + np.minimum(parsed.positions, 19_999)
            order = np.where(parsed.positions < 0, offset % _MILLISECOND, in_array)
            clock, time = np.where(absent, recorded, time), np.where(absent, recorded + order, time)
        checks.fail(epoch < 0, "bad_timestamp", path, "must not be before 1970")
        ahead = clock > now + int(min(self._skew, 1e9) * SECOND)
        checks.fail(ahead, "future_timestamp", path, "is further ahead than input.max_clock_skew")
        return clock, time

    def _group_codes(self, checks: "_Checks") -> NDArray[np.int32]:
        paths = self._monitor.input.group_by
        if not paths:
            return np.zeros(len(checks.valid), np.int32)
        # Grouping by a user id must not fill memory with names that are then refused.
        if len(self._groups) > 2 * self._monitor.limits.groups + 1000:
            self._groups = _GroupCodes(self._monitor)
        codes = checks.coded(self._groups, np.int32, *paths)
        if self._groups.saw_non_text:
            columns = [checks.column(path) for path in paths]
            # True and 1 are one key in a dict, but two groups.
            if any(bool in set(map(type, column)) for column in columns):
                texts = [[v if v is None else value_text(v) for v in c] for c in columns]
                keys = zip(*texts, strict=True) if len(paths) > 1 else texts[0]
                codes = np.fromiter(map(self._groups.__getitem__, keys), np.int32, len(codes))
        if len(codes) and codes.min() < 0:
            longest = self._monitor.limits.group_name_length
            problems: dict[int, tuple[Reason, str]] = {
                _MISSING: ("missing_group", "is needed by input.group_by"),
                _TOO_LONG: ("group_name_too_long", f"is over {longest} characters"),
                _UNUSABLE: ("bad_group", f"must be valid text other than {POOLED}"),
            }
            for code, (reason, rule) in problems.items():
                checks.fail(codes == code, reason, paths, rule)
        return codes


class _Checks:
    """Columns of some rows, and which rows are still valid. Each is rejected at most once."""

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


class _GroupCodes(dict[Any, int]):
    """From the values of the `group_by` fields to an index into `names`, or a negative cause."""

    def __init__(self, monitor: MonitorSettings) -> None:
        self.names = [] if monitor.input.group_by else [UNGROUPED]
        self.saw_non_text = False
        self._by_name: dict[str, int] = {}
        self._longest = monitor.limits.group_name_length

    def __missing__(self, key: Any) -> int:
        values = key if type(key) is tuple else (key,)
        if None in values or "" in values:
            return _MISSING
        name = group_name(values)
        if len(name) > self._longest:
            return _TOO_LONG
        if name == POOLED or name.encode(errors="replace").decode() != name:
            return _UNUSABLE
        code = self._by_name.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
        kinds = set(map(type, values))
        self.saw_non_text |= kinds != {str}
        if bool not in kinds:
            self[key] = code
        return code


def _epochs(given: list[Any]) -> Floats:
    """Numbers as they are, dates as epoch seconds, and NaN for None."""
    as_seconds: Callable[[Any], Any] = timedelta.total_seconds
    for values in (given, map(as_seconds, map(_EPOCH.__rsub__, given))):
        try:
            return np.fromiter(values, np.float64, len(given))
        except TypeError:
            continue
    return np.array([_seconds(v) if type(v) is datetime else v for v in given], np.float64)


def _seconds(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds()


def _plain(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else value
