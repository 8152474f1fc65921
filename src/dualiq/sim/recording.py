"""Recording a driver's episodes as a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.spaces import ActionSpace, Discrete, Mixed, by_key
from dualiq.data.tuples import with_tuples_opened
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
    declared = _declared_keys(env.observation_space)

    def copied(observation: Any) -> dict[str, np.ndarray]:
        """An environment may write each observation into the same array."""
        parts = by_key(with_tuples_opened(observation, declared))
        return {key: np.array(part, np.float32) for key, part in parts.items()}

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
    keys = [key for key in dict.fromkeys([*declared, *steps[0]]) if key in steps[0]]
    episode = {
        "observations": {key: np.array([step[key] for step in steps]) for key in keys},
        "actions": np.array(actions),
        "rewards": np.array(rewards),
        "terminated": bool(terminated),
    }
    return episode, success


def _declared_keys(space: Any, path: str = "") -> list[str]:
    """A Dict's keys in its own order, which is that of a flattened observation."""
    if path and isinstance(space, Sequence):
        space = dict(enumerate(space))
    if not isinstance(space, Mapping):
        return [path.rstrip("/")]
    return [key for name, part in space.items() for key in _declared_keys(part, f"{path}{name}/")]
