"""Recording a driver's episodes as a data set."""

from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.spaces import by_key
from dualiq.sim.drivers import Driver
from dualiq.sim.evaluation import FIRST_SEED


def record(env: Any, driver: Driver, transitions: int, rng: np.random.Generator) -> Dataset:
    """Whole episodes, the last one cut so that the data has its exact size."""
    episodes = []
    while transitions:
        episodes.append(_episode(env, driver, int(rng.integers(FIRST_SEED)), transitions))
        transitions -= len(episodes[-1]["actions"])
    space = env.action_space
    return Dataset.from_episodes(episodes, action_low=space.low, action_high=space.high)


def _episode(env: Any, driver: Driver, seed: int, limit: int) -> dict[str, Any]:
    observations, rewards, bound = [env.reset(seed=seed)[0]], [], env.action_space.high
    actions: list[np.ndarray] = []
    terminated = truncated = False
    while not (terminated or truncated or len(actions) == limit):
        actions.append(driver(observations[-1]).astype(np.float32) * bound)
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
    steps = [by_key(observation) for observation in observations]
    return {
        "observations": {
            key: np.array([step[key] for step in steps], np.float32) for key in sorted(steps[0])
        },
        "actions": np.array(actions),
        "rewards": np.array(rewards),
        "terminated": bool(terminated),
    }
