"""Says which words chose which landmark, and how that bears on the goal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spatial.data.tasks import HEADINGS
from spatial.models.goal.grounding import RELATIONS, GoalParse, Grounding
from spatial.models.goal.reader import QUESTIONS, Sources

_NEGLIGIBLE = 0.05  # A mention whose votes weigh less is left out.
_ATTENDED = 0.15


def describe_mentions(
    words: Sequence[str],
    kinds: Sequence[str],
    grounding: Grounding,
    parse: GoalParse,
    sources: Sources,
) -> dict[str, Any]:
    """Returns what one reader made of each of the `mentions` that matter.

    A reader that asks questions adds the words that each answer was `chosen_by`. One with several
    `relations` adds their weights, which are below 0 where denied, as "nearest" is by "farthest".
    One that reads `steps` adds those that it more likely takes than not.
    """
    places = sources.words.tolist()
    labels = [f"word {at} ({words[at]})" if at < len(words) else "padding" for at in places]
    shown = {labels[m]: m for m, votes in enumerate(parse.votes) if votes.sum() >= _NEGLIGIBLE}

    def summary(m: int) -> dict[str, Any]:
        offsets = np.einsum("s,si,sj->ij", parse.shapes[m], *parse.offsets[m].swapaxes(0, 1))
        return {
            "names": kinds[int(parse.kinds[m].argmax())],
            "landmark": _peak(grounding.landmarks[m]),
            "offset": [index - len(offsets) // 2 for index in _peak(offsets)],
            "leads_to": ["the goal", *labels][parse.votes[m].argmax()],
            "weight": float(parse.votes[m].sum()),
        }

    mentions = {label: summary(m) for label, m in shown.items()}
    described: dict[str, Any] = {"mentions": mentions}
    if sources.attention is not None:
        described["chosen_by"] = {
            f"{label}, {question}": _attended(
                words, sources.attention[m, QUESTIONS.index(question)]
            )
            for label, m in shown.items()
            for question in _questions_that_matter(*mentions[label]["offset"])
        }
    if parse.relations.shape[1] > 1:
        described["relations"] = {
            label: dict(zip(RELATIONS, parse.relations[m].tolist(), strict=True))
            for label, m in shown.items()
        }
    if parse.legs is not None and sources.steps is not None:
        described["steps"] = [
            {"word": words[at], "way": HEADINGS[ways.argmax()], "goes": int(far.argmax())}
            for at, ways, far in zip(sources.steps, *parse.legs[:2], strict=True)
            if far[0] < 0.5
        ]
    return described


def _questions_that_matter(down: int, across: int) -> list[str]:
    matters = (True, down, across, abs(down) > 1, abs(across) > 1)
    return [question for question, shown in zip(QUESTIONS, matters, strict=True) if shown]


def _peak(grid: Any) -> list[int]:
    return list(divmod(int(grid.argmax()), grid.shape[1]))


def _attended(words: Sequence[str], attention: Any) -> dict[str, float]:
    weights = attention[: len(words)]
    totals = {word: float(weights.sum(where=np.equal(words, word))) for word in words}
    return {w: totals[w] for w in sorted(totals, key=lambda w: -totals[w]) if totals[w] > _ATTENDED}
