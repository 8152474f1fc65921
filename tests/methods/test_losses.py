"""The SubIQ family's losses on a small batch, against the same quantities worked out in NumPy."""

from itertools import combinations, product

import jax
import numpy as np
import pytest
from scipy.special import expit, log_softmax, logsumexp, softmax
from scipy.stats import norm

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
    slope,
)
from dualiq.networks.shapes import noise


def test_cloning_and_its_final_phase():
    case = Case("bc")
    outputs = mlp(case.nets["actor"], S)
    case.check("policy", BATCH, actor_loss=cloning(outputs))
    case.check("policy", BATCH, 0.9, actor_loss=cloning(outputs, np.where(LEVELS, 0.02, 1)))


def test_weighted_cloning_of_discrete_actions():
    case = Case("w-bc", discrete=True, level_weights=(0.7, 0.5, 0.3))
    surprise = -(log_softmax(mlp(case.nets["actor"], S), axis=1) * CHOICES.actions).sum(1)
    case.check("policy", CHOICES, actor_loss=np.average(surprise, weights=0.7 - 0.2 * LEVELS))


@pytest.mark.parametrize(("meaning", "cost", "worth"), [("failure", 0, -60), ("success", 0.1, 0)])
def test_ranked_dvl(meaning, cost, worth):
    case = Case("ranked-dvl", termination=meaning, operators=False, sharpness=1)
    score = expit(mlp(case.nets["reference"], S, A))
    case.check("reference", BATCH, reference_loss=np.square(score - BATCH.ranks).mean())
    reward = 0.5 * (0.67 * score + 0.33 * BATCH.ranks - 1) - cost
    following = np.where(ENDED, worth, mlp(case.nets["v"], NEXT).clip(-60, 0))
    check_in_sample(case, reward + DISCOUNT * following, lambda y: np.abs(0.9 - (y < 0)) * y**2, 1)


def test_ranked_dvls_model_of_the_operators():
    case = Case("ranked-dvl", caution=0, habit_penalty=0.5)
    actions, habits = np.clip(1.5 * A, -1, 1), np.zeros_like(A)
    for level, habit in enumerate(case.nets["habits"], 1):
        hidden = S[level == LEVELS] @ habit.input_weights[0] + habit.biases[0]
        habits[level == LEVELS] = hidden * expit(hidden) @ habit.weights[0] + habit.biases[1]
    mean = np.tanh(mlp(case.nets["actor"], S * case.nets["gates"])) + habits
    std = np.exp(4 * expit(case.nets["spreads"]) - 3)[LEVELS]
    at_bound = np.where(actions > 0, norm.logsf(1, mean, std), norm.logcdf(-1, mean, std))
    errors = np.where(np.abs(actions) == 1, -2 * std**2 * at_bound, (actions - mean) ** 2)
    sizes = np.square(habits).reshape(3, -1).mean(1)[LEVELS, None]
    errors += 0.5 * std**2 * habits**2 / (sizes + 0.003)
    expected = np.average(errors.sum(1), weights=np.where(LEVELS, 1, 0.6))
    case.check("policy", BATCH._replace(actions=actions), actor_loss=expected)


@pytest.mark.parametrize("ranking", ["bradley-terry", "exponential"])
def test_subiq_reference(ranking):
    case = Case("subiq", ranking=ranking, segment=2, smoothness=3)
    windows = jax.tree.map(lambda a, b: np.stack([a, b], 1), BATCH, OTHER)
    scores = expit(mlp(case.nets["reference"], windows.observations, windows.actions))
    if ranking == "bradley-terry":
        pairs = [(i, j) for i, j in combinations(range(ROWS), 2) if LEVELS[i] < LEVELS[j]]
        sums, groups = np.exp(scores.sum(1)), scores.reshape(3, -1)
        order = np.mean([-np.log(sums[i] / (sums[i] + sums[j])) for i, j in pairs])
    else:
        means, groups = scores.mean(1), scores
        order = np.mean(
            [
                np.exp((means[j] - means[i]) * np.exp(max(LEVELS[j] - LEVELS[i], 0)))
                for i, j in product(range(ROWS), repeat=2)
            ]
        )
    spread = np.mean([(x - y) ** 2 for group in groups for x, y in product(group, repeat=2)])
    case.check("reference", windows, reference_loss=order + 3 * spread)


@pytest.mark.parametrize(
    ("name", "matching", "alpha"), [("subiq", 1, 1), ("sqrf", 0, 1), ("a-iq", 1, 0)]
)
def test_subiq_and_its_ablations(name, matching, alpha):
    case = Case(name, discrete=True, value_term=True)
    q, value, following, target = exact_values(case, offset=100)
    reference = 0.4 + 0.6 * expit(mlp(case.nets["reference"], S, CHOICES.actions))
    weight, r = np.repeat(reference.reshape(3, 2).mean(1), 2), q - target
    loss = (
        matching * ((1 - DISCOUNT) * value - weight * r + r**2 / 2) + alpha * (r - reference) ** 2
    )
    soft_maximum = 100 + 0.01 * logsumexp(both(case.nets["q"], S) / 0.01, axis=-1)
    case.check(
        "policy", CHOICES, q_loss=loss[:, USABLE].mean(), conservative=(soft_maximum - q).mean()
    )
    implied = q.mean(0) - following
    error = np.square(mlp(case.nets["recovered"], S, CHOICES.actions) - implied)
    case.check("recovery", CHOICES, recovery_loss=error[USABLE].mean())


def test_the_papers_objective():
    case = Case("subiq", discrete=True, preset="paper", level_weights=(5, 3, 2))
    q, value, following, _ = exact_values(case, temperature=1, squash=lambda q: np.logaddexp(q, 0))
    r = expit(mlp(case.nets["reference"], S, CHOICES.actions))
    delta = (q - r) ** 2 + following**2 + 2 * np.maximum(r - q, 0) * following
    gain = 3 * np.repeat([0.5, 0.3, 0.2], 2) * ((q - following) - (value - following) - delta)
    mean_q = np.logaddexp(both(case.nets["q"], S), 0).mean()
    case.check("policy", CHOICES, q_loss=-gain[:, USABLE].mean(), conservative=mean_q)


def test_iq_learn():
    case = Case("iq-learn", discrete=True, initial_value=0)
    q, value, _, target = exact_values(case)
    loss = -(q - target) + (value - target) + (q - target) ** 2 / 2
    case.check("policy", CHOICES, q_loss=loss[:, USABLE].mean())


def test_sqil_and_the_sampled_terms_of_continuous_actions():
    case = Case(
        "sqil", cloning=2, temperature=0.5, sampled_actions=1, sampled_every=1, initial_value=0
    )

    def sample(states, key):
        outputs = mlp(case.nets["actor"], states)
        mean, std = outputs[:, 0::2], np.exp(-5 + 3.5 * (np.tanh(outputs[:, 1::2]) + 1))
        raw = mean + std * np.asarray(noise(key, (1, ROWS, 2))[0], float)
        return np.tanh(raw), (norm.logpdf(raw, mean, std) + 2 * np.log(np.cosh(raw))).sum(1)

    def value(critics, states, key):
        action, log_density = sample(states, key)
        return both(critics, states, action).min(0) - 0.5 * log_density

    stream, critics = case.step.stream, case.nets["q"]
    q = both(critics, S, A)
    backup = (LEVELS == 0) + DISCOUNT * ~ENDED * value(
        case.target, NEXT, jax.random.split(stream("values"))[1]
    )
    first, second = jax.random.split(stream("conservative"))
    likely, log_density = sample(S, first)
    uniform = 2 * np.asarray(noise(second, (1, ROWS, 2), jax.random.uniform)[0]) - 1
    terms = [
        both(critics, S, likely) / 0.5 - log_density,
        both(critics, S, uniform) / 0.5 + np.log(4),
    ]
    case.check(
        "policy",
        BATCH,
        q_loss=np.square(q - backup)[:, USABLE].mean(),
        conservative=(0.5 * logsumexp(terms, axis=0) - q).mean(),
        actor_loss=2 * cloning(mlp(case.nets["actor"], S)[:, 0::2])
        - value(critics, S, stream("actor")).mean(),
    )


def test_no_loss_leaks_into_another_network():
    def moments(case, network, batch=BATCH):
        state, _ = jax.jit(case.stages["policy"].update)(case.states["policy"], batch, case.step)
        return np.concatenate(
            [leaf.ravel() for leaf in jax.tree.leaves(state.moments[network])[1:]]
        )

    in_sample, paid = Case("iql", reward_scale=1), BATCH._replace(rewards=BATCH.rewards + 5)
    np.testing.assert_array_equal(moments(in_sample, "v"), moments(in_sample, "v", paid))
    idle = Case("subiq", matching=0, regulariser=0, conservatism=0, critic_l2=0)
    assert not moments(idle, "q").any()
    np.testing.assert_allclose(moments(idle, "actor"), moments(Case("subiq"), "actor"), rtol=1e-4)


def test_demodice():
    case = Case("demodice", alpha=0.5, value_penalty=0.3, discriminator_penalty=0.1)
    classifier, v = case.nets["discriminator"], case.nets["v"]
    expert, union = expit(mlp(classifier, S, A)), expit(mlp(classifier, *OTHER[:2]))
    share = np.asarray(jax.random.uniform(case.step.stream("mixing"), (ROWS, 1)))
    between = [
        share * ours + (1 - share) * theirs
        for ours, theirs in zip(BATCH[:2], OTHER[:2], strict=True)
    ]
    penalty = np.square(slope(classifier, *between) - 1).mean()
    error = -np.log(expert).mean() - np.log(1 - union).mean()
    case.check("discriminator", (BATCH, OTHER), discriminator_loss=error + 0.1 * penalty)

    following = np.where(ENDED, mlp(v, OTHER.observations).mean(), mlp(v, NEXT))
    residual = np.log(expert / (1 - expert)).clip(-7, 7) + DISCOUNT * following - mlp(v, S)
    dual = 1.5 * np.log(np.exp(residual[USABLE] / 1.5).mean())
    case.check(
        "policy",
        (BATCH, OTHER),
        value_loss=0.01 * mlp(v, OTHER.observations).mean()
        + dual
        + 0.3 * (slope(v, S) ** 2).mean(),
        actor_loss=cloning(
            mlp(case.nets["actor"], S),
            softmax(np.where(USABLE, residual, residual[USABLE].mean()) / 1.5),
        ),
    )


def test_dwbc():
    case = Case("dwbc")
    s, a = np.vstack([S, OTHER.observations]), np.vstack([A, OTHER.actions])
    outputs = mlp(case.nets["actor"], s)
    fit = norm.pdf(a, np.tanh(outputs), 0.1) / norm.pdf(0, 0, 0.1)
    d, other = expit(mlp(case.nets["discriminator"], s, a, fit)).clip(0.1, 0.9).reshape(2, ROWS)
    weights = np.r_[6.5 - 0.5 / (d * (1 - d)), (other >= 0.5) * other / (1 - other)]
    case.check(
        "policy",
        (BATCH, OTHER),
        discriminator_loss=np.mean(-np.log(d) + np.log(1 - d) - 2 * np.log(1 - other)),
        actor_loss=cloning(outputs, weights, a),
    )


def test_trail():
    case = Case("trail", latent=4, shuffled=0)
    first, second = case.earlier["embedding"], case.earlier["policy"]
    latent, successor = mlp(first["encoder"], S, A), mlp(first["successor"], NEXT)
    logits = -np.square(latent[:, None] - successor[None]).sum(-1)
    case.check(
        "embedding",
        BATCH,
        contrastive_loss=-np.diag(log_softmax(logits, axis=1))[USABLE].mean(),
        decoder_loss=cloning(mlp(first["decoder"], S, latent)),
    )
    case.check(
        "policy",
        BATCH,
        actor_loss=np.square(mlp(second["actor"], S) - latent).sum(1).mean(),
        decoder_loss=cloning(mlp(second["decoder"], S, latent)),
    )
