"""Who acts while data is collected. Each maps an observation to an action in ±1."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import flatten

from dualiq.policy.forward import activate, forward
from dualiq.sim.suites import DEMONSTRATORS, LevelSpec

Driver = Callable[[Any], np.ndarray]
LOG_STD_RANGE = (-5, 2)
STEERING, BRAKING, MAZE_NOISE = 10.0, 1.0, 0.5
ARRIVED = 0.3  # in cells


class _Demonstrator:
    """A shipped soft actor-critic policy."""

    def __init__(self, env: Any, skill: str) -> None:
        with np.load(DEMONSTRATORS / f"{env.spec.id}-{skill}.npz") as file:
            stored = {name: file[name].astype(np.float32) for name in file.files}
        self._space, self._mean, self._std = env.observation_space, stored["mean"], stored["std"]
        self._layers = [(stored[f"w{depth}"], stored[f"b{depth}"]) for depth in (1, 2, 3)]
        self.inputs, self.width = len(self._mean), len(stored["b3"]) // 2

    def __call__(self, observation: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The standardised state, and the Gaussian's mean and log deviation."""
        flat: Any = flatten(self._space, observation)
        x = (flat[: self.inputs].astype(np.float32) - self._mean) / self._std
        outputs = forward(self._layers, x, lambda h, _: activate(h, "relu"))
        return x, outputs[: self.width], outputs[self.width :]


def disturbed(env: Any, level: LevelSpec, rng: np.random.Generator) -> Driver:
    """The expert's mean action, with the noise or the habit that a ranked level asks for."""
    expert, fixed = _Demonstrator(env, "expert"), np.random.RandomState(level.number)
    weight = fixed.standard_normal((expert.inputs, expert.width)) / np.sqrt(expert.inputs)
    bias = fixed.standard_normal(expert.width)

    def act(observation: Any) -> np.ndarray:
        x, mean, _ = expert(observation)
        disturbance = rng.standard_normal(expert.width)
        if level.biased:
            disturbance = np.tanh(x @ weight + bias) + 0.3 * disturbance
        return np.clip(np.tanh(mean) + level.sigma * disturbance, -1, 1)

    return act


def sampled(env: Any, skill: str, rng: np.random.Generator) -> Driver:
    demonstrator = _Demonstrator(env, skill)

    def act(observation: Any) -> np.ndarray:
        _, mean, log_std = demonstrator(observation)
        return np.tanh(mean + np.exp(log_std.clip(*LOG_STD_RANGE)) * rng.standard_normal(len(mean)))

    return act


def uniform(env: Any, rng: np.random.Generator) -> Driver:
    return lambda _: rng.uniform(-1, 1, env.action_space.shape)


class Waypoints:
    """Steers a point through a maze by the shortest chain of cells.

    With an `rng` it roams between random cells, noisily and blind to the goal. Without one it goes
    to the goal, which gives the expert's reference return.
    """

    def __init__(self, env: Any, rng: np.random.Generator | None = None) -> None:
        self._maze, self._rng = env.unwrapped.maze, rng
        rows = enumerate(self._maze.maze_map)
        self._cells = [(i, j) for i, row in rows for j, cell in enumerate(row) if cell != 1]
        self._routes = {cell: self._routes_to(cell) for cell in self._cells}
        self._target: np.ndarray | None = None

    def __call__(self, observation: Any) -> np.ndarray:
        position, velocity = np.split(observation["observation"], 2)
        rng, target = self._rng, self._target
        if rng is None:
            target = observation["desired_goal"]
        elif target is None or np.linalg.norm(target - position) < ARRIVED:
            target = self._maze.cell_rowcol_to_xy(self._cells[rng.integers(len(self._cells))])
        self._target = target
        here, there = (tuple(self._maze.cell_xy_to_rowcol(xy)) for xy in (position, target))
        following = self._routes[there].get(here, there)
        waypoint = target if following == there else self._maze.cell_rowcol_to_xy(following)
        action = np.clip(STEERING * (waypoint - position) - BRAKING * velocity, -1, 1)
        return action if rng is None else np.clip(rng.normal(action, MAZE_NOISE), -1, 1)

    def _routes_to(self, goal: tuple[int, int]) -> dict[tuple[int, int], tuple[int, int]]:
        """The next cell on the way from each cell, by breadth-first search."""
        following, frontier = {goal: goal}, deque([goal])
        while frontier:
            i, j = cell = frontier.popleft()
            for neighbour in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)):
                if neighbour in self._cells and neighbour not in following:
                    following[neighbour] = cell
                    frontier.append(neighbour)
        return following
