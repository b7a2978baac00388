"""Which of a file's columns, or keys, is which field."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from alignment.corpus.attributes import normalize
from alignment.errors import InputError, require
from alignment.io.clocks import is_clock
from alignment.io.sources import File


class Kind(NamedTuple):
    """Utterances or events."""

    time: str  # What its first time is called.
    needed: tuple[str, ...]  # Besides a time.
    aliases: Mapping[str, str]  # Each field's other names, without spaces or underscores.
    fallbacks: Mapping[str, str]  # Names that count only where no column has one of those.
    lists: tuple[str, ...]  # What a list or a sheet of them may be called.
    flag: str
    clock_flag: str


_TIMES = "start starttime begin time timestamp clock matchtime gametime onset t"
_GAME_CLOCKS = "matchclock gameclock periodclock timeremaining remainingtime timeleft"
_PERIODS = "qtr prd periodnumber"
_SHARED = {
    "game": "match gameid matchid fixture",
    "period": "half periodid matchperiod quarter",
    "minute": "min minutes",
    "second": "sec seconds secs",
}
_ATTRIBUTES = {
    "type": "event eventtype eventname typename action",
    "player": "playername actor",
    "recipient": "receiver passrecipient recipientname",
    "team": "teamname club",
}
_UTTERANCE = {
    "start": f"{_TIMES} from",
    "end": "endtime stop finish to",
    "duration": "dur",
    "text": "utterance commentary comment transcript sentence caption subtitle content description",
    "id": "utteranceid commentid",
}
_EVENT = {"time": f"{_TIMES} eventtime", "end": "endtime", "id": "eventid", **_ATTRIBUTES}

UTTERANCES = Kind(
    "start",
    ("text",),
    _SHARED | _UTTERANCE,
    {"start": _GAME_CLOCKS, "period": _PERIODS, "text": "message"},
    ("utterances", "commentary", "segments"),
    "--utterance-columns",
    "--utterance-clock",
)
EVENTS = Kind(
    "time",
    (),
    _SHARED | _EVENT,
    {
        "time": f"{_GAME_CLOCKS} eventsec matchtimestamp",
        "period": _PERIODS,
        "type": "label playtype actiontype",
    },
    ("events",),
    "--event-columns",
    "--event-clock",
)

RECORDS = "records"
"""Chosen as a column is, it names the list in a JSON file."""

_UNIT = re.compile(r"(.+?)(?:_(?:in_)?(?:(ms|milliseconds)|s|secs?|seconds|mm_ss|hh_mm_ss))?")


@dataclasses.dataclass(frozen=True)
class Columns:
    """The fields of one kind of record, and the headers that the user has `chosen` for some.

    A time in milliseconds is the field of that name with `_ms` after it.
    """

    kind: Kind
    chosen: Mapping[str, str]

    def is_header(self, cells: Sequence[Any], timed: bool = True) -> bool:
        """Returns whether `cells` name all that a record needs, with or without a time."""
        fields = self.known(cells)
        has_time = not fields.isdisjoint((self.kind.time, "minute", "second"))
        is_wide = sum(bool(str(cell).strip()) for cell in cells) > 1
        is_data = any(map(is_clock, cells))
        return (
            (not timed or (is_wide and has_time))
            and bool(fields)
            and fields >= set(self.kind.needed)
            and not is_data
        )

    def known(self, cells: Iterable[Any]) -> set[str]:
        """Returns the fields that `cells` would name, as a header."""
        names = (normalize(cell) for cell in cells if str(cell).strip())
        fields = {self.field(name, fall_back=True).removesuffix("_ms") for name in names}
        return fields & {*self.kind.aliases, *map(normalize, self.chosen)}

    def find_header(self, lines: Sequence[Sequence[Any]], timed: bool = True) -> int | None:
        """Returns the first header's place. A record that has, say, MIN names fewer fields."""
        counts = [len(self.known(cells)) for cells in lines]
        least = [max(counts[: at + 1] if timed else counts) for at in range(len(lines))]
        return next(
            (
                at
                for at, cells in enumerate(lines)
                if counts[at] >= least[at] and self.is_header(cells, timed)
            ),
            None,
        )

    def no_header(self, path: File, lines: Iterable[Sequence[Any]]) -> InputError:
        """Returns the error for a table with these first lines, none of which is a header."""
        filled = ([str(c)[:30] for c in cells if c != ""] for cells in lines)
        widest = max(filled, key=lambda cells: (len(self.known(cells)), len(cells)), default=[])
        needed = (self.kind.time, *self.kind.needed)
        return InputError(
            f"{path}: no line is a header that has {' and '.join(needed)}. The likeliest has: "
            f"{', '.join(widest[:20]) or 'nothing'}. Add one, or say which column is which, as in "
            f"{self.kind.flag}={','.join(f'{field}=HEADER' for field in needed)}."
        )

    def rename(self, headers: Iterable[str]) -> dict[str, str]:
        """Returns each header's field. A chosen header wins, then the usual, then an alias."""
        names = {header: normalize(header) for header in headers}
        wanted = {normalize(h): h for field, h in self.chosen.items() if field != RECORDS}
        if absent := [header for name, header in wanted.items() if name not in names.values()]:
            raise InputError(f"it has no column {absent[0]!r}. It has: {', '.join(names)}.")

        claims: dict[str, list[str]] = {}
        taken = {self.field(name).removesuffix("_ms") for name in names.values()}
        taken |= {self.kind.time} if "minute" in taken else set()
        own_field = {name: self.field(name, fall_back=True) for name in names.values()}
        own_field |= {
            n: self.field(n) for n, f in own_field.items() if f.removesuffix("_ms") in taken
        }
        for name, field in own_field.items():
            claims.setdefault(field.removesuffix("_ms"), []).append(name)
        fields = {}
        for field, rivals in claims.items():
            best = [n for n in rivals if n in wanted] or [n for n in rivals if n == field] or rivals
            require(
                len(best) == 1 or field not in self.kind.aliases or field in _ATTRIBUTES,
                f'{" or ".join(best)} could be "{field}". '
                f"Say which: {self.kind.flag}={field}={best[0]}.",
            )
            for name in rivals:
                own = f"other_{name}" if name == field else name
                fields[name] = own_field[name] if best == [name] else own
        return {header: fields[name] for header, name in names.items()}

    def field(self, name: str, fall_back: bool = False) -> str:
        """Returns the field that a normalized header stands for, or else the header."""
        for field, header in self.chosen.items():
            if normalize(header) == name and field != RECORDS:
                return normalize(field)
        stem, is_ms = found.groups() if (found := _UNIT.fullmatch(name)) else (name, None)
        for field, aliases in (
            *self.kind.aliases.items(),
            *(self.kind.fallbacks.items() if fall_back else ()),
        ):
            is_time = field in (self.kind.time, "end", "duration")
            if re.sub(r"[_.]", "", stem if is_time else name) in (field, *aliases.split()):
                return f"{field}_ms" if is_time and is_ms else field
        return name
