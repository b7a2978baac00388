import jax
import jax.numpy as jnp

from spatial import Trajectory
from spatial.learning import replay


def episodes(*numbers):
    number = jnp.array(numbers)
    return replay.Episodes(number, Trajectory(*[number] * 4))


def test_new_episodes_replace_the_oldest():
    memory = replay.add(replay.create(episodes(1, 2, 3), capacity=4), episodes(4, 5, 6))
    assert memory.episodes.task.tolist() == [5, 6, 3, 4]
    assert replay.add(memory, episodes(7)).episodes.task.tolist() == [5, 6, 7, 4]
    assert memory.size == 4


def test_of_more_episodes_than_fit_the_last_are_kept():
    assert replay.create(episodes(1, 2, 3), capacity=2).episodes.task.tolist() == [2, 3]


def test_samples_are_whole_episodes_and_never_empty_slots():
    drawn = replay.sample(jax.random.key(0), replay.create(episodes(1, 2, 3), capacity=50), (200,))
    assert set(drawn.task.tolist()) == {1, 2, 3}
    assert drawn.trajectory.rewards.tolist() == drawn.task.tolist()
