"""English numbers, which people write in several ways."""

import re

CARDINALS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
).split()
ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
)

_USUAL = {word: str(number) for number, word in enumerate(CARDINALS)}
_USUAL |= {"couple": "2", "twice": "2", "thrice": "3"}
NTH = re.compile(r"(\d{1,2})(?:st|nd|rd|th)")


def parse_numbers(word: str) -> list[str]:
    """Returns cardinals as digits and ordinals as words, and parts digits from letters: "r3c7"."""
    if (nth := NTH.fullmatch(word)) and 0 < int(nth[1]) <= len(ORDINALS):
        return [ORDINALS[int(nth[1]) - 1]]
    return [_USUAL.get(part, part) for part in re.findall(r"\d+|\D+", word)]
