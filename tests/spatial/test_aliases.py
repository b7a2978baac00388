import jax.numpy as jnp

import spatial
from tests.builders import task


def test_released_names_reach_the_renamed_fields():
    yes = jnp.ones((2, 2), bool)
    world = spatial.make_world(~yes, jnp.array([0, 0]), inside=yes)
    assert world.inside is world.mask is yes
    assert spatial.World(world.reward, world.terminal, inside=yes).mask is yes
    assert not world._replace(inside=~yes).mask.any()

    seen = spatial.encode_tasks([task()], spatial.Vocabulary.from_tasks([task()])).observations
    assert seen.things is seen.object_planes
    assert spatial.Observation(inside=yes, water=0, objects=0, tokens=0, scene=0).mask is yes

    state = spatial.TrainState(params=1, ema_params=2, opt_state=3, step=4)
    assert (state.average, state.optimizer, state.updates) == (2, 3, 4)
