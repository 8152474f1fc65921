"""Training members with their evaluation beside it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jax.errors import JaxRuntimeError

from dualiq.policy.storage import seed_folder
from dualiq.sim.evaluation import Trial
from dualiq.training.display import Display
from dualiq.training.evaluator import Evaluator
from dualiq.training.folder import claim_run, read_status
from dualiq.training.local import Trainer, train_members, unfinished
from dualiq.training.loop import train_population
from dualiq.training.member import Member, Observer, Progress, Recipe
from dualiq.training.mending import mend
from dualiq.training.packing import Hardware
from dualiq.training.replay import WARM_UP_FILE, write_played


def enrol(recipe: Recipe, seeds: list[int], run: Path, snapshots: int = 0) -> list[Member]:
    """Claim the run folder, and make a member per seed."""
    sources: list[dict[str, Any]] = [
        {"name": level.name, "episodes": level.episodes, "transitions": len(level)}
        for level in recipe.levels
    ]
    details = {"levels": sources, "notes": recipe.notes}
    claimed = claim_run(run, recipe.identity() | {"seeds": seeds}, details, recipe.given)
    if recipe.world:
        write_played(run / WARM_UP_FILE, recipe.levels.datasets[-1])
    members = [Member(recipe, seed, seed_folder(run, seed), snapshots) for seed in seeds]
    for member in members:
        mend(member, claimed)
    return members


@dataclass
class Outcome:
    """A member's state, with the reason for a failure, and its evaluations in order of step."""

    status: dict[str, Any]
    evaluations: list[dict[str, Any]]


def train_and_evaluate(
    trials: Mapping[Member, Trial | None],
    simulators: Executor,
    *,
    quiet: bool = False,
    callback: Callable[[Progress], None] | None = None,
    last: int = 1,
    hardware: Hardware | None = None,
    trainer: Trainer = train_population,
) -> dict[Member, Outcome]:
    """Do whatever is not on disk yet.

    An error in a device or a simulator fails only the members that it hit. Unlike divergence it
    is not recorded, so a repeat tries them again.
    """
    members, errors = list(trials), {}

    def train(population: Sequence[Member], observer: Observer, stop: threading.Event) -> None:
        try:
            trainer(population, observer, stop)
        except JaxRuntimeError as error:
            errors.update(dict.fromkeys(unfinished(population), f"the device failed: {error}"))

    with Evaluator(simulators, last) as evaluator:

        def evaluate(member: Member) -> None:
            if trial := trials[member]:
                evaluator.request(member, trial)

        for member in members:
            evaluate(member)
        with Display(members, quiet, callback, evaluate) as display:
            train_members(members, display, hardware, train)
        outcomes = {member: Outcome(read_status(member.folder), []) for member in members}
        for member, trial in trials.items():
            try:
                outcomes[member].evaluations = evaluator.finish(member, trial) if trial else []
            except Exception as error:  # a simulator can raise anything
                errors[member] = f"its policy is saved, but evaluation failed: {error!r}"
    for member, reason in errors.items():
        outcomes[member].status = {"state": "failed", "reason": reason[:500]}
    return outcomes
