"""One policy to be trained, and what can be heard of its training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dualiq.data.levels import Levels
from dualiq.data.spaces import Discrete
from dualiq.errors import DualiqError
from dualiq.methods.contract import Method, Results, Settings, Stage
from dualiq.methods.descent import Learner
from dualiq.methods.resolving import given_settings, resolve
from dualiq.networks.shapes import Shapes
from dualiq.policy.models import Policy
from dualiq.policy.planner import Planner
from dualiq.policy.storage import mark
from dualiq.training.compilation import cache_compilations

if TYPE_CHECKING:
    from dualiq.sim.world import World

MAX_STEPS = 2**31 - 1
MAX_SEEDS = 4_096


def seed_list(seeds: int | Iterable[int], first: int = 0) -> list[int]:
    """The seeds themselves, from a number of them or a list."""
    given = range(first, first + seeds) if isinstance(seeds, int | np.integer) else seeds
    chosen = [int(seed) for seed in islice(given, MAX_SEEDS + 1)]
    if not 1 <= len(chosen) <= MAX_SEEDS:
        raise DualiqError(f"there must be 1 to {MAX_SEEDS:,} seeds.")
    if len(set(chosen)) < len(chosen) or not 0 <= min(chosen) <= max(chosen) < 2**32:
        raise DualiqError("seeds must differ, and lie between 0 and 2³² − 1.")
    return chosen


@dataclass(frozen=True, eq=False)
class Recipe:
    """A method with its settings and data. With a seed, it determines the result."""

    method: Method
    settings: Settings
    levels: Levels
    steps: int
    notes: tuple[str, ...] = ()  # what was decided from the data
    given: tuple[str, ...] = ()  # the settings that the user chose, and `steps`
    start: Policy | None = None  # the one whose weights the actor begins with
    world: "World | None" = None  # where an online method acts

    @staticmethod
    def checked(
        method: Method, settings: Mapping[str, Any], levels: Levels, steps: int | None
    ) -> "Recipe":
        given_settings(method, settings)
        method.needs.check(method.name, levels)
        if steps is not None and not (
            isinstance(steps, int | np.integer) and 1 <= steps <= MAX_STEPS
        ):
            raise DualiqError(f"steps must be a whole number from 1 to {MAX_STEPS:,}, not {steps}.")
        if method.needs.goals and (columns := levels.layout.goal_columns):
            levels = levels.scaled_by(levels.standardiser.tied(*columns))
        cache_compilations()
        resolved, levels, notes = resolve(method, settings, levels)
        given = (*settings, "steps") if steps else tuple(settings)
        steps = steps or resolved.suited_steps(levels) or method.steps
        return Recipe(method, resolved, levels, int(steps), tuple(notes), given)

    @cached_property
    def shapes(self) -> Shapes:
        space = self.levels.action_space
        return Shapes(
            observations=self.levels.standardiser.width,
            actions=space.encoded_width if space else 0,
            discrete=isinstance(space, Discrete),
            levels=len(self.levels),
            goal_columns=self.levels.layout.goal_columns if self.method.needs.goals else None,
            timing=self.settings.timing,
        )

    def stages(self) -> list[Stage]:
        return self.method.stages(self.settings, self.shapes)

    def identity(self) -> dict[str, Any]:
        """What has to stay the same for a run to be continued."""
        return {
            "method": self.method.name,
            "steps": self.steps,
            "settings": self.settings.model_dump(mode="json"),
            "data": self.levels.fingerprint
            | ({"the environment": self.world.mark} if self.world else {})
            | ({"the given policy": mark(self.start)} if self.start else {}),
        }


@dataclass(frozen=True, eq=False)
class Member:
    recipe: Recipe
    seed: int
    folder: Path
    snapshots: int = 0  # policies to keep on the way, evenly spaced, for a learning curve

    def initial_state(self, stage: int, earlier: Results) -> Any:
        state = self.recipe.stages()[stage].init(np.random.default_rng([self.seed, stage]), earlier)
        if (
            (start := self.recipe.start)
            and isinstance(state, Learner)
            and "actor" in state.networks
        ):
            assert isinstance(start.controller, Planner)
            state.networks["actor"] = state.networks["actor"].holding(start.controller.networks[0])
        return state


@dataclass(frozen=True)
class Progress:
    """A row of one seed's metrics, as a callback receives it."""

    folder: Path  # the seed's own
    seed: int
    stage: str
    step: int
    steps: int
    metrics: dict[str, float]


class Observer:
    """Hears of training, from the threads that do it. By default it does nothing."""

    def advanced(self, member: Member, step: int) -> None:
        """The main stage has made `step` updates."""

    def logged(self, member: Member, progress: Progress) -> None:
        """A row of metrics was written."""

    def saved_policy(self, member: Member) -> None:
        """A snapshot or the final policy was written."""
