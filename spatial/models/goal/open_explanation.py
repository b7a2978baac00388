"""Says which landmark each mention found, and how it bears on the goal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spatial.data.tasks import Task
from spatial.models.goal.explanation import explain_belief, label_words, summarize_mentions
from spatial.models.goal.grounding import Grounding
from spatial.models.goal.open_grounding import OTHER_KINDS, RELATIONS, OpenParse

if TYPE_CHECKING:
    from spatial.agent import Agent


def explain_open_planner(agent: "Agent", task: Task) -> dict[str, Any]:
    """A relation's weight is below 0 where it is denied, as "nearest" is by "farthest"."""
    objects, has_agent = agent.vocabulary.objects, agent.vocabulary.has_agent
    kinds = [*(objects or ["nothing"]), *["the agent"] * has_agent, *OTHER_KINDS]

    def describe(words: Sequence[str], found: Grounding, parse: OpenParse, places: Any) -> Any:
        labels = label_words(words, places)
        mentions = summarize_mentions(labels, kinds, found, parse)
        weights = (dict(zip(RELATIONS, each.tolist(), strict=True)) for each in parse.relations)
        return {
            "mentions": {labels[index]: each for index, each in mentions.items()},
            "relations": {labels[i]: each for i, each in enumerate(weights) if i in mentions},
        }

    return explain_belief(agent, task, describe)
