"""From a bench's definition to its members, each checked before any trains."""

import hashlib
import os
import re
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dualiq.bench.spec import BenchSpec, MethodSpec, TaskSpec
from dualiq.bench.tasks import prepare_task, require_room
from dualiq.data.levels import Levels
from dualiq.errors import DualiqError, about
from dualiq.judging.sorting import sort_into_levels
from dualiq.methods.registry import find_method
from dualiq.methods.resolving import given_settings
from dualiq.sim.evaluation import Trial
from dualiq.training.execution import enrol
from dualiq.training.member import Member, Recipe
from dualiq.training.online import online_recipe

COLLECTING_THREADS = 32  # they only wait for the simulators


@dataclass(frozen=True)
class Job:
    task: TaskSpec
    method: str
    member: Member
    trial: Trial | None


def checked_methods(spec: BenchSpec, remote: bool = False) -> list[MethodSpec]:
    methods = [variant for method in spec.methods for variant in method.variants()]
    for kind, entries in (("task", spec.tasks), ("method", methods)):
        names = [entry.name for entry in entries]
        if not names or len(set(names)) < len(names):
            raise DualiqError(f"a bench needs at least one {kind}, each with its own name.")
    for entry in methods:
        with about(entry.name):
            method = find_method(entry.method or entry.name)
            given_settings(method, entry.settings)
            if method.policy is None:
                raise DualiqError("it gives no policy to score.")
            if remote and method.needs.environment:
                raise DualiqError("an online method runs on this machine only, with no scheduler.")
    return methods


def plan_jobs(
    spec: BenchSpec,
    methods: Sequence[MethodSpec],
    seeds: Sequence[int],
    curve: int,
    out: Path,
    simulators: Executor,
) -> tuple[list[Job], dict[str, str]]:
    """The jobs, and why each skipped task is. Each seed of a built-in suite draws its own data."""
    require_room(spec.tasks, len(seeds))
    threads = ThreadPoolExecutor(COLLECTING_THREADS)
    prepared, skipped = {}, {}
    try:
        draws = {
            (task.name, seed): threads.submit(prepare_task, task, seed, simulators)
            for task in spec.tasks
            for seed in (seeds if task.suite else seeds[:1])
        }
        for (name, seed), draw in draws.items():
            try:
                prepared[name, seed] = draw.result()
            except DualiqError as error:
                if not spec.skip_unavailable:
                    raise
                skipped[name] = str(error).removeprefix(f"{name}: ")
    finally:
        threads.shutdown(wait=False, cancel_futures=True)

    jobs = []
    for task in spec.tasks:
        for entry in [] if task.name in skipped else methods:
            method = find_method(entry.method or entry.name)
            for seed in seeds:
                resolved, levels, trial = prepared[task.name, seed if task.suite else seeds[0]]
                run = out / "runs" / _folder_name(task.name) / _folder_name(entry.name) / str(seed)
                with about(f"{entry.name} on {task.name}"):
                    levels = Levels(sort_into_levels(levels)) if entry.find_levels else levels
                    if method.needs.environment:
                        given = levels.datasets[: method.needs.levels]
                        recipe = online_recipe(
                            method, entry.settings, given, entry.steps, trial, simulators, run
                        )
                    else:
                        recipe = Recipe.checked(method, entry.settings, levels, entry.steps)
                (member,) = enrol(recipe, [seed], run, curve if trial else 0)
                jobs.append(Job(resolved, entry.name, member, trial))
    return jobs, skipped


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,79}", name):
        readable = re.sub(r"[^\w=.-]+", "_", name).strip("._")[:70]
        name = f"{readable}-{hashlib.sha256(os.fsencode(_on_disk(name))).hexdigest()[:8]}"
    return _on_disk(name)


def _on_disk(name: str) -> str:
    """In UTF-8 whatever the locale, which may be unable to spell it, or differ on resuming."""
    return os.fsdecode(name.encode(errors="surrogateescape"))
