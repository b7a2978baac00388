"""The joint aligner's settings, its EM loop, and the step from posteriors to fragments."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from alignment.corpus.records import Alignment
from alignment.errors import require, require_range
from alignment.inference.batching import add_counts
from alignment.methods.aligner import Aligner, Method, TrellisTable, Weights, attribute_field
from alignment.methods.joint import model
from alignment.methods.joint.commentary import Commentator
from alignment.methods.joint.confidence import (
    fit_coverage,
    is_unnamed,
    stored_confidence,
    with_coverage,
)
from alignment.methods.joint.cooccurrence import Cooccurrence
from alignment.methods.joint.encoding import Packed
from alignment.methods.joint.explanation import (
    describe_lexicon,
    describe_params,
    tabulate_posterior,
)
from alignment.methods.joint.lexicon import Lexicon
from alignment.methods.joint.meaning import Embed, word_affinity
from alignment.methods.joint.sides import find_sided_types, with_both_sides
from alignment.methods.joint.splits import Edges, Splits
from alignment.methods.joint.symbols import Symbols, Text
from alignment.methods.joint.templates import induce_templates
from alignment.methods.joint.translation import word_prior
from alignment.preprocess.candidates import Window
from alignment.preprocess.names import Names
from alignment.preprocess.scenes import Scene
from alignment.preprocess.vocabulary import Vocabulary

PARTS = {
    "words": ("value_words", "mixture"),
    "mentions": ("salience",),
    "lag": ("lag", "type_lag", "previous_lag"),
    "order": ("jump_within", "jump_between"),
    "roles": ("roles",),
    "null_events": ("null_events",),
    "splits": (),
    "copies": (),
    "numbers": (),
    "stems": (),
    "translation": (),
    "sides": (),
}
"""What can be left out, and the parameters that then stay at the prior's mean."""

_NEVER = -30.0


class Posterior(NamedTuple):
    """The probabilities that the HMM gives a scene."""

    probabilities: Float[np.ndarray, "T C"]  # That each word refers to each candidate.
    splits: Float[np.ndarray, " T"]  # That a fragment may begin at each word.


@dataclasses.dataclass(frozen=True)
class Joint(Method):
    """An HMM whose states are the candidates, null events and the background, fitted by EM.

    An utterance's alignment depends on the rest of its period's commentary, so align that together.

    Attributes:
        iterations: Of EM.
        threshold: The least confidence of a fragment. Raise it for precision.
        unnamed: Multiplies the confidence in an event when none of its people is named.
        kind: The attribute that gives an event's type.
        without: Parts to leave out, for ablations: `words`, `mentions`, `lag`, `order`, `roles`,
            `null_events`, `splits`, `copies`, `numbers`, `stems`, `translation` or `sides`.
        template_confidence: The least with which a fragment becomes a template.
        embed: A pretrained encoder, by which words start out near the values that mean the same.
    """

    iterations: int = 14
    threshold: float = 0.25
    unnamed: float = 0.5
    kind: str = attribute_field("type")
    without: tuple[str, ...] = ()
    template_confidence: float = 0.7
    embed: Embed | None = None

    stages: ClassVar[tuple[str, ...]] = ("trellis", "templates")
    learns_from_labels: ClassVar[bool] = True
    window: ClassVar[Window] = Window(before=45.0, after=12.0, max_offset=120.0, by_words=True)
    names: ClassVar[Names] = Names(similarity=0.68, matching="timing")
    legend: ClassVar[str] = (
        "the posterior that a word refers to an event, and which of its names the word is. "
        "Solid cells are each word's likeliest."
    )

    def validate(self) -> None:
        require_range(self, 1, None, "iterations")
        require_range(self, 0.001, 1, "threshold", "template_confidence")
        require_range(self, 0, 1, "unnamed")
        require(
            set(self.without) <= PARTS.keys(),
            f"without is {self.without!r}. Choose some of: {', '.join(PARTS)}.",
        )

    def stage_settings(self, stage: str) -> tuple[Any, ...]:
        later = () if stage == "trellis" else (self.unnamed, self.template_confidence)
        return self.iterations, self.kind, self.without, self.embed, *later

    def fit_stage(
        self,
        stage: str,
        key: PRNGKeyArray,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        weights: Weights,
    ) -> tuple[Any, dict[str, float]]:
        """Fits the trellis, or makes templates of its confident fragments. Neither is random."""
        if stage == "trellis":
            return self._fit_trellis(scenes, vocabulary)
        scenes = _read(scenes, weights)
        confident = self._align(scenes, vocabulary, weights, self.template_confidence)
        types = weights["trellis"]["symbols"]["types"]
        templates = induce_templates(scenes, confident, vocabulary, types)
        return templates._asdict(), {"count": len(templates.uses) - 1}

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Returns each scene's fragments, with their confidences. A labelled one keeps its own."""
        fitted = (
            weights["trellis"].get("calibration") if self.threshold == Joint.threshold else None
        )
        threshold = float(fitted["threshold"]) if fitted else self.threshold
        return self._align(_read(scenes, weights), vocabulary, weights, threshold)

    def decode(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Posterior]:
        """Returns each scene's posterior, whatever its label says."""
        return self._decode(_read(scenes, weights), vocabulary, weights)

    def explain(self, aligner: Aligner) -> dict[str, Any]:
        """Names the parameters, and gives the commonest templates."""
        learned = describe_params(aligner) | describe_lexicon(aligner)
        if "templates" in aligner.weights:
            learned["templates"] = Commentator.from_aligner(aligner).commonest(3)
        return learned

    def tabulate(self, aligner: Aligner, scenes: Sequence[Scene]) -> list[TrellisTable | None]:
        scenes = _read(scenes, aligner.weights)
        pairs = zip(scenes, self._decode(scenes, aligner.vocabulary, aligner.weights), strict=True)
        return [tabulate_posterior(aligner, scene, *posterior) for scene, posterior in pairs]

    def _fit_trellis(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary
    ) -> tuple[Any, dict[str, float]]:
        cooccurrence = Cooccurrence.from_scenes(scenes)
        lexicon = Lexicon.learn(scenes, cooccurrence, vocabulary, self.kind, self.without)
        scenes = (reading := lexicon.read(scenes)).scenes
        symbols = Symbols.learn(scenes, vocabulary, self.kind, least_count=1 if self.embed else 3)
        text = symbols.read(scenes, vocabulary)
        splits = Splits.learn(text, size=len(symbols.words))
        packed = self._pack(scenes, vocabulary, symbols, text, splits)

        roles = scenes[0].name_ids.shape[1]
        prior = model.prior_params(
            len(symbols.words),
            vocabulary.value_count,
            symbols.type_shares,
            roles,
            text.brevity,
            len(lexicon.copied),
        )
        if {"words", "translation"}.isdisjoint(self.without):
            linked = word_prior(cooccurrence, reading, text, symbols.unigram, vocabulary)
            mass = np.log(np.exp(linked) @ symbols.unigram)  # What the links add to each table.
            prior = prior._replace(value_words=linked, mixture=prior.mixture + mass / 2)
        if self.embed and vocabulary.values:
            affinity = word_affinity(self.embed, vocabulary, symbols)
            prior = prior._replace(value_words=prior.value_words + affinity)
        fixed = {name: getattr(prior, name) for part in self.without for name in PARTS[part]}
        if "null_events" in fixed:
            fixed["null_events"] = np.full_like(prior.null_events, _NEVER)

        params, peaks, log_likelihood = prior._replace(**fixed), packed.peaks(), 0.0
        for _ in range(self.iterations):
            counts, peaks = _expect(params, symbols, packed, peaks)
            params = model.m_step(params, counts, prior)._replace(**fixed)
            log_likelihood = float(counts.log_likelihood)
        learned = {
            "symbols": symbols._asdict(),
            "splits": {side: edges._asdict() for side, edges in splits._asdict().items()},
            "tables": params._asdict(),
            "lexicon": lexicon.to_array(),
            "sided": find_sided_types(scenes, vocabulary, self.kind)
            & ("sides" not in self.without),
            "coverage": np.asarray(fit_coverage(peaks), np.float32),
        }
        return learned, {"log_likelihood": log_likelihood / max(text.length, 1)}

    def _decode(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Posterior]:
        """Takes two passes: in the second, each scene knows what the one before was about."""
        learned, scenes = weights["trellis"], [scene._replace(label=None) for scene in scenes]
        symbols = Symbols(**learned["symbols"])
        splits = Splits(**{side: Edges(**edges) for side, edges in learned["splits"].items()})
        packed = self._pack(scenes, vocabulary, symbols, symbols.read(scenes, vocabulary), splits)
        params = jax.device_put(model.Params(**learned["tables"]))
        posteriors: list[jax.Array] = []
        for _ in range(2):
            batches = packed.batches(packed.peaks(posteriors))
            posteriors = [model.posteriors(params, symbols, batch) for batch in batches]
        return [*map(Posterior, packed.unpack(posteriors), packed.splits)]

    def _pack(
        self,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        symbols: Symbols,
        text: Text,
        splits: Splits,
    ) -> Packed:
        learned = "splits" not in self.without
        return Packed(scenes, vocabulary, symbols, text, splits.probabilities(text, learned))

    def _align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights, threshold: float
    ) -> list[Alignment]:
        learned, found = weights["trellis"], []
        posteriors = self._decode(scenes, vocabulary, weights)
        for scene, (posterior, _) in zip(scenes, posteriors, strict=True):
            if scene.label is not None:
                found.append(_as_labelled(scene, scene.label))
                continue
            posterior = with_both_sides(scene, posterior, np.asarray(learned["sided"]), vocabulary)
            if fitted := learned.get("calibration"):
                confidence = stored_confidence(fitted["weights"], scene, posterior)
            else:
                confidence = with_coverage(posterior, float(learned["coverage"]))
                confidence = confidence * np.where(is_unnamed(scene), self.unnamed, 1.0)
            found.append(_fragments(scene, posterior, confidence.clip(0, 1).round(3), threshold))
        return found


def _expect(
    params: model.Params, symbols: Symbols, packed: Packed, peaks: Float[np.ndarray, " slots"]
) -> tuple[model.Counts, Float[np.ndarray, " slots"]]:
    """Runs the E step over the corpus. Returns its counts, and the `peaks` for the next."""
    zeros, posteriors = jax.tree.map(np.zeros_like, params), []
    total = model.Counts(np.zeros((), np.float32), zeros, zeros)
    for batch in packed.batches(peaks):
        counts, posterior = model.e_step(params, symbols, batch)
        total = add_counts(total, counts)
        posteriors.append(posterior)
    return total, packed.peaks(posteriors)


def _read(scenes: Sequence[Scene], weights: Weights) -> list[Scene]:
    return Lexicon.from_array(weights["trellis"]["lexicon"]).read(scenes).scenes


def _as_labelled(scene: Scene, label: Alignment) -> Alignment:
    """A label may write the log's 7 as "7"."""
    ids = {str(event.id): event.id for event in scene.events}
    certain = (
        f._replace(events=tuple(ids.get(str(e), e) for e in f.events), confidence=1.0)
        for f in label.fragments
    )
    return Alignment(scene.utterance.id, tuple(certain))


def _fragments(
    scene: Scene,
    posterior: Float[np.ndarray, "T C"],
    confidence: Float[np.ndarray, "T C"],
    threshold: float,
) -> Alignment:
    """An event's words are those at which it has at least half of its highest posterior."""
    least = 0 if scene.given else threshold
    links = posterior >= posterior.max(axis=0, initial=0) / 2
    found = scene.alignment(links & (confidence.max(axis=0, initial=0) >= least), confidence)
    kept = (fragment for fragment in found.fragments if (fragment.confidence or 0) >= least)
    return found._replace(fragments=tuple(kept))
