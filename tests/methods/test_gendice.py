"""GenDICE against the exact visitation of a small chain."""

import numpy as np
import pytest

import dualiq
from dualiq import Dataset
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Discrete, Layout
from dualiq.policy.forward import Network
from dualiq.policy.heads.categorical import Categorical
from dualiq.policy.planner import Planner

STATES, DISCOUNT = 4, 0.8
CHOICES = np.array([1, 1, 0, 1])  # of the given policy; 1 leads up the chain, if it does not slip
REWARDS = np.array([[0.0, 0.1], [0.5, 0.2], [1.0, 0.0], [0.3, 2.0]])


def given_policy(choices=CHOICES):
    layer = np.eye(2, dtype="f")[choices], np.zeros(2, "f")
    return dualiq.Policy(
        layout=Layout({"": (STATES,)}),
        standardiser=Standardiser(np.zeros(STATES, "f"), np.ones(STATES, "f")),
        controller=Planner([Network([layer], "relu")], Categorical()),
        action_names=(),
        action_space=Discrete((0, 1)),
    )


def random_logs(terminates):
    rng, logs = np.random.default_rng(0), []
    for _ in range(300):
        states, actions, ended = [0], [], False
        while len(actions) < 15 and not ended:
            actions.append(rng.integers(2))
            ended = terminates and (states[-1], actions[-1]) == (STATES - 1, 1)
            move = (2 * actions[-1] - 1) * (1 if rng.random() < 0.7 else -1)
            states.append(np.clip(states[-1] + move, 0, STATES - 1))
        logs.append(
            {
                "observations": np.eye(STATES)[states],
                "actions": np.array(actions),
                "rewards": REWARDS[states[:-1], actions],
                "terminated": ended,
            }
        )
    return Dataset.from_episodes(logs)


def exact(data):
    """The visitation and the data's frequencies, in the MDP that the data's counts define."""
    counts = np.zeros((STATES, 2, STATES + 1))
    following = np.where(data.terminals, STATES, data.next_observations.argmax(1))
    np.add.at(counts, (data.observations.argmax(1), data.actions, following), 1)
    moves = (counts / counts.sum(-1, keepdims=True))[np.arange(STATES), CHOICES, :STATES]
    visits = np.linalg.solve(np.eye(STATES) - DISCOUNT * moves.T, np.eye(STATES)[0])
    return visits[:, None] * np.eye(2)[CHOICES], counts.sum(-1) / len(data)


@pytest.mark.parametrize("terminates", [False, True])
def test_it_recovers_the_exact_ratios_and_return(terminates, tmp_path, capsys):
    data = random_logs(terminates)
    settings = {
        "discount": DISCOUNT,
        "critic_hidden": [12],
        "critic_rate": 3e-3,
        "batch_size": 1_024,
    }
    run = dualiq.train(
        data, tmp_path, method="gendice", policy=given_policy(), steps=6_000, settings=settings
    )
    visits, frequencies = exact(data)
    ratio = dualiq.load_ratio(run)
    learned = np.stack([ratio(np.eye(STATES), np.full(STATES, action)) for action in (0, 1)], 1)
    assert learned == pytest.approx(visits / visits.sum() / frequencies, rel=0.05, abs=0.03)
    estimate = dualiq.estimate_return(run, data)
    assert estimate == pytest.approx((visits * REWARDS).sum(), rel=0.02)
    assert f"at {estimate:.4g}." in capsys.readouterr().out

    with pytest.raises(dualiq.DualiqError, match="the given policy differs"):
        dualiq.train(
            data,
            tmp_path,
            method="gendice",
            policy=given_policy(1 - CHOICES),
            steps=6_000,
            settings=settings,
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gendice"}, "needs a given policy"),
        ({"method": "sqil", "policy": given_policy()}, "takes no given policy"),
        ({"method": "gendice", "policy": given_policy(), "env": "Homing-v0"}, "gives no policy"),
    ],
)
def test_a_missing_or_needless_policy_is_refused(options, message, tmp_path):
    with pytest.raises(dualiq.DualiqError, match=message):
        dualiq.train(random_logs(False), tmp_path, **options)
