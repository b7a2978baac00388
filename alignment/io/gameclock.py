"""How a file's times count, and how they become seconds from the start of the period."""

import collections
import dataclasses
import itertools
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from alignment.errors import InputError, require
from alignment.io.clocks import KICK_OFFS, parse_time, unix_unit
from alignment.io.columns import Kind
from alignment.io.sources import File, Row, located

_UNITS = {"s": (1, 1), "ms": (1, 1e3), "us": (1, 1e6), "ns": (1, 1e9), "min": (60, 1)}

_LOG = logging.getLogger(__name__)
_CHOICES = {
    "direction": ("up", "down", "none"),
    "periods": ("running", "restarting"),
    "unit": (*_UNITS,),
}
_LENGTHS = tuple(60.0 * minutes for minutes in (5, 8, 10, 12, 15, 20, 30, 35, 40, 45))
_MOSTLY, _FEW = 0.8, 5  # The share of steps that show a direction, and the fewest that count.
_EARLY = 120.0  # The seconds by which a record may come before its period.

_Periods = dict[tuple[Any, Any], list[float]]  # The times of each game and period, in file order.


@dataclasses.dataclass(frozen=True)
class GameClock:
    """How a file's times count. What is left empty is inferred, if the file settles it.

    Attributes:
        direction: `up`, `down`, or `none` if the records have no times.
        length: The seconds in each period, in order. The last holds for the rest.
        periods: Whether the clock is `running` across them, or `restarting`.
        unit: Of plain numbers: `s`, `ms`, `us`, `ns` or `min`.
        start: For wall-clock times, when each period began, on that clock and in seconds.
    """

    direction: str = ""
    length: tuple[float, ...] = ()
    periods: str = ""
    unit: str = ""
    start: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            require(
                value in ("", *choices),
                f"{name} is {value!r}. Choose one of: {', '.join(choices)}.",
            )
        require(all(each > 0 for each in self.length), "length must be above 0.")

    @classmethod
    def parse(cls, settings: Iterable[str]) -> "GameClock":
        """Reads settings such as `unit=ms` and `length=12:00`. A length or a start may repeat."""
        fields: dict[str, Any] = {}
        for setting in settings:
            name, _, value = map(str.strip, setting.partition("="))
            if (name := name.casefold()) in _CHOICES:
                fields[name] = value.casefold()
                continue
            require(
                name in ("length", "start"),
                f"{setting!r} sets nothing. Write direction=, length=, periods=, unit= or start=.",
            )
            with located(setting):
                time = parse_time(value)
            require(
                name == "start" or not value.isdecimal() or int(value) > 90,
                f"{setting}: write minutes as {value}:00.",
            )
            time = time if isinstance(time, float) else 60.0 * sum(time)
            fields[name] = (*fields.get(name, ()), in_seconds(time, unix_unit([time])))
        return cls(**fields)

    def __str__(self) -> str:
        """Returns the settings as the flag takes them."""
        lengths = (f"length={each // 60:.0f}:{each % 60:02.0f}" for each in self.length)
        chosen = (f"{name}={getattr(self, name)}" for name in _CHOICES if getattr(self, name))
        return ",".join([*chosen, *lengths, *(f"start={each:.15g}" for each in self.start)])

    def length_of(self, period: Any) -> float:
        """Returns the seconds in a period. One with no number, such as `OT`, comes last."""
        return self.length[min(max(_number(period) or len(self.length), 1), len(self.length)) - 1]


def in_seconds(number: float, unit: str) -> float:
    """Returns a plain number of `unit`, or else of seconds, in seconds."""
    seconds, count = _UNITS[unit or "s"]
    return number * seconds / count


def settle(
    rows: Sequence[Row], given: GameClock, kind: Kind, path: File, is_spelled: bool
) -> tuple[list[Row], GameClock]:
    """Returns the rows in seconds from their period's start, and the clock that they were on.

    Minute stamps are left on the match clock, unless the clock is given. `is_spelled` says that the
    times were written as a clock shows them, and not as plain numbers.
    """
    periods: _Periods = collections.defaultdict(list)
    for row, _ in rows:
        if row.get(kind.time) is not None:
            periods[row.get("game"), row.get("period")].append(row[kind.time])
    clock, is_stamped = given, any("_period" in row for row, _ in rows)
    with located(str(path)):
        if periods and not (given.start or is_stamped):
            direction = given.direction or _direction(rows, periods, kind, path, is_spelled)
            clock = _infer(dataclasses.replace(given, direction=direction), periods, kind)
        zeros = _zeros(clock, periods, kind)
    if (clock.direction == "down" or clock.periods == "running") and clock != given:
        _LOG.warning("%s: reading its clock as %s=%s.", path, kind.clock_flag, clock)

    def elapsed(row: dict[str, Any]) -> dict[str, Any]:
        zero = zeros.get((row.get("game"), row.get("period")), 0.0)
        sign, times = -1 if clock.direction == "down" else 1, (kind.time, "end")
        moved = {k: round(sign * (row[k] - zero), 6) + 0.0 for k in times if row.get(k) is not None}
        return row | moved if zero else row

    return [Row(elapsed(row), origin) for row, origin in rows], clock


def _zeros(clock: GameClock, periods: _Periods, kind: Kind) -> dict[tuple[Any, Any], float]:
    """Returns what the clock shows as each period begins."""
    if clock.start:
        zeros = {
            key: max((s for s in clock.start if s <= min(t) + _EARLY), default=math.nan)
            for key, t in periods.items()
        }
        taken = {(game, zero) for (game, _), zero in zeros.items() if not math.isnan(zero)}
        require(
            len(taken) == len(periods) and (len(periods) > 1 or len(clock.start) == 1),
            f"give one start for each of its {len(periods)} periods, none after that period's "
            f"first time: {kind.clock_flag}=start=TIME,start=TIME.",
        )
        return zeros
    zeros = {}
    for (game, period), times in periods.items():
        if clock.direction == "down":
            length = clock.length_of(period)
            laps = max(math.ceil(max(times) / length), 1)
            require(
                laps == 1 or clock.periods == "running",
                f"its clock shows {max(times):g} s in a period of {length:g}. Correct "
                f"{kind.clock_flag}.",
            )
            zeros[game, period] = length * laps
        elif clock.periods == "running" and any(times):
            require(
                bool(_number(period)),
                f"a running clock needs numbered periods, and one is {period!r}.",
            )
            zeros[game, period] = _kick_off(clock, _number(period))
    return zeros


def _kick_off(clock: GameClock, period: int) -> float:
    if not clock.length:
        return KICK_OFFS.get(str(period), 120 * 60.0)
    return sum(map(clock.length_of, range(1, period)))


def _direction(
    rows: Sequence[Row], periods: _Periods, kind: Kind, path: File, is_spelled: bool
) -> str:
    """Times that fall may count down, or be listed newest first. Periods and ids tell which."""
    steps = [b - a for times in periods.values() for a, b in itertools.pairwise(times) if a != b]
    trend, spans = _trend(steps), [row["end"] - row[kind.time] for row, _ in rows if row.get("end")]
    if not trend or _trend([span for span in spans if span]) > 0:
        return "up"
    order = _trend(
        [
            _number(b) - _number(a)
            for (g, a), (h, b) in itertools.pairwise(periods)
            if g == h and _number(a) and _number(b)
        ]
    )
    ids = [row["id"] for row, _ in rows if type(row.get("id")) is int]
    is_full = is_spelled and max(map(max, periods.values())) in _LENGTHS
    restarts = sum(
        step * trend < 0 and abs(step) > max(map(max, periods.values())) / 2 for step in steps
    )
    if restarts and len(steps) > 2 * _FEW and all(period is None for _, period in periods):
        require(
            trend > 0,
            "the clock counts down and restarts, and there is no period. Add a period column, or "
            f"name it: {kind.flag}=period=HEADER. If it counts up, set "
            f"{kind.clock_flag}=direction=up.",
        )
        _LOG.warning(
            "%s: the clock restarts, and there is no period. If it has one, set %s=period=HEADER.",
            path,
            kind.flag,
        )
    if order:
        is_down = order != trend and (is_full or len(steps) >= _FEW - 1)
        return "down" if is_down and (trend < 0 or is_full) else "up"
    numbering = _trend([b - a for a, b in itertools.pairwise(ids)])
    if trend > 0 or numbering < 0 or not is_spelled:
        return "up"
    require(
        is_full or not numbering or len(steps) < _FEW,
        "its times fall. They may count down, or be listed newest first. "
        f"Say which: {kind.clock_flag}=direction=down, or direction=up.",
    )
    if not is_full:
        _LOG.warning(
            "%s: taking it to be newest first. If its clock counts down, set %s=direction=down.",
            path,
            kind.clock_flag,
        )
    return "down" if is_full else "up"


def _infer(clock: GameClock, periods: _Periods, kind: Kind) -> GameClock:
    """Returns `clock`, whose direction is known, with its periods and their length."""
    by_number = collections.defaultdict[int, list[float]](list)
    for (_, period), times in periods.items():
        if any(times) or clock.direction == "down":  # Before or between play, a clock stays at 0.
            by_number[_number(period)] += times
    if clock.direction == "down":
        lengths = clock.length or _countdown_lengths(by_number, kind)
        runs = any(max(t) > lengths[0] for t in periods.values()) and _falls_in_turn(by_number)
        return dataclasses.replace(
            clock, length=lengths, periods=clock.periods or ("running" if runs else "restarting")
        )
    if clock.periods:
        return clock
    later = {number: times for number, times in by_number.items() if number > 1}

    def fits(length: tuple[float, ...], overrun: float) -> bool:
        tried = GameClock(length=length)
        return all(
            _kick_off(tried, n) - overrun / 10 <= min(t)
            and max(t) <= _kick_off(tried, n + 1) + overrun
            for n, t in by_number.items()
        )

    found = []
    if later and 0 not in by_number:
        late = any(max(t) > _kick_off(clock, n) * 1.25 for n, t in later.items())
        found = [clock.length] * (late and fits(clock.length, 1200 if not clock.length else 120))
        if (
            not (found or clock.length)
            and len(by_number) > 1
            and min(map(len, by_number.values())) >= _FEW
        ):
            found = [(length,) for length in _LENGTHS if fits((length,), 0)]
    if len(found) == 1:
        return dataclasses.replace(clock, periods="running", length=found[0])
    return dataclasses.replace(clock, periods="restarting")


def _countdown_lengths(by_number: Mapping[int, Sequence[float]], kind: Kind) -> tuple[float, ...]:
    """Play starts within a minute of the top of the clock. Overtime may be shorter."""

    def usual(times: Iterable[float]) -> float | None:
        top = max(times)
        return next((length for length in _LENGTHS if length - 60 < top <= length), None)

    if (length := usual(itertools.chain(*by_number.values()))) is None:
        raise InputError(
            "its clock counts down, from a time that it does not show. "
            f"Give that, as in {kind.clock_flag}=direction=down,length=12:00."
        )
    last = max(by_number)
    is_short = {
        n: (own := usual(t)) and own < length and own <= 600 and own for n, t in by_number.items()
    }
    regular = 3 if length == 20 * 60 and not is_short.get(3) else 2 if length >= 20 * 60 else 4
    extra = next(
        (is_short[n] for n in by_number if is_short[n] and (n > regular or (not n and last))), None
    )
    return (*[length] * regular, extra) if extra else (length,)


def _falls_in_turn(by_number: Mapping[int, Sequence[float]]) -> bool:
    ordered = [by_number[number] for number in sorted(by_number, reverse=True)]
    return len(ordered) > 1 and all(max(a) <= min(b) for a, b in itertools.pairwise(ordered))


def _trend(steps: Sequence[float]) -> int:
    """Returns 1 if the steps mostly rise, -1 if they mostly fall, and otherwise 0."""
    rising, falling = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return (rising > 0 and rising >= _MOSTLY * len(steps)) - (
        falling > 0 and falling >= _MOSTLY * len(steps)
    )


def _number(period: Any) -> int:
    return period if type(period) is int and period > 0 else 0
