import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dualiq
from dualiq.duality import divergences
from dualiq.duality.divergences import (
    CHI_SQUARED,
    DIVERGENCES,
    TOTAL_VARIATION,
    Divergence,
    add_divergence,
)
from dualiq.duality.in_sample import dual_value_loss, gumbel_loss
from dualiq.methods.offline_rl.dual import DUAL_V
from problems import homing_levels, homing_score, small

each_divergence = pytest.mark.parametrize("divergence", DIVERGENCES.values(), ids=DIVERGENCES)
GRID = np.linspace(0, 8, 80_001)


@each_divergence
@given(x=st.floats(0.01, 50), y=st.floats(-6, 6))
def test_fenchel_young(divergence, x, y):
    with jax.enable_x64(True):
        f, slope = divergence.f(x), jax.grad(divergence.f)(x)
        assert divergence.f(1.0) == 0
        assert f + divergence.conjugate(y) >= f + divergence.positive_conjugate(y) - 1e-9
        assert f + divergence.positive_conjugate(y) >= x * y - 1e-9
        assert float(f + divergence.conjugate(slope)) == pytest.approx(x * float(slope), abs=1e-8)
        if divergence is not TOTAL_VARIATION:
            assert float(divergence.ratio(slope)) == pytest.approx(x)


@each_divergence
@given(y=st.floats(-6, 20))
def test_the_capped_conjugate_and_its_ratio_are_those_of_a_search(divergence, y):
    with jax.enable_x64(True):
        gains = GRID * y - np.asarray(divergence.f(GRID))
        ratio = divergence.ratio(y, 8)
        assert float(divergence.positive_conjugate(y, 8)) == pytest.approx(gains.max(), abs=1e-4)
        assert float(ratio * y - divergence.f(ratio)) == pytest.approx(gains.max(), abs=1e-4)


def test_the_implicit_maximisers_have_their_known_optima():
    q = np.linspace(0, 1, 1_001)

    def optimum(loss):
        slope = jax.vmap(jax.grad(lambda v: loss(q - v).mean()))(q)
        return q[np.abs(slope).argmin()]

    quantile = optimum(lambda y: dual_value_loss(y, TOTAL_VARIATION, 0.8))
    assert quantile == pytest.approx(2 - 1 / 0.8, abs=0.002)
    above = 1 - optimum(lambda y: dual_value_loss(y, CHI_SQUARED, 0.7))
    assert 0.7 * (above + above**2 / 4) == pytest.approx(0.3, abs=0.002)
    soft_maximum = 0.5 * np.log(np.exp(q / 0.5).mean())
    assert optimum(lambda y: gumbel_loss(y, 0.5, 7)) == pytest.approx(soft_maximum, abs=0.002)


def test_a_users_own_divergence_trains(tmp_path, monkeypatch):
    monkeypatch.setattr(divergences, "DIVERGENCES", dict(DIVERGENCES))
    add_divergence(Divergence("half", lambda x: (x - 1) ** 2 / 2, lambda y: y + jnp.square(y) / 2))
    settings = small(DUAL_V, divergence="half", reward="state-action", gradient="full")
    run = dualiq.train(homing_levels(), tmp_path, method="dual-v", steps=1_000, settings=settings)
    assert homing_score(run.policy()) > 0.8
    with pytest.raises(dualiq.DualiqError, match="already"):
        add_divergence(Divergence("half", abs, abs))


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("f-dvl", {"divergence": "total-variation", "optimism": 0.5}, "no minimum"),
        ("f-dvl", {"optimism": 1}, "optimism"),
        ("dual-v", {"max_weight": 1}, "max_weight"),
        ("recoil-v", {"discount": 0.5, "max_weight": 2}, "no minimum"),
        ("recoil-q", {"beta": 0}, "beta"),
        ("dual-q", {"divergence": "kl"}, "unknown divergence"),
    ],
)
def test_unbounded_losses_are_refused(method, settings, message, tmp_path):
    with pytest.raises(dualiq.DualiqError, match=message):
        dualiq.train(homing_levels(), tmp_path, method=method, settings=settings)
