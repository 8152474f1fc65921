"""Exact primal and dual solutions of small problems, in float64, with the losses of training.

Policies, rewards and visitations are arrays of shape (states, actions).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from dualiq.duality.divergences import CHI_SQUARED, TOTAL_VARIATION, Divergence
from dualiq.duality.dual import dual_objective, mixture_objective, mixture_visitation
from dualiq.errors import DualiqError

MAX_PAIRS = 2_048
MAX_RATIO = 1e6  # far above any solution's, and keeps each conjugate finite on the way there
NEWTON_STEPS = 15  # per barrier weight
TOLERANCE = 1e-6  # on the flow constraints, which are the dual's gradient


@dataclass(frozen=True, eq=False)
class MDP:
    transitions: np.ndarray  # (states, actions, next states)
    rewards: np.ndarray
    initial: np.ndarray
    discount: float

    def __post_init__(self) -> None:
        if self.rewards.size > MAX_PAIRS:
            raise DualiqError(f"a tabular problem has at most {MAX_PAIRS:,} state-action pairs.")

    def visitation(self, policy: np.ndarray) -> np.ndarray:
        """The one d that meets primal-Q's flow constraints."""
        moves = np.einsum("sa,sat->ts", policy, self.transitions)
        system = np.eye(len(moves)) - self.discount * moves
        return np.linalg.solve(system, (1 - self.discount) * self.initial)[:, None] * policy

    def flow(self, value: Any) -> Any:
        return (1 - self.discount) * self.initial @ value

    def following(self, value: Any) -> Any:
        return self.discount * self.transitions @ value


class Solution(NamedTuple):
    objective: float
    visitation: np.ndarray
    variable: np.ndarray | None = None  # a dual's V or Q

    @property
    def policy(self) -> np.ndarray:
        """Uniform in states that are never visited."""
        mass = self.visitation.clip(0) + 1e-15
        return mass / mass.sum(1, keepdims=True)


def primal_objective(
    mdp: MDP, visitation: Any, data: np.ndarray, divergence: Divergence, temperature: float
) -> Any:
    """E_d[r] − α D(d ‖ data), for data that covers every pair."""
    return (visitation * mdp.rewards - temperature * data * divergence.f(visitation / data)).sum()


@jax.enable_x64(True)
def solve_primal_q(
    mdp: MDP, policy: np.ndarray, data: np.ndarray, divergence: Divergence, temperature: float = 1.0
) -> Solution:
    visitation = mdp.visitation(policy)
    return Solution(
        float(primal_objective(mdp, visitation, data, divergence, temperature)), visitation
    )


@jax.enable_x64(True)
def solve_primal_v(
    mdp: MDP, data: np.ndarray, divergence: Divergence, temperature: float = 1.0
) -> Solution:
    """The best visitation of any policy, by Newton's method with a barrier at d = 0."""
    _require_smooth(divergence)
    states, actions = data.shape
    leaving = np.eye(states).repeat(actions, axis=1)
    # Moves along these directions keep the flow constraints.
    free = null_space(leaving - mdp.discount * mdp.transitions.reshape(-1, states).T)

    def loss(flat: Any, barrier: float) -> Any:
        gain = primal_objective(mdp, flat.reshape(data.shape), data, divergence, temperature)
        return -gain - barrier * jnp.log(flat).sum()

    value, slope, curvature = map(_in_numpy, (loss, jax.grad(loss), jax.hessian(loss)))
    flat = mdp.visitation(np.full(data.shape, 1 / actions)).ravel()
    if flat.min() <= 0 or data.min() <= 0:
        raise DualiqError("the primal needs every state reachable, and every pair in the data.")
    for barrier in np.logspace(-1, -11, 11).repeat(NEWTON_STEPS):
        hessian = free.T @ curvature(flat, barrier) @ free
        step = free @ np.linalg.solve(hessian, -free.T @ slope(flat, barrier))
        while not value(flat + step, barrier) <= value(flat, barrier):
            step /= 2
        flat += step
    return Solution(-float(value(flat, 0.0)), flat.reshape(data.shape))


def dual_v_objective(
    mdp: MDP, value: Any, data: np.ndarray, divergence: Divergence, temperature: float = 1.0
) -> Any:
    residual = mdp.rewards + mdp.following(value) - value[:, None]
    return (
        data * dual_objective(mdp.flow(value), residual, _capped(divergence), temperature)
    ).sum()


def dual_q_objective(
    mdp: MDP,
    q: Any,
    policy: Any,
    data: np.ndarray,
    divergence: Divergence,
    temperature: float = 1.0,
) -> Any:
    """At the best `q`, its gradient in `policy` is the on-policy policy gradient."""
    value = (policy * q).sum(1)
    residual = mdp.rewards + mdp.following(value) - q
    return (
        data * dual_objective(mdp.flow(value), residual, _capped(divergence), temperature)
    ).sum()


@jax.enable_x64(True)
def solve_dual_v(
    mdp: MDP, data: np.ndarray, divergence: Divergence, temperature: float = 1.0
) -> Solution:
    _require_smooth(divergence)
    objective, value = _minimise(
        lambda v: dual_v_objective(mdp, v, data, divergence, temperature), mdp.initial.shape
    )
    residual = mdp.rewards + mdp.following(value) - value[:, None]
    return Solution(objective, data * np.asarray(divergence.ratio(residual / temperature)), value)


@jax.enable_x64(True)
def solve_dual_q(
    mdp: MDP,
    policy: np.ndarray,
    data: np.ndarray,
    divergence: Divergence,
    temperature: float = 1.0,
    ridge: float = 0.0,
) -> Solution:
    """The inner minimum over Q. Where `data` misses the policy's pairs, it needs a `ridge` on Q."""
    _require_smooth(divergence)
    objective, q = _minimise(
        lambda q: dual_q_objective(mdp, q, policy, data, divergence, temperature), data.shape, ridge
    )
    residual = mdp.rewards + mdp.following((policy * q).sum(1)) - q
    ratio = divergence.ratio(residual / temperature, MAX_RATIO)
    return Solution(objective, data * np.asarray(ratio), q)


@jax.enable_x64(True)
def solve_recoil_q(
    mdp: MDP,
    policy: np.ndarray,
    expert: np.ndarray,
    unranked: np.ndarray,
    beta: float = 0.5,
    divergence: Divergence = CHI_SQUARED,
    ridge: float = 0.0,
) -> Solution:
    """Estimate the policy's visitation from two others. It is exact where either covers it."""
    _require_smooth(divergence)
    mix = beta * expert + (1 - beta) * unranked
    share: Any = np.divide((1 - beta) * unranked, mix, out=np.zeros_like(mix), where=mix > 0)

    def residual(q: Any) -> Any:
        return mdp.following((policy * q).sum(1)) - q

    def loss(q: Any) -> Any:
        flow, conjugate = mdp.flow((policy * q).sum(1)), _capped(divergence)
        return (
            mix * mixture_objective(flow, residual(q), conjugate, beta=beta, unranked=share)
        ).sum()

    objective, q = _minimise(loss, mix.shape, ridge)
    ratio = divergence.ratio(residual(q), MAX_RATIO)
    return Solution(
        objective, mix * np.asarray(mixture_visitation(ratio, beta=beta, unranked=share)), q
    )


def _capped(divergence: Divergence) -> Callable[[Any], Any]:
    return partial(divergence.positive_conjugate, cap=MAX_RATIO)


def _require_smooth(divergence: Divergence) -> None:
    if divergence is TOTAL_VARIATION:
        raise DualiqError("total variation is not smooth, and implies no single ratio.")


def _in_numpy(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    compiled = jax.jit(function)
    return lambda *arguments: np.array(compiled(*arguments))


def _minimise(
    objective: Callable[[Any], Any], shape: tuple[int, ...], ridge: float = 0.0
) -> tuple[float, np.ndarray]:
    def loss(flat: Any) -> Any:
        return objective(flat.reshape(shape)) + ridge * flat @ flat

    found = minimize(
        _in_numpy(loss),
        np.zeros(np.prod(shape)),
        jac=_in_numpy(jax.grad(loss)),
        hess=_in_numpy(jax.hessian(loss)),
        method="trust-exact",
        options={"gtol": 1e-10, "maxiter": 2_000, "max_trust_radius": 1e12},
    )
    if not np.abs(found.jac).max() < TOLERANCE:
        raise DualiqError(
            "the dual has no minimum: the data does not cover what the policy visits."
        )
    return float(found.fun), found.x.reshape(shape)
