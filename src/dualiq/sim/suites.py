"""The benchmark tasks, their demonstrators and the ranked suites made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.errors import DualiqError, unknown
from dualiq.files import read_json
from dualiq.policy.forward import activate, forward

DEMONSTRATORS = Path(__file__).with_name("demonstrators")
SUITES = ("noisy", "biased")


@cache
def tasks() -> dict[str, dict[str, Any]]:
    return read_json(DEMONSTRATORS / "suites.json")


def find_task(name: str) -> str:
    """The id of a task, which may be given without its version and in any case."""
    for task in tasks():
        if name.lower() in (task.lower(), task.lower().partition("-")[0]):
            return task
    raise unknown("task", name, tasks())


def is_panda(task: str) -> bool:
    return task.startswith("Panda")


def normalised_score(task: str, mean_return: float) -> float | None:
    """0 for random actions and 100 for the expert; None for a task that has no references."""
    if task not in tasks():
        return None
    random, expert = tasks()[task]["random"], tasks()[task]["expert"]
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


def suite_levels(
    task: str, suite: str, sizes: Sequence[int] | None = None, sigmas: Sequence[float] | None = None
) -> list[LevelSpec]:
    """A suite's levels, best first. `sigmas` are for those after the expert's."""
    if suite not in SUITES:
        raise unknown("suite", suite, SUITES)
    task = find_task(task)
    sizes = sizes or ((100, 5_000, 10_000) if is_panda(task) else (1_000, 10_000, 25_000))
    sigmas = sigmas or [level["sigma"] for level in tasks()[task][suite]]
    if len(sizes) != len(sigmas) + 1:
        raise DualiqError(f"{len(sigmas) + 1} levels need as many sizes, not {len(sizes)}.")
    return [
        LevelSpec(task, number, size, sigma, biased=suite == "biased" and number > 0)
        for number, (size, sigma) in enumerate(zip(sizes, [0.0, *sigmas], strict=True))
        if size
    ]


class Demonstrator:
    """The task's expert, disturbed as a level asks. Acts in ±1 on flattened observations."""

    def __init__(self, level: LevelSpec, rng: np.random.Generator) -> None:
        with np.load(DEMONSTRATORS / f"{level.task}-expert.npz") as file:
            stored = {name: file[name].astype(np.float32) for name in file.files}
        self._mean, self._std = stored["mean"], stored["std"]
        self._layers = [(stored[f"w{depth}"], stored[f"b{depth}"]) for depth in (1, 2, 3)]
        self._width = len(stored["b3"]) // 2  # the second half holds log deviations
        self._sigma, self._rng, self._habit = level.sigma, rng, None
        if level.biased:
            fixed, inputs = np.random.RandomState(level.number), len(self._mean)
            weight = fixed.standard_normal((inputs, self._width)) / np.sqrt(inputs)
            self._habit = weight, fixed.standard_normal(self._width)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        x = (observation[: len(self._mean)].astype(np.float32) - self._mean) / self._std
        expert = np.tanh(forward(self._layers, x, lambda h, _: activate(h, "relu"))[: self._width])
        disturbance = self._rng.standard_normal(self._width)
        if self._habit is not None:
            disturbance = np.tanh(x @ self._habit[0] + self._habit[1]) + 0.3 * disturbance
        return np.clip(expert + self._sigma * disturbance, -1, 1).astype(np.float32)
