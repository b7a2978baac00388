"""The page of config fields."""

import inspect
import runpy
from collections.abc import Iterator, Mapping
from typing import Any

from alignment import Names, Window
from experiments.config import builtin_configs, read_config, resolve
from experiments.datasets import corpora, tasks
from experiments.registry import Kind, defaults_of, flatten
from experiments.systems import blocks
from experiments.systems.alignment.components import METHOD
from experiments.systems.spatial.components import ENCODER, ENV, LEARNER, MODEL
from experiments.tools.reference.docstrings import describe_fields, of_class, table
from spatial import Reading
from spatial.learning.moves import MoveLearner

_INTRODUCTION = """# Config fields

Set a field with `--config.FIELD=VALUE`, or in a config file. A field such as `model.name` chooses a
component, and that component's own fields then join its section. The defaults below are the
components' own. A [built-in config](#built-in-configs) changes some of them, and an aligner's also
follow its data set. A run's `config.json` has every value that it used.

[Runs](../runs.md#fields-that-every-config-has) lists the fields that every config has."""
_PARTS: Mapping[str, list[Kind[Any] | tuple[str, type]]] = {
    "The spatial system": [
        ("data", tasks.TaskSource),
        tasks.DATASET,
        ("text", Reading),
        *(ENCODER, ENV, MODEL, LEARNER),
    ],
    "The blocks system": [("data", blocks.MoveSource), blocks.MOVER, ("train", MoveLearner)],
    "The alignment system": [
        *(("data", corpora.CorpusSource), ("data", corpora.CorpusFiles), corpora.DATASET),
        *(("window", Window), ("names", Names), METHOD),
    ],
}


def write_page() -> str:
    """Returns the page. Raises `KeyError` on a field that its class's docstring leaves out."""
    parts = [_INTRODUCTION]
    for title, own in _PARTS.items():
        parts.append(f"## {title}")
        for part in own:
            parts += _kind(part) if isinstance(part, Kind) else _component(f"`{part[0]}`", *part)
    return "\n\n".join([*parts, "## Built-in configs", *_configs()]) + "\n"


def _kind(kind: Kind[Any]) -> Iterator[str]:
    for name, cls in kind.builtin.items():
        yield from _component(f"`{kind.field}={name}`", kind.field.partition(".")[0], cls)


def _component(heading: str, section: str, cls: type) -> Iterator[str]:
    yield f"### {heading}"
    yield of_class(cls).prose.partition("\n\n")[0]
    meanings = describe_fields(cls)
    rows = [
        [f"`{field}`", _code(default), meanings[field.partition(".")[2]]]
        for field, default in defaults_of(cls, section).items()
    ]
    if rows:
        yield table([["Field", "Default", "Meaning"], *rows])


def _configs() -> Iterator[str]:
    for name, path in builtin_configs().items():
        fields = read_config(name)
        choices = {k: v for k, v in fields.items() if k.endswith((".name", ".method", ".encoder"))}
        usual = flatten(resolve({"system": fields["system"], **choices}))
        usual |= defaults_of(Window, "window") | defaults_of(Names, "names")  # Not the method's.
        resolved = sorted(flatten(resolve(fields)).items())
        own = [f"`{k}={v}`" for k, v in resolved if k in choices or usual[k] != v]
        yield f"### `{name}`"
        yield inspect.cleandoc(runpy.run_path(str(path))["__doc__"]).partition("\n\n")[0]
        yield f"It sets `system={fields['system']}`, {', '.join(own)}."


def _code(value: object) -> str:
    return "" if value in ("", ()) else f"`{value}`"
