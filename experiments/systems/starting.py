"""What a model that reads words takes from the run that `init.run` names."""

import dataclasses
import logging
from collections.abc import Collection, Mapping
from typing import Any

import jax
from flax import traverse_util
from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.registry import build, defaults_of, flatten
from experiments.systems.base import Trained
from spatial import Reading, Vocabulary

_LOG = logging.getLogger(__name__)


def known_vocabulary(start: Trained, config: ConfigDict) -> Vocabulary:
    """Returns the words and objects of `start`, which keep their ids, read as `config` says."""
    changed = _changes(start.config, config, ("text.",), but=defaults_of(Reading, "text"))
    if changed and "learned" not in (start.config.text.encoder, config.text.encoder):
        raise UsageError(
            f"init.run has {changed}, so its weights would misread these word vectors. "
            "Use its encoder's settings, or text.encoder=learned."
        )
    known = Vocabulary.from_record(start.assets["vocabulary"])
    reading = build(Reading, config, "text")
    return dataclasses.replace(known, reading=reading, pairs=known.pairs if reading.respell else {})


class WarmStart:
    """The weights of another run that match a model's by path and shape.

    Attributes:
        weights: Those that match, by path.
    """

    def __init__(self, start: Trained, config: ConfigDict, known: Vocabulary, shapes: Any) -> None:
        """Takes the model's `shapes` at the size of `known`, so that new words change none."""
        self._known, self._step = known, start.step
        self._theirs, self._ours = _by_path(start.weights), _by_path(shapes)
        self._changed = _changes(start.config, config, ("model.", "text."))
        self.weights = {
            path: array
            for path, array in self._theirs.items()
            if path in self._ours and self._ours[path].shape == array.shape
        }
        if not self.weights:
            raise UsageError(
                "No parameter of init.run has the path and the shape of one of this model's. "
                f"Use its {self._changed or 'version of the code'}, or leave init.run out."
            )

    def announce(self, vocabulary: Vocabulary) -> None:
        """Logs what is loaded into a model of `vocabulary`, and what is not."""
        known, loaded = self._known, self.weights
        words, objects = len(known.words), len(known.objects)
        if (vocabulary.words[:words], vocabulary.objects[:objects]) != (known.words, known.objects):
            raise UsageError(
                "init.run has other words or objects than when this run began. Use a new workdir."
            )
        details = {
            "It was trained with": self._changed,
            "Not loaded, so fresh": _listed(self._ours, but=loaded),
            "Unused": _listed(self._theirs, but=loaded),
        }
        _LOG.log(
            logging.INFO
            if len(loaded) == len(self._ours) == len(self._theirs)
            else logging.WARNING,
            "Loaded %d of %d parameter arrays from step %d of init.run, and added fresh entries "
            "for %d new words and %d new objects.%s",
            len(loaded),
            len(self._ours),
            self._step,
            len(vocabulary.words) - words,
            len(vocabulary.objects) - objects,
            "".join(f"\n  {label}: {text}." for label, text in details.items() if text),
        )


def first_state(
    learner: Any, model: Any, key: jax.Array, data: Any, weights: Any = None, other_kinds: int = 0
) -> Any:
    """Returns `learner.init`'s state, with any `WarmStart.weights` in place of fresh ones.

    New words and objects keep their fresh entries. They come last along an axis, but for the
    `other_kinds` that end a last axis of objects.
    """
    fresh = learner.init(model, key, data, None)
    if weights is None:
        return fresh

    def load(path: tuple[Any, ...], new: jax.Array) -> jax.Array:
        if (old := weights.get(_name(path))) is None:
            return new
        if other_kinds and old.shape[-1:] != new.shape[-1:]:
            new = new.at[*map(slice, old.shape[:-1]), -other_kinds:].set(old[..., -other_kinds:])
            old = old[..., :-other_kinds]
        return new.at[*map(slice, old.shape)].set(old)

    start = traverse_util.path_aware_map(load, fresh.network.variables)
    return learner.init(model, key, data, start if fresh.network.collections else start["params"])


def _by_path(tree: Any) -> dict[str, Any]:
    return {_name(path): array for path, array in traverse_util.flatten_dict(tree).items()}


def _name(path: tuple[str, ...]) -> str:
    """A parameter has one name, whether or not its model has other collections."""
    return "/".join(path).removeprefix("params/")


def _listed(arrays: Mapping[str, Any], but: Collection[str]) -> str:
    return ", ".join(f"{path} {list(x.shape)}" for path, x in arrays.items() if path not in but)


def _changes(
    theirs: ConfigDict, ours: ConfigDict, sections: tuple[str, ...], but: Collection[str] = ()
) -> str:
    """Lists their value of each field that both have in those sections, where ours is another."""
    own = flatten(ours)
    return ", ".join(
        f"{name}={value}"
        for name, value in flatten(theirs).items()
        if name.startswith(sections) and name not in but and own.get(name, value) != value
    )
