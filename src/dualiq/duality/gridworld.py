"""A grid world, and three off-policy estimates of a policy's visitation in it."""

from dataclasses import replace

import numpy as np

from dualiq.duality.divergences import CHI_SQUARED, REVERSE_KL
from dualiq.duality.tabular import MDP, solve_dual_q, solve_recoil_q

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])  # up, down, left, right
RIDGE = 1e-9
MAX_LOG_RATIO = 7.0


def grid_world(size: int, slip: float = 0.0, discount: float = 0.9) -> MDP:
    """From the top left cell to the bottom right, which pays 1. A slip makes a random move."""
    cells = np.stack(np.divmod(np.arange(size * size), size), axis=1)
    reached = (cells[:, None] + MOVES).clip(0, size - 1) @ [size, 1]
    intended = np.eye(size * size)[reached]
    transitions = (1 - slip) * intended + slip * intended.mean(1, keepdims=True)
    return MDP(transitions, transitions[..., -1], np.eye(size * size)[0], discount)


def estimate_visitation(
    mdp: MDP, policy: np.ndarray, expert: np.ndarray, unranked: np.ndarray
) -> dict[str, np.ndarray]:
    """Each method's dual, minimised over Q for the fixed policy, reweights its own data."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.nan_to_num(np.log(expert.sum(1) / unranked.sum(1)))
    judged = np.broadcast_to(log_ratio.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)[:, None], policy.shape)
    unpaid, discriminated = replace(mdp, rewards=0 * expert), replace(mdp, rewards=judged)
    solutions = {
        "ReCOIL": solve_recoil_q(mdp, policy, expert, unranked, ridge=RIDGE),
        "SMODICE": solve_dual_q(discriminated, policy, unranked, REVERSE_KL, ridge=RIDGE),
        "IQ-Learn": solve_dual_q(unpaid, policy, expert, CHI_SQUARED, ridge=RIDGE),
    }
    return {name: solution.visitation for name, solution in solutions.items()}
