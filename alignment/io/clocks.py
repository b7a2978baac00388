"""Times and periods as people write them: 754,5, 12:34, 45'+2, PT12M34S, "2 - 06:35" and Q2."""

import datetime
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from alignment.errors import InputError, require

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # One and a bit, or over a thousand.
_CLOCK = re.compile(r"-?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
_PRIMES = re.compile(r"(\d+)'([0-5]?\d)(?:\"|'')")
_MINUTE = re.compile(r"(\d+)(?:'|min\.?|'?\+(\d+)'?)")
_DURATION = re.compile(r"PT(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?", re.IGNORECASE)
_DATED = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_PERIOD = re.compile(
    r"(?:[hqp]|half|quarter|qtr|period)?(\d{1,2})(?:st|nd|rd|th)?(?:[hqp]|half|quarter|qtr|period)?"
)
_PERIODS = {"first": "1", "second": "2", "third": "3", "fourth": "4"}
_EXTRA_TIME = {"e1": "3", "1e": "3", "et1": "3", "e2": "4", "2e": "4", "et2": "4"}
_IN_PERIOD = re.compile(r"(\w[\w ]*?)(?: - |, | )(\d+:\d\d\S*)")
_LARGEST = 1e20  # Above any Unix time in nanoseconds.
_QUOTES = str.maketrans("\u2019\u2032\u00b4`\u201d\u2033\u2212", "''''\"\"-")

KICK_OFFS = {"1": 0.0, "2": 45 * 60.0, "3": 90 * 60.0, "4": 105 * 60.0}
"""When each period begins on soccer's match clock, which is the one that minute stamps are on."""


class Minute(NamedTuple):
    """A stamp such as 45'+2, on the clock of the whole match."""

    minute: int
    added: int = 0

    @property
    def period(self) -> str:
        """The one that it falls in, by its minute before any added time."""
        return max(name for name, start in KICK_OFFS.items() if start < 60 * max(self.minute, 1))

    @property
    def span(self) -> tuple[float, float]:
        """Some feeds mean the minute that ends then, and some the next, so it covers both."""
        return 60.0 * (sum(self) - 1), 60.0 * (sum(self) + 1)


def parse_period(value: Any) -> Any:
    """Returns the number of a period such as `2H`, `Q2` or `second half`. Any other is kept."""
    text = re.sub(r"[\s_-]", "", str(value).casefold())
    text = re.sub("|".join(_PERIODS), lambda word: _PERIODS[word[0]], text)
    found = _PERIOD.fullmatch(_EXTRA_TIME.get(text, text))
    return int(found[1]) if found and not re.search(r"\d\D+\d|^-", str(value)) else value


def split_period(value: Any) -> tuple[int | None, Any]:
    """Returns the period that comes before a time, as in "2 - 06:35" or "Q2 6:35", and the time."""
    found = _IN_PERIOD.fullmatch(value.strip()) if isinstance(value, str) else None
    return (
        (period, found[2])
        if found and type(period := parse_period(found[1])) is int
        else (None, value)
    )


def is_dated(value: Any) -> bool:
    """Returns whether `value` is a date with a time of day."""
    return bool(_DATED.fullmatch(str(value).strip()))


def unix_unit(values: Iterable[Any]) -> str:
    """Returns the unit in which all of `values` are Unix times since 2001, if there is one."""
    try:
        sizes = {math.floor(math.log10(float(str(each).replace(",", ".")))) for each in values}
    except (ValueError, OverflowError):
        return ""
    return {9: "s", 12: "ms", 15: "us", 18: "ns"}.get(sizes.pop(), "") if len(sizes) == 1 else ""


def is_clock(value: Any) -> bool:
    """Returns whether `value` can be nothing but a time."""
    text = str(split_period(value)[1]).strip().translate(_QUOTES)
    is_stamp = _MINUTE.fullmatch(text) and "'" in text  # A bare 1+3 may be a player's points.
    return bool(is_stamp) or any(
        each.fullmatch(text) for each in (_CLOCK, _PRIMES, _DURATION, _DATED)
    )


def parse_time(value: Any, decimal: str | None = None) -> float | Minute:
    """Returns seconds, or a minute stamp. `decimal` is the file's `decimal_mark`.

    A date counts from 1970, in UTC unless it names a zone.
    """
    if is_dated(value):
        try:
            moment = datetime.datetime.fromisoformat(str(value).strip())
        except ValueError:
            raise InputError("A date and time must be like 2031-09-07T19:10:07+01:00.") from None
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    text = "".join(str(value).split()).translate(_QUOTES)[:50]
    if found := _DURATION.fullmatch(text):
        return 3600 * int(found[1] or 0) + 60 * int(found[2] or 0) + float(found[3] or 0)
    if found := _MINUTE.fullmatch(text):
        return Minute(int(found[1]), int(found[2] or 0))
    if found := _PRIMES.fullmatch(text):
        return 60.0 * int(found[1]) + int(found[2])
    if found := _CLOCK.fullmatch(text):
        whole, _, fraction = found[3].replace(",", ".").partition(".")
        minutes = 60 * int(found[1] or 0) + int(found[2])
        seconds = float(f"{60 * minutes + int(whole)}.{fraction}")  # Adding would round otherwise.
        return 0 - seconds if text.startswith("-") else seconds
    try:
        number = _plain(value, decimal) if isinstance(value, str) else value
        if not isinstance(value, bool) and abs(seconds := float(number)) < _LARGEST:
            return seconds
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError("It must be a number of seconds, or a clock such as 12:34, 81' or 45'+2.")


def decimal_mark(values: Iterable[Any]) -> str | None:
    """Returns the comma or the point, if those of a file's times that show one agree on it."""
    marks = {_own_mark(value.strip()) for value in values if isinstance(value, str)} - {None}
    return marks.pop() if len(marks) == 1 else None


def _own_mark(text: str) -> str | None:
    found = re.fullmatch(r"-?[\d., \u00a0\u202f']*([.,])\d+", text)
    is_clear = found and text.count(found[1]) == 1 and not _EITHER.fullmatch(text.lstrip("-"))
    return found[1] if found and is_clear else None


def _plain(text: str, decimal: str | None) -> str:
    """Returns a number as Python writes it."""
    text = re.sub(r"\s*s(ec)?$", "", text.strip().translate(_QUOTES))
    sign, digits = ("-", text[1:]) if text.startswith("-") else ("", text)
    decimal = _own_mark(digits) or decimal
    require(
        bool(decimal or "." in digits or not _EITHER.fullmatch(digits)),
        "Its comma may mark decimals or thousands. Write a decimal point, and no other mark.",
    )
    whole, mark, fraction = digits.partition(decimal or ".")
    if re.fullmatch(_GROUPED % r"[., \u00a0\u202f']", whole):
        whole = re.sub(r"\D", "", whole)
    return f"{sign}{whole}{'.' * len(mark)}{fraction}".replace("_", "?")
