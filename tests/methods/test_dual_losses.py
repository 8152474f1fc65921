"""The Dual RL family's losses on a small batch, against the same quantities in NumPy."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp

from batches import (
    BATCH,
    CHOICES,
    DISCOUNT,
    ENDED,
    LEVELS,
    NEXT,
    OTHER,
    ROWS,
    USABLE,
    A,
    Case,
    S,
    both,
    check_in_sample,
    cloning,
    exact_values,
    mlp,
)


def gumbel(advantage, temperature):
    z = np.minimum(advantage / temperature, 7)
    return (np.exp(z) - z - 1) / np.exp(max(z.max(), 0))


def own_values(case):
    return 0.01 * logsumexp(both(case.nets["q"], S) / 0.01, axis=-1)


def chi_squared(y):
    return np.where(y < -2, -1, y + y**2 / 4)


@pytest.mark.parametrize(
    ("name", "chosen", "maximiser"),
    [
        ("iql", {"expectile": 0.7}, lambda y: np.abs(0.7 - (y < 0)) * y**2),
        ("xql", {"temperature": 2}, lambda y: gumbel(y, 2)),
        ("f-dvl", {"optimism": 0.6}, lambda y: 0.6 * (y > 0) * (y + y**2 / 4) - 0.4 * y),
        (
            "f-dvl",
            {"optimism": 0.8, "divergence": "total-variation"},
            lambda y: 0.8 * np.maximum(y, 0) - 0.2 * y,
        ),
    ],
)
def test_implicit_maximisers(name, chosen, maximiser):
    case = Case(name, reward_scale=2, initial_value=5, **chosen)
    backup = 2 * BATCH.rewards + DISCOUNT * ~ENDED * (5 + mlp(case.nets["v"], NEXT))
    check_in_sample(case, backup - 5, maximiser, 1)


def test_recoil():
    case = Case(
        "recoil", expert_value=10, temperature=2, sharpness=0.3, max_weight=100, discount=DISCOUNT
    )
    q, value = both(case.nets["q"], S, A), mlp(case.nets["v"], S)
    following = DISCOUNT * ~ENDED * mlp(case.nets["v"], NEXT).clip(0, 10)
    advantage = both(case.states["values"].targets["q"], S, A).min(0) - value
    case.check(
        "values",
        BATCH,
        value_loss=gumbel(advantage[USABLE], 2).mean(),
        q_loss=np.square(q - np.where(LEVELS == 0, 10, following))[:, USABLE].mean(1).sum(),
    )
    weights = np.exp(0.3 * (q.min(0) - value)) * (value / 10).clip(1e-3, 1) ** 3
    timed = BATCH._replace(times=np.arange(ROWS))
    found = np.exp(case.stages["policy"].log_weights(timed, case.earlier))
    found /= 1 + 30 * 0.95 ** np.arange(ROWS)
    np.testing.assert_allclose(
        found, np.minimum(weights, 100) * np.where(LEVELS == 0, 2, 1), rtol=1e-3
    )
    error = np.square(mlp(case.nets["recovered"], S, A) - (q.mean(0) - following))
    case.check("recovery", BATCH, recovery_loss=error[USABLE].mean())


def test_recoil_q():
    case = Case("recoil-q", discrete=True, beta=0.3)
    q, least, following, _ = exact_values(case)
    value, delta = own_values(case), np.where(ENDED, DISCOUNT * least.mean(), following) - q
    loss = 0.3 * (1 - DISCOUNT) * value + chi_squared(delta) - (LEVELS > 0) * delta
    case.check("policy", CHOICES, q_loss=(np.where(LEVELS, 1.4, 0.6) * loss)[:, USABLE].mean())


def dual_v_parts(case, reward, restarts):
    """The initial states' mean value, V(s) − γV(s′), and the residual."""
    v = case.nets["v"]
    start = mlp(v, OTHER.observations).mean()
    drop = mlp(v, S) - DISCOUNT * np.where(ENDED, restarts * start, mlp(v, NEXT))
    return start, drop, np.where(USABLE, reward - drop, (reward - drop)[USABLE].mean())


def test_recoil_v():
    case = Case("recoil-v", beta=0.3, value_penalty=0)
    start, _, delta = dual_v_parts(case, 0, restarts=True)
    share, unranked = np.where(LEVELS, 1.4, 0.6), LEVELS > 0
    loss = share * (0.3 * (1 - DISCOUNT) * start + chi_squared(delta) - unranked * delta)
    weights = share * np.maximum(1 + delta / 2 - unranked, 0)
    actor_loss = cloning(mlp(case.nets["actor"], S), weights)
    case.check("policy", (BATCH, OTHER), value_loss=loss[USABLE].mean(), actor_loss=actor_loss)


@pytest.mark.parametrize("gradient", ["full", "semi"])
def test_generic_duals(gradient):
    chosen = {"reward": "data", "gradient": gradient, "alpha": 2}
    case = Case("dual-v", divergence="reverse-kl", value_penalty=0, **chosen)
    start, drop, residual = dual_v_parts(case, BATCH.rewards, restarts=False)
    inflow = 1 - DISCOUNT + DISCOUNT * BATCH.terminals[USABLE].mean()
    ratio, flow = np.exp(residual / 2 - 1), inflow * start if gradient == "full" else drop
    case.check(
        "policy",
        (BATCH, OTHER),
        value_loss=(flow + 2 * ratio)[USABLE].mean(),
        actor_loss=cloning(mlp(case.nets["actor"], S), ratio),
    )

    case = Case("dual-q", discrete=True, **chosen)
    (q, _, online, target), value = exact_values(case), own_values(case)
    following = online if gradient == "full" else target
    flow = (1 - DISCOUNT) * value if gradient == "full" else value - target
    loss = flow + 2 * chi_squared((CHOICES.rewards + following - q) / 2)
    case.check("policy", CHOICES, q_loss=loss[:, USABLE].mean())


def test_smodice():
    case = Case("smodice", alpha=0, value_penalty=0)
    start, _, residual = dual_v_parts(case, mlp(case.nets["discriminator"], S), restarts=True)
    case.check(
        "policy",
        (BATCH, OTHER),
        value_loss=(1 - DISCOUNT) * start + np.log(np.exp(residual[USABLE]).mean()),
        actor_loss=cloning(mlp(case.nets["actor"], S), np.exp(residual)),
    )


def test_cql():
    case = Case("cql", discrete=True, reward_scale=2)
    q, _, _, target = exact_values(case)
    soft_maximum = 0.01 * logsumexp(both(case.nets["q"], S) / 0.01, axis=-1)
    error = np.square(q - 2 * CHOICES.rewards - target)[:, USABLE].mean()
    case.check("policy", CHOICES, q_loss=error, conservative=(soft_maximum - q).mean())


def planned_value(case):
    action = np.tanh(mlp(case.states["policy"].targets["actor"], NEXT))
    return both(case.target, NEXT, action).min(0)


@pytest.mark.parametrize("name", ["td3-bc", "oril"])
def test_td3_bc_and_oril(name):
    case = Case(name, target_noise=0, alpha=2.5)
    reward, outputs = BATCH.rewards, mlp(case.nets["actor"], S)
    if name == "oril":
        reward, other = (expit(mlp(case.nets["discriminator"], b[0])) for b in (BATCH, OTHER))
        unlabelled = max(0, 0.5 * np.log(1 - reward).mean() - np.log(1 - other).mean())
        Case(name, discriminator_penalty=0).check(
            "discriminator",
            (BATCH, OTHER),
            discriminator_loss=unlabelled - 0.5 * np.log(reward).mean(),
        )
    error = both(case.nets["q"], S, A) - reward - DISCOUNT * ~ENDED * planned_value(case)
    own = both(case.nets["q"], S, np.tanh(outputs))[0]
    case.check(
        "policy",
        (BATCH, OTHER),
        q_loss=np.square(error)[:, USABLE].mean(1).sum(),
        actor_loss=cloning(outputs) / 2 - 2.5 * own.mean() / np.abs(own).mean(),
    )


def test_rce():
    case, successes = Case("rce", target_noise=0), OTHER.observations
    odds = DISCOUNT * ~ENDED * np.minimum(np.exp(planned_value(case)), 10)
    logged = expit(both(case.nets["q"], S, A))
    arrived = expit(both(case.nets["q"], successes, A))
    likelihood = (odds * np.log(logged) + np.log(1 - logged))[:, USABLE].mean(1)
    q_loss = -(likelihood + (1 - DISCOUNT) * np.log(arrived).mean(1)).sum()
    case.check("policy", (BATCH, OTHER), q_loss=q_loss)
