"""`dualiq.estimate_return`."""

from os import PathLike
from typing import Any

import numpy as np

from dualiq.data.limits import blocks
from dualiq.data.loading import as_sources
from dualiq.errors import DualiqError
from dualiq.judging.fitting import fitted_to, load_for
from dualiq.policy.storage import load_ratio
from dualiq.training.folder import Run

WORKING_VALUES = 256  # per row


def estimate_return(run: str | PathLike[str], data: Any, seed: int | None = None) -> float:
    """The discounted return of the policy that a `gendice` run was given.

    `data` is the data set or the list of them that it trained on, with any rewards.
    """
    ratio, discount = load_ratio(run, seed), Run(run).settings["discount"]
    earned = starts = 0.0
    for source in as_sources(data):
        level = fitted_to(load_for(ratio, source), ratio)
        if level.rewards is None or level.actions is None:
            raise DualiqError(f"{level.name} has no rewards.")
        for rows in blocks(len(level), max(WORKING_VALUES, level.layout.width)):
            ended = level.terminals[rows]
            weights = ratio(level.observations[rows], level.actions[rows]).astype(np.float64)
            weights *= level.has_next[rows] | ended
            earned += weights @ level.rewards[rows]
            # The ratio is that of a policy that starts again after each termination.
            starts += weights @ (1 - discount + discount * ended)
    if not starts:
        raise DualiqError("no step of the data has a next observation.")
    return float(earned / starts)
