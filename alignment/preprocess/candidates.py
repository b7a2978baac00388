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

    Each period's commentary is first moved onto the log's clock, by up to `max_offset` seconds.
    """

    before: float = 8.0
    after: float = 10.0
    max_offset: float = 0.0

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
    shifts = [(offsets or {}).get(clock(said), 0.0) for said in corpus.utterances]
    spans = [(u.start - by, u.end - by) for u, by in zip(corpus.utterances, shifts, strict=True)]
    return find_near(corpus, window, spans)


def count_candidates(corpus: Corpus, window: Window) -> list[range]:
    """Returns a range as long as each utterance's candidates, without listing those."""
    counts, logged = [range(0)] * len(corpus.utterances), by_clock(corpus.events)
    for key, members in by_clock(corpus.utterances).items():
        events, said = (
            [corpus.events[i] for i in logged.get(key, [])],
            [corpus.utterances[i] for i in members],
        )
        over = np.searchsorted(
            sorted(e.end for e in events), [u.start - window.before for u in said]
        )
        begun = np.searchsorted(
            sorted(e.time for e in events), [u.end + window.after for u in said], "right"
        )
        for index, first, last in zip(members, over, begun, strict=True):
            counts[index] = range(first, last)
    return counts


def find_near(
    corpus: Corpus, window: Window, said_at: Sequence[tuple[float, float]]
) -> list[Int[np.ndarray, " C"]]:
    """Does `find_candidates` for utterances that start and end at `said_at` on the log's clock."""
    spans = np.array([(event.time, event.end) for event in corpus.events])
    logged, said = by_clock(corpus.events), by_clock(corpus.utterances)
    candidates = [np.empty(0, int)] * len(corpus.utterances)
    for key in said.keys() & logged.keys():
        events = np.array(logged[key])
        events = events[np.argsort(spans[events, 0], kind="stable")]
        starts, ends = spans[events].T
        opens, closes = np.add([said_at[i] for i in said[key]], (-window.before, window.after)).T
        # Ends are not sorted, but their running maximum is, and no event before it can overlap.
        firsts = np.searchsorted(np.maximum.accumulate(ends), opens, side="left")
        lasts = np.searchsorted(starts, closes, side="right")
        for index, first, last, opening in zip(said[key], firsts, lasts, opens, strict=True):
            candidates[index] = events[first:last][ends[first:last] >= opening]

    barren = [key for key, members in said.items() if not any(len(candidates[i]) for i in members)]
    if len(barren) == len(said):
        raise InputError(_explain(corpus, said.keys(), logged.keys()))
    if barren:
        _LOG.warning("No event is near any utterance of %s.", _listing(map(describe_clock, barren)))
    return candidates


def _explain(corpus: Corpus, said: Collection[Clock], logged: Collection[Clock]) -> str:
    games = [sorted({game for game, _ in side}) for side in (said, logged)]
    if set(games[0]).isdisjoint(games[1]):
        ours, theirs = (_listing(repr(g) if g else "no game" for g in side) for side in games)
        return (
            f"The utterances and the events share no game: the utterances have {ours}, "
            f'and the events have {theirs}. Give both the same "game" values.'
        )
    if not (shared := sorted(set(said) & set(logged))):
        ours, theirs = (_listing(map(describe_clock, side)) for side in (said, logged))
        return (
            f"The utterances and the events share no period: the utterances have {ours}, "
            f'and the events have {theirs}. Give both the same "period" values.'
        )
    key = shared[0]
    ours = _extent([(u.start, u.end) for u in corpus.utterances if clock(u) == key])
    theirs = _extent([(e.time, e.end) for e in corpus.events if clock(e) == key])
    return (
        f"The clocks do not overlap: no event is near any utterance. In {describe_clock(key)}, the "
        f"utterances run {ours}, and the events {theirs}. Give both in seconds within the period, "
        "or widen window.before and window.after."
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
