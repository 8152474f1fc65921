"""An online method's recipe: the user's data, then a level that the environment fills."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.validation import validate
from dualiq.errors import DualiqError
from dualiq.methods.contract import Method
from dualiq.policy.models import Policy
from dualiq.sim.environments import name_of, portable
from dualiq.sim.evaluation import Trial, checked_trial
from dualiq.sim.world import World
from dualiq.training.member import Recipe

GUIDED_NOISE = 0.2


def online_recipe(
    method: Method,
    settings: Mapping[str, Any],
    datasets: Sequence[Dataset],
    steps: int | None,
    trial: Trial | None,
    simulators: Executor,
    guide: Policy | None = None,
) -> Recipe:
    """That level starts as a warm-up, at random or by `guide`, which all seeds share."""
    if trial is None:
        raise DualiqError(f"{method.name} learns in an environment; give env.")
    method.needs.check_count(method.name, len(datasets))
    rows = dict(validate(method.settings, settings, "setting"))["warm_up"]
    trial = replace(trial, env=portable(name_of(trial.env)))
    known = Levels(datasets) if datasets else guide
    for each in filter(None, (known, guide)):
        if each.action_space:
            checked_trial(simulators, trial, each.layout, each.action_space)
    world = World(trial, known.layout if known else None)
    warm_up = simulators.submit(world.demonstrate, guide, GUIDED_NOISE, rows, [0]).result()
    levels = Levels([*datasets, replace(warm_up, name="the warm-up", notes=())], guide)
    recipe = Recipe.checked(
        method, settings, levels.scaled_by(levels.standardiser.roomier()), steps
    )
    return replace(recipe, world=World(trial, levels.layout))
