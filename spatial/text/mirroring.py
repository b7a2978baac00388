"""Rewrites an English instruction for the mirror image of its map."""

import re
from collections.abc import Collection

from spatial.text.tokens import is_english, tokenize

VERTICAL, HORIZONTAL = 0, 1

_PAIRS = (
    "above below,top bottom,north south,up down,upper lower,highest lowest,higher lower,"
    "behind in front of,back front,under above,underneath above,beneath above,bellow above",
    "left right,west east",
)
_PARTS = re.compile(r"(north|south|top|bottom|upper|lower|up|down|)(east|west|left|right|)(\w*)")
_ENDINGS = {"", "most", "ern", "ernmost", "ward", "wards", "hand", "erly"}
_COUNTED = r"\b(first|second|third|fourth|fifth|last|\d(st|nd|rd|th))\b(?!.*\b(from|open|empty)\b)"
_UNSAFE = (
    re.compile(
        r"\b(pick\w*|lin\w+|lift|match\w*) (it )?up|\b(set|put)\w* (it |that )?down|up against|"
        rf"\b(over|atop|tower\w*|stack\w*|clos\w+|far\w*|furth\w+|near\w+|high|low)\b|"
        rf"\brows? \d|on top|{_COUNTED}"
    ),
    re.compile(
        r"\bright (above|below|next|under\w*|beside|on|in|behind|up|between|against|over)\b|"
        rf"\b(before|after|col\w* \d|[a-h]\d)\b|{_COUNTED}"
    ),
)


def _opposites(axis: int) -> dict[str, str]:
    pairs = [pair.split(" ", 1) for pair in _PAIRS[axis].split(",")]
    return {b: a for a, b in reversed(pairs)} | dict(map(tuple, pairs))  # type: ignore[arg-type]


_OPPOSITES = (_opposites(VERTICAL), _opposites(HORIZONTAL))


def mirror_text(text: str, axis: int, names: Collection[str] = ()) -> str | None:
    """Returns `text` with opposite directions along `axis`, or `None` if that might be wrong.

    It might be where a word has a typo or another sense ("right above"), or where a count has no
    stated start. `names` are words that need not be English.
    """
    words, opposites = tokenize(text), _OPPOSITES[axis]
    strange = (w for w in words if not (w in names or w.isdecimal() or is_english(w)))
    if _UNSAFE[axis].search(joined := " ".join(words)) or any(strange):
        return None

    def swap(found: re.Match[str]) -> str:
        parts = _PARTS.fullmatch(word := found[0])
        if word in opposites or word in names or not parts or parts[3] not in _ENDINGS:
            return opposites.get(word, word)
        return "".join(opposites.get(part, part) for part in parts.groups())

    return re.sub(r"in front of|\w+", swap, joined)
