import itertools

import jax
import numpy as np

from spatial import MOVES, Follower, Turning, Vocabulary
from spatial.data.encoding import encode_observations, take
from spatial.envs.world import can_move
from spatial.models.goal.surroundings import look_around
from spatial.models.goal.walking import Steps, walk
from tests.builders import normal, random_params, task

HALLS = task(
    [".....", ".#.##", "...#."],
    "turn left",
    objects=(("hall", 0, 1, {"floor": "blue"}), ("sofa", 0, 4), ("lamp", 2, 4)),
    goal=(0, 0),
    agent=(0, 0),
    agent_heading="east",
)


def test_a_walk_is_the_sum_over_all_paths():
    mask = ~task(["...", ".#."]).walls
    start = np.exp(normal(4, 2, 3)) * mask
    steps = Steps(np.exp(normal(2, 4, 4)), np.exp(normal(2, 3)), normal(2, 4, 2, 3))
    belief, open_cells = start, {*map(tuple, np.argwhere(mask))}
    for turns, distances, tests in zip(*steps, strict=True):
        before, belief = belief, np.zeros_like(belief)
        for old, new, count, cell in itertools.product(range(4), range(4), range(3), open_cells):
            way = [tuple(np.add(cell, np.multiply(MOVES[new], n))) for n in range(count + 1)]
            if open_cells.issuperset(way):
                weight = turns[old, new] * distances[count] * np.exp(tests[new, *way[-1]])
                belief[new, *way[-1]] += before[old, *cell] * weight
    actual = jax.jit(walk)(start, steps, can_move(mask))[-1]
    np.testing.assert_allclose(actual, belief / belief.sum(), rtol=1e-4)


def test_sight_goes_along_corridors_and_stops_at_walls():
    vocabulary = Vocabulary.from_tasks([HALLS])
    one = take(encode_observations([HALLS], vocabulary), 0)
    around = jax.jit(look_around, static_argnums=1)(one, 2)

    def seen(place, *junction):
        planes = around.kinds[place, :, *junction]
        return [kind for kind, there in zip(vocabulary.objects, planes, strict=False) if there]

    here, next_east, all_east = 0, 4, 8
    assert seen(here, 0, 0) == seen(next_east, 0, 0) == ["floor=blue", "hall"]
    assert seen(all_east, 0, 0) == ["floor=blue", "hall", "sofa"]
    assert seen(all_east, 1, 0) == []
    assert around.exits[:, 0, 1].tolist() == [False, True, True, True]


def test_a_follower_believes_in_no_wall_and_padding_changes_nothing():
    vocabulary = Vocabulary.from_tasks([HALLS])
    model = Follower(vocabulary.token_count, features=4, reach=2, members=1, env=Turning(2))
    seen = encode_observations([HALLS], vocabulary)
    padded = encode_observations([HALLS.padded(4, 8)], vocabulary)
    padded = padded.map_words(lambda x: np.pad(x, [(0, 0), (0, 3)]))
    variables = {"params": random_params(model, seen)}
    believe = jax.jit(lambda each: model.apply(variables, each, method="belief"))
    assert not np.exp(believe(seen))[0][HALLS.walls].any()
    np.testing.assert_allclose(np.exp(believe(padded)[:, :3, :5]), np.exp(believe(seen)), atol=1e-5)
