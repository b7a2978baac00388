"""Writes the manual's generated pages: `python -m experiments.cli.reference docs`."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from experiments.cli.arguments import make_parser
from experiments.tools.reference import api, fields
from experiments.tools.reference.docstrings import table

_NOTICE = "<!-- `make docs` writes this page from the code. -->\n\n"


def write_pages(docs: Path) -> dict[Path, str]:
    """Returns each page by its path."""
    commands = ["# Commands", *_commands(make_parser())]
    pages = {"commands": "\n\n".join(commands) + "\n", "config": fields.write_page()}
    pages |= {package: api.write_page(package) for package in api.MODULES}
    by_path = {docs / "reference" / f"{name}.md": page for name, page in pages.items()}
    by_path[docs / "tutorial.md"] = _from_notebook((docs / "tutorial.py").read_text("utf-8"))
    return {path: _NOTICE + page for path, page in by_path.items()}


def _from_notebook(script: str) -> str:
    """Returns a script in Jupytext's percent format as Markdown."""
    cells = re.findall(r"^# %%( \[markdown\])?\n(.*?)\s*(?=^# %%|\Z)", script, re.M | re.S)
    parts = (
        re.sub(r"(?m)^# ?", "", x) if is_text else f"```python\n{x}\n```" for is_text, x in cells
    )
    return "\n\n".join(parts) + "\n"


def _commands(parser: argparse.ArgumentParser) -> Iterator[str]:
    rows = [["Argument", "Meaning"]]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield f"## `{inner.prog}`"
                yield from filter(None, [_sentence(inner.description), inner.epilog])
                yield from _commands(inner)
        elif action.dest != "help":
            rows.append(
                [f"`{_usage(action)}`", _sentence(action.help) + " Required." * action.required]
            )
    if rows[1:]:
        yield table(rows)


def _usage(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    if not action.option_strings:
        return f"{value}{' ...' * (action.nargs == '+')}"
    return ", ".join(action.option_strings) + f"={value}" * (action.nargs != 0)


def _sentence(text: str | None) -> str:
    return f"{text[0].upper()}{text[1:]}." if text else ""


if __name__ == "__main__":
    for path, page in write_pages(Path(sys.argv[1])).items():
        path.write_text(page, "utf-8")
