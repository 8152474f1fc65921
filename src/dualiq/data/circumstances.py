"""How much of each episode's return comes from what the actor does not control."""

from dataclasses import dataclass

import numpy as np

from dualiq.data.regression import curved, held_out_errors, standardised
from dualiq.data.spaces import Discrete
from dualiq.data.transitions import Transitions

MIN_EPISODES = 10
STEPS = 8_192  # that are sampled to tell which columns the actor controls
# A column is controlled if this share of its otherwise unexplained change follows from the actor.
CONTROL = 0.05
ROUNDING = 1e-3  # a share of a change's variance that is too small to need explaining
LEAPS = 0.05  # the share of changes that is clipped at each end
CERTAINTY = 2  # standard errors by which a prediction must beat the mean return


@dataclass(frozen=True)
class Luck:
    surplus: np.ndarray  # each return, less what the other episodes predict for its circumstances
    share: float  # of the returns' variance that is predicted
    columns: np.ndarray  # of the observations, whose means were among the circumstances


def find_luck(data: Transitions) -> Luck | None:
    """None unless circumstances predict the returns of held-out episodes."""
    returns = data.returns
    if returns is None or data.episodes < MIN_EPISODES or np.ptp(returns) == 0:
        return None
    columns = uncontrolled_columns(data)
    starts = data.observations[data.first_rows]
    means = [_unusual_means(data, column) for column in columns]
    known = standardised(np.column_stack([starts, *means]))
    fits = [held_out_errors(inputs, returns[:, None])[:, 0] for inputs in (known, curved(known))]
    surplus = min(fits, key=lambda errors: errors @ errors)
    blind = held_out_errors(known[:, :0], returns[:, None])[:, 0]
    gains = blind**2 - surplus**2
    if gains.mean() <= CERTAINTY * gains.std() / np.sqrt(len(gains)):
        return None
    return Luck(surplus, float(gains.sum() / (blind @ blind)), columns)


def uncontrolled_columns(data: Transitions) -> np.ndarray:
    """Observation columns whose changes neither the actions nor the controlled columns explain."""
    rows, none = np.flatnonzero(~(data.terminals | data.timeouts)), np.zeros(0, int)
    if data.actions is None or len(rows) < MIN_EPISODES:
        return none
    rows = np.random.default_rng(0).choice(rows, min(STEPS, len(rows)), replace=False)
    states, actions = standardised(data.observations[rows]), data.actions[rows]
    changes = data.observations[rows + 1] - data.observations[rows]
    # A few leaps, as at an impact or where an angle wraps, would hide the ordinary steps.
    changes = standardised(changes.clip(*np.quantile(changes, [LEAPS, 1 - LEAPS], axis=0)))
    if isinstance(data.action_space, Discrete):
        actions = actions[:, None] == np.unique(actions)
    everything = curved(np.hstack([states, standardised(actions)]))

    free = np.arange(data.layout.width)
    while len(free):
        # The free columns go first: the actor reacts to them, so its actions would stand in.
        alone = held_out_errors(curved(states[:, free]), changes[:, free])
        before, after = alone.var(axis=0), held_out_errors(everything, alone).var(axis=0)
        controlled = before - after > CONTROL * (before + ROUNDING)
        if not controlled.any():
            break
        free = free[~controlled]
    # Actions that seem to move nothing show only that this test cannot see their effect.
    if len(free) == data.layout.width:
        return none
    # A column that moves rarely, as on a success, gives too few changes to judge it by.
    return free[changes[:, free].any(axis=0)]


def _unusual_means(data: Transitions, column: int) -> np.ndarray:
    """Each episode's mean, less what is usual at its steps: a clock would give away its length."""
    values = data.observations[:, column]
    steps = np.arange(len(data)) - np.repeat(data.first_rows, data.lengths)
    usual = (np.bincount(steps, values) / np.bincount(steps)).astype(np.float32)
    return np.add.reduceat(values - usual[steps], data.first_rows, dtype=float) / data.lengths
