"""Read dates and times as people save them.

A time is a float: microseconds on the wall clock since 1970, which a float holds exactly, and NaN
for a blank. A time at midnight is taken for a date, which may mean any moment of its day.
"""

import datetime
import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats
from pybnp.core.errors import DataError
from pybnp.io.cells import Cells, listing

Moment = str | float | datetime.date | np.datetime64
DAY = 86_400e6

_BLANKS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-")
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_ISO_ZONED = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)"
_TIME = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?\s*"
    r"(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)"
)
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b")
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_EXCEL_1970 = 25_569


def is_date(times: Floats) -> Bools:
    return times % DAY == 0


def day_of(times: Floats) -> Floats:
    return np.floor(times / DAY) * DAY


def latest_moment(times: Floats) -> Floats:
    """The times, with each date taken as the end of its day."""
    return np.where(is_date(times), times + DAY - 1, times)


def surely_before(first: Floats, second: Floats) -> Bools:
    """Whether `first` precedes `second` even if it is a date and means the end of its day."""
    return np.where(is_date(first), first + DAY <= second, first < second)


@dataclass
class Clock:
    """Reads the time columns of one task, which are dates or plain days as `as_of` is."""

    as_of: Moment
    dayfirst: bool | None = None
    timezone: str | None = None
    now: float = field(init=False)  # the last moment that is known
    label: str | float = field(init=False)  # as_of in a form that can be saved and read again
    _zoned: dict[str, None] = field(init=False, default_factory=dict)
    _unzoned: dict[str, None] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        try:
            zoneinfo.ZoneInfo(self.timezone or "UTC")
        except (KeyError, ValueError, OSError):
            raise DataError(
                f"Unknown timezone {self.timezone!r}. Give a name such as 'America/New_York'."
            ) from None
        self.now = np.nan
        if isinstance(self.as_of, Real):
            self.now, self.label = np.round(float(self.as_of) * DAY), float(self.as_of)
        elif isinstance(self.as_of, str | datetime.date | np.datetime64):
            text = str(self.as_of).strip()
            self.now = self._parse(pd.Series([text]), "as_of")[0][0]
            self.label = str(to_datetimes(np.array([self.now]))[0]).removesuffix(".000000")
            # As in a pandas slice, a date takes in its whole day and a datetime does not.
            if ":" not in text and self.now % DAY == 0:
                self.now, self.label = self.now + DAY - 1, self.label[:10]
        if not np.isfinite(self.now):
            raise DataError(
                f"as_of must be a date such as '2026-03-31', or a number of days, "
                f"not {self.as_of!r}."
            )

    @property
    def dated(self) -> bool:
        return isinstance(self.label, str)

    @property
    def notes(self) -> list[str]:
        if self.timezone is not None or not (self._zoned and self._unzoned):
            return []
        return [
            f"Times in {listing(self._zoned)} have a time zone. Those in {listing(self._unzoned)} "
            "have none and were taken as UTC. Pass timezone= if they are local."
        ]

    def read(self, cells: Cells, names: Sequence[str]) -> Floats:
        """Times (len(names), R). Columns are read together, so one can settle another's order."""
        if not self.dated:
            return np.stack([np.round(_plain_days(cells, name) * DAY) for name in names])
        columns = [cells.column(name) for name in names]
        times = np.empty((len(names), len(cells)))
        zoned, unread = np.zeros((2, *times.shape), dtype=bool)
        written = [at for at, column in enumerate(columns) if column.dtype.kind != "M"]
        for at in set(range(len(names))) - set(written):
            zoned[at] = columns[at].dt.tz is not None
            times[at] = self._wall_clock(pd.DatetimeIndex(columns[at]))
        if written:
            joined = pd.concat([columns[at].astype("string") for at in written])
            codes, found = pd.factorize(joined.fillna(""))
            text = pd.Series(found).str.strip()
            where = f"{cells.title}, column {listing(names[at] for at in written)}"
            parsed, has_zone = self._parse(text, where)
            failed = np.isnan(parsed)
            failed[failed] = ~text[failed].str.lower().isin(_BLANKS)
            grid = codes.reshape(len(written), len(cells))
            times[written], zoned[written] = parsed[grid], has_zone[grid]
            unread[written] = failed[grid]
        for name, time, has_zone, failed in zip(names, times, zoned, unread, strict=True):
            cause = "{cell} is not a date such as 2026-03-31 or 2026-03-31 14:05"
            if failed.any() and cells.holds_numbers(name):
                cause += ". For plain days, as_of must be a number too"
            cells.refuse(failed, name, cause)
            for seen, which in ((self._zoned, has_zone), (self._unzoned, ~has_zone)):
                if (which & (time <= self.now)).any():
                    seen[name] = None
        return times

    def iso_times(self, text: pd.Series) -> Floats:
        """The times of ISO texts that name no zone, and NaN for any other text."""
        plain = text.where(text.str.fullmatch(_ISO))
        stamps = pd.to_datetime(plain, format="ISO8601", errors="coerce")
        return _microseconds(pd.DatetimeIndex(stamps))

    def _wall_clock(self, stamps: pd.DatetimeIndex) -> Floats:
        if stamps.tz is not None:
            stamps = stamps.tz_convert(self.timezone or "UTC").tz_localize(None)
        return _microseconds(stamps)

    def _parse(self, text: pd.Series, where: str) -> tuple[Floats, Bools]:
        """The times of some texts, NaN where unreadable, and which of them named a zone."""
        times, zoned = np.full(len(text), np.nan), np.zeros(len(text), dtype=bool)
        rest = np.ones(len(text), dtype=bool)
        # Apart, because pandas 2 gives a time without an offset the offset of its neighbour.
        for pattern, utc in ((_ISO, False), (_ISO_ZONED, True)):
            iso = np.flatnonzero(rest)[text[rest].str.fullmatch(pattern).to_numpy(bool)]
            stamps = pd.to_datetime(text.iloc[iso], format="ISO8601", errors="coerce", utc=utc)
            times[iso], zoned[iso], rest[iso] = _microseconds(pd.DatetimeIndex(stamps)), utc, False
        digits = np.flatnonzero(rest)[text[rest].str.fullmatch(r"\d+(\.\d+)?").to_numpy(bool)]
        times[digits], zoned[digits] = _serial_times(text.iloc[digits].astype(float).to_numpy())
        rest[digits] = False
        if rest.any():
            times[rest], zoned[rest] = _spelt_times(text[rest], self.dayfirst, where)
        universal = pd.DatetimeIndex(to_datetimes(times[zoned])).tz_localize("UTC")
        times[zoned] = self._wall_clock(universal)
        return times, zoned


def to_datetimes(times: Floats) -> np.ndarray:
    return times.astype("datetime64[us]")


def _microseconds(stamps: pd.DatetimeIndex) -> Floats:
    whole = stamps.tz_localize(None).as_unit("us").to_numpy().astype(np.int64)
    return np.where(stamps.isna(), np.nan, whole)


def _plain_days(cells: Cells, name: str) -> Floats:
    blank = cells.blank(name)
    if blank.all():
        return np.full(len(cells), np.nan)
    if cells.column(name).dtype.kind in "mM" or not cells.holds_numbers(name):
        cells.refuse(~blank, name, "as_of is a number of days, so {cell} must be one too")
    days = cells.numbers(name, finite=False)
    cells.refuse(np.isinf(days), name, "the value is infinite")
    return days


def _serial_times(numbers: Floats) -> tuple[Floats, Bools]:
    """20260331, Excel's day numbers, and Unix seconds or milliseconds: their sizes differ."""
    from_excel = np.round((numbers - _EXCEL_1970) * 86_400) * 1e6
    ranges = (3e4, 7e4), (3e8, 4e9), (3e11, 4e12)
    within = [(numbers > low) & (numbers < high) for low, high in ranges]
    times = np.select(within, [from_excel, numbers * 1e6, numbers * 1e3], np.nan)
    packed = (numbers > 19e6) & (numbers < 22e6)
    times[packed] = _by_formats(pd.Index(numbers[packed].astype(int).astype(str)), ["%Y%m%d"])
    return np.round(times), numbers > 3e8


def _spelt_times(text: pd.Series, dayfirst: bool | None, where: str) -> tuple[Floats, Bools]:
    """Days and times of day are parsed apart, since a long log holds few distinct ones of each."""
    text = text.str.lower()
    day_codes, days = pd.factorize(text.str.replace(r"(t|,? +(at )?)\d\d?:.*", "", regex=True))
    time_codes, clocks = pd.factorize(text.str.replace(r"^.*?([t ]\d\d?:.*)?$", r"\1", regex=True))
    parts = np.array([_time_of_day(clock[1:]) for clock in clocks])[time_codes]
    return _days(pd.Index(days), dayfirst, where)[day_codes] + parts[:, 0], parts[:, 1] > 0


def _time_of_day(text: str) -> tuple[float, bool]:
    """Microseconds from midnight, less any offset from UTC, and whether a zone was named."""
    match = _TIME.fullmatch(text or "0:00")
    if match is None or int(match["hour"]) > (12 if match["half"] else 23):
        return np.nan, False
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    offset = 60 * int(match["hours"] or 0) + int(match["minutes"] or 0)
    minutes = 60 * hour + int(match["minute"]) + (offset if match["sign"] == "-" else -offset)
    seconds = 60 * minutes + float((match["second"] or "0").replace(",", "."))
    return round(seconds * 1e6), bool(match["zone"])


def _days(text: pd.Index, dayfirst: bool | None, where: str) -> Floats:
    words = pd.Index([" ".join(re.findall(r"\d+|[a-z]+", _NOISE.sub("", day))) for day in text])
    plain = _by_formats(words, _PLAIN_FORMATS)
    day_first = _by_formats(words, ["%d %m %Y", "%d %m %y"])
    month_first = _by_formats(words, ["%m %d %Y", "%m %d %y"])
    if dayfirst is None:
        only_day, only_month = (
            text[~np.isnan(one) & np.isnan(other)]
            for one, other in ((day_first, month_first), (month_first, day_first))
        )
        either = text[np.abs(day_first - month_first) > 0]
        if len(only_day) and len(only_month):
            raise DataError(
                f"In {where}: {only_day[0]!r} has the day first and {only_month[0]!r} the month. "
                "Write all dates the same way."
            )
        if len(either) and not len(only_day) and not len(only_month):
            raise DataError(
                f"In {where}: {either[0]!r} could have the day or the month first, and no other "
                "date settles it. Pass dayfirst=True or dayfirst=False."
            )
        dayfirst = len(only_day) > 0
    return np.where(np.isnan(plain), day_first if dayfirst else month_first, plain)


def _by_formats(text: pd.Index, formats: Sequence[str]) -> Floats:
    # Whatever the format, pandas reads these two words as the time of the run.
    text = text.where(~text.isin(["today", "now"]), "")
    parsed = [pd.to_datetime(text, format=pattern, errors="coerce") for pattern in formats]
    return np.fmax.reduce([_microseconds(stamps) for stamps in parsed])
