import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualiq.duality.bellman import masked_mean
from dualiq.duality.in_sample import advantage_weights, expectile_loss
from dualiq.duality.inverse_q import soft_value
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import noise
from dualiq.policy.heads.gaussian import Gaussian

numbers = st.floats(-50, 50, width=32)
five = st.lists(numbers, min_size=5, max_size=5).map(lambda values: np.array(values, "f"))


def test_the_expectile_of_a_coin_is_its_level():
    slope = jax.grad(lambda v: expectile_loss(np.array([0.0, 1.0]) - v, 0.9).sum())
    assert slope(0.9) == pytest.approx(0, abs=1e-6)


@given(five)
def test_advantage_weights_follow_their_formula(advantage):
    expected = np.minimum(np.exp(3 * advantage.astype(float)), 100)
    weights = advantage_weights(advantage, 3, 100)
    np.testing.assert_allclose(weights, expected / expected.mean(), rtol=1e-3, atol=1e-6)


@given(five)
def test_the_soft_value_lies_just_above_the_maximum(q):
    assert q.max() - 1e-4 <= soft_value(q, 0.1) <= q.max() + 0.1 * np.log(5) + 1e-4


def test_a_masked_mean_ignores_what_it_masks():
    values = np.array([1.0, np.nan, 3.0])
    assert masked_mean(values, np.array([True, False, True])) == 2
    assert masked_mean(values, np.zeros(3, bool)) == 0


def test_squashed_densities_integrate_to_one():
    head, draws = Gaussian(), noise(jax.random.key(0), (50_000, 1))
    network, mask = lambda: jax.numpy.array([[0.3, 0.4]]), np.ones(1)
    actions, log_density = head.sample_with_log_prob(network, draws, mask)
    inside = np.abs(actions[:, 0]) < 0.99
    again = head.log_prob(network, actions, mask)
    np.testing.assert_allclose(again[inside], log_density[inside], atol=1e-3)
    assert np.exp(-log_density).mean() == pytest.approx(2, rel=0.03)  # the length of ±1


def test_padding_leaves_noise_unchanged():
    key = jax.random.key(0)
    np.testing.assert_array_equal(noise(key, (4, 5, 3)), noise(key, (4, 5, 8))[..., :3])


def test_dropout_keeps_the_mean_output():
    network, inputs = MLP(np.random.default_rng(0), [2], [30], 1), np.ones((20_000, 2), "f")
    dropped = network(inputs, dropout=0.3, key=jax.random.key(0))
    assert dropped.std() > 0.01
    assert abs(dropped.mean() - network(inputs).mean()) < 0.005
