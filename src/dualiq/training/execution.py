"""Training members with their evaluation beside it."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from dualiq.policy.storage import seed_folder
from dualiq.sim.evaluation import Trial
from dualiq.training.display import Display
from dualiq.training.evaluator import Evaluator
from dualiq.training.folder import claim_run
from dualiq.training.local import Trainer, train_members
from dualiq.training.loop import train_population
from dualiq.training.member import Member, Progress, Recipe
from dualiq.training.packing import Hardware


def enrol(recipe: Recipe, seeds: list[int], run: Path, snapshots: int = 0) -> list[Member]:
    """Claim the run folder, and make a member per seed."""
    sources: list[dict[str, Any]] = [
        {"name": level.name, "episodes": level.episodes, "transitions": len(level)}
        for level in recipe.levels
    ]
    claim_run(run, recipe.identity() | {"seeds": seeds}, {"levels": sources, "notes": recipe.notes})
    return [Member(recipe, seed, seed_folder(run, seed), snapshots) for seed in seeds]


def train_and_evaluate(
    trials: Mapping[Member, Trial | None],
    simulators: Executor,
    *,
    quiet: bool = False,
    callback: Callable[[Progress], None] | None = None,
    hardware: Hardware | None = None,
    trainer: Trainer = train_population,
) -> None:
    """Do whatever is not on disk yet."""
    members = list(trials)
    with Evaluator(simulators) as evaluator:

        def evaluate(member: Member) -> None:
            if trial := trials[member]:
                evaluator.request(member, trial)

        for member in members:
            evaluate(member)
        with Display(members, quiet, callback, evaluate) as display:
            train_members(members, display, hardware, trainer)
        for member, trial in trials.items():
            if trial:
                evaluator.finish(member, trial)
