"""Strong duality on random problems, against CVXPY's solution of the primal."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dualiq import DualiqError
from dualiq.duality import tabular
from dualiq.duality.divergences import CHI_SQUARED, DIVERGENCES, TOTAL_VARIATION
from dualiq.duality.gridworld import estimate_visitation, grid_world

STATES, ACTIONS = 4, 3
PENALTIES = {
    "chi-squared": lambda d, data: cp.multiply(cp.square(d - data), 1 / data),
    "total-variation": lambda d, data: cp.abs(d - data) / 2,
    "reverse-kl": cp.rel_entr,
    "jensen-shannon": lambda d, data: sum(cp.rel_entr(x, (d + data) / 2) for x in (d, data)),
    "squared-hellinger": lambda d, data: d + data - 2 * cp.multiply(cp.sqrt(d), np.sqrt(data)),
}
smooth = [divergence for divergence in DIVERGENCES.values() if divergence is not TOTAL_VARIATION]
each_smooth = pytest.mark.parametrize("divergence", smooth, ids=lambda each: each.name)
few = settings(max_examples=3, phases=[Phase.generate])  # a seed does not shrink
seeds, temperatures = st.integers(0, 10_000), st.floats(0.2, 2)


def problem(seed):
    rng = np.random.default_rng(seed)
    mdp = tabular.MDP(
        transitions=rng.dirichlet(np.ones(STATES), (STATES, ACTIONS)),
        rewards=rng.normal(size=(STATES, ACTIONS)),
        initial=rng.dirichlet(np.ones(STATES)),
        discount=rng.uniform(0.5, 0.95),
    )
    behaviour, policy = rng.dirichlet(3 * np.ones(ACTIONS), (2, STATES))
    return mdp, mdp.visitation(behaviour), policy


def convex_primal(mdp, data, name, temperature):
    """The optimum, the visitation, and the flow constraints' multipliers."""
    d = cp.Variable(data.shape, nonneg=True)
    arriving = sum(d[:, a] @ mdp.transitions[:, a] for a in range(ACTIONS))
    flow = cp.sum(d, axis=1) == (1 - mdp.discount) * mdp.initial + mdp.discount * arriving
    if name == "soft-chi-squared":  # KL for what d lacks, and χ² for its excess
        lack, excess = (cp.Variable(data.shape, nonneg=True) for _ in range(2))
        penalty = cp.kl_div(data - lack, data) + cp.square(excess) / (2 * data)
        split = [d == data - lack + excess]
    else:
        penalty, split = PENALTIES[name](d, data), []
    gain = cp.sum(cp.multiply(d, mdp.rewards) - temperature * penalty)
    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
    optimum = cp.Problem(cp.Maximize(gain), [flow, *split]).solve(solver=cp.CLARABEL, **tight)
    return optimum, d.value, flow.dual_value


@each_smooth
@few
@given(seeds, temperatures)
def test_dual_v_and_both_primals_agree(divergence, seed, temperature):
    mdp, data, _ = problem(seed)
    optimum, visitation, _ = convex_primal(mdp, data, divergence.name, temperature)
    for solve in (tabular.solve_dual_v, tabular.solve_primal_v):
        solution = solve(mdp, data, divergence, temperature)
        assert solution.objective == pytest.approx(optimum, abs=1e-4)
        assert_allclose(solution.visitation, visitation, atol=1e-4)


@few
@given(seeds, temperatures)
def test_total_variation_has_no_duality_gap(seed, temperature):
    mdp, data, _ = problem(seed)
    optimum, _, value = convex_primal(mdp, data, "total-variation", temperature)
    with jax.enable_x64(True):
        dual = tabular.dual_v_objective(mdp, value, data, TOTAL_VARIATION, temperature)
    assert float(dual) == pytest.approx(optimum, abs=1e-4)


@each_smooth
@few
@given(seeds, temperatures)
def test_dual_q_gives_the_on_policy_visitation_and_gradient(divergence, seed, temperature):
    mdp, data, policy = problem(seed)
    dual = tabular.solve_dual_q(mdp, policy, data, divergence, temperature)
    primal = tabular.solve_primal_q(mdp, policy, data, divergence, temperature)
    assert dual.objective == pytest.approx(primal.objective, abs=1e-4)
    assert_allclose(dual.visitation, primal.visitation, atol=1e-4)

    def on_policy(logits):
        pi = jax.nn.softmax(logits)
        moves = jnp.einsum("sa,sat->ts", pi, mdp.transitions)
        states = jnp.linalg.solve(jnp.eye(STATES) - mdp.discount * moves, mdp.initial)
        d = (1 - mdp.discount) * states[:, None] * pi
        return (d * mdp.rewards - temperature * data * divergence.f(d / data)).sum()

    def off_policy(logits):
        pi = jax.nn.softmax(logits)
        return tabular.dual_q_objective(mdp, dual.variable, pi, data, divergence, temperature)

    with jax.enable_x64(True):
        logits = np.log(policy)
        assert_allclose(jax.grad(off_policy)(logits), jax.grad(on_policy)(logits), atol=1e-4)


@few
@given(seeds, st.floats(0.1, 0.9))
def test_recoil_estimates_a_visitation_that_neither_set_covers_alone(seed, beta):
    mdp, _, policy = problem(seed)
    expert, unranked = (
        mdp.visitation(np.tile(choice, (STATES, 1))) for choice in ([1, 0, 0], [0, 0.5, 0.5])
    )
    estimate = tabular.solve_recoil_q(mdp, policy, expert, unranked, beta).visitation
    assert_allclose(estimate, mdp.visitation(policy), atol=1e-4)
    with pytest.raises(DualiqError, match="does not cover"):
        tabular.solve_dual_q(mdp, policy, expert, CHI_SQUARED)


def test_in_the_grid_world_only_recoil_survives_poor_coverage():
    mdp = grid_world(3)
    right_first, down_first = np.eye(4)[[3, 3, 1] * 3], np.eye(4)[[1] * 6 + [3] * 3]
    policy = (right_first + down_first) / 2
    policy[[1, 2, 5]], policy[[3, 6, 7]] = right_first[[1, 2, 5]], down_first[[3, 6, 7]]
    estimates = estimate_visitation(mdp, policy, *map(mdp.visitation, (right_first, down_first)))
    errors = {name: np.abs(d - mdp.visitation(policy)).max() for name, d in estimates.items()}
    assert errors["ReCOIL"] < 1e-4 < 0.01 < min(errors["SMODICE"], errors["IQ-Learn"])
