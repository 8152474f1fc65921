"""The benchmark tasks, their reference returns and the ranked suites."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dualiq.errors import DualiqError, unknown
from dualiq.files import read_json

DEMONSTRATORS = Path(__file__).with_name("demonstrators")
SUITES = ("noisy", "biased", "half-trained")
SIZES = (1_000, 10_000, 25_000)  # transitions per level
# Mean returns of random actions and of the waypoint controller, over 200 episodes.
MAZES = {
    "PointMaze_UMaze-v3": {"random": 12.1, "expert": 247.8},
    "PointMaze_Medium-v3": {"random": 14.7, "expert": 500.4},
}


@cache
def tasks() -> dict[str, dict[str, Any]]:
    return read_json(DEMONSTRATORS / "suites.json")


def find_task(name: str, among: Collection[str]) -> str:
    """The id of a task, which may be given without its version and in any case."""
    for task in among:
        if name.lower() in (task.lower(), task.lower().partition("-")[0]):
            return task
    raise unknown("task", name, among)


def is_panda(task: str) -> bool:
    return task.startswith("Panda")


def is_pusht(task: str) -> bool:
    return "gym_pusht/PushT" in task


def normalised_score(task: str, mean_return: float) -> float | None:
    """0 for random actions and 100 for the expert; None for a task that has no references."""
    if not (references := tasks().get(task) or MAZES.get(task)):
        return None
    random, expert = references["random"], references["expert"]
    return 100 * (mean_return - random) / (expert - random)


@dataclass(frozen=True)
class LevelSpec:
    """One level of a suite: who demonstrates, and how much."""

    task: str
    number: int  # 0 is the expert
    transitions: int
    sigma: float
    biased: bool  # whether the disturbance is mostly a fixed habit, or all noise

    @property
    def name(self) -> str:
        return f"level-{self.number + 1}"


@dataclass(frozen=True)
class HalfTrained(LevelSpec):
    """A level from another policy altogether: an early snapshot of the expert's training."""


def suite_levels(
    task: str, suite: str, sizes: Sequence[int] | None = None, sigmas: Sequence[float] | None = None
) -> list[LevelSpec]:
    """A suite's levels, best first. `sigmas` are for those after the expert's."""
    if suite == "half-trained":
        task = find_task(task, [t for t in tasks() if (DEMONSTRATORS / f"{t}-medium.npz").exists()])
        *better, last = suite_levels(task, "noisy", sizes, sigmas)
        return [*better, HalfTrained(task, last.number, last.transitions, 0.0, biased=False)]
    task = find_task(task, tasks())
    sizes = sizes or ((100, 5_000, 10_000) if is_panda(task) else SIZES)
    sigmas = sigmas or [level["sigma"] for level in tasks()[task][suite]]
    if len(sizes) != len(sigmas) + 1:
        raise DualiqError(f"{len(sigmas) + 1} levels need as many sizes, not {len(sizes)}.")
    if min(sizes) < 0 or not all(0 <= sigma < float("inf") for sigma in sigmas):
        raise DualiqError("sizes and sigmas must be finite, and not negative.")
    if not any(sizes):
        raise DualiqError("at least one level must have a size.")
    return [
        LevelSpec(task, number, size, sigma, biased=suite == "biased" and number > 0)
        for number, (size, sigma) in enumerate(zip(sizes, [0.0, *sigmas], strict=True))
        if size
    ]
