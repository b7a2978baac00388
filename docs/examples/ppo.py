"""Stable-Baselines3's PPO on five generated instructions. It needs `stable-baselines3`."""

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import spatial

NAME = "spatial.envs.gymnasium:groundlab/Instructions-v0"
tasks = spatial.generate_tasks(seed=0, maps=1, instructions_per_map=5, height=6, width=6)


def make_env() -> gymnasium.Env:
    """Returns the tasks in a slippery world, with little time to wander."""
    return gymnasium.make(NAME, max_episode_steps=15, tasks=tasks, env=spatial.GridWorld(slip=0.1))


def success(agent: PPO, episodes: int = 500) -> float:
    """Returns the share of episodes that reach their goal."""
    env, reached = make_env(), 0
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            action, _ = agent.predict(observation, deterministic=True)
            observation, _, terminated, truncated, _ = env.step(action)
        reached += terminated
    return reached / episodes


envs = make_vec_env(make_env, n_envs=8)
agent = PPO("MultiInputPolicy", envs, n_steps=128, batch_size=256, learning_rate=1e-3, seed=0)
print(f"Before training: {success(agent):.2f}")
print(f"After 100,000 steps: {success(agent.learn(100_000)):.2f}")
