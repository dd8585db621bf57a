"""Timestamps as files spell them. A time without a zone is UTC."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from streamcp.core.events import Floats, Ints, epoch_to_time
from streamcp.files.cells import mapped, scalars
from streamcp.files.sheet import Column

_UNREADABLE = "write a time as ISO 8601, such as 2027-01-31T08:00:00Z, or as epoch seconds"
_LIMIT = 9 * 10**18
_ISO = ("%+", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_FIXED_WIDTH = re.compile(
    r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.(\d{3}|\d{6}))?(Z|\+00:00|))?"
)
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?(?<date>.+?)"
    r"(?:(?:T|,? +)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:Z|UTC|GMT)?(?:(?<hours>[+-]\d\d):?(?<minutes>\d\d)?)?)?$"
)
_CLEAR_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d-%b-%Y", "%d-%b-%y"),
)
_ORDERS = {
    "day first": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"),
    "month first": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"),
    "year first": ("%y/%m/%d", "%y-%m-%d"),
}
# The years 2000 to 2050, as spreadsheets count days.
_SPREADSHEET_DAYS = (36_526, 55_153)


def times(column: Column) -> Ints:
    """Each row's time, to the microsecond."""
    values = scalars(column)
    if values.dtype in (pl.Datetime, pl.Date):
        nanos = _from_dates(values, pl.first())
    elif values.dtype.is_numeric():
        nanos = _from_numbers(column, values if values.dtype == pl.Int64 else values.cast(float))
    else:
        nanos = _from_text(column, values.cast(pl.String))
    column.refuse(nanos.is_null() | (nanos >= _LIMIT) | (nanos <= -_LIMIT), _UNREADABLE)
    column.refuse(nanos < 0, "a time must not be before 1970")
    result: Ints = nanos.to_numpy()
    return result


def _from_numbers(column: Column, values: pl.Series) -> pl.Series:
    """Nanoseconds since 1970; null where there is no finite number."""
    ends = pl.Series([values.min(), values.max()], dtype=values.dtype).drop_nulls()
    if len(ends) and ends.is_between(*_SPREADSHEET_DAYS).all():
        column.refuse(
            values.is_not_null(),
            "it could be epoch seconds or a spreadsheet's day number; format the column as a date",
        )
    if len(ends) and ends.is_between(19_700_101, 21_000_101).all() and (values % 1 == 0).all():
        days = values.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if days.null_count() == values.null_count():
            return _from_dates(days, pl.first())
    nanos = mapped(values, np.int64, _from_epochs)
    unread = values.is_finite().fill_null(False).not_().arg_true()
    return pl.Series(nanos).scatter(unread, None) if len(unread) else pl.Series(nanos)


def _from_epochs(epoch: Floats) -> Ints:
    size = np.abs(epoch := epoch.astype(np.float64, copy=False))
    if not size.max() < 1e14:
        # Like seconds and milliseconds, micro- and nanoseconds since 1973 differ by their size.
        unit = np.select([size >= 1e17, size >= 1e14], [1e6, 1e3], 1.0)
        epoch = np.where(np.isfinite(epoch), epoch, 0.0) / unit
    return epoch_to_time(epoch)


def _from_text(column: Column, text: pl.Series) -> pl.Series:
    """Each spelling is tried on the rows that are left, the first row's spelling first."""
    nanos = _parse(text, _spelling_of(text[0] or ""))
    for spelling in ("epoch", *_ISO, "other"):
        rows = (nanos.is_null() & text.is_not_null()).arg_true()
        if rows.is_empty():
            break
        rest = text.gather(rows).str.strip_chars()
        if spelling == "epoch":
            numbers = text.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
            parsed = _from_numbers(column, numbers).gather(rows)
        elif spelling == "other":
            parsed = _parse(_as_iso(column, rest, rows), "%+")
        else:
            parsed = _parse(rest, spelling)
        nanos = nanos.scatter(rows, parsed)
    return nanos


def _spelling_of(text: str) -> str:
    """Polars parses a spelling of fixed width five times as fast as a general one."""
    if not (parts := _FIXED_WIDTH.fullmatch(text)):
        return min(_ISO, key=lambda spelling: _parse(pl.Series([text]), spelling).null_count())
    separator, fraction, zone = parts.groups()
    clock = f"%H:%M:%S.%{len(fraction)}f" if fraction else "%H:%M:%S"
    return f"%Y-%m-%d{separator}{clock}{zone}" if separator else "%Y-%m-%d"


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    parsed = pl.first().str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return _from_dates(text, parsed)


def _from_dates(values: pl.Series, dates: pl.Expr) -> pl.Series:
    """Nanoseconds since 1970; null for a year out of range, as when %Y reads 01-02-24."""
    in_range = pl.when(pl.first().abs() < _LIMIT // 1000).then(pl.first() * 1000)
    frame = values.to_frame().lazy().select(dates.dt.epoch("us"))
    return frame.select(in_range).collect().to_series()


def _as_iso(column: Column, text: pl.Series, rows: pl.Series) -> pl.Series:
    """Other spellings rewritten as ISO 8601; null where one cannot be."""
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    dates = _iso_dates(column, parts["date"], rows)
    hour, half = pl.col("hour").cast(pl.Int32, strict=False), pl.col("half").str.to_lowercase()
    of_24 = (
        pl.when(pl.col("hour").is_null())
        .then(0)
        .when(half.is_null())
        .then(hour)
        .when(hour.is_between(1, 12))
        .then(hour % 12 + 12 * (half == "pm").cast(pl.Int32))
    )
    iso = pl.format(
        "{}T{}:{}:{}{}:{}",
        pl.lit(dates),
        of_24.cast(pl.String).str.zfill(2),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00").str.replace(",", ".", literal=True),
        pl.col("hours").fill_null("+00"),
        pl.col("minutes").fill_null("00"),
    )
    return parts.select(iso).to_series()


def _iso_dates(column: Column, dates: pl.Series, rows: pl.Series) -> pl.Series:
    """The dates under the one order of day, month and year that fits the whole column."""
    written = [d for d in dates.drop_nulls().unique() if re.fullmatch(r".{0,24}\d\d?", d)]
    clear = {date: _iso_date(date, _CLEAR_DATES) for date in written[:100_000]}
    readings = {
        order: {date: iso or _iso_date(date, spellings) for date, iso in clear.items()}
        for order, spellings in _ORDERS.items()
    }

    def read(order: str) -> pl.Series:
        return dates.replace_strict(readings[order], default=None, return_dtype=pl.String)

    best, *others = sorted(_ORDERS, key=lambda order: read(order).null_count())
    chosen = read(best)
    for other in others:
        if not chosen.has_nulls() and not (rival := read(other)).has_nulls():
            differs = pl.zeros(len(column.values), pl.Boolean, eager=True)
            column.refuse(
                differs.scatter(rows, chosen != rival),
                f"the date could be {best} or {other}, and no row settles which; "
                "write dates as YYYY-MM-DD",
            )
    return chosen


def _iso_date(date: str, spellings: tuple[str, ...]) -> str | None:
    for spelling in spellings:
        try:
            return datetime.strptime(date, spelling).date().isoformat()
        except ValueError:
            continue
    return None
