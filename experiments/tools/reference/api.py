"""The pages of the Python API: each public name's signature, with its shapes, and its docstring."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from experiments.tools.reference.docstrings import of_class, parse

MODULES = {
    "spatial": ("spatial", "spatial.drawing", "spatial.envs.gymnasium", "spatial.envs.gymnax"),
    "alignment": ("alignment",),
    "experiments": ("experiments",),
}
_LINE = 100


def write_page(package: str) -> str:
    """Returns the page of a package."""
    parts = [f"# `{package}`", "Only the names on this page are public. Others may change."]
    for module in map(importlib.import_module, MODULES[package]):
        for name in module.__all__:
            thing = inspect.unwrap(getattr(module, name))
            parts += [f"## `{module.__name__}.{name}`", *_describe(name, thing)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _describe(name: str, thing: Any) -> Iterator[str]:
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        yield _code(f"{name} = {thing!r}")
        return
    source = textwrap.dedent(inspect.getsource(thing))
    (node,) = ast.parse(source).body
    if isinstance(node, ast.FunctionDef):
        yield from (_code(_signature(node)), parse(thing.__doc__ or "").to_markdown())
    elif isinstance(node, ast.ClassDef):
        yield from _describe_class(thing, node, source.splitlines())


def _describe_class(cls: Any, node: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    """Fields are copied from the source, for the comments beside them."""
    fields = [
        line
        for each in node.body
        if isinstance(each, ast.AnnAssign) and not ast.unparse(each.target).startswith("_")
        for line in lines[each.lineno - 1 : each.end_lineno]
    ]
    bases = ", ".join(map(ast.unparse, node.bases))
    yield _code(
        "\n".join([f"class {node.name}{f'({bases})' if bases else ''}:", *(fields or ["    ..."])])
    )
    yield of_class(cls).to_markdown()
    for method in (each for each in node.body if isinstance(each, ast.FunctionDef)):
        docstring = ast.get_docstring(method)
        if method.name == "__init__" or (docstring and not re.fullmatch(r"_\w*[^_]", method.name)):
            yield f"### `{node.name}.{method.name}`"
            yield _code(_signature(method))
            yield parse(docstring or "").to_markdown()


def _signature(node: ast.FunctionDef) -> str:
    marks = [ast.unparse(each).rpartition(".")[2] for each in node.decorator_list]
    marks = [mark.removeprefix("cached_") for mark in marks]
    shown = [f"@{m}\n" for m in marks if m in ("abstractmethod", "classmethod", "property")]
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    line = f"def {node.name}({ast.unparse(node.args)}){returns}: ..."
    if len(line) > _LINE:
        arguments = re.split(r", (?=\*|\w+: )", ast.unparse(node.args))
        line = (
            f"def {node.name}(\n" + "".join(f"    {a},\n" for a in arguments) + f"){returns}: ..."
        )
    return "".join(shown) + line


def _code(text: str) -> str:
    return f"```python\n{text}\n```"
