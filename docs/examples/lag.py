"""An aligner: a name refers to its bearer's event at the lag that is usual in the corpus."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

import alignment


@dataclasses.dataclass(frozen=True)
class UsualLag(alignment.Method):
    """Links the words from each name on to the event that is within `tolerance` of that lag."""

    tolerance: float = 5.0

    stages = ("lag",)

    def fit_stage(self, stage: str, key: Any, scenes: Sequence[alignment.Scene], *_: Any) -> Any:
        lags = [s.lag(*pair) for s in scenes for pair in np.argwhere(s.actor_matches > 0)]
        return {"median": np.array(np.median(lags))}, {"pairs": len(lags)}

    def align(self, scenes: Sequence[alignment.Scene], vocabulary: Any, weights: Any) -> list[Any]:
        return [self._align(scene, weights["lag"]["median"]) for scene in scenes]

    def explain(self, aligner: alignment.Aligner) -> dict[str, Any]:
        return {"usual_lag": aligner.weights["lag"]["median"]}

    def _align(self, scene: alignment.Scene, usual: float) -> alignment.Alignment:
        links = np.zeros(scene.actor_matches.shape, bool)
        for word, event in np.argwhere(scene.actor_matches > 0):
            if abs(scene.lag(word, event) - usual) < self.tolerance:
                links[word:] = np.arange(len(scene.events)) == event
        return scene.alignment(links)
