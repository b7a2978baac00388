"""Says which words chose which landmark and offset."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from spatial.data.tasks import Task
from spatial.models.base import apply_model
from spatial.models.goal.grounding import Grounding, Parse
from spatial.models.goal.reader import QUESTIONS, Sources

if TYPE_CHECKING:
    from spatial.agent import Agent

_NEGLIGIBLE = 0.05  # A mention whose votes weigh less is left out.
_ATTENDED = 0.15


_interpret = jax.jit(functools.partial(apply_model, method="interpret"), static_argnums=0)


def explain_planner(agent: "Agent", task: Task) -> dict[str, Any]:
    """The mentions are those of the member that is surest of the predicted goal."""

    def describe(words: Sequence[str], *member: Any) -> dict[str, Any]:
        vocabulary = agent.vocabulary
        kinds = ["the agent"] * vocabulary.has_agent + list(vocabulary.objects or ["nothing"])
        return describe_mentions(words, kinds, *member)

    return explain_belief(agent, task, describe)


def explain_belief(agent: "Agent", task: Task, describe: Callable[..., Any]) -> dict[str, Any]:
    """`describe` takes the words, and the surest member's share of what `interpret` gives."""
    (prediction,), words = agent.predict([task]), agent.vocabulary.read(task.instruction)
    members = jax.device_get(_interpret(agent.model, agent.params, agent.observe_padded([task])))
    surest = members[0].goal[:, 0, *prediction.goal].argmax()
    base, water, goal = np.asarray(agent.params["rewards"]).tolist()
    return {
        "read_as": " ".join(words),
        **describe(words, *jax.tree.map(lambda x: x[surest, 0], members)),
        "goals": {f"{row},{column}": p for (row, column), p in prediction.top_goals()},
        "rewards": {"any cell": base, "water": water, "the goal": goal},
        "belief": prediction.belief,
        "values": prediction.values,
    }


def summarize_mentions(
    labels: Sequence[str], kinds: Sequence[str], grounding: Grounding, parse: Any
) -> dict[int, dict[str, Any]]:
    """Returns the landmark, the offset and the role of each mention that matters, by its index."""
    mentions = {}
    for index in range(len(labels)):
        if (weight := float(parse.votes[index].sum())) >= _NEGLIGIBLE:
            offsets = np.asarray(parse.offsets[index])
            joint = np.einsum("s,si,sj->ij", parse.shapes[index], offsets[:, 0], offsets[:, 1])
            mentions[index] = {
                "names": kinds[int(parse.kinds[index].argmax())],
                "landmark": _peak(np.asarray(grounding.landmarks[index])),
                "offset": [each - len(joint) // 2 for each in _peak(joint)],
                "leads_to": ["the goal", *labels][int(parse.votes[index].argmax())],
                "weight": weight,
            }
    return mentions


def label_words(words: Sequence[str], places: Any) -> list[str]:
    """Returns a name for the mention at each of `places`. One on padding has no weight."""
    return [f"word {at} ({words[at]})" if at < len(words) else "padding" for at in places.tolist()]


def describe_mentions(
    words: Sequence[str], kinds: Sequence[str], grounding: Grounding, parse: Parse, sources: Sources
) -> dict[str, dict[str, Any]]:
    """Returns what one reader made of each of the `mentions`, and what it was `chosen_by`."""
    labels, mentions, chosen_by = label_words(words, sources.words), {}, {}
    for index, mention in summarize_mentions(labels, kinds, grounding, parse).items():
        label, (down, across) = labels[index], mention["offset"]
        mentions[label] = mention
        matters = (True, down, across, abs(down) > 1, abs(across) > 1)
        for question, weights, shown in zip(
            QUESTIONS, np.asarray(sources.attention[index]), matters, strict=True
        ):
            if shown:
                chosen_by[f"{label}, {question}"] = _attended(words, weights[: len(words)])
    return {"mentions": mentions, "chosen_by": chosen_by}


def _peak(grid: np.ndarray) -> list[int]:
    return list(divmod(int(grid.argmax()), grid.shape[1]))


def _attended(words: Sequence[str], weights: np.ndarray) -> dict[str, float]:
    totals = {word: float(weights.sum(where=np.equal(words, word))) for word in words}
    return {w: totals[w] for w in sorted(totals, key=lambda w: -totals[w]) if totals[w] > _ATTENDED}
