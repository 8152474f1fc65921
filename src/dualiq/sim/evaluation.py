"""Rolling a saved policy out in a simulator."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dualiq.data.spaces import ActionSpace, Layout
from dualiq.errors import DualiqError
from dualiq.policy.models import Policy
from dualiq.sim.environments import (
    Environment,
    check_fit,
    for_environment,
    for_policy,
    make_environment,
    name_of,
    portable,
)
from dualiq.sim.suites import is_panda, is_pusht, normalised_score

FIRST_SEED = 2**31  # collection draws its reset seeds below this
MAX_EPISODES = 1_000_000
PARTS = 4  # fixed, so that results do not depend on the number of workers


class Episode(NamedTuple):
    total_reward: float
    greatest_reward: float
    length: int
    success: bool | None  # None where the environment does not say


@dataclass(frozen=True)
class Trial:
    """How a policy is to be evaluated."""

    env: Environment
    episodes: int | None = None
    max_steps: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # for the environment
    reset_options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("episodes", "max_steps"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise DualiqError(f"{name} must be at least 1, not {value}.")
        if self.count > MAX_EPISODES:
            raise DualiqError(f"episodes must be at most {MAX_EPISODES:,}, not {self.count}.")

    @property
    def count(self) -> int:
        # These tasks' episodes are short and their results vary widely.
        return self.episodes or (100 if is_panda(name_of(self.env)) or self.own_score else 20)

    @property
    def own_score(self) -> bool:
        """Whether the task is scored as Push-T is: by each episode's greatest reward, 0 to 1."""
        return is_pusht(name_of(self.env))

    def shortened(self) -> "Trial":
        """A cheaper trial, for a point on a learning curve."""
        return replace(self, episodes=math.ceil(self.count / PARTS))

    def description(self) -> dict[str, Any]:
        plain = {"env": name_of(self.env), "episodes": self.count, "max_steps": self.max_steps}
        options = {"env_options": self.options, "reset_options": self.reset_options}
        return plain | {name: values for name, values in options.items() if values}

    def score(self, mean_return: float) -> float | None:
        """The references hold only for a built-in task as it is registered."""
        altered = self.max_steps is not None or self.options or self.reset_options
        return None if altered else normalised_score(name_of(self.env), mean_return)

    def run(self, pool: Executor, policy: Policy) -> dict[str, Any]:
        seeds = np.array_split(FIRST_SEED + np.arange(self.count), min(PARTS, self.count))
        parts = [pool.submit(roll_out, self, policy, part.tolist()) for part in seeds]
        episodes = [episode for part in parts for episode in part.result()]
        returns = [episode.total_reward for episode in episodes]
        successes = [episode.success for episode in episodes if episode.success is not None]
        mean = float(np.mean(returns))
        greatest = float(np.mean([episode.greatest_reward for episode in episodes]))
        return self.description() | {
            "mean_return": mean,
            "std_return": float(np.std(returns)),
            "score": greatest if self.own_score else self.score(mean),
            "success_rate": float(np.mean(successes)) if successes else None,
            "mean_length": float(np.mean([episode.length for episode in episodes])),
            "returns": returns,
        }


def play(
    env: Any, trial: Trial, policy: Policy, seed: int
) -> Iterator[tuple[float, dict[str, Any]]]:
    """One episode: each step's reward and `info`."""
    observation, _ = env.reset(seed=seed, options=dict(trial.reset_options) or None)
    policy.reset()
    reward, terminated, truncated = 0.0, False, False
    while not (terminated or truncated):
        action = policy(for_policy(observation, env, policy.layout), reward=reward)
        observation, reward, terminated, truncated, info = env.step(for_environment(action, env))
        yield float(reward), info


def succeeded(so_far: bool | None, info: Mapping[str, Any]) -> bool | None:
    """Whether an episode has succeeded by this step, or None if the environment does not say."""
    flag = info.get("success", info.get("is_success"))
    return so_far if flag is None else bool(so_far or flag)


def roll_out(trial: Trial, policy: Policy, seeds: list[int]) -> list[Episode]:
    episodes = []
    with make_environment(trial.env, trial.max_steps, **trial.options) as env:
        for seed in seeds:
            total, greatest, length, success = 0.0, -math.inf, 0, None
            for reward, info in play(env, trial, policy, seed):
                total, greatest, length = total + reward, max(greatest, reward), length + 1
                success = succeeded(success, info)
            episodes.append(Episode(total, greatest, length, success))
    return episodes


def checked_trial(
    pool: Executor, trial: Trial, layout: Layout, actions: ActionSpace | None
) -> Trial:
    """The trial, once its environment is known to exist and to fit these spaces."""
    trial = replace(trial, env=portable(name_of(trial.env)))
    if actions is None:
        raise DualiqError(f"data with no actions gives no policy for {name_of(trial.env)}.")
    pool.submit(check_fit, trial.env, layout, actions, trial.max_steps, trial.options).result()
    return trial


def describe(result: Mapping[str, Any]) -> str:
    parts = [
        f"return {result['mean_return']:,.1f} ± {result['std_return']:,.1f} "
        f"over {result['episodes']} episodes"
    ]
    if result["score"] is not None:
        digits = 3 if is_pusht(result["env"]) else 1
        parts.append(f"score {result['score']:.{digits}f}")
    if result["success_rate"] is not None:
        parts.append(f"success {result['success_rate']:.0%}")
    return ", ".join(parts)
