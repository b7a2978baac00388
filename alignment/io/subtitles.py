"""The cues of a SubRip or WebVTT file.

pysubs2 joins a cue whose timing is mistyped to the text before it, without a word, and reads
WebVTT's notes and cue names as speech.
"""

import html
import itertools
import re
from collections.abc import Sequence

from alignment.errors import require
from alignment.io.sources import File, Row

_TIMING = re.compile(r"\s*(\d[\d:.,]*)\s*-->\s*(\d[\d:.,]*)(?:\s.*)?")
_ARROW = re.compile(r"\s*\d+:\d.*[-\u2013\u2014] *>")  # A timing, however mistyped.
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

    A cue's name is its id, unless it is only a counter. Rolling captions are read once.
    """
    rows, is_webvtt = [], text.lstrip().startswith("WEBVTT")
    lines = list(enumerate(text.split("\n"), start=1))
    # Automatic captions fill an empty line of a cue with a space.
    lines = [each for at, each in enumerate(lines) if not _is_spacer(lines, at)]
    for is_filled, group in itertools.groupby(lines, lambda each: bool(each[1].strip())):
        numbers, block = zip(*group, strict=True)
        timings = [at for at, line in enumerate(block) if _TIMING.fullmatch(line)]
        is_note = is_webvtt and bool(_NOT_A_CUE.match(block[0]))
        if not is_filled or (is_note and not timings):
            continue
        stray = [at for at, line in enumerate(block) if _ARROW.match(line) and at not in timings]
        require(
            bool(timings) and (is_note or timings[0] < 2) and not stray,
            f"{path}, line {numbers[(stray or timings or [0])[0]]}: a cue needs one line like "
            "00:01:02,500 --> 00:01:04,000 before its text, and a blank line only after that text.",
        )
        is_named = timings[0] == 1 and not is_note  # With no blank lines, all are as the first.
        for at, following in itertools.pairwise([*timings, len(block) + is_named]):
            said = [_MARKUP.sub("", line.strip()) for line in block[at + 1 : following - is_named]]
            name, (start, end) = block[at - 1].strip() * is_named, _TIMING.findall(block[at])[0]
            fields = {"start": start, "end": end, "id": None if name.isdecimal() else name or None}
            fields["text"] = [*map(html.unescape, said)] if is_webvtt else said
            rows.append(Row(fields, f"{path}, line {numbers[at]}"))
    return _read_once(rows)


def _is_spacer(lines: Sequence[tuple[int, str]], at: int) -> bool:
    if not (at and lines[at][1].isspace() and _TIMING.fullmatch(lines[at - 1][1])):
        return False
    return not any(_TIMING.fullmatch(line) for _, line in lines[at + 1 : at + 3])


def _read_once(rows: Sequence[Row]) -> list[Row]:
    """Joins each cue's lines. A rolling cue begins with the last lines of the one before."""
    cues = [[line.strip() for line in row.fields["text"]] for row in rows]
    repeats = [
        max(count for count in range(len(own) + 1) if own[:count] == last[len(last) - count :])
        for last, own in itertools.pairwise([[], *cues])
    ]
    rolled = [0 < count < len(own) for count, own in zip(repeats, cues, strict=True)]
    if not (any(rolled) and 2 * sum(map(bool, repeats)) >= len(rows)):
        repeats = [0] * len(rows)
    return [
        Row(row | {"text": " ".join(row["text"][count:])}, origin)
        for (row, origin), count in zip(rows, repeats, strict=True)
        if not count or row["text"][count:]
    ]
