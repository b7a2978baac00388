"""Live text with no header: a time and then a comment, on each line."""

import re

from alignment.errors import require
from alignment.io.sources import File, Row, numbered_lines

_PRIME = r"['\u2019\u2032]"
_STAMP = rf"\d+\s?{_PRIME}?\s?\+\s?\d+{_PRIME}?|\d+{_PRIME}|\d+ ?min\b\.?"
_TIME = rf"\d+(?::\d\d){{1,2}}(?:\.\d+)?|{_STAMP}"
_LINE = re.compile(rf"\s*[\[(]?({_TIME})[\])]?(?: *([|\t,;:\u2013\u2014-])\s*|\s+)(.*)")
_ANOTHER_CELL = re.compile(r"[\d:.]+\s*[|\t,;]|.*[|\t]")


def live_text_rows(text: str, path: File) -> list[Row]:
    """Returns no rows unless most lines are such. Titles, and lines after #, are skipped."""
    lines = [(n, line) for n, line in numbered_lines(text) if not line.lstrip().startswith("#")]
    matches = [(number, _LINE.fullmatch(line)) for number, line in lines]
    found = [match for _, match in matches if match]
    if 2 * len(found) <= len(lines) or all(_ANOTHER_CELL.match(match[3]) for match in found):
        return []
    rows: list[Row] = []
    for number, match in matches:
        require(
            bool(match or not rows),
            f"{path}, line {number}: it has no time. Begin it with one, or join it to the line "
            "above.",
        )
        if match:
            said = match[3].rstrip()
            if match[2] in (",", ";") and re.fullmatch(r'"(?:[^"]|"")*"', said):
                said = said[1:-1].replace('""', '"')
            rows.append(Row({"start": match[1], "text": said}, f"{path}, line {number}"))
    return rows
