"""Timestamps as files spell them. A time without a zone is UTC."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from streamcp.core.events import Ints, epoch_to_time
from streamcp.files.cells import scalars
from streamcp.files.sheet import Column

_UNREADABLE = "write a time as ISO 8601, such as 2027-01-31T08:00:00Z, or as epoch seconds"
_LIMIT_MICROSECONDS = 9 * 10**15
_ISO = ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S", "%+", "%Y-%m-%d %H:%M:%S%.f")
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
        micros = values.dt.epoch("us")
    elif values.dtype.is_numeric():
        micros = _from_numbers(column, values.cast(pl.Float64))
    else:
        micros = _from_text(column, values.cast(pl.String))
    column.refuse(micros.is_null() | (micros.abs() >= _LIMIT_MICROSECONDS), _UNREADABLE)
    column.refuse(micros < 0, "a time must not be before 1970")
    nanoseconds: Ints = micros.to_numpy() * 1000
    return nanoseconds


def _from_numbers(column: Column, values: pl.Series) -> pl.Series:
    """Microseconds since 1970; null where there is no finite number."""
    given = values.drop_nulls()
    if len(given) and given.is_between(*_SPREADSHEET_DAYS).all():
        column.refuse(
            values.is_not_null(),
            "it could be epoch seconds or a spreadsheet's day number; format the column as a date",
        )
    if len(given) and (given.is_between(19_700_101, 21_000_101) & (given % 1 == 0)).all():
        days = values.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if days.null_count() == values.null_count():
            return days.dt.epoch("us")
    epoch = values.to_numpy()
    finite = np.isfinite(epoch)
    # Like seconds and milliseconds, micro- and nanoseconds since 1973 differ by their size.
    size = np.abs(epoch)
    epoch = np.where(finite, epoch, 0.0) / np.select([size >= 1e17, size >= 1e14], [1e6, 1e3], 1.0)
    micros = pl.Series(epoch_to_time(epoch) // 1000)
    return micros if finite.all() else micros.scatter(np.flatnonzero(~finite), None)


def _from_text(column: Column, text: pl.Series) -> pl.Series:
    """Each spelling is tried on the rows that are left, the first row's spelling first."""
    spellings = sorted(_ISO, key=lambda spelling: _parse(text.head(1), spelling).null_count())
    micros = _parse(text, spellings[0])
    for spelling in ("epoch", *_ISO, "other"):
        rows = (micros.is_null() & text.is_not_null()).arg_true()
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
        micros = micros.scatter(rows, parsed)
    return micros


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    parsed = pl.first().str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    # %Y would take the day of 01-02-24 for a year.
    micros = pl.when(pl.first() > -_LIMIT_MICROSECONDS).then(pl.first())
    return text.to_frame().lazy().select(parsed.dt.epoch("us")).select(micros).collect().to_series()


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
