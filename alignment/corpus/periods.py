"""Soccer's clock, which runs on from one half to the next. Minute stamps are on it."""

from collections.abc import Sequence

KICK_OFFS = {"1": 0, "2": 45, "3": 90, "4": 105}
"""The minute at which each period begins."""


def period_of(minute: int) -> str:
    """Returns the period that a stamp falls in, given its minute before any added time."""
    return max(period for period, first in KICK_OFFS.items() if first < max(minute, 1))


def head_start(
    period: str, ours: Sequence[float], theirs: Sequence[float], is_stamped: bool
) -> float:
    """Returns a period's kick-off in seconds if only our times count from the match's, or else 0.

    Times that are not minute stamps might just be late in the period, so they must also run on
    for ten minutes after theirs have ended.
    """
    kick_off = 60.0 * KICK_OFFS.get(period, 0)
    differs = min(ours) >= kick_off - 120 and min(theirs) < kick_off / 2
    return kick_off if differs and (is_stamped or max(ours) > max(theirs) + 600) else 0.0
