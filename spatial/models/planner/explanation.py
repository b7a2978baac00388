"""Says which words chose which landmark and offset."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from spatial.data.tasks import Task
from spatial.models.base import apply_model
from spatial.models.planner.grounding import Grounding, Parse
from spatial.models.planner.reader import QUESTIONS, Sources

if TYPE_CHECKING:
    from spatial.agent import Agent

_NEGLIGIBLE = 0.05  # A mention whose votes weigh less is left out.
_ATTENDED = 0.15


_interpret = jax.jit(functools.partial(apply_model, method="interpret"), static_argnums=0)


def explain_planner(agent: "Agent", task: Task) -> dict[str, Any]:
    """The mentions are those of the member that is surest of the predicted goal."""
    (prediction,), vocabulary = agent.predict([task]), agent.vocabulary
    members = jax.device_get(_interpret(agent.model, agent.params, agent.observe([task])))
    surest = members[0].goal[:, 0, *prediction.goal].argmax()
    words = vocabulary.read(task.instruction)
    kinds = ["the agent"] * vocabulary.has_agent + list(vocabulary.objects or ["nothing"])
    base, water, goal = np.asarray(agent.params["rewards"]).tolist()
    return {
        "read_as": " ".join(words),
        **describe_mentions(words, kinds, *jax.tree.map(lambda x: x[surest, 0], members)),
        "goals": {f"{row},{column}": p for (row, column), p in prediction.top_goals()},
        "rewards": {"any cell": base, "water": water, "the goal": goal},
        "belief": prediction.belief,
        "values": prediction.values,
    }


def describe_mentions(
    words: Sequence[str], kinds: Sequence[str], grounding: Grounding, parse: Parse, sources: Sources
) -> dict[str, dict[str, Any]]:
    """Returns what one reader made of each of the `mentions`, and what it was `chosen_by`."""
    labels = [f"word {place} ({words[place]})" for place in sources.words.tolist()]
    mentions, chosen_by = {}, {}
    for index, label in enumerate(labels):
        if (weight := float(parse.votes[index].sum())) < _NEGLIGIBLE:
            continue
        offsets = np.asarray(parse.offsets[index])
        joint = np.einsum("s,si,sj->ij", parse.shapes[index], offsets[:, 0], offsets[:, 1])
        down, across = (each - len(joint) // 2 for each in _peak(joint))
        mentions[label] = {
            "names": kinds[int(parse.kinds[index].argmax())],
            "landmark": _peak(np.asarray(grounding.landmarks[index])),
            "offset": [down, across],
            "leads_to": ["the goal", *labels][int(parse.votes[index].argmax())],
            "weight": weight,
        }
        matters = (True, down, across, abs(down) > 1, abs(across) > 1)
        for question, weights, shown in zip(
            QUESTIONS, sources.attention[index], matters, strict=True
        ):
            if shown:
                chosen_by[f"{label}, {question}"] = _attended(words, np.asarray(weights))
    return {"mentions": mentions, "chosen_by": chosen_by}


def _peak(grid: np.ndarray) -> list[int]:
    return list(divmod(int(grid.argmax()), grid.shape[1]))


def _attended(words: Sequence[str], weights: np.ndarray) -> dict[str, float]:
    totals = {word: float(weights.sum(where=np.equal(words, word))) for word in words}
    return {w: totals[w] for w in sorted(totals, key=lambda w: -totals[w]) if totals[w] > _ATTENDED}
