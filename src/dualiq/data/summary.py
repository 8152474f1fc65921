"""What `inspect` says of a data set."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.limits import blocks
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous, Discrete, Mixed

KINDS = {Continuous: "continuous", Discrete: "discrete", Mixed: "mixed"}
LEAP = 8  # a step this many times its neighbours and the median one looks like a reset


def summarise(dataset: Dataset) -> dict[str, Any]:
    observations, space, returns = dataset.observations, dataset.action_space, dataset.returns
    actions = None
    if space is not None and dataset.actions is not None:
        kind = KINDS[type(space)]
        actions = {"kind": kind, "width": space.width, **asdict(space), **_range(dataset.actions)}
    return {
        "name": dataset.name,
        "episodes": dataset.episodes,
        "transitions": len(dataset),
        "lengths": _spread(dataset.lengths),
        "returns": None if returns is None else _spread(returns),
        "terminated": int(dataset.terminals.sum()),
        "timed_out": int(dataset.timeouts.sum()),
        "without_last_observation": int((~dataset.has_next).sum()),
        "observations": {
            "width": dataset.layout.width,
            "keys": dataset.layout.shapes if dataset.layout.has_keys else None,
            **_range(observations),
        },
        "actions": actions,
        "labels": list(dataset.labels),
        "extras": list(dataset.extras),
        "notes": list(dataset.notes),
        "warnings": suspicions(dataset),
    }


def suspicions(dataset: Dataset) -> list[str]:
    standardiser, found = Standardiser.fit([dataset.observations]), []
    if len(constant := np.flatnonzero(standardiser.gain == 0)):
        found.append(
            f"{len(constant)} observation columns never change in float32: {_some(constant)}."
        )
    varies = True if dataset.actions is None else np.ptp(dataset.actions, axis=0) > 0
    if len(constant := np.flatnonzero(np.logical_not(varies))):
        found.append(f"{len(constant)} action columns never change: {_some(constant)}.")
    if dataset.rewards is not None and not dataset.rewards.any():
        found.append("Every reward is 0.")

    moves, last = _moves(dataset, standardiser), (dataset.terminals | dataset.timeouts)[:-1]
    if (~last).any() and (typical := np.median(moves[~last])) > 0:
        if last.sum() >= 5 and np.median(moves[last]) < 1.5 * typical < 0.5:
            found.append(
                "Observations run on across episode ends, so the flags may fire with no reset. "
                "If so, read with ends=timeout."
            )
        around = np.maximum(np.maximum(np.roll(moves, 1), np.roll(moves, -1)), typical)
        if len(leaps := np.flatnonzero(~last & (moves > np.maximum(LEAP * around, 0.5)))):
            found.append(
                f"Observations leap inside episodes after rows {_some(leaps)}. If those are "
                "resets, flag them or give the option time_limit."
            )
    return found


def _moves(dataset: Dataset, standardiser: Standardiser) -> np.ndarray:
    """How far each observation is from the next row's, in standard deviations."""
    observations = dataset.observations
    moves = np.empty(len(dataset) - 1, np.float32)
    # A column that spans one turn may be an angle, which wraps without a reset.
    angles = np.isclose(np.ptp(observations, axis=0), math.tau, rtol=0.01)
    for block in blocks(len(moves), observations.shape[1]):
        change = np.abs(observations[1:][block] - observations[block])
        change[:, angles] = np.minimum(change[:, angles], np.abs(math.tau - change[:, angles]))
        moves[block] = (change * standardiser.gain).mean(axis=1)
    return moves


def _spread(values: np.ndarray) -> dict[str, float]:
    return {"min": values.min().item(), "mean": values.mean().item(), "max": values.max().item()}


def _range(values: np.ndarray) -> dict[str, Any]:
    return {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}


def _some(numbers: np.ndarray) -> str:
    return ", ".join(map(str, numbers[:8])) + (" and more" if len(numbers) > 8 else "")
