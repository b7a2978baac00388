"""Puts two files' records in the same periods, and on a clock that restarts with each.

It goes by the notes that a reader left on the records, and does nothing where there are none.
"""

import dataclasses
import logging
from collections.abc import Sequence

from alignment.corpus.records import Event, Record, Utterance, by_clock

_LOG = logging.getLogger(__name__)
_EARLY, _OVERRUN = 120.0, 600.0  # Seconds.


def infer_periods(
    records: tuple[Record, ...], others: Sequence[Utterance | Event]
) -> tuple[Record, ...]:
    """Gives records that name no period the one that their time implies, if `others` have such."""
    lacks_periods = all(r.stamped_period and not r.period for r in records)
    if lacks_periods and {other.period for other in others} <= {*(records[0].period_starts or ())}:
        return tuple(dataclasses.replace(r, period=r.stamped_period) for r in records)
    return records


def restart_clocks(
    records: tuple[Record, ...], others: Sequence[Utterance | Event]
) -> tuple[Record, ...]:
    """Moves each period whose times count from the game's start, where those of `others` do not.

    Exact times might just be late in the period, so they must also run well past the others' end.
    """
    moved, logged = list(records), by_clock(others)
    first, name = (
        ("start", "utterances") if isinstance(records[0], Utterance) else ("time", "events")
    )
    for (game, period), members in by_clock(records).items():
        sample, ends = records[members[0]], [records[i].end for i in members]
        other_ends = [others[i].end for i in logged.get((game, period), [])]
        starts = sample.period_starts or others[0].period_starts or {}
        if not (other_ends and (start := starts.get(period))):
            continue
        differs = min(ends) >= start - _EARLY and min(other_ends) < start / 2
        if differs and (sample.stamped_period or max(ends) > max(other_ends) + _OVERRUN):
            _LOG.warning("Taking period %s of the %s to begin at %d:00.", period, name, start // 60)
            for i in members:
                span = {field: getattr(records[i], field) - start for field in (first, "end")}
                moved[i] = dataclasses.replace(records[i], **span)
    return tuple(moved)
