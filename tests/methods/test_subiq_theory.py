"""The SubIQ paper's claims, on random tabular problems, through the losses that training uses."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax

from dualiq.duality import inverse_q
from dualiq.duality.ranking import bradley_terry_loss
from dualiq.methods.parts.soft_q import Values
from dualiq.methods.ranked.subiq import SubIQSettings, critic_loss

STATES, ACTIONS, DISCOUNT, TINY = 4, 3, 0.9, 1e-9
SHAPE = (STATES, ACTIONS)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.fixture(autouse=True, scope="module")
def _double_precision():
    with jax.enable_x64():
        yield


def random_policy(rng):
    return rng.dirichlet(np.ones(ACTIONS), STATES)


def random_q(rng):
    return rng.uniform(0, rng.choice([1, 10]), SHAPE)


@dataclass
class Problem:
    moves: np.ndarray  # P(s′ | s, a)
    start: np.ndarray
    data: np.ndarray  # ρᵁ, the levels' weighted occupancy
    reference: np.ndarray
    alpha: float

    @staticmethod
    def random(rng):
        moves, start = rng.dirichlet(np.ones(STATES) / 2, SHAPE), rng.dirichlet(np.ones(STATES))
        problem = Problem(moves, start, None, rng.uniform(0, 3, SHAPE), rng.uniform(0.1, 3))
        problem.data = sum(w * problem.occupancy(random_policy(rng)) for w in (0.5, 0.3, 0.2))
        return problem

    def occupancy(self, policy):
        chain = np.einsum("sa,sat->st", policy, self.moves)
        visits = np.linalg.solve(np.eye(STATES) - DISCOUNT * chain.T, (1 - DISCOUNT) * self.start)
        return visits[:, None] * policy

    def values(self, q, policy):
        """V is the closed form where there is no policy."""
        v = (
            inverse_q.soft_value(q.T, 1.0)
            if policy is None
            else (policy * (q - np.log(policy))).sum(1)
        )
        following = DISCOUNT * self.moves @ v
        return Values(q, v[:, None], v[:, None], following, following)

    def exact(self, q, policy):
        """H of equation 6."""
        values = self.values(q, policy)
        distance = inverse_q.squared_regulariser(q, values.next_value, self.reference)
        return -(
            self.data * (inverse_q.occupancy_gap(q, values.value) + self.alpha * distance)
        ).sum()

    def bound(self, q, policy=None):
        """Ĥ of equation 7; with no policy, Γ̂ of equation 9."""
        chosen = SubIQSettings(preset="paper", regulariser=self.alpha)
        losses = critic_loss(chosen, self.values(q, policy), self.reference, np.ones(SHAPE))
        return -(self.data * losses).sum()


@given(generators)
def test_equation_8_rewrites_equation_6_with_logged_data_alone(rng):
    problem, q, policy = Problem.random(rng), random_q(rng), random_policy(rng)
    reward, own = q - problem.values(q, policy).next_value, problem.occupancy(policy)
    penalty = problem.alpha * (problem.data * (reward - problem.reference) ** 2).sum()
    printed = (problem.data * reward).sum() - (own * (reward - np.log(policy))).sum() - penalty
    assert float(problem.exact(q, policy)) == pytest.approx(printed)


@given(generators)
def test_proposition_3_1_the_objective_is_concave_in_q(rng):
    problem, policy, (a, b) = Problem.random(rng), random_policy(rng), rng.normal(0, 5, (2, *SHAPE))
    ends = (problem.exact(a, policy) + problem.exact(b, policy)) / 2
    assert problem.exact((a + b) / 2, policy) >= ends - TINY


def test_proposition_3_1_it_is_not_convex_in_the_policy():
    def above_the_chord(rng):
        problem, q, a, b = (
            Problem.random(rng),
            random_q(rng),
            random_policy(rng),
            random_policy(rng),
        )
        return problem.exact(q, (a + b) / 2) - (problem.exact(q, a) + problem.exact(q, b)) / 2

    assert max(above_the_chord(np.random.default_rng(seed)) for seed in range(100)) > 0.01


def test_proposition_3_2_the_softmax_need_not_minimise_it():
    # With Q − γV′ above the reference, a lower V widens the regulariser's square.
    rng, q = np.random.default_rng(0), np.full(SHAPE, 50.0)
    problem = Problem.random(rng)
    assert problem.exact(q, random_policy(rng)) < problem.exact(q, softmax(q, axis=1)) - 0.1


@given(generators)
def test_proposition_3_3_the_bound_holds_and_is_tight_below_the_reference(rng):
    problem, q, policy = Problem.random(rng), random_q(rng), random_policy(rng)
    assert (
        problem.bound(q) <= problem.bound(q, policy) + TINY <= problem.exact(q, policy) + 2 * TINY
    )
    low = problem.reference * rng.random(SHAPE)
    assert abs(problem.bound(low, policy) - problem.exact(low, policy)) < TINY
    assert abs(problem.bound(low) - problem.exact(low, softmax(low, axis=1))) < TINY


def test_without_its_discount_equation_7_is_not_tight():
    q, next_value, reference = 1.0, 3.0, 2.0
    exact = inverse_q.squared_regulariser(q, DISCOUNT * next_value, reference)
    assert inverse_q.bounded_regulariser(q, next_value, reference) > exact + 1


@given(generators)
def test_theorem_3_4_the_softmax_minimises_the_bound_which_is_concave(rng):
    problem, q, other, policy = (
        Problem.random(rng),
        random_q(rng),
        random_q(rng),
        random_policy(rng),
    )
    best = softmax(q, axis=1)
    assert abs(problem.bound(q, best) - problem.bound(q)) < TINY
    assert problem.bound(q, best) < problem.bound(q, policy)
    # So it is the policy of the greatest V, where the paper prints argmin.
    assert (problem.values(q, policy).value < problem.values(q, best).value).all()
    assert problem.bound((q + other) / 2) >= (problem.bound(q) + problem.bound(other)) / 2 - TINY


@given(generators)
def test_proposition_4_1_the_ranking_loss_is_convex_but_not_strictly(rng):
    a, b = rng.normal(size=(2, 3, 2, 4))

    def loss(scores):
        return bradley_terry_loss(scores, np.ones(a.shape, bool), smoothness=1.0)

    assert loss((a + b) / 2) <= (loss(a) + loss(b)) / 2 + TINY
    assert abs(loss(a + 5) - loss(a)) < TINY


@settings(max_examples=5)
@given(generators, st.floats(0.05, 2))
def test_proposition_4_2_the_conservative_term_lowers_q(rng, beta):
    problem, sampling = Problem.random(rng), random_policy(rng) / STATES

    @jax.jit
    @jax.value_and_grad
    def loss(flat, weight):
        q = flat.reshape(SHAPE)
        return weight * inverse_q.linear_conservatism(q, sampling) - problem.bound(q)

    def solved(weight):
        found = minimize(loss, np.ones(sampling.size), (weight,), jac=True, bounds=[(0, None)] * 12)
        return sampling.ravel() @ found.x

    assert solved(beta) <= solved(0.0) + 1e-4
