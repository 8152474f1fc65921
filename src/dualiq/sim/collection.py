"""The built-in suites' data: collected in worker processes, and cached."""

import hashlib
import io
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.loading import load
from dualiq.data.minari_writer import write_minari
from dualiq.errors import DualiqError, unknown
from dualiq.files import new_folder, write_atomically
from dualiq.policy.models import Policy
from dualiq.policy.storage import as_policy
from dualiq.sim import cache, drivers
from dualiq.sim.demonstration import collect_from
from dualiq.sim.environments import make_environment
from dualiq.sim.evaluation import Trial
from dualiq.sim.mixtures import MIXTURES, Chunk, Mixture
from dualiq.sim.recording import record_driver
from dualiq.sim.rollouts import collect_rollouts
from dualiq.sim.suites import SUITES, HalfTrained, LevelSpec, is_panda, suite_levels
from dualiq.sim.workers import simulator_pool


def collect(
    task: str,
    suite: str = "noisy",
    *,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    mixture: str | None = None,
    scale: float = 1.0,
    sizes: Sequence[int] | None = None,
    sigmas: Sequence[float] | None = None,
    demonstrator: Policy | str | PathLike[str] | None = None,
    policy: Policy | str | PathLike[str] | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    success_at: float | None = None,
) -> list[Dataset]:
    """A suite's data sets for one task, best first. `out` gets a Minari data set for each.

    `sizes` and `sigmas` are for the ranked suites. `mixture` and `scale`, which multiplies the
    sizes, are for the others. With a `demonstrator`, a policy or a run, `task` is any Gymnasium id.

    With a `policy`, the list holds one data set, which `out` becomes: `episodes` rollouts of at
    most `max_steps`, labelled with their `success`. That is the environment's own flag, or else a
    step's reward reaching `success_at`, which then terminates the episode.
    """
    make: Callable[[int, Executor], list[Dataset]]
    if policy is not None:
        if suite != "noisy" or mixture or scale != 1 or sizes or sigmas or demonstrator is not None:
            raise DualiqError(
                "a policy goes with no suite, mixture, scale, sizes, sigmas or demonstrator."
            )
        make = partial(
            collect_rollouts, as_policy(policy), Trial(task, episodes, max_steps), success_at
        )
    elif (episodes, max_steps, success_at) != (None, None, None):
        raise DualiqError("episodes, max_steps and success_at go with a policy.")
    elif demonstrator is None:
        make = partial(collect_plan, plan_suite(task, suite, sizes, sigmas, mixture, scale))
    elif suite != "noisy" or mixture or scale != 1:
        raise DualiqError("a demonstrator goes with the suite noisy, and no mixture or scale.")
    else:
        make = partial(collect_from, as_policy(demonstrator), task, sizes, sigmas)
    if seed < 0:
        raise DualiqError(f"the seed must not be negative, and is {seed}.")
    with simulator_pool() as pool:
        if out is None:
            return make(seed, pool)
        with new_folder(Path(out)) as scratch:
            datasets = make(seed, pool)
            for dataset in datasets:
                folder = scratch / dataset.name if policy is None else scratch
                write_minari(dataset, folder, dataset_id=f"{dataset.name}-v0")
        return datasets


def plan_suite(
    task: str,
    suite: str,
    sizes: Sequence[int] | None = None,
    sigmas: Sequence[float] | None = None,
    mixture: str | None = None,
    scale: float = 1.0,
) -> list[LevelSpec] | Mixture:
    if suite in MIXTURES:
        if sizes or sigmas:
            raise DualiqError(f"{suite} takes a mixture and a scale, not sizes or sigmas.")
        return Mixture.find(task, suite, mixture, scale)
    if suite not in SUITES:
        raise unknown("suite", suite, [*SUITES, *MIXTURES])
    if mixture or scale != 1:
        raise DualiqError(f"{suite} is ranked, and takes no mixture or scale.")
    return suite_levels(task, suite, sizes, sigmas)


def collect_plan(plan: list[LevelSpec] | Mixture, seed: int, pool: Executor) -> list[Dataset]:
    if isinstance(plan, Mixture):
        return plan.assemble(
            _filled(plan.chunks, seed, pool, collect_chunk, _write_flat, _read_flat)
        )

    def write(level: LevelSpec, dataset: Dataset, folder: Path) -> None:
        description = f"Collected by dualiq with seed {seed}: {level}"
        write_minari(dataset, folder, dataset_id=f"{level.name}-v0", description=description)

    def read(level: LevelSpec, folder: Path) -> Dataset:
        return load(folder, name=level.name)

    return _filled(plan, seed, pool, demonstrate, write, read)


def demonstrate(level: LevelSpec, seed: int) -> Dataset:
    rng = np.random.default_rng([seed, level.number])
    with closing(make_environment(level.task)) as env:
        if isinstance(level, HalfTrained):
            return record_driver(env, drivers.sampled(env, "medium", rng), level.transitions, rng)
        return record_driver(env, drivers.disturbed(env, level, rng), level.transitions, rng)


def collect_chunk(chunk: Chunk, seed: int) -> Dataset:
    rng = np.random.default_rng([seed, zlib.crc32(chunk.skill.encode()), chunk.index])
    with closing(make_environment(chunk.task)) as env:
        if chunk.skill == "random":
            driver = drivers.uniform(env, rng)
        elif chunk.skill == "roaming":
            driver = drivers.Waypoints(env, rng)
        else:
            driver = drivers.sampled(env, chunk.skill, rng)
        return record_driver(env, driver, chunk.transitions, rng)


def _filled(
    parts: Sequence[LevelSpec | Chunk],
    seed: int,
    pool: Executor,
    make: Callable[[Any, int], Dataset],
    write: Callable[[Any, Dataset, Path], None],
    read: Callable[[Any, Path], Dataset],
) -> list[Dataset]:
    """Each part from this machine's cache, after collecting in `pool` those that it lacks."""
    names = {part: _cache_name(part, seed) for part in parts}
    found: dict[LevelSpec | Chunk, Dataset] = {}

    def missing() -> list[LevelSpec | Chunk]:
        for part in names.keys() - found.keys():
            if (dataset := cache.fetch(names[part], partial(read, part))) is not None:
                found[part] = dataset
        return [part for part in reversed(names) if part not in found]

    if missing():
        # One lock per task: tables ask for the same parts from several threads at once.
        with cache.sole_writer(f"{parts[0].task}-{seed}"):
            pending = {part: pool.submit(make, part, seed) for part in missing()}
            for part in list(pending):
                store = partial(write, part, pending.pop(part).result())
                found[part] = cache.keep(names[part], store, partial(read, part))
    return [found[part] for part in names]


def _read_flat(_: Chunk, path: Path) -> Dataset:
    return load(path, action_low=-1, action_high=1)


def _write_flat(_: Chunk, dataset: Dataset, path: Path) -> None:
    """D4RL's layout. Minari's is slow to read where episodes are many and short."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for field in ("observations", "next_observations"):
            for key, columns in dataset.layout.columns.items():
                file[f"{field}/{key}".rstrip("/")] = getattr(dataset, field)[:, columns]
        for field in ("actions", "rewards", "terminals", "timeouts"):
            file[field] = getattr(dataset, field)
    write_atomically(path, content.getvalue())


def _cache_name(part: LevelSpec | Chunk, seed: int) -> str:
    simulators = ("panda-gym", "pybullet") if is_panda(part.task) else ("mujoco",)
    recipe = repr((part, seed, *map(_version, ("gymnasium", *simulators))))
    return f"{part.task}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"


def _version(package: str) -> str | None:
    with suppress(PackageNotFoundError):  # a cluster's client may have no simulator
        return version(package)
    return None
