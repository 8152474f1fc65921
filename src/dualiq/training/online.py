"""An online method's recipe: the user's data, then a level that the environment fills."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.errors import DualiqError, about
from dualiq.methods.contract import Method
from dualiq.methods.resolving import given_settings
from dualiq.policy.guide import Guide
from dualiq.sim.environments import name_of, portable
from dualiq.sim.evaluation import Trial, checked_trial
from dualiq.sim.world import World
from dualiq.training.member import Recipe
from dualiq.training.replay import WARM_UP_FILE, read_played

GUIDED_NOISE = 0.2


def online_recipe(
    method: Method,
    settings: Mapping[str, Any],
    datasets: Sequence[Dataset],
    steps: int | None,
    trial: Trial | None,
    simulators: Executor,
    run: Path,
    guide: Guide | None = None,
) -> Recipe:
    """That level starts as a warm-up, at random or by `guide`, which all seeds share."""
    if trial is None:
        raise DualiqError(f"{method.name} learns in an environment; give env.")
    method.needs.check_count(method.name, len(datasets))
    rows = dict(given_settings(method, settings))["warm_up"]
    trial = replace(trial, env=portable(name_of(trial.env)))
    given = guide.policy if guide else None
    known = Levels(datasets) if datasets else given
    for each in filter(None, (known, given)):
        if each.action_space:
            checked_trial(simulators, trial, each.layout, each.action_space)
    world = World(trial, known.layout if known else None)
    with about(f"the warm-up in {name_of(trial.env)}"):
        warm_up = simulators.submit(world.demonstrate, guide, GUIDED_NOISE, rows, [0]).result()
    # An environment need not repeat itself, so a resumed run keeps the warm-up that it began with.
    if (run / WARM_UP_FILE).exists() and any(run.glob("seed-*")):
        first = read_played(run / WARM_UP_FILE, like=warm_up)
        warm_up = first if _sizes(first) == _sizes(warm_up) else warm_up
    levels = Levels([*datasets, replace(warm_up, name="the warm-up", notes=())], guide)
    recipe = Recipe.checked(
        method, settings, levels.scaled_by(levels.standardiser.roomier()), steps
    )
    return replace(recipe, world=World(trial, levels.layout))


def _sizes(played: Dataset) -> tuple[tuple[int, ...], ...]:
    return played.observations.shape, np.asarray(played.actions).shape
