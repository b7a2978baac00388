"""An agent as files that predict without groundlab.

A model may use a map's size in Python, so only the size of the batch is symbolic. The model is
exported at a few sizes of map and text, and a task is padded to the smallest that it fits.
"""

import contextlib
import importlib.metadata
import importlib.resources
import json
import logging
import string
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from experiments.imports import import_extra
from experiments.systems.base import Trained
from experiments.systems.spatial import analysis
from experiments.systems.weights import named_arrays
from spatial import Agent, Observation, Prediction, Reading, Task
from spatial.data.batching import exported_fields
from spatial.data.tasks import LONGEST_SIDE
from spatial.models.base import apply_model
from spatial.platforms import EXPORT_PLATFORMS

_LOG = logging.getLogger(__name__)
_STANDALONE = "experiments.systems.spatial.standalone"
_SIZES = ((0, 64), (32, 256), (LONGEST_SIDE, 2048))  # The least side of the map, and the words.
_TOLERANCE = 1e-3

# The modules of `spatial` that predict.py imports, and the packages that all of those import.
_COPY = "groundlab_spatial"  # A stranger may have another `spatial`.
_MODULES = """errors.py prediction.py envs/processes.py envs/world.py
    data/batching.py data/encoding.py data/files.py data/tasks.py
    text/encoders.py text/numbers.py text/tokens.py text/vocabulary.py""".split()
_REQUIRED = "chardet>=7.8 chex flatbuffers jaxtyping msgspec rapidfuzz regex safetensors".split()


class _Size(NamedTuple):
    height: int
    width: int
    words: int


class _UnexportableError(Exception):
    """No predictor would give the run's answers."""


class _PaddingError(Exception):
    """The model reads the padding."""


def export(trained: Trained) -> dict[str, bytes]:
    """Returns the predictor's files, by name, or none if it would not give the run's answers."""
    import_extra("flatbuffers", "export")
    agent, example = analysis.restore(trained), Task.from_record(trained.assets["example"])
    try:
        with jax.default_matmul_precision("highest"), _without_source_paths():
            encoder = _encoder_files(agent, example)
            programs, pads_maps = _programs(agent, example)
    except _UnexportableError as error:
        _LOG.warning("%s", error)
        return {}

    names = {size: f"predictor-{'x'.join(map(str, size))}.jaxexport" for size in programs}
    settings = {
        "programs": {name: size for size, name in names.items()},
        "pads_maps": pads_maps,
        "sees_goal": agent.model.sees_goal,
        "has_encoder": bool(encoder),
        "naming_tokens": agent.naming_tokens(),
    }
    height, width, words = max(programs)
    limits = (
        f"maps of {'up to' if pads_maps else 'exactly'} {height}x{width}, and up to {words} words"
    )
    _LOG.info("The predictor takes %s.", limits)
    requirements = _requirements(agent.vocabulary.reading)
    readme = string.Template(_read_source(_STANDALONE, "README.md").decode()).substitute(
        example=json.dumps(example.to_record()),
        limits=limits,
    )
    return {
        "README.md": readme.encode(),
        "predict.py": _read_source(_STANDALONE, "predict.py"),
        "predictor.json": json.dumps(settings).encode(),
        **{names[size]: bytes(program.serialize()) for size, program in programs.items()},
        **encoder,
        "requirements.txt": requirements + encoder.get("requirements.txt", b""),
        **{f"library/{_COPY}/{name}": _read_source("spatial", name) for name in _MODULES},
    }


def _requirements(reading: Reading) -> bytes:
    """Pins what decides the answers: JAX reads the programs, and simplemma has the dictionary."""
    pinned = ["jax", *["simplemma"] * (reading.respell or reading.lemmatize)]
    lines = [f"{name}=={importlib.metadata.version(name)}" for name in pinned]
    return "".join(f"{line}\n" for line in (*lines, *_REQUIRED)).encode()


def _read_source(package: str, name: str) -> bytes:
    """Returns a file of one of our packages, with its imports turned to the copy of `spatial`."""
    source = importlib.resources.files(package).joinpath(name).read_text(encoding="utf-8")
    return source.replace("from spatial.", f"from {_COPY}.").encode()


def _programs(agent: Agent, example: Task) -> tuple[dict[_Size, jax.export.Exported], bool]:
    """Returns ever larger programs, and whether a map may be padded to fit one.

    Where the map cannot grow, as a baseline's cannot, the text still does.
    """
    (expected,), programs, pads_maps = agent.predict([example]), {}, True
    reached = _Size._make([*map(max, agent.vocabulary.map_shape, example.shape), 0])
    least = len(agent.vocabulary.read(example.instruction))
    for side, words in _SIZES:
        longer = reached._replace(words=max(words, least))
        for size in dict.fromkeys([_Size(*map(max, longer, (side, side, 0))), longer]):
            try:
                programs[size], reached = _checked_program(agent, example, size, expected), size
                break
            except _PaddingError:
                cause = "its answer changes when the map or the instruction is padded"
                pads_maps &= size == longer
            except Exception as error:  # A user's model can raise anything.
                cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        if not programs:
            raise _UnexportableError(f"{type(agent.model).__name__} cannot be exported ({cause}).")
    return programs, pads_maps


def _checked_program(
    agent: Agent, example: Task, size: _Size, expected: Prediction
) -> jax.export.Exported:
    """Returns the model at `size`, if it gives `example` the answer that the run gives it."""
    padded = agent.observe([example.padded(size.height, size.width)])
    weights, seen = named_arrays(agent.params), exported_fields(padded, size.words)
    program = _lower(agent, weights, seen)
    run_once = jax.jit(program.call, compiler_options={"xla_backend_optimization_level": 0})
    maps, is_open = jax.device_get(run_once(weights, seen)), ~example.walls
    first, names = {name: batch[0] for name, batch in maps.items()}, [*maps]
    actual = Prediction.from_maps(example, **first, stages=agent.vocabulary.stages)
    if len(top := expected.top_goals(2)) == 2 and top[0][1] - top[1][1] < _TOLERANCE:
        names.remove("values")  # Rounding decides which of two equally likely goals it plans for.
    for name in names:
        ours, theirs = (getattr(each, name)[is_open] for each in (actual, expected))
        if not np.allclose(ours, theirs, _TOLERANCE, _TOLERANCE):
            raise _PaddingError
    return program


def _lower(agent: Agent, weights: dict[str, Any], seen: dict[str, Any]) -> jax.export.Exported:
    """Exports `(weights, observations) -> maps` on plain dictionaries, for a batch of any size."""
    structure = jax.tree.structure(agent.params)

    def predict_one(arrays: dict[str, Any], one: dict[str, Any]) -> dict[str, Any]:
        params = jax.tree.unflatten(structure, [arrays[name] for name in weights])
        batch = Observation(scene=jnp.zeros(1, jnp.int32), **{k: x[None] for k, x in one.items()})
        values, belief = apply_model(agent.model, params, batch, method="predict")
        return {"values": values[0]} | ({} if belief is None else {"belief": belief[0]})

    predict = jax.jit(jax.vmap(predict_one, in_axes=(None, 0)))
    specs = jax.export.symbolic_args_specs((weights, seen), (None, "batch, ..."))
    return jax.export.export(predict, platforms=EXPORT_PLATFORMS)(*specs)


def _encoder_files(agent: Agent, example: Task) -> dict[str, bytes]:
    """Returns what the encoder exports, or else a table of its vectors for the known words."""
    encoder, known = agent.encoder, agent.vocabulary.words
    if encoder is None or agent.observe([example]).word_vectors is None:
        return {}
    if hasattr(encoder, "export"):
        return encoder.export()
    words = agent.vocabulary.read(example.instruction) + list(known[:2])
    together, *alone = encoder.encode_words([words, *([word] for word in words)])
    if not np.allclose(together, np.concatenate(alone), _TOLERANCE, _TOLERANCE):
        raise _UnexportableError(
            f"{type(encoder).__name__} reads words in context, so a table of vectors cannot stand "
            "in for it. Give it an `export` method."
        )
    _LOG.warning(
        "%s has no `export` method, so the predictor refuses words that training lacked.",
        type(encoder).__name__,
    )
    vectors = np.concatenate(encoder.encode_words([[word] for word in known]), dtype=np.float32)
    table = import_extra("safetensors.numpy", "export").save({"vectors": vectors})
    return {"encoder.py": _read_source(_STANDALONE, "encoder.py"), "encoder.safetensors": table}


@contextlib.contextmanager
def _without_source_paths() -> Iterator[None]:
    """Or a program would name this machine's folders, in the location of every operation."""
    option = "jax_traceback_in_locations_limit"
    before = getattr(jax.config, option)
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)
