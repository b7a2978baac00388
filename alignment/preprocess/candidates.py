"""Finds the events near each utterance in time. That is all the supervision there is."""

import dataclasses
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Int

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Clock, by_clock, clock
from alignment.errors import InputError, require_range

_LOG = logging.getLogger(__name__)
_LISTED = 5


@dataclasses.dataclass(frozen=True)
class Window:
    """From `before` seconds before an utterance starts until `after` seconds after it ends.

    Attributes:
        before: Seconds by which an event may precede the utterance.
        after: Seconds by which it may follow the utterance's end.
        max_offset: The most seconds by which a period's commentary is first moved onto the log's
            clock. The names that it says show how far.
        by_words: Whether any words that go with the log's values may show that, where hardly a word
            looks like a name.
    """

    before: float = 8.0
    after: float = 10.0
    max_offset: float = 0.0
    by_words: bool = False

    def validate(self) -> None:
        require_range(self, 0, None, "before", "after")
        require_range(self, 0, 3600, "max_offset")


def find_candidates(
    corpus: Corpus, window: Window, offsets: Mapping[Clock, float] | None = None
) -> list[Int[np.ndarray, " C"]]:
    """Returns the events whose interval touches each utterance's window, by index, in time order.

    `offsets` says how late the commentary of each (game, period) runs.

    Raises:
        InputError: If no utterance has any, saying whether the games or the clocks differ.
    """
    shifts = [(offsets or {}).get(clock(u), 0.0) for u in corpus.utterances]
    spans = [(u.start - by, u.end - by) for u, by in zip(corpus.utterances, shifts, strict=True)]
    return find_near(corpus, window, spans)


def count_candidates(corpus: Corpus, window: Window) -> list[int]:
    """Returns how many candidates each utterance has, without listing those."""
    counts, logged = np.zeros(len(corpus.utterances), int), by_clock(corpus.events)
    for key, members in by_clock(corpus.utterances).items():
        events = [corpus.events[index] for index in logged.get(key, [])]
        opens = [corpus.utterances[index].start - window.before for index in members]
        closes = [corpus.utterances[index].end + window.after for index in members]
        begun = np.searchsorted(sorted(event.time for event in events), closes, side="right")
        counts[members] = begun - np.searchsorted(sorted(event.end for event in events), opens)
    return counts.tolist()


def find_near(
    corpus: Corpus, window: Window, utterance_spans: Sequence[tuple[float, float]]
) -> list[Int[np.ndarray, " C"]]:
    """Does `find_candidates` for utterances with these starts and ends on the log's clock."""
    spans = np.array([(event.time, event.end) for event in corpus.events])
    logged, spoken = by_clock(corpus.events), by_clock(corpus.utterances)
    windows = np.add(utterance_spans, (-window.before, window.after))
    candidates = [np.empty(0, int)] * len(corpus.utterances)
    for key in spoken.keys() & logged.keys():
        events = np.array(logged[key])
        events = events[np.argsort(spans[events, 0], kind="stable")]
        starts, ends = spans[events].T
        opens, closes = windows[spoken[key]].T
        # Ends are not sorted, but their running maximum is, and no event before it can overlap.
        firsts = np.searchsorted(np.maximum.accumulate(ends), opens, side="left")
        lasts = np.searchsorted(starts, closes, side="right")
        for index, first, last, opening in zip(spoken[key], firsts, lasts, opens, strict=True):
            candidates[index] = events[first:last][ends[first:last] >= opening]

    barren = [key for key in spoken if not any(len(candidates[i]) for i in spoken[key])]
    if len(barren) == len(spoken):
        raise InputError(_explain(corpus, spoken.keys(), logged.keys()))
    if barren:
        _LOG.warning("No event is near any utterance of %s.", _listing(map(describe_clock, barren)))
    return candidates


def _explain(corpus: Corpus, spoken: Collection[Clock], logged: Collection[Clock]) -> str:
    games = [sorted({game for game, _ in side}) for side in (spoken, logged)]
    if set(games[0]).isdisjoint(games[1]):
        in_text, in_log = (_listing(repr(g) if g else "no game" for g in side) for side in games)
        return (
            f"The utterances and the events share no game: the utterances have {in_text}, "
            f'and the events have {in_log}. Give both the same "game" values.'
        )
    if not (shared := sorted(set(spoken) & set(logged))):
        in_text, in_log = (_listing(map(describe_clock, side)) for side in (spoken, logged))
        return (
            f"The utterances and the events share no period: the utterances have {in_text}, "
            f'and the events have {in_log}. Give both the same "period" values.'
        )
    key = shared[0]
    in_text = _extent([(u.start, u.end) for u in corpus.utterances if clock(u) == key])
    in_log = _extent([(e.time, e.end) for e in corpus.events if clock(e) == key])
    return (
        f"The clocks do not overlap: no event is near any utterance. In {describe_clock(key)}, the "
        f"utterances run {in_text}, and the events {in_log}. Give both in seconds within the "
        "period, or widen window.before and window.after."
    )


def describe_clock(key: Clock) -> str:
    """Returns words such as "game g1 period 2"."""
    named = [
        f"{name} {value}" for name, value in zip(("game", "period"), key, strict=True) if value
    ]
    return " ".join(named) or "the game"


def _extent(spans: Sequence[tuple[float, float]]) -> str:
    return f"from {np.min(spans):.10g} to {np.max(spans):.10g}"


def _listing(items: Iterable[str]) -> str:
    names = list(items)
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more
