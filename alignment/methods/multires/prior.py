"""The prior: a macro-event for each utterance, after Hajishirzi et al. (2012)."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from alignment.corpus.records import Alignment
from alignment.errors import require_range
from alignment.methods.aligner import Aligner, Method, Weights, attribute_field
from alignment.methods.multires.exemplars import Exemplars, detections, fit_exemplars
from alignment.methods.multires.pairs import Pairs, feature_count, find_pairs
from alignment.methods.multires.ranking import link_pairs, pair_rank, ranking_groups
from alignment.preprocess.scenes import Scene
from alignment.preprocess.vocabulary import Vocabulary

_LOG = logging.getLogger(__name__)


class MacroEvent(NamedTuple):
    """A scene with only the candidates that the prior chose, and its confidence in each."""

    scene: Scene
    confidence: Float[np.ndarray, " E"]


def usual_lag(lags: Float[np.ndarray, " P"]) -> float:
    """Returns the middle of the shortest span that holds a quarter of `lags`: a robust mode."""
    ordered, step = np.sort(lags), len(lags) // 4
    first = np.argmin(ordered[step:] - ordered[: len(lags) - step])
    return float(ordered[first + step // 2]) if step else 0.0


@dataclasses.dataclass(frozen=True)
class Prior(Method):
    """The utterance-level aligner that the paper starts from. Alone, it gives no finer fragments.

    A pair's confidence is `p / (1 + p)` for its popularity p, times its closeness in time.

    Attributes:
        negatives: Of each exemplar SVM.
        exemplar_cost: The exemplar SVMs' C.
        damping: The share of a pair's popularity that comes from its links. 0 ignores the SVMs.
        kind: The attribute whose frequency the ranking corrects for.
        lag_scale: A pair's confidence falls by a factor of e for each such span from the usual lag.
        max_events: The most that a macro-event holds.
        threshold: The least gain for which an event joins a macro-event.
    """

    negatives: int = 100
    exemplar_cost: float = 100.0
    damping: float = 0.5
    kind: str = attribute_field("type")
    lag_scale: float = 10.0
    max_events: int = 4
    threshold: float = 0.1

    @property
    def stages(self) -> tuple[str, ...]:
        return ("prior",)

    def validate(self) -> None:
        require_range(self, 2, 1000, "negatives")
        require_range(self, 1e-6, 1e6, "exemplar_cost", "lag_scale")
        require_range(self, 0, 0.99, "damping")
        require_range(self, 1, None, "max_events")
        require_range(self, 0, None, "threshold")

    def stage_settings(self, stage: str) -> tuple[Any, ...]:
        return self.negatives, self.exemplar_cost, self.damping, self.kind

    def fit_stage(
        self,
        stage: str,
        key: PRNGKeyArray,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        weights: Weights,
    ) -> tuple[Any, dict[str, float]]:
        """Returns the exemplar SVMs, and the popularity of each."""
        pairs = find_pairs(scenes, vocabulary)
        if not len(pairs.scene):
            _LOG.warning(
                "No utterance names the actor of an event near it, so nothing can be aligned. "
                "Check that names.attributes lists the fields that hold names."
            )
            return {"usual_lag": np.zeros(())}, {"pairs": 0}
        size = feature_count(vocabulary, pairs.names.shape[1])
        exemplars = fit_exemplars(key, pairs, size, self.negatives, self.exemplar_cost)
        events = (scenes[s].events[e] for s, e in zip(pairs.scene, pairs.event, strict=True))
        names = [str(event.attributes.get(self.kind)) for event in events]
        kinds = np.unique(names, return_inverse=True)[1]
        popularity, links = np.empty(len(kinds), np.float32), 0
        for group in ranking_groups(key, len(kinds)):
            linked = link_pairs(detections(exemplars, group, exemplars.features[group], size))
            popularity[group] = pair_rank(linked, kinds[group], self.damping)
            links += len(linked.values)
        lag = usual_lag(pairs.lags)
        learned = {
            "exemplars": exemplars._asdict(),
            "popularity": popularity,
            "usual_lag": np.array(lag),
        }
        return learned, {"pairs": len(kinds), "links": links, "usual_lag": lag}

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Links all of each utterance to each event of its macro-event."""
        return [
            scene.alignment(np.ones((len(scene.words), len(scene.events)), bool))
            for scene, _ in self.macro_events(scenes, vocabulary, weights)
        ]

    def explain(self, aligner: Aligner) -> dict[str, Any]:
        """Returns how long after an event its actor is most often named."""
        return {"usual_lag": aligner.weights["prior"]["usual_lag"]}

    def macro_events(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[MacroEvent]:
        """Returns each scene's macro-event. One whose events are given keeps them all."""
        pairs = find_pairs(scenes, vocabulary)
        confidence = [np.zeros(len(scene.events)) for scene in scenes]
        popularities = self._popularity(pairs, vocabulary, weights["prior"])
        closeness = np.exp(-np.abs(pairs.lags - weights["prior"]["usual_lag"]) / self.lag_scale)
        scores = popularities / (1 + popularities) * closeness
        for index, event, score in zip(pairs.scene, pairs.event, scores, strict=True):
            confidence[index][event] = score
        return [
            MacroEvent(scene, np.ones(len(scene.events)))
            if scene.given
            else self._merge(scene, by_candidate)
            for scene, by_candidate in zip(scenes, confidence, strict=True)
        ]

    def _popularity(
        self, pairs: Pairs, vocabulary: Vocabulary, learned: Weights
    ) -> Float[np.ndarray, " P"]:
        """Returns the mean popularity of the exemplars that have each pair's features.

        A pair unlike any takes that of the exemplar that scores it highest, if one detects it.
        """
        popularity = np.full(len(pairs.scene), 1 - self.damping)
        if "exemplars" not in learned:
            return popularity
        exemplars, ranked = Exemplars(**learned["exemplars"]), learned["popularity"]
        seen: dict[frozenset[int], list[float]] = {}
        for features, value in zip(exemplars.features.tolist(), ranked, strict=True):
            seen.setdefault(frozenset([0, *features]), []).append(value)
        means = {features: np.mean(values) for features, values in seen.items()}
        found = np.array([means.get(frozenset([0, *f]), np.nan) for f in pairs.features.tolist()])
        if len(new := np.flatnonzero(np.isnan(found))):
            size = feature_count(vocabulary, pairs.names.shape[1])
            scores = detections(
                exemplars, np.arange(len(ranked)), pairs.features[new], size
            ).tocsc()
            detected = np.diff(scores.indptr) > 0
            found[new] = np.where(detected, ranked[scores.argmax(axis=0)], popularity[new])
        return found

    def _merge(self, scene: Scene, confidence: Float[np.ndarray, " C"]) -> MacroEvent:
        """Adds events greedily, by marginal gain: their confidence for each name of theirs said.

        An event uses up one mention of its actor, so two events of one actor need two mentions.
        """
        chosen: list[int] = []
        unused, actors = np.ones(len(scene.words)), scene.actor_matches
        nameless = (scene.names == "").all(axis=1)
        while len(chosen) < self.max_events and confidence.any():
            names_said = scene.matches.max(axis=0).sum(axis=1) * (unused @ actors > 0)
            gains = confidence * np.where(nameless, not chosen, names_said)
            gains[chosen] = 0
            if gains[best := int(gains.argmax())] <= self.threshold:
                break
            chosen.append(best)
            mentions = np.cumsum(np.diff(actors[:, best] > 0, prepend=False))  # "Jo Moss" is one.
            unused[mentions == mentions[(unused * actors[:, best]).argmax()]] = 0
        kept = np.array(sorted(chosen), int)
        return MacroEvent(scene.only(kept), confidence[kept])
