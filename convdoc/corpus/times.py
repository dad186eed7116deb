"""Orders messages by their times, in whatever format those are written.

01/02/2026 may have the day or the month first. The export's other dates decide which. If they
cannot, it is an error only when the two readings give different orders. Times without a day or
without a year wrap around: 00:01 follows 23:58.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from dateutil import parser

_NUMERIC = re.compile(r"(?<![\d./:-])(\d\d?)([./-])(\d\d?)\2(?:\d{4}|\d\d)(?!\d)")
_TIME_OF_DAY = re.compile(r"\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[A-Za-z.]+){0,2}(?: ?[+-][\d:]+)?")
# dateutil reads GMT+1 as POSIX does, which is the reverse of what people and JavaScript mean.
_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)", re.I)
_ZONE_NAME = re.compile(r"[ \[(]([A-Z][a-z]+(?:/[A-Za-z_-]+){1,2})[\])]?$")
_COMMENT = re.compile(r"(?<=\d{4}) \([^()]*\)$")
_HOURS = {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_HOURS |= {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
_HOURS |= {"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9}
_HOURS |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9, "AKDT": -8}
_UNKNOWN = "unknown "  # starts the name of a zone whose offset is not known
_NO_YEAR = datetime(1904, 1, 1)  # a leap year that no export has
_HOUR, _DAY, _YEAR = 3600, 86_400, 366 * 86_400
# By period: the longest conversation, in seconds, that is assumed to wrap around without evidence.
_LONGEST = {_DAY: 3 * _HOUR, _YEAR: _YEAR / 2}

# The years 2000 to 2100, in Unix seconds and in a spreadsheet's days. Other numbers are no dates.
_SECONDS, _SPREADSHEET_DAYS, _SPREADSHEET_EPOCH = (9.46e8, 4.1e9), (36_526, 73_051), 25_569


class TimeError(ValueError):
    """A value cannot be read as a time."""


class _Moment(NamedTuple):
    seconds: float
    zone: str  # "known", "" for none, or the name of an unknown one
    period: int = 0  # in seconds: a day if the date is missing, a year if the year is, else 0


def is_time_of_day(value: object) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(str(value).strip()[:100]))


def in_zone(value: object, zone: object) -> object:
    """Appends the zone from another column to a time, unless the time already has a zone."""
    text = str(value).strip()
    if not re.search(r":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?$", text) or re.search(r":\d\d[+-]", text):
        return value
    named = re.search(r"[+-]\d\d?(?::?\d\d)?|\b[A-Z][a-z]+/[\w/-]+|^[A-Z]{1,5}$", str(zone).strip())
    return f"{text} {named[0]}" if named else value


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name in _HOURS and not offset:
        offset = _HOURS[name] * _HOUR
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    return timezone(timedelta(0), _UNKNOWN + name) if name else None


def _parse(text: str, day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    with suppress(ValueError):  # Twitter's, which dateutil reads several times slower
        return datetime.strptime(text, "%a %b %d %H:%M:%S %z %Y")
    text = _COMMENT.sub("", _BEFORE_OFFSET.sub(" ", text))
    if place := _ZONE_NAME.search(text):
        moment = _parse(text[: place.start()], day_first)
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(place[1]))
    day_first = day_first and bool(_NUMERIC.search(text))  # year-first dates are Y-M-D
    return parser.parse(text, default=_NO_YEAR, dayfirst=day_first, tzinfos=_zone)


@lru_cache(maxsize=4096)
def _from_text(text: str, day_first: bool) -> _Moment:
    with suppress(ValueError):  # a Unix timestamp, or a spreadsheet's count of days
        number = float(text.replace(",", "."))
        if 0 < number < 1:
            return _Moment(number * _DAY, "", _DAY)
        return _Moment(number / 1000 if number > 1e11 else number, "known")
    try:
        moment = _parse(text, day_first)
    except (ValueError, OverflowError, KeyError, OSError):
        raise TimeError("a message's time is in a format that convdoc cannot read") from None
    name = moment.tzname() or ""
    zone = name if not name or name.startswith(_UNKNOWN) else "known"
    period = 0 if moment.year != _NO_YEAR.year else _DAY if is_time_of_day(text) else _YEAR
    return _Moment(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), zone, period)


def _moment(value: Any, day_first: bool) -> _Moment | None:
    if isinstance(value, timedelta):
        return _Moment(value.total_seconds(), "")
    text = value.isoformat() if isinstance(value, date | time) else str(value).strip()
    if value is None or text.lower() in ("", "nan", "nat", "null", "n/a", "-"):
        return None
    return _from_text(text[:100], day_first)


def _unwrapped(seconds: list[float], period: int) -> list[float]:
    """Adds `period` to the times that have wrapped around, such as those after midnight."""
    seconds = [second % period for second in seconds] if period == _DAY else seconds
    ordered = sorted(seconds)
    gap, start = max((b - a, b) for a, b in pairwise([ordered[-1] - period, *ordered]))
    if period - gap > _LONGEST[period]:
        falls = sum(a > b for a, b in pairwise(seconds))
        rises = sum(a < b for a, b in pairwise(seconds))
        if not falls or (falls == 1 and rises and seconds[-1] < seconds[0]):
            start = seconds[0]  # they are listed in order, and go on the next day
        elif falls > 1 and (not rises or ordered[-1] - ordered[0] < period / 2):
            start = ordered[0]
        else:
            raise ValueError(
                "its conversation's times have no dates, and may pass midnight; add a date column"
            )
    return [second + period * (second < start) for second in seconds]


def _order(times: Sequence[Any], day_first: bool) -> list[int]:
    """Returns the indices that sort the times. A message without a time follows its predecessor."""
    moments = [_moment(value, day_first) for value in times]
    given = [moment for moment in moments if moment]
    known, periods = [moment.seconds for moment in given], {moment.period for moment in given}
    if len(periods) == 1 and given[0].period:
        known = _unwrapped(known, given[0].period)
    seconds: list[float] = []
    remaining = iter(known)
    for moment in moments:
        seconds.append(next(remaining) if moment else seconds[-1] if seconds else float("-inf"))
    indices = list(range(len(seconds)))
    newest_first = seconds[0] > seconds[-1] and all(a >= b for a, b in pairwise(seconds))
    order = sorted(indices[::-1] if newest_first else indices, key=seconds.__getitem__)
    if order != indices and (len({moment.zone for moment in given}) > 1 or len(periods) > 1):
        raise ValueError(
            "the order of its conversation depends on a time zone or a date that some of its times "
            "lack; write them all alike, as in 2026-03-02T09:00+01:00"
        )
    return order


class TimeParser:
    """Parses an export's times, and infers whether its dates have the day or the month first."""

    def __init__(self, day_first: bool | None) -> None:
        self._given = day_first
        self._observed: set[bool] = set()

    def notice(self, value: Any) -> None:
        """Records whether the day or the month comes first, if this date shows it."""
        if isinstance(value, str) and (found := _NUMERIC.search(value[:100])):
            if int(found[1]) > 12 or found[2] == ".":
                self._observed.add(True)
            if int(found[3]) > 12:
                self._observed.add(False)

    @property
    def _readings(self) -> set[bool]:
        return self._observed if self._given is None else {self._given}

    def seconds(self, value: Any) -> float | None:
        """Returns a value in seconds, or None if it is empty or lacks its date or year."""
        moment = _moment(value, self._readings == {True})
        return moment.seconds if moment and not moment.period else None

    def day(self, value: Any) -> str | None:
        """Returns a value's day in UTC, or None if it names none or its day and month may be
        swapped."""
        with suppress(ValueError):
            readings = {_moment(value, day_first) for day_first in self._readings or (True, False)}
            if len(readings) == 1 and (moment := readings.pop()) and not moment.period:
                seconds = moment.seconds
                if _SPREADSHEET_DAYS[0] < seconds < _SPREADSHEET_DAYS[1]:
                    seconds = (seconds - _SPREADSHEET_EPOCH) * _DAY
                if _SECONDS[0] < seconds < _SECONDS[1]:
                    return datetime.fromtimestamp(seconds, UTC).date().isoformat()
        return None

    def order(self, times: Sequence[Any]) -> list[int]:
        """Returns the indices that sort the times. Raises if the order is ambiguous."""
        if len(times) < 2 or not any(times):
            return list(range(len(times)))
        ambiguous = any(isinstance(t, str) and _NUMERIC.search(t[:100]) for t in times)
        if len(self._readings) == 1 or not ambiguous:
            return _order(times, self._readings == {True})
        if (order := _order(times, True)) != _order(times, False):
            raise ValueError(
                "the order of its conversation depends on whether a date such as '01/02/2026' has "
                "the day or the month first; set day_first to true or false"
            )
        return order
