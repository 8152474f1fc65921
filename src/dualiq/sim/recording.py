"""Recording a driver's episodes as a data set."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.spaces import Discrete, Mixed, by_key
from dualiq.sim.environments import action_space_of, for_environment
from dualiq.sim.evaluation import FIRST_SEED


def record(
    env: Any,
    act: Callable[[Any], Any],
    rng: np.random.Generator,
    at_least: int,
    at_most: int,
    options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Whole episodes, but for a cut at `at_most` transitions. `act` is in the user's units."""
    episodes, rows, space = [], 0, action_space_of(env)
    while rows < at_least:
        first, _ = env.reset(
            seed=int(rng.integers(FIRST_SEED)), options=dict(options or {}) or None
        )
        episodes.append(_episode(env, act, first, at_most - rows))
        rows += len(episodes[-1]["actions"])
    if isinstance(space, Discrete | Mixed):
        played = Dataset.from_episodes(episodes, discrete=isinstance(space, Discrete))
        return replace(played, action_space=space)
    return Dataset.from_episodes(episodes, action_low=space.low, action_high=space.high)


def record_driver(
    env: Any, driver: Callable[[Any], np.ndarray], transitions: int, rng: np.random.Generator
) -> Dataset:
    """Exactly `transitions` steps of a driver that acts in ±1."""
    space = action_space_of(env)

    def act(observation: Any) -> np.ndarray:
        return space.rescale(driver(observation).astype(np.float32))

    return record(env, act, rng, transitions, transitions)


def _episode(env: Any, act: Callable[[Any], Any], observation: Any, limit: int) -> dict[str, Any]:
    def copied(observation: Any) -> dict[str, np.ndarray]:
        """An environment may write each observation into the same array."""
        return {key: np.array(part, np.float32) for key, part in by_key(observation).items()}

    actions: list[Any] = []
    rewards: list[float] = []
    steps, terminated, truncated = [copied(observation)], False, False
    while not (terminated or truncated or len(rewards) == limit):
        actions.append(act(observation))
        observation, reward, terminated, truncated, _ = env.step(for_environment(actions[-1], env))
        steps.append(copied(observation))
        rewards.append(reward)
    return {
        "observations": {key: np.array([step[key] for step in steps]) for key in sorted(steps[0])},
        "actions": np.array(actions),
        "rewards": np.array(rewards),
        "terminated": bool(terminated),
    }
