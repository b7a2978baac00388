"""Reads Google-style docstrings, and writes them as Markdown."""

import inspect
import re
from typing import NamedTuple

_SECTION = re.compile(
    r"^(Args|Attributes|Returns|Raises):\n((?: {4}.*\n?|\n(?= {4}))+)", re.MULTILINE
)
_ENTRY = re.compile(r"^ {4}(\*?\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


class Docstring(NamedTuple):
    """The prose of a docstring, and the entries of each of its sections by name."""

    prose: str
    sections: dict[str, dict[str, str]]

    def to_markdown(self) -> str:
        """Returns the prose, and a list for each section."""
        parts = [self.prose]
        for title, entries in self.sections.items():
            items = (
                f"- `{name}`: {text}" if name else f"- {text}" for name, text in entries.items()
            )
            parts += [f"{title}:", "\n".join(items)]
        return "\n\n".join(filter(None, parts))


def of_class(cls: type) -> Docstring:
    """Returns its own docstring, and not one that it inherits or that a dataclass makes up."""
    text = vars(cls).get("__doc__") or ""
    return parse("" if text.startswith(f"{cls.__name__}(") else text)


def parse(docstring: str) -> Docstring:
    """Splits a docstring into its parts."""
    text = inspect.cleandoc(docstring)
    sections = {
        title: {k: " ".join(v.split()) for k, v in _ENTRY.findall(body) or [("", body)]}
        for title, body in _SECTION.findall(text)
    }
    return Docstring(_SECTION.sub("", text).strip(), sections)


def describe_fields(cls: type) -> dict[str, str]:
    """Returns what a class and its bases say of their attributes."""
    return {
        name: text
        for base in reversed(cls.__mro__)
        for name, text in of_class(base).sections.get("Attributes", {}).items()
    }


def table(rows: list[list[str]]) -> str:
    """Returns a table whose first row is its header. It is not padded, so that diffs stay small."""
    header, *body = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])
