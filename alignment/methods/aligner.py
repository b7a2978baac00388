"""What every method offers, and a fitted method."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import jax
from jaxtyping import PRNGKeyArray

from alignment.corpus.records import Alignment, Corpus, clock
from alignment.preprocess.candidates import Window
from alignment.preprocess.scenes import Names, Scene, build_scenes
from alignment.preprocess.vocabulary import Vocabulary

Weights = Mapping[str, Any]  # What each finished stage has learned: arrays, in nested dictionaries.


class Method(Protocol):
    """The settings of a way to align. It is fitted in stages, on scenes, which hold no labels."""

    @property
    def stages(self) -> tuple[str, ...]:
        """The names of the stages, in order."""

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""

    def stage_settings(self, stage: str) -> tuple[Any, ...]:
        """Returns every setting that what `stage` learns depends on, through earlier stages too."""

    def fit_stage(
        self,
        stage: str,
        key: PRNGKeyArray,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        weights: Weights,
    ) -> tuple[Any, dict[str, float]]:
        """Returns what `stage` learns after those in `weights`, and figures to log."""

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Aligns each scene. The first stage, if any, must be finished."""


@dataclasses.dataclass(frozen=True)
class Aligner:
    """A method with what it has learned. It aligns any corpus, even one with new names."""

    method: Method
    window: Window
    names: Names
    vocabulary: Vocabulary
    weights: Weights

    def align(self, corpus: Corpus, given: Iterable[Alignment] = ()) -> list[Alignment]:
        """Returns an alignment for each utterance, in order. `given` is as for `fit`."""
        return self.align_scenes(build_scenes(corpus, self.window, self.names, given))

    def align_scenes(self, scenes: Sequence[Scene]) -> list[Alignment]:
        """Returns an alignment for each scene."""
        order = _in_time(scenes)
        found = self.method.align([scenes[i] for i in order], self.vocabulary, self.weights)
        return [alignment for _, alignment in sorted(zip(order, found, strict=True))]

    def fit_next(self, scenes: Sequence[Scene], seed: int) -> tuple["Aligner", dict[str, float]]:
        """Returns this aligner with one more stage finished, and that stage's figures."""
        stage = self.method.stages[len(self.weights)]
        key = jax.random.fold_in(jax.random.key(seed), len(self.weights))
        scenes = [scenes[index] for index in _in_time(scenes)]
        learned, figures = self.method.fit_stage(stage, key, scenes, self.vocabulary, self.weights)
        weights = {**self.weights, stage: jax.device_get(learned)}
        return dataclasses.replace(self, weights=weights), figures


def _in_time(scenes: Sequence[Scene]) -> list[int]:
    """Returns an order that does not depend on that of the file's rows."""
    keys = [(*clock(u), u.start, u.end, u.text) for u in (scene.utterance for scene in scenes)]
    return sorted(range(len(scenes)), key=keys.__getitem__)


def usual_window(method: Method | type[Method]) -> Window:
    """Returns the `window` that suits `method`, if it has one, or else the plain one."""
    return getattr(method, "window", Window())


def usual_names(method: Method | type[Method]) -> Names:
    """Returns the same for `names`."""
    return getattr(method, "names", Names())


def fit(
    method: Method,
    corpus: Corpus,
    window: Window | None = None,
    names: Names | None = None,
    seed: int = 0,
    given: Iterable[Alignment] = (),
) -> Aligner:
    """Fits `method` from the corpus's timestamps.

    Args:
        method: Such as `Joint()`.
        corpus: The utterances and the events.
        window: Which events are an utterance's candidates. The default is the method's own.
        names: Which attributes hold names. The default is the method's own.
        seed: Of every random draw.
        given: Utterance-level alignments to start from, for some or all of the utterances.
    """
    window, names = window or usual_window(method), names or usual_names(method)
    for settings in (method, window, names):
        settings.validate()
    scenes = build_scenes(corpus, window, names, given)
    aligner = Aligner(method, window, names, Vocabulary.from_corpus(corpus, names), weights={})
    for _ in method.stages:
        aligner, _figures = aligner.fit_next(scenes, seed)
    return aligner
