"""The whole method: a prior, affinities and splitpoints, joined by a trellis (Eq. 2)."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from alignment.corpus.records import Alignment
from alignment.errors import require, require_range
from alignment.methods.aligner import Aligner, TrellisTable, Weights
from alignment.methods.multires import splitpoints
from alignment.methods.multires.affinity import Affinities, affinities, fit_affinities
from alignment.methods.multires.fragments import best_segmentations, trim
from alignment.methods.multires.parsing import INSTALL_PARSER, load_parser, resolve_parser
from alignment.methods.multires.prior import Prior
from alignment.methods.multires.splitpoints import Features
from alignment.preprocess.scenes import Scene
from alignment.preprocess.vocabulary import Vocabulary

_LOG = logging.getLogger(__name__)
_SPLITPOINTS = ("all", "general", "uniform")


class Decoded(NamedTuple):
    """One utterance's trellis, and what came of it."""

    scene: Scene  # With the prior's events only.
    affinities: Affinities
    splits: Float[np.ndarray, " T-1"]
    paths: Int[np.ndarray, "k T"]
    links: Bool[np.ndarray, "T E"]

    def tabulate(self, aligner: Aligner) -> TrellisTable:
        """Returns the affinities, with the paths through them."""
        values = map(":".join, aligner.vocabulary.values)
        sources = ["", *values, *reversed(aligner.names.attributes)]

        def cell(word: int, event: int) -> dict[str, Any]:
            taken = self.paths[:, word] == event
            return {
                "score": float(self.affinities.scores[word, event]),
                "attribute": sources[self.affinities.sources[word, event]],
                "path": "best" if taken[0] else "other" if taken.any() else "",
            }

        words, events = range(len(self.scene.words)), enumerate(self.scene.events)
        return TrellisTable(
            [(event, [cell(word, at) for word in words]) for at, event in events],
            self.splits.tolist(),
        )


@dataclasses.dataclass(frozen=True)
class Multires(Prior):
    """Koncel-Kedziorski, Hajishirzi and Farhadi's aligner. It has `Prior`'s settings too.

    A potential is `exp(scale * score)` of an SVM's signed score, so its inverse negates the score.

    Attributes:
        affinity: If false, that potential is uniform: an ablation.
        affinity_cost: The attribute:value SVMs' C.
        affinity_scale: Of the affinities, which are from -1 to 1.
        splitpoints: `all` uses all of Table 1. `general` leaves out the two features that define
            the proxy labels, so that the SVM must generalize. `uniform` is an ablation.
        split_cost: The splitpoint SVM's C.
        split_scale: Of its scores.
        parser: A spaCy pipeline's name or folder, `none`, or `auto` for the default if installed.
        paths: How many diverse paths give the fragments.
        diversity: What a path pays for each node that an earlier one used.
        fragment_affinity: An event is dropped unless its words have this mean affinity.
        clause_affinity: A clause leaves a fragment unless one of its words has this affinity.
    """

    affinity: bool = True
    affinity_cost: float = 0.1
    affinity_scale: float = 4.0
    splitpoints: str = "all"
    split_cost: float = 1.0
    split_scale: float = 0.5
    parser: str = "auto"
    paths: int = 2
    diversity: float = 0.1
    fragment_affinity: float = 0.06
    clause_affinity: float = 0.2

    legend: ClassVar[str] = (
        "a word's affinity to an event and the attribute that it comes from. "
        "Solid cells are the best path, and dashed ones the other paths."
    )

    @property
    def stages(self) -> tuple[str, ...]:
        wanted = {
            "prior": True,
            "affinity": self.affinity,
            "splitpoints": self.splitpoints != "uniform",
        }
        return tuple(stage for stage, is_wanted in wanted.items() if is_wanted)

    @property
    def features_off(self) -> tuple[str, ...]:
        """The kinds of splitpoint feature that are missing for want of a parser."""
        lacks_parser = "splitpoints" in self.stages and resolve_parser(self.parser) == "none"
        return splitpoints.PARSER_FEATURES if lacks_parser else ()

    def validate(self) -> None:
        super().validate()
        require(
            self.splitpoints in _SPLITPOINTS,
            f"splitpoints is {self.splitpoints!r}. Choose one of: {', '.join(_SPLITPOINTS)}.",
        )
        require_range(self, 1e-6, 1e6, "affinity_cost", "split_cost")
        require_range(self, 0, None, "affinity_scale", "split_scale", "diversity")
        require_range(self, 1, 100, "paths")
        require_range(self, -1, 1, "fragment_affinity", "clause_affinity")

    def stage_settings(self, stage: str) -> tuple[Any, ...]:
        prior = super().stage_settings("prior")
        macro_events = (*prior, self.lag_scale, self.max_events, self.threshold)
        affinity = (*macro_events, self.affinity and self.affinity_cost)
        splits = (*affinity, self.splitpoints, self.split_cost, self.parser)
        return {"prior": prior, "affinity": affinity, "splitpoints": splits}[stage]

    def fit_stage(
        self,
        stage: str,
        key: PRNGKeyArray,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        weights: Weights,
    ) -> tuple[Any, dict[str, float]]:
        """Fits the prior, or else the affinities or the splitpoints from the prior's alignments."""
        if stage == "prior":
            return super().fit_stage(stage, key, scenes, vocabulary, weights)
        chosen = [scene for scene, _ in self.macro_events(scenes, vocabulary, weights)]
        aligned = [scene for scene in chosen if not scene.is_empty]
        if stage == "affinity":
            return fit_affinities(chosen, vocabulary, self.affinity_cost), {"aligned": len(aligned)}
        return self._fit_splitpoints(aligned, vocabulary, weights)

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Returns each scene's fragments. It keeps only the events that take part in one."""
        results = self.decode(scenes, vocabulary, weights)
        return [
            result.scene.alignment(result.links) if result else Alignment(scene.utterance.id)
            for scene, result in zip(scenes, results, strict=True)
        ]

    def decode(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Decoded | None]:
        """Decodes each scene that has a macro-event. An unfitted stage's potential is uniform."""
        everything = self.macro_events(scenes, vocabulary, weights)
        macros = [macro for macro in everything if not macro.scene.is_empty]
        aligned = [macro.scene for macro in macros]
        by_scene = [self._affinities(scene, vocabulary, weights) for scene in aligned]
        splits = self._splits(aligned, by_scene, weights)
        paths = best_segmentations(
            [np.log(macro.confidence) for macro in macros],
            [self.affinity_scale * scores for scores, _ in by_scene],
            [self.split_scale * split for split in splits],
            self.paths,
            self.diversity,
        )

        least = (self.fragment_affinity, self.clause_affinity) if "affinity" in weights else (0, 0)
        results = []
        for scene, affinity, split, taken in zip(aligned, by_scene, splits, paths, strict=True):
            on_path = (taken[..., None] == np.arange(len(scene.events))).any(axis=0)
            links = trim(on_path, affinity.scores, split > 0, *least)
            if scene.given:  # A known event stays, however weak its words.
                links = np.where(links.any(axis=0), links, on_path)
            results.append(Decoded(scene, affinity, split, taken, links))
        remaining = iter(results)
        return [None if macro.scene.is_empty else next(remaining) for macro in everything]

    def pinned(self) -> dict[str, Any]:
        return {"parser": resolve_parser(self.parser)}

    def assets(self) -> dict[str, Any]:
        parser = load_parser(self.parser) if "splitpoints" in self.stages else None
        found = {"off": self.features_off, "relations": parser.relations if parser else ()}
        return {"features": self.pinned() | found}

    def explain(self, aligner: Aligner) -> dict[str, Any]:
        """Adds the words with most affinity to each value, and the splitpoint SVM's weights."""
        learned, weights = super().explain(aligner), aligner.weights
        if "affinity" in weights:
            learned["top_words"] = aligner.vocabulary.top_words(weights["affinity"].T)
        if "splitpoints" in weights:
            relations = aligner.assets["features"]["relations"]
            learned["splitpoints"] = splitpoints.name_weights(weights["splitpoints"], relations)
        return learned

    def tabulate(self, aligner: Aligner, scenes: Sequence[Scene]) -> list[TrellisTable | None]:
        decoded = self.decode(scenes, aligner.vocabulary, aligner.weights)
        return [result.tabulate(aligner) if result else None for result in decoded]

    def _affinities(self, scene: Scene, vocabulary: Vocabulary, weights: Weights) -> Affinities:
        if "affinity" in weights:
            return affinities(scene, vocabulary, weights["affinity"])
        shape = (len(scene.words), len(scene.events))
        return Affinities(np.zeros(shape), np.zeros(shape, int))

    def _splits(
        self, scenes: Sequence[Scene], affinity: Sequence[Affinities], weights: Weights
    ) -> list[np.ndarray]:
        if "splitpoints" not in weights:
            return [np.zeros(len(scene.words) - 1) for scene in scenes]
        learned = weights["splitpoints"]
        features = self._features(scenes, affinity)
        return [splitpoints.split_scores(by_kind, learned) for by_kind in features]

    def _features(self, scenes: Sequence[Scene], affinity: Sequence[Affinities]) -> list[Features]:
        features = [
            splitpoints.text_features(scene) | splitpoints.affinity_features(scores)
            for scene, (scores, _) in zip(scenes, affinity, strict=True)
        ]
        if parser := load_parser(self.parser):
            for by_kind, parse in zip(features, parser.parse(scenes), strict=True):
                by_kind.update(splitpoints.syntax_features(parse, len(parser.relations)))
        return features

    def _fit_splitpoints(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> tuple[Any, dict[str, float]]:
        if self.features_off:
            _LOG.warning(
                "There is no parser, so these splitpoint features are off: %s. To have them: %s",
                ", ".join(self.features_off),
                INSTALL_PARSER,
            )
        if not (scenes := [scene for scene in scenes if len(scene.words) > 1]):
            return {"bias": np.zeros(1, np.float32)}, {}
        features = self._features(
            scenes, [self._affinities(s, vocabulary, weights) for s in scenes]
        )
        left_out = splitpoints.PROXY_FEATURES if self.splitpoints == "general" else ()
        kinds = [kind for kind in features[0] if kind not in left_out]
        learned = splitpoints.fit_splitpoints(features, kinds, self.split_cost)
        agrees = [
            (splitpoints.split_scores(by_kind, learned) > 0) == splitpoints.proxy_labels(by_kind)
            for by_kind in features
        ]
        return learned, {"proxy_accuracy": float(np.concatenate(agrees).mean())}
