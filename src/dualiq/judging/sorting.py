"""Levels found in an unranked pile, from how like the expert's each episode is."""

from dataclasses import replace

import numpy as np

from dualiq.data.dataset import Dataset, concatenate
from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.judging.cross_fitting import cross_fit
from dualiq.judging.episodes import mean_scores
from dualiq.methods.contract import Needs


def sort_into_levels(given: Levels) -> list[Dataset]:
    """From an expert set and a pile: the expert with its likes, then the rest in two groups."""
    if len(given) != 2:
        raise DualiqError("finding levels takes one expert set and unranked data.")
    Needs(levels=2).check("finding levels", given)
    expert, pile = given
    judges, _ = cross_fit(given)
    means = mean_scores(pile, judges.step_scores(pile))
    assert judges.folds is not None
    new = judges.folds.find(pile)[1] == 1  # the pile may hold the expert's own episodes
    typical = np.quantile(means, 0.5, weights=pile.lengths, method="inverted_cdf")
    alike = means > (typical + max(typical, judges.step_scores(expert).mean())) / 2

    best = [expert, *([pile.select(alike & new)] if (alike & new).any() else [])]
    name = f"{expert.name} and {(alike & new).sum():,} like episodes of {pile.name}"
    merged = replace(concatenate(best, name), action_space=given.action_space)
    upper = ~alike & (means > _gap(np.log(means[~alike] + 1e-9), pile.lengths[~alike]))
    parts = {"better": upper, "worse": ~alike & ~upper}
    return [merged] + [
        replace(pile.select(chosen), name=f"{pile.name} [{label}]")
        for label, chosen in parts.items()
        if chosen.any()
    ]


def _gap(logarithms: np.ndarray, weights: np.ndarray) -> float:
    """The score above which the upper of two clusters lies, by Otsu's criterion."""
    order = np.argsort(logarithms)
    centred = logarithms[order] - np.average(logarithms, weights=weights)
    share = np.cumsum(weights[order]) / weights.sum()
    separation = np.cumsum(weights[order] * centred) ** 2 / (share * (1 - share) + 1e-9)
    return float(np.exp(logarithms[order][separation.argmax()]))
