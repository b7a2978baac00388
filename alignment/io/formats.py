"""Knows a file's format by its signature, and refuses by name those that are not read."""

import re
from pathlib import Path

from alignment.errors import require
from alignment.io import documents, subtitles, tables
from alignment.io.columns import UTTERANCES, Columns
from alignment.io.sources import File, Row, decode, read_bytes

_SAVE, _CONVERT = "Save it as .xlsx, CSV or plain text.", "Convert it to SRT or WebVTT."
_FEED = "If it is a provider's feed, name that, as in --feed=opta. Or else save it as a table."
_UNREAD = (
    (r"\xd0\xcf\x11\xe0", "an .xls or .doc file", _SAVE),
    (r"PK\x03\x04.*(word/|opendocument)", "a Word or OpenDocument file", _SAVE),
    (r"%PDF-|\{\\rtf", "PDF or RTF", _SAVE),
    (r"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "compressed", "Unpack it."),
    (r"SQLite format|ARROW1|\x89HDF", "an SQLite, Arrow or HDF5 file", _SAVE),
    (r"\s*<([?!]|[\w:]+[\s>])", "XML or HTML", _FEED),
    (r"\s*(%YAML|(---\s+)?(\w+:\s+)?- \w+: )", "YAML", "Save it as JSON."),
    (r'\s*File type = "ooTextFile', "a Praat TextGrid", "Export its tier as a table."),
    (r"\s*\[(Script Info|V4\+? Styles|Events)\]", "ASS or SSA subtitles", _CONVERT),
    (r"\s*(\d+:\d\d:\d\d\.\d+[,\n]){2}|\s*\[INFORMATION\]", "SBV or SubViewer captions", _CONVERT),
    (r"\s*(\{\d+\}\{\d*\}|Scenarist_SCC)", "MicroDVD or SCC captions", _CONVERT),
)


def read_rows(path: File, columns: Columns, encoding: str) -> tuple[list[Row], bool]:
    """Returns a file's flat records, and whether they are a table's, whose cells have no types."""
    contents, suffix = read_bytes(path), Path(path).suffix.lower()
    _refuse_unread(contents[:10_000].decode("latin-1"), path)
    if contents.startswith(b"PK\x03\x04"):
        return tables.excel_rows(contents, path, columns), True
    if contents.startswith(b"PAR1"):
        return tables.parquet_rows(contents, path, columns.kind), False
    _refuse_unread(text := decode(contents, path, encoding), path)
    require("\0\0" not in text, f"{path}: the file is binary, and in no format that is read.")
    if suffix in (".json", ".jsonl") or re.match(r"\s*(\{|\[\s*[{\]]|$)", text):
        return documents.json_rows(text, path, columns), False
    if suffix in (".srt", ".vtt") or subtitles.is_subtitles(text):
        require(columns.kind is UTTERANCES, f"{path}: subtitles are utterances, and not events.")
        return subtitles.subtitle_rows(text, path), False
    return tables.delimited_rows(text, path, columns), True


def _refuse_unread(start: str, path: File) -> None:
    for signature, name, remedy in _UNREAD:
        is_such = re.match(signature, start, re.DOTALL)
        require(not is_such, f"{path}: the file is {name}, which is not read. {remedy}")
