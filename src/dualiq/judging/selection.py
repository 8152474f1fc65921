"""Ranking policies by their error on logged actions. NumPy only."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from dualiq.data.dataset import Dataset
from dualiq.data.limits import blocks
from dualiq.data.loading import load
from dualiq.data.spaces import Discrete
from dualiq.data.splitting import thinned
from dualiq.files import intact, write_atomically
from dualiq.judging.fitting import fitted_to
from dualiq.policy.models import Policy

HELD_OUT_FILE = "held-out.safetensors"
MAX_ROWS = 10_000  # per level
FIELDS = ("observations", "actions", "rewards", "terminals", "timeouts")


def level_errors(
    policy: Policy, levels: Sequence[Dataset], scale: np.ndarray | None
) -> list[float]:
    """Per level: the share of wrong choices, or the mean squared error in units of `scale`."""
    errors = []
    for level in levels:
        level = fitted_to(level, policy)
        actions = _actions(policy, level)
        wrong = (
            actions != level.actions if scale is None else ((actions - level.actions) / scale) ** 2
        )
        errors.append(float(np.mean(wrong)))
    return errors


def ranked_error(errors: Sequence[float]) -> float:
    """Each level counts twice as much as the next, whatever its size."""
    return float(np.average(errors, weights=0.5 ** np.arange(len(errors))))


def action_scale(policy: Policy) -> np.ndarray | None:
    """Half of each column's range. Policies that are compared must share one."""
    if isinstance(space := policy.action_space, Discrete):
        return None
    radius = np.subtract(space.high, space.low) / 2
    return np.where(radius > 0, radius, 1)


def sampled(levels: Sequence[Dataset]) -> list[Dataset]:
    return [thinned(level, MAX_ROWS) for level in levels if level.actions is not None]


def save_held_out(run: Path, levels: Sequence[Dataset]) -> None:
    arrays = {
        f"{number}/{field}": np.ascontiguousarray(values)
        for number, level in enumerate(levels)
        for field in FIELDS
        if (values := getattr(level, field)) is not None
    }
    write_atomically(run / HELD_OUT_FILE, save(arrays))


def load_held_out(run: Path) -> list[Dataset]:
    with intact(path := run / HELD_OUT_FILE):
        arrays: dict[str, Any] = load_file(path)
        levels = range(sum(name.endswith("/actions") for name in arrays))
        fields = [{field: arrays.get(f"{n}/{field}") for field in FIELDS} for n in levels]
        return [load(each, discrete=arrays["0/actions"].ndim == 1) for each in fields]


def _actions(policy: Policy, level: Dataset) -> np.ndarray:
    if not policy.controller.reads_past:
        parts = blocks(len(level), max(256, level.layout.width))
        return np.concatenate([policy.plan(level.observations[part])[:, 0] for part in parts])
    actions, starts = [], set(level.first_rows.tolist())
    for row, observation in enumerate(level.observations):
        if row in starts:
            policy.reset()
        actions.append(
            policy(observation, None if level.rewards is None else level.rewards[row - 1])
        )
    return np.array(actions)
