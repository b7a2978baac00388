"""The joint aligner's settings, its EM loop, and the step from chances to fragments."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from alignment.corpus.records import Alignment
from alignment.errors import require, require_range
from alignment.methods.aligner import Weights
from alignment.methods.joint import model
from alignment.methods.joint.encoding import PEOPLE, Packed
from alignment.methods.joint.lexicon import Lexicon, Text
from alignment.methods.joint.splits import Edges, Splits
from alignment.methods.joint.templates import induce_templates
from alignment.preprocess.candidates import Window
from alignment.preprocess.scenes import Names, Scene
from alignment.preprocess.vocabulary import Vocabulary

PARTS = {
    "words": ("words", "voices"),
    "mentions": ("mentions",),
    "lag": ("lag", "phase", "lead"),
    "order": ("within", "between"),
    "roles": ("roles",),
    "ghosts": ("ghosts",),
    "splits": (),
}
"""What can be left out, and the tables that then keep their starting guess."""

_NEVER = -30.0
_HINT = 0.15  # A word that is less like a name does not count as saying it.


class Posterior(NamedTuple):
    """What the trellis makes of a scene."""

    chances: Float[np.ndarray, "T C"]  # That each word refers to each candidate.
    splits: Float[np.ndarray, " T"]  # That a fragment may begin at each word.


@dataclasses.dataclass(frozen=True)
class Joint:
    """One trellis over all the candidates and no event at all, fitted by EM.

    An utterance's alignment depends on the rest of its period's commentary, so align that together.

    Attributes:
        iterations: Of EM.
        threshold: The least confidence of a fragment. Raise it for precision.
        unnamed: Multiplies the confidence in an event when none of its people is named.
        kind: The attribute that gives an event's type.
        without: Some of `PARTS`, for ablations.
        template_confidence: The least with which a fragment becomes a template.
    """

    iterations: int = 14
    threshold: float = 0.25
    unnamed: float = 0.5
    kind: str = "type"
    without: tuple[str, ...] = ()
    template_confidence: float = 0.7

    stages: ClassVar[tuple[str, ...]] = ("trellis", "templates")
    window: ClassVar[Window] = Window(before=45.0, after=12.0, max_offset=120.0)
    names: ClassVar[Names] = Names(similarity=0.68, matching="timing")

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""
        require_range(self, 1, None, "iterations")
        require_range(self, 0.001, 1, "threshold", "template_confidence")
        require_range(self, 0, 1, "unnamed")
        require(
            set(self.without) <= PARTS.keys(),
            f"without is {self.without!r}. Choose some of: {', '.join(PARTS)}.",
        )

    def stage_settings(self, stage: str) -> tuple[Any, ...]:
        later = () if stage == "trellis" else (self.unnamed, self.template_confidence)
        return self.iterations, self.kind, self.without, *later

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
        strict = dataclasses.replace(self, threshold=self.template_confidence)
        confident = strict.align(scenes, vocabulary, weights)
        types = weights["trellis"]["lexicon"]["types"]
        templates = induce_templates(scenes, confident, vocabulary, types)
        return templates._asdict(), {"count": len(templates.uses) - 1}

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Returns each scene's fragments, with their confidences."""
        posteriors = self.decode(scenes, vocabulary, weights)
        return [self._fragments(*each) for each in zip(scenes, posteriors, strict=True)]

    def decode(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Posterior]:
        """Reads the scenes twice: the second time, each knows what the one before was about."""
        learned = weights["trellis"]
        lexicon, tables = Lexicon(**learned["lexicon"]), model.Tables(**learned["tables"])
        splits = Splits(**{side: Edges(**edges) for side, edges in learned["splits"].items()})
        packed = self._pack(scenes, vocabulary, lexicon, lexicon.read(scenes, vocabulary), splits)
        chances: list[jax.Array] = []
        for _ in range(2):
            told = packed.told(chances)
            chances = [
                model.posteriors(tables, packed.kinds, lexicon.usual, told, batches)
                for batches in packed.groups
            ]
        return [Posterior(each, packed.splits(i)) for i, each in enumerate(packed.unpack(chances))]

    def _fit_trellis(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary
    ) -> tuple[Any, dict[str, float]]:
        lexicon = Lexicon.learn(scenes, vocabulary, self.kind)
        text = lexicon.read(scenes, vocabulary)
        splits = Splits.learn(text, size=len(lexicon.words))
        packed = self._pack(scenes, vocabulary, lexicon, text, splits)
        groups = jax.device_put(packed.groups)

        roles = scenes[0].name_ids.shape[1]
        prior = model.first_tables(
            len(lexicon.words), vocabulary.value_count, lexicon.type_shares, roles, text.brevity
        )
        if "ghosts" in self.without:
            prior = prior._replace(ghosts=np.full_like(prior.ghosts, _NEVER))
        fixed = {name: getattr(prior, name) for part in self.without for name in PARTS[part]}

        tables, told, gain = prior, packed.told(), 0.0
        for _ in range(self.iterations if groups else 0):
            step = functools.partial(model.expect, tables, packed.kinds, lexicon.usual, told)
            parts, chances = zip(*map(step, groups), strict=True)
            counts = jax.tree.map(lambda *each: functools.reduce(jnp.add, each), *parts)
            tables = model.update(tables, counts, prior)._replace(**fixed)
            told, gain = packed.told(chances), float(counts.log_likelihood)
        learned = {
            "lexicon": lexicon._asdict(),
            "splits": {side: edges._asdict() for side, edges in splits._asdict().items()},
            "tables": tables._asdict(),
        }
        return learned, {"log_likelihood": gain / max(text.length, 1)}

    def _pack(
        self,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        lexicon: Lexicon,
        text: Text,
        splits: Splits,
    ) -> Packed:
        chances = splits.chances(text, learned="splits" not in self.without)
        return Packed(scenes, vocabulary, lexicon, text, chances)

    def _fragments(self, scene: Scene, posterior: Posterior) -> Alignment:
        """An event's words are those at which it has at least half of its highest chance."""
        chances, least = posterior.chances, 0 if scene.given else self.threshold
        unnamed = ~(scene.matches[..., :PEOPLE] > _HINT).any(axis=(0, 2))
        confidence = (chances * np.where(unnamed, self.unnamed, 1.0)).clip(0, 1).round(3)
        links = chances >= chances.max(axis=0, initial=0) / 2
        found = scene.alignment(links & (confidence.max(axis=0, initial=0) >= least), confidence)
        kept = (fragment for fragment in found.fragments if (fragment.confidence or 0) >= least)
        return found._replace(fragments=tuple(kept))
