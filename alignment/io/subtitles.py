"""The cues of a SubRip or WebVTT file.

pysubs2 joins a cue whose timing is mistyped to the text before it, without a word, and reads
WebVTT's notes and cue names as speech.
"""

import html
import itertools
import re

from alignment.errors import require
from alignment.io.sources import File, Row

_TIMING = re.compile(r"\s*(\d[\d:.,]*)\s*-->\s*(\d[\d:.,]*)(?:\s.*)?")
_MARKUP = re.compile(
    r"</?(?:[ibucv]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.I
)
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")


def is_subtitles(text: str) -> bool:
    """Returns whether `text` begins as either format does."""
    lines = text.lstrip().split("\n", 2)[:2]
    return lines[0].startswith("WEBVTT") or any(map(_TIMING.fullmatch, lines))


def subtitle_rows(text: str, path: File) -> list[Row]:
    """Returns each cue's times, and its lines joined by spaces and without markup.

    A cue's name is its id, unless it is only a counter.
    """
    rows, is_webvtt = [], text.lstrip().startswith("WEBVTT")
    lines = enumerate(text.split("\n"), start=1)
    for is_filled, group in itertools.groupby(lines, lambda each: bool(each[1].strip())):
        numbers, block = zip(*group, strict=True)
        timings = [
            (at, found) for at, line in enumerate(block) if (found := _TIMING.fullmatch(line))
        ]
        origin = f"{path}, line {numbers[timings[-1][0] if timings else 0]}"
        if not is_filled or (is_webvtt and not timings and _NOT_A_CUE.match(block[0])):
            continue
        require(
            len(timings) == 1 and timings[0][0] < 2,
            f"{origin}: a cue needs one line like 00:01:02,500 --> 00:01:04,000 before its text, "
            "and a blank line only after that text.",
        )
        ((at, timing),) = timings
        said = _MARKUP.sub("", " ".join(line.strip() for line in block[at + 1 :]))
        name = block[0].strip() if at else ""
        fields = {
            "start": timing[1],
            "end": timing[2],
            "text": html.unescape(said) if is_webvtt else said,
        }
        rows.append(Row(fields | {"id": None if name.isdecimal() else name or None}, origin))
    return rows
