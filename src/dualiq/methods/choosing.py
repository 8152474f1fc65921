"""The method that suits the data, where the user names none."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dualiq.data.circumstances import find_luck
from dualiq.data.dataset import Dataset, concatenate
from dualiq.data.levels import Levels
from dualiq.data.ranking import rank
from dualiq.data.spaces import Continuous
from dualiq.errors import DualiqError
from dualiq.methods.contract import Method
from dualiq.methods.imitation.bc import BC
from dualiq.methods.imitation.dice import SMODICE
from dualiq.methods.imitation.recoil import RECOIL
from dualiq.methods.offline_rl.f_dvl import F_DVL
from dualiq.methods.ranked.kinship import clones_of
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL


def choose_method(
    levels: Levels, unranked: bool, settings: Collection[str] = ()
) -> tuple[Method, Levels, str]:
    """The method, the levels that it is to read, and why. `unranked` says that the last level is.

    `settings` are those that the user gave. They keep a choice to a method that has them.
    """
    best = levels.datasets[0]
    if len(levels) > 1 and best.actions is None:
        return SMODICE, levels, "the expert's data has no actions"
    if unranked and len(levels) == 2:
        return RECOIL, levels, "there is an expert set and unranked data"
    if len(levels) > 1:
        by_return = all(level.ranked_by in ("return", "raw-return") for level in levels)
        if by_return and _takes(F_DVL, settings) and _shows_skill(levels) is False:
            return F_DVL, levels, "the returns differ by chance more than by who acted"
        return RANKED_DVL, levels, f"the data has {len(levels)} ranked levels"
    if best.rewards is None or not best.rewards.any():
        return BC, levels, "there is one data set, with no rewards"
    with suppress(DualiqError):  # all returns may be alike
        if _takes(RANKED_DVL, settings) and _shows_skill(Levels(rank(best))):
            why = "the episodes with the best returns are another policy's"
            return RANKED_DVL, Levels(_best_and_rest(best)), why
    return F_DVL, levels, "there is one data set, with rewards"


def _best_and_rest(data: Dataset) -> list[Dataset]:
    """The best are the top tenth of the steps, or of the returns' range if that holds more."""
    returns = np.asarray(data.returns)
    tenth = np.quantile(returns, 0.9, weights=data.lengths, method="inverted_cdf")
    top = (returns >= min(tenth, returns.max() - np.ptp(returns) / 10)) & (returns > returns.min())
    return [
        replace(data.select(chosen), name=f"{data.name} [{name}]")
        for name, chosen in (("best returns", top), ("the rest", ~top))
    ]


def _takes(method: Method, settings: Collection[str]) -> bool:
    return set(settings) <= method.settings.model_fields.keys()


def _shows_skill(levels: Levels) -> bool | None:
    """Whether the best returns come from acting otherwise. None where that cannot be measured."""
    if find_luck(concatenate(levels.datasets, "all levels")):
        return False
    if not isinstance(levels.action_space, Continuous) or levels.datasets[0].actions is None:
        return None
    best, *_, worst = clones_of(levels, {})
    return worst.error_on(best) > 2 * best.error + 0.02
