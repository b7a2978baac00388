"""What every method offers, and a fitted method."""

import abc
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
from jaxtyping import PRNGKeyArray

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, attribute_names, clock
from alignment.errors import require
from alignment.preprocess.candidates import Window
from alignment.preprocess.names import Names
from alignment.preprocess.scenes import Scene, build_scenes, distinct_events
from alignment.preprocess.vocabulary import Vocabulary

Weights = Mapping[str, Any]  # What each finished stage has learned: arrays, in nested dictionaries.

_LOG = logging.getLogger(__name__)


class Method(Protocol):
    """A frozen dataclass of settings, and a way to align. It is fitted in stages, without labels.

    A subclass writes `align` and, if it learns, `stages` and `fit_stage`. It may also have a
    `window` and `names` that suit it, and whatever the three protocols below ask for.
    """

    @property
    def stages(self) -> tuple[str, ...]:
        """The names of the stages, in order."""
        return ()

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""

    def stage_settings(self, stage: str) -> tuple[Any, ...]:
        """Returns every setting that `stage` depends on. A sweep's trials share it if all agree."""
        return tuple(vars(self).values())

    def fit_stage(
        self,
        stage: str,
        key: PRNGKeyArray,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        weights: Weights,
    ) -> tuple[Any, dict[str, float]]:
        """Returns what `stage` learns after those in `weights`, and figures to log."""
        raise ValueError(f"{type(self).__name__} has no fit_stage for the stage {stage!r}.")

    @abc.abstractmethod
    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Aligns each scene. The first stage, if any, must be finished."""


@runtime_checkable
class Explains(Protocol):
    """A method that can put names to what it has learned."""

    def explain(self, aligner: "Aligner") -> dict[str, Any]:
        """Returns numbers, matrices and text, in nested dictionaries."""


class TrellisTable(NamedTuple):
    """A scene's trellis. A cell has its `score`, `attribute` and `path`: best, other or empty."""

    rows: list[tuple[Event | None, list[dict[str, Any]]]]
    splits: list[float]  # The score of a split before each word but the first.


@runtime_checkable
class ShowsTrellis(Protocol):
    """A method whose trellises a page can show, under a `legend`."""

    @property
    def legend(self) -> str:
        """What a cell means."""

    def tabulate(self, aligner: "Aligner", scenes: Sequence[Scene]) -> list[TrellisTable | None]:
        """Returns the trellis of each scene that has anything to show."""


@runtime_checkable
class UsesTools(Protocol):
    """A method that depends on what is installed, such as a parser."""

    def pinned(self) -> dict[str, Any]:
        """Returns the settings that name what it finds here, so that a run goes on with those."""

    def assets(self) -> dict[str, Any]:
        """Returns JSON values that give meaning to its weights where the tools are absent."""


def attribute_field(default: Any) -> Any:
    """Declares a setting that names an attribute, which a config may spell as its file does."""
    return dataclasses.field(default=default, metadata={"attribute": True})


def attribute_settings(method: Method | type[Method]) -> list[str]:
    """Returns the names of the settings that `attribute_field` declares."""
    fields = getattr(method, "__dataclass_fields__", {})
    return [name for name, field in fields.items() if field.metadata.get("attribute")]


@dataclasses.dataclass(frozen=True)
class Aligner:
    """A method with what it has learned. It aligns any corpus, even one with new names."""

    method: Method
    window: Window
    names: Names
    vocabulary: Vocabulary
    weights: Weights
    assets: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Of `UsesTools`.

    def explain(self) -> dict[str, Any]:
        """Returns what the method says that it has learned, if it says."""
        return self.method.explain(self) if isinstance(self.method, Explains) else {}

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
        if not self.weights:
            _notice_missing_attributes(self.method, scenes)
        stage = self.method.stages[len(self.weights)]
        key = jax.random.fold_in(jax.random.key(seed), len(self.weights))
        scenes = [scenes[index] for index in _in_time(scenes)]
        learned, figures = self.method.fit_stage(stage, key, scenes, self.vocabulary, self.weights)
        weights = {**self.weights, stage: jax.device_get(learned)}
        return dataclasses.replace(self, weights=weights), figures


def _notice_missing_attributes(method: Method, scenes: Sequence[Scene]) -> None:
    logged = attribute_names(distinct_events(scenes))
    for setting in attribute_settings(method):
        if logged and (name := getattr(method, setting)) not in logged:
            message = "No event has the attribute %r. Set the model's %s to one of these: %s."
            _LOG.warning(message, name, setting, ", ".join(logged))


def _in_time(scenes: Sequence[Scene]) -> list[int]:
    """Returns an order that does not depend on that of the file's rows."""
    keys = [(*clock(u), u.start, u.end, u.text) for u in (scene.utterance for scene in scenes)]
    return sorted(range(len(scenes)), key=keys.__getitem__)


def default_window(method: Method | type[Method]) -> Window:
    """Returns the `window` that suits `method`, if it has one, or else the plain one."""
    return getattr(method, "window", Window())


def default_names(method: Method | type[Method]) -> Names:
    """Returns the same for `names`."""
    return getattr(method, "names", Names())


def fit(
    method: Method,
    corpus: Corpus,
    window: Window | None = None,
    names: Names | None = None,
    seed: int = 0,
    given: Iterable[Alignment] = (),
    labels: Iterable[Alignment] = (),
) -> Aligner:
    """Fits `method` from the corpus's timestamps and names.

    Args:
        method: Such as `Joint()`.
        corpus: The utterances and the events.
        window: Which events are an utterance's candidates. The default is the method's own.
        names: Which attributes hold names. The default is the method's own.
        seed: Of every random draw.
        given: Utterance-level alignments to start from, for some or all of the utterances.
        labels: Of a few utterances, for a method that has `learns_from_labels`.
    """
    window, names = window or default_window(method), names or default_names(method)
    for settings in (method, window, names):
        settings.validate()
    scenes = build_scenes(corpus, window, names, given, labels)
    require(
        getattr(method, "learns_from_labels", False) or all(s.label is None for s in scenes),
        f"{type(method).__name__} cannot learn from labels. Use Joint.",
    )
    assets = method.assets() if isinstance(method, UsesTools) else {}
    aligner = Aligner(method, window, names, Vocabulary.from_corpus(corpus, names), {}, assets)
    for _ in method.stages:
        aligner, _figures = aligner.fit_next(scenes, seed)
    return aligner
