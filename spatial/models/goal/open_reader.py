"""The reader of `OpenPlanner`: dense layers from slots to a `GoalParse`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spatial.data.encoding import Observation
from spatial.models.goal.features import OPEN_CELLS, OPEN_LINES, OPEN_RANKS, ORDINALS, open_kinds
from spatial.models.goal.grounding import RELATIONS, GoalParse, Legs
from spatial.models.goal.layers import GAIN, heads, join_offsets, pick_mentions
from spatial.models.goal.reader import Sources
from spatial.models.goal.slots import SlotReader, Slots
from spatial.models.goal.walking import join_distances
from spatial.text.vocabulary import PADDING

_SHAPES, _REACH = 2, 10


class OpenReader(nn.Module):
    """Reads the goal's fields from the whole's slot, and each mention's from its own."""

    slots: SlotReader
    steps: int

    @nn.compact
    def __call__(self, observation: Observation, training: bool) -> tuple[GoalParse, Sources]:
        copies = open_kinds(observation).sum(axis=(2, 3))
        slots = self.slots.copy()(observation.tokens, observation.word_vectors, copies, training)
        node = heads("node", slots.states, cells=(OPEN_CELLS,), lines=(2, OPEN_LINES), between=())
        mention = heads(
            "mention",
            slots.states[:, 1:],
            ranks=(2, OPEN_RANKS),
            ordinal=(ORDINALS,),
            counted_from=(4,),
            is_ranked=(),
            sides=(_SHAPES, 2, 3),
            far=(_SHAPES, 2, _REACH),
            shapes=(_SHAPES,),
            relations=(len(RELATIONS),),
            affirmed=(),
            denied=(),
            flanks=(),
        )
        offset = 2 * (nn.sigmoid(mention["affirmed"]) - nn.sigmoid(mention["denied"] - 3))
        # As a product, "third" is learned once for all four sides.
        side, ordinal = nn.softmax(mention["counted_from"]), nn.softmax(mention["ordinal"])
        ranked = side[..., None] * ordinal[..., None, :]
        ranked *= 2 * GAIN * nn.sigmoid(mention["is_ranked"] - 1)[..., None, None]
        parse = GoalParse(
            kinds=slots.kinds,
            cells=node["cells"],
            lines=node["lines"],
            ranks=mention["ranks"]
            .at[..., : 2 * ORDINALS]
            .add(ranked.reshape(*offset.shape, 2, -1)),
            offsets=join_offsets(mention["sides"], mention["far"]),
            shapes=nn.softmax(mention["shapes"]),
            relations=jnp.append(offset[..., None], 0.3 * mention["relations"][..., 1:], axis=-1),
            votes=slots.salience[..., None] * choose_parents(slots),
            flanks=2 * slots.salience * nn.sigmoid(mention["flanks"]),
            between=nn.softplus(node["between"][:, 0] - 2),
        )
        if not self.steps:
            return parse, Sources(slots.words)
        legs, places = self._read_legs(slots, observation.tokens, training)
        return parse._replace(legs=legs), Sources(slots.words, steps=places)

    def _read_legs(
        self, slots: Slots, tokens: Int[Array, "B T"], training: bool
    ) -> tuple[Legs, Int[Array, "B K"]]:
        """Picks the words that move the goal on, in order, and reads which way and how far."""
        scores = nn.Dense(1, name="moves")(slots.in_context)[..., 0] - 3
        key = self.make_rng("dropout") if training else None
        places, moves = pick_mentions(scores, tokens != PADDING, self.steps, key)
        own = jax.nn.one_hot(places, tokens.shape[1]) @ slots.in_context
        hidden = nn.relu(nn.Dense(slots.states.shape[-1], name="step_features")(own))
        step = heads("step", hidden, way=(4,), far=(_REACH,), stops=(1 + OPEN_CELLS,))
        level = slots.salience[..., None] * heads("end", slots.states[:, 1:], level=(2,))["level"]
        distances, stops = join_distances(moves, step["far"]), moves[..., None] * step["stops"]
        return Legs(nn.softmax(step["way"]), distances, stops, level), places


def choose_parents(slots: Slots) -> Float[Array, "B M 1+M"]:
    """Returns the probability that each mention describes the goal, or each other mention."""
    child, parent = jnp.unstack(nn.DenseGeneral((2, 16), name="roles")(slots.states), axis=2)
    prior = jnp.pad(jnp.log(slots.salience + 1e-9), [(0, 0), (1, 0)], constant_values=2.0)
    scores = child[:, 1:] @ parent.mT / 16 + prior[:, None]
    return nn.softmax(scores, where=~np.eye(scores.shape[2], dtype=bool)[1:])
