"""Which of a file's columns, or keys, is which field."""

import collections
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
    spoken: Mapping[str, str]  # After those, the names in transcripts. Times must come in pairs.
    lists: tuple[str, ...]  # What a list or a sheet of them may be called.
    flag: str
    clock_flag: str


_TIMES = "start starttime begin time timestamp clock matchtime gametime onset t"
_GAME_CLOCKS = "matchclock gameclock periodclock timeremaining remainingtime timeleft"
_SPOKEN_STARTS = "in offset ts startoffset"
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
    {"start": _SPOKEN_STARTS, "end": "out endts endoffset", "text": "word value display"},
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
    {},
    ("events",),
    "--event-columns",
    "--event-clock",
)

PLACES = ("id", "game", "period")
"""The fields that say which record it is, and so have one value."""

RECORDS = "records"
"""Chosen as a column is, it names the list in a JSON file."""

_CHOSEN, _OWN, _ALIAS, _FALLBACK, _SPOKEN = range(5)  # Claims to a field, from the strongest.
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
        fields = {self._claim(name)[1].removesuffix("_ms") for name in names}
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

    def rename(self, names: Mapping[str, str]) -> dict[str, str]:
        """Returns each header's field, from its normalized name. The strongest claim wins."""
        wanted = {normalize(h): h for field, h in self.chosen.items() if field != RECORDS}
        if absent := [header for name, header in wanted.items() if name not in names.values()]:
            raise InputError(f"it has no column {absent[0]!r}. It has: {', '.join(names)}.")

        claims = collections.defaultdict[str, dict[str, int]](dict)
        for name in names.values():
            rank, field = self._claim(name)
            claims[field.removesuffix("_ms")][name] = rank
        starts = {*claims.get("start", {}).values()}
        is_paired = starts == {_SPOKEN} and bool(claims.keys() & {"end", "duration"})
        weakest = dict.fromkeys(("start", "end"), _SPOKEN if is_paired else _FALLBACK)
        weakest |= {self.kind.time: _ALIAS} if "minute" in claims else {}
        fields = {}
        for field, ranks in claims.items():
            strongest = min(*ranks.values(), weakest.get(field, _SPOKEN))
            best = [name for name, rank in ranks.items() if rank == strongest]
            require(
                len(best) < 2 or field not in self.kind.aliases or field in _ATTRIBUTES,
                f'{" or ".join(best)} could be "{field}". '
                f"Say which: {self.kind.flag}={field}={next(iter(best), '')}.",
            )
            for name in ranks:
                own = f"other_{name}" if name == field else name
                fields[name] = self._claim(name)[1] if best == [name] else own
        return {header: fields[name] for header, name in names.items()}

    def _claim(self, name: str) -> tuple[int, str]:
        """Returns how weakly a normalized header stands for a field, and that field or itself."""
        for field, header in self.chosen.items():
            if normalize(header) == name and field != RECORDS:
                return _CHOSEN, normalize(field)
        stem, is_ms = found.groups() if (found := _UNIT.fullmatch(name)) else (name, None)
        kind, plain, plain_stem = self.kind, re.sub("[_.]", "", name), re.sub("[_.]", "", stem)
        for rank, aliases in enumerate((kind.aliases, kind.fallbacks, kind.spoken), start=_ALIAS):
            for field, others in aliases.items():
                is_time = field in (kind.time, "end", "duration")
                if (plain_stem if is_time else plain) in (field, *others.split()):
                    return _OWN if name == field else rank, field + "_ms" * bool(is_time and is_ms)
        return _OWN, name
