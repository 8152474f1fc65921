"""What `inspect` says of a data set."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.spaces import Continuous, Discrete, Mixed
from dualiq.data.suspicions import suspicions

KINDS = {Continuous: "continuous", Discrete: "discrete", Mixed: "mixed"}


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


def _spread(values: np.ndarray) -> dict[str, float]:
    return {"min": values.min().item(), "mean": values.mean().item(), "max": values.max().item()}


def _range(values: np.ndarray) -> dict[str, Any]:
    return {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
