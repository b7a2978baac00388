"""Live text with no header: each comment comes after its time, on that line or the next ones."""

import re

from alignment.io.sources import File, Row, note_skipped, numbered_lines

_PRIME = r"['\u2019\u2032]"
_STAMP = rf"\d+\s?{_PRIME}?\s?\+\s?\d+{_PRIME}?|\d+{_PRIME}|\d+ ?min\b\.?"
_TIME = rf"[-\u2212]?\d+(?::\d\d){{1,2}}(?:\.\d+)?|{_STAMP}"
_LINE = re.compile(rf"\s*[\[(]?({_TIME})[\])]?(?: *([|\t,;:\u2013\u2014-])\s*|\s+|$|(?<=\]))(.*)")
_ANOTHER_CELL = re.compile(r"[\d:.]+\s*[|\t,;]|.*[|\t]")


def live_text_rows(text: str, path: File) -> list[Row]:
    """Returns no rows unless most lines are such. Lines that begin with # are not read."""
    lines = [(n, line) for n, line in numbered_lines(text) if not line.lstrip().startswith("#")]
    rows, untimed, is_open = list[Row](), [], False
    for number, line in lines:
        if match := _LINE.fullmatch(line.rstrip()):
            said, is_open = match[3], not match[3]
            if match[2] in (",", ";") and re.fullmatch(r'"(?:[^"]|"")*"', said):
                said = said[1:-1].replace('""', '"')
            rows.append(Row({"start": match[1], "text": said}, f"{path}, line {number}"))
        elif is_open:
            rows[-1].fields["text"] = f"{rows[-1].fields['text']} {line.strip()}".lstrip()
        else:
            untimed.append(f"{path}, line {number}")
    if 2 * len(untimed) >= len(lines) or all(_ANOTHER_CELL.match(row["text"]) for row, _ in rows):
        return []
    note_skipped(untimed)
    return rows
