"""Tiny problems with known answers, and other helpers."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from dualiq import Dataset

# One action column spans [0, 100] and the other ±0.01, so a unit mistake cannot hide.
LOW, HIGH = np.array([0.0, -0.01]), np.array([100.0, 0.01])
HORIZON = 10


def to_units(action):
    return LOW + (action + 1) / 2 * (HIGH - LOW)


def from_units(action):
    return 2 * (action - LOW) / (HIGH - LOW) - 1


def homing_expert(position):
    return np.clip(-2 * position, -1, 1)


def homing(act, episodes, seed):
    """A point in a square should go to the origin. `act(position, rng)` gives moves in ±1."""
    rng = np.random.default_rng(seed)
    positions, actions = [rng.uniform(-1, 1, (episodes, 2))], []
    for _ in range(HORIZON):
        actions.append(np.clip(act(positions[-1], rng), -1, 1))
        positions.append(np.clip(positions[-1] + 0.25 * actions[-1], -1, 1))
    paths, moves = np.stack(positions, 1), np.stack(actions, 1)
    return Dataset.from_episodes(
        [
            {"observations": p, "actions": to_units(m), "rewards": -np.abs(p[1:]).sum(1)}
            for p, m in zip(paths, moves, strict=True)
        ],
        action_low=LOW,
        action_high=HIGH,
    )


def homing_levels(seed=0):
    return [
        homing(lambda x, _: homing_expert(x), 40, seed),
        homing(lambda x, rng: homing_expert(x) + rng.normal(0, 0.7, x.shape), 100, seed + 1),
    ]


def homing_score(policy):
    """0 for standing still and 1 for the expert's."""
    players = (homing_expert, np.zeros_like, lambda x: from_units(policy(x)))
    expert, idle, ours = (homing(lambda x, _, p=p: p(x), 40, 7).returns.mean() for p in players)
    return (ours - idle) / (expert - idle)


def corridor(skill, episodes, seed):
    """Seven cells, with moves -1, 0 and 1. Reaching the middle one ends the episode."""
    rng, logs = np.random.default_rng(seed), []
    for _ in range(episodes):
        cells, moves = [rng.choice(CELLS)], []
        while cells[-1] and len(moves) < HORIZON:
            moves.append(-np.sign(cells[-1]) if rng.random() < skill else rng.integers(-1, 2))
            cells.append(np.clip(cells[-1] + moves[-1], -3, 3))
        logs.append(
            {
                "observations": np.array(cells, float)[:, None],
                "actions": np.array(moves),
                "rewards": -np.ones(len(moves)),
                "terminated": cells[-1] == 0,
            }
        )
    return Dataset.from_episodes(logs)


CELLS = np.array([-3, -2, -1, 1, 2, 3])


def corridor_levels():
    return [corridor(1.0, 60, 0), corridor(0.3, 60, 1)]


def small(method, **more):
    """Settings that make a method quick, for those of them that it has."""
    sizes = {"batch_size": 64, "reference_steps": 300, "embedding_steps": 1_000}
    sizes |= {"critic_steps": 1_000, "width": 32, "blocks": 1, "context": 3, "top": 0.6}
    sizes |= {"start_steps": 500, "warm_up": 200}
    fields = method.settings.model_fields
    hidden = {name: (32, 32) for name in fields if name.endswith("_hidden")}
    return {name: value for name, value in sizes.items() if name in fields} | hidden | more


def real_file(name):
    """One of the recordings in the folder DUALIQ_REAL_DATA. Without it, the test is skipped."""
    if not (root := os.environ.get("DUALIQ_REAL_DATA")):
        pytest.skip("DUALIQ_REAL_DATA is not set")
    return Path(root, name)


def command(*words):
    return [sys.executable, "-m", "dualiq", *map(str, words)]


def as_a_user():
    """New processes train full-sized networks, so they get the optimising compiler back."""
    return {"env": {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}}


def dualiq_cli(*words, **options):
    options = as_a_user() | options
    return subprocess.run(command(*words), capture_output=True, text=True, **options)


def python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        **as_a_user() | options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def set_flags(settings):
    spelled = {k: ",".join(map(str, v)) if isinstance(v, tuple) else v for k, v in settings.items()}
    return [word for key, value in spelled.items() for word in ("--set", f"{key}={value}")]


class Homing(gymnasium.Env):
    """`homing` as an environment. It reuses its observation's array, as some do."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), float)
    action_space = gymnasium.spaces.Box(LOW, HIGH, dtype=float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        return self.position, {}

    def step(self, action):
        np.clip(self.position + 0.25 * from_units(action), -1, 1, out=self.position)
        return self.position, -np.abs(self.position).sum(), False, False, {}


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-3, 3, (1,), float)
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.np_random.choice(CELLS)
        return np.array([self.cell], float), {}

    def step(self, action):
        self.cell = np.clip(self.cell + action, -3, 3)
        return np.array([self.cell], float), -1.0, self.cell == 0, False, {}


gymnasium.register("Homing-v0", Homing, max_episode_steps=HORIZON)
gymnasium.register("Corridor-v0", Corridor, max_episode_steps=HORIZON)
