"""From a bench's definition to its members, each checked before any trains."""

import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dualiq.bench.spec import BenchSpec, MethodSpec, TaskSpec
from dualiq.data.levels import Levels
from dualiq.data.loading import load
from dualiq.data.ranking import rank_as_written
from dualiq.data.validation import validate
from dualiq.errors import DualiqError, about
from dualiq.methods.registry import find_method
from dualiq.sim.collection import collect_levels
from dualiq.sim.evaluation import Trial, checked_trial
from dualiq.sim.suites import find_task, suite_levels
from dualiq.training.execution import enrol
from dualiq.training.member import Member, Recipe

COLLECTING_THREADS = 32  # they only wait for the simulators


@dataclass(frozen=True)
class Job:
    task: TaskSpec
    method: str
    member: Member
    trial: Trial | None


def checked_methods(spec: BenchSpec) -> list[MethodSpec]:
    methods = [variant for method in spec.methods for variant in method.variants()]
    for kind, entries in (("task", spec.tasks), ("method", methods)):
        names = [entry.name for entry in entries]
        if not names or len(set(names)) < len(names):
            raise DualiqError(f"a bench needs at least one {kind}, each with its own name.")
    for entry in methods:
        with about(entry.name):
            validate(find_method(entry.method or entry.name).settings, entry.settings, "setting")
    return methods


def plan_jobs(
    tasks: Sequence[TaskSpec],
    methods: Sequence[MethodSpec],
    seeds: Sequence[int],
    curve: int,
    out: Path,
    simulators: Executor,
) -> list[Job]:
    """Each seed of a built-in suite draws its own data."""
    threads = ThreadPoolExecutor(COLLECTING_THREADS)
    try:
        draws = {
            (task.name, seed): threads.submit(_prepare, task, seed, simulators)
            for task in tasks
            for seed in (seeds if task.suite else seeds[:1])
        }
        prepared = {key: draw.result() for key, draw in draws.items()}
    finally:
        threads.shutdown(wait=False, cancel_futures=True)

    jobs = []
    for task in tasks:
        for entry in methods:
            method = find_method(entry.method or entry.name)
            for seed in seeds:
                levels, trial = prepared[task.name, seed if task.suite else seeds[0]]
                with about(f"{entry.name} on {task.name}"):
                    recipe = Recipe.checked(method, entry.settings, levels, entry.steps)
                run = out / "runs" / _folder_name(task.name) / _folder_name(entry.name) / str(seed)
                (member,) = enrol(recipe, [seed], run, curve if trial else 0)
                jobs.append(Job(task, entry.name, member, trial))
    return jobs


def _prepare(task: TaskSpec, seed: int, simulators: Executor) -> tuple[Levels, Trial | None]:
    with about(task.name):
        env = task.env
        if task.suite:
            env = find_task(env or task.name)
            wanted = suite_levels(env, task.suite, task.sizes, task.sigmas)
            levels = Levels(collect_levels(wanted, seed, simulators))
        else:
            datasets = [load(source, **task.read) for source in task.data]
            levels = Levels(rank_as_written(datasets, task.rank_by))
        if env is None:
            return levels, None
        spaces = (levels.layout, levels.action_space)
        return levels, checked_trial(simulators, env, *spaces, task.episodes, task.max_steps)


def _folder_name(name: str) -> str:
    if re.fullmatch(r"\w[\w-]{0,79}", name):
        return name
    readable = re.sub(r"[^\w=.-]+", "_", name).strip("._")[:70]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
