"""Rolling out the demonstrators into cached Minari data sets."""

import hashlib
import shutil
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from filelock import FileLock

from dualiq.data.dataset import Dataset
from dualiq.data.loading import load
from dualiq.data.minari_writer import write_minari
from dualiq.data.spaces import by_key
from dualiq.errors import DualiqError
from dualiq.files import cache_folder, new_folder
from dualiq.sim.environments import make_environment
from dualiq.sim.evaluation import FIRST_SEED
from dualiq.sim.suites import Demonstrator, LevelSpec, is_panda, suite_levels
from dualiq.sim.workers import simulator_pool


def collect(
    task: str, suite: str, *, seed: int = 0, out: str | PathLike[str] | None = None
) -> list[Dataset]:
    """A suite's levels for one task, best first. `out` gets them as `level-1`, `level-2`, ..."""
    levels = suite_levels(task, suite)
    if seed < 0:
        raise DualiqError(f"the seed must not be negative, and is {seed}.")
    with simulator_pool() as pool:
        if out is None:
            return collect_levels(levels, seed, pool)
        with new_folder(Path(out)) as scratch:
            datasets = collect_levels(levels, seed, pool)
            for level in levels:
                shutil.copytree(_cached(level, seed), scratch / level.name)
        return datasets


def collect_levels(levels: Sequence[LevelSpec], seed: int, pool: Executor) -> list[Dataset]:
    """Collect in `pool` the levels that this machine's cache lacks."""
    missing = [level for level in reversed(levels) if not _cached(level, seed).exists()]
    pending = {level: pool.submit(demonstrate, level, seed) for level in missing}
    for level, future in pending.items():
        dataset, folder = future.result(), _cached(level, seed)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                description = f"Collected by dualiq with seed {seed}: {level}"
                write_minari(
                    dataset, folder, dataset_id=f"{level.name}-v0", description=description
                )
    return [load(_cached(level, seed), name=level.name) for level in levels]


def demonstrate(level: LevelSpec, seed: int) -> Dataset:
    """Whole episodes, the last one cut so that the level has its exact size."""
    rng = np.random.default_rng([seed, level.number])
    demonstrator, episodes, remaining = Demonstrator(level, rng), [], level.transitions
    with make_environment(level.task) as env:
        while remaining:
            episodes.append(_episode(env, demonstrator, int(rng.integers(FIRST_SEED)), remaining))
            remaining -= len(episodes[-1]["actions"])
        space: Any = env.action_space
    return Dataset.from_episodes(episodes, action_low=space.low, action_high=space.high)


def _episode(env: Any, demonstrator: Demonstrator, seed: int, limit: int) -> dict[str, Any]:
    observations, rewards = [env.reset(seed=seed)[0]], []
    actions: list[np.ndarray] = []
    terminated = truncated = False
    while not (terminated or truncated or len(actions) == limit):
        flat: Any = gymnasium.spaces.flatten(env.observation_space, observations[-1])
        actions.append(demonstrator(flat) * env.action_space.high)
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


def _cached(level: LevelSpec, seed: int) -> Path:
    simulators = ("panda-gym", "pybullet") if is_panda(level.task) else ("mujoco",)
    recipe = repr((level, seed, *map(_version, ("gymnasium", *simulators))))
    return (
        cache_folder() / "data" / f"{level.task}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
    )


def _version(package: str) -> str | None:
    with suppress(PackageNotFoundError):  # a cluster's client may have no simulator
        return version(package)
    return None
