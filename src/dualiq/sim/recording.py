"""Recording a driver's episodes as a data set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.spaces import ActionSpace, Discrete, Mixed, by_key
from dualiq.sim.environments import action_space_of, for_environment
from dualiq.sim.evaluation import FIRST_SEED, succeeded


@dataclass(frozen=True)
class Player:
    """Who acts in a recording."""

    act: Callable[[Any, float], Any]  # from an observation and the last reward, in the user's units
    reset: Callable[[], None] = lambda: None  # called at each episode's start


def record(
    env: Any,
    player: Player,
    rng: np.random.Generator,
    at_least: int,
    at_most: int,
    options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Whole episodes, but for a cut at `at_most` transitions."""
    episodes, rows = [], 0
    while rows < at_least:
        seed = int(rng.integers(FIRST_SEED))
        episodes.append(record_episode(env, player, seed, options, at_most - rows)[0])
        rows += len(episodes[-1]["actions"])
    return as_dataset(episodes, action_space_of(env))


def as_dataset(episodes: list[dict[str, Any]], space: ActionSpace) -> Dataset:
    if isinstance(space, Discrete | Mixed):
        played = Dataset.from_episodes(episodes, discrete=isinstance(space, Discrete))
        return replace(played, action_space=space)
    return Dataset.from_episodes(episodes, action_low=space.low, action_high=space.high)


def record_driver(
    env: Any, driver: Callable[[Any], np.ndarray], transitions: int, rng: np.random.Generator
) -> Dataset:
    """Exactly `transitions` steps of a driver that acts in ±1."""
    space = action_space_of(env)

    def act(observation: Any, _: float) -> np.ndarray:
        return space.rescale(driver(observation).astype(np.float32))

    return record(env, Player(act), rng, transitions, transitions)


def record_episode(
    env: Any,
    player: Player,
    seed: int,
    options: Mapping[str, Any] | None,
    limit: int | None = None,
    success_at: float | None = None,
) -> tuple[dict[str, Any], bool | None]:
    """An episode, and whether it succeeded, if that is known.

    A reward of `success_at` is a success and a termination. Without it, the environment says.
    """

    def copied(observation: Any) -> dict[str, np.ndarray]:
        """An environment may write each observation into the same array."""
        return {key: np.array(part, np.float32) for key, part in by_key(observation).items()}

    observation, _ = env.reset(seed=seed, options=dict(options or {}) or None)
    player.reset()
    actions: list[Any] = []
    rewards: list[float] = []
    steps, terminated, truncated = [copied(observation)], False, False
    success: bool | None = None
    while not (terminated or truncated or len(rewards) == limit):
        actions.append(player.act(observation, rewards[-1] if rewards else 0.0))
        observation, reward, terminated, truncated, info = env.step(
            for_environment(actions[-1], env)
        )
        steps.append(copied(observation))
        rewards.append(reward)
        if success_at is None:
            success = succeeded(success, info)
        else:
            success = bool(reward >= success_at)
            terminated = terminated or success
    episode = {
        "observations": {key: np.array([step[key] for step in steps]) for key in sorted(steps[0])},
        "actions": np.array(actions),
        "rewards": np.array(rewards),
        "terminated": bool(terminated),
    }
    return episode, success
