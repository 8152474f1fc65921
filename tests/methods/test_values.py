"""Known answers that need the value functions to be right."""

import numpy as np
import pytest

import dualiq
from dualiq import Dataset
from dualiq.data.levels import Levels
from dualiq.methods.imitation.bc import BC
from dualiq.methods.offline_rl.f_dvl import IQL
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from dualiq.methods.ranked.subiq import SUBIQ
from dualiq.methods.resolving import resolve
from problems import CELLS, corridor_levels, from_units, homing, homing_expert, homing_levels, small


@pytest.mark.parametrize(("end", "expected"), [("timeouts", 10), ("terminals", 1)])
def test_time_outs_bootstrap_and_terminals_do_not(end, expected, tmp_path):
    states = np.resize([-1.0, 1.0], (50, 1))  # each leads to itself, and pays 1
    flags = {end: np.ones(50)}
    data = Dataset.from_arrays(
        states, states, next_observations=states, rewards=np.ones(50), **flags
    )
    settings = small(
        IQL,
        initial_value=0,
        discount=0.9,
        polyak=0.2,
        critic_rate=0.003,
        critic_decay=0,
        layer_norm=False,
    )
    run = dualiq.train(data, tmp_path, method="iql", steps=1_500, settings=settings)
    assert run.metrics()[-1]["metrics"]["q"] == pytest.approx(expected, rel=0.05)


def test_ranked_dvl_is_not_misled_by_a_larger_biased_level(tmp_path):
    biased = homing(lambda x, rng: homing_expert(x) + 0.6 + rng.normal(0, 0.1, x.shape), 300, 1)
    levels, states = [homing_levels()[0], biased], biased.observations

    def error(method, **settings):
        out, chosen = tmp_path / method.name, small(method, **settings)
        policy = dualiq.train(levels, out, method=method, steps=1_500, settings=chosen).policy()
        return np.abs(from_units(policy(states)) - homing_expert(states)).mean()

    assert error(RANKED_DVL) < 0.3 * error(BC, preset="plain")


def test_a_gripper_that_is_always_at_a_bound_does_not_drown_the_other_columns(tmp_path):
    rng = np.random.default_rng(0)

    def level(rows, noise):
        x = rng.uniform(-1, 1, rows)
        moves = np.c_[np.sign(x), np.clip(0.5 * np.sin(3 * x) + rng.normal(0, noise, rows), -1, 1)]
        return Dataset.from_arrays(x, moves, action_low=-1, action_high=1)

    levels, x = [level(200, 0), level(2_000, 0.2)], np.array([-0.8, -0.4, 0.4, 0.8])
    policy = dualiq.train(levels, tmp_path, steps=4_000, settings=small(RANKED_DVL)).policy()
    assert policy(x[:, None]) == pytest.approx(np.c_[np.sign(x), 0.5 * np.sin(3 * x)], abs=0.1)


def test_ranked_dvl_still_learns_from_a_level_that_the_expert_never_meets(tmp_path):
    """Nothing tells a habit from the policy there, so the policy has to take the actions."""
    rng = np.random.default_rng(0)
    near, far = rng.uniform(-1, -0.5, 200), rng.uniform(0.5, 1, 2_000)
    bounds = {"action_low": -1, "action_high": 1}
    levels = [
        Dataset.from_arrays(near, -0.6 + 0 * near, **bounds),
        Dataset.from_arrays(far, rng.normal(0.6, 0.1, 2_000), **bounds),
    ]
    policy = dualiq.train(levels, tmp_path, steps=4_000, settings=small(RANKED_DVL)).policy()
    assert policy([[-0.75], [0.75]])[:, 0] == pytest.approx([-0.6, 0.6], abs=0.1)


@pytest.mark.parametrize("method", [RANKED_DVL, SUBIQ], ids=lambda method: method.name)
def test_values_stay_bounded_over_a_long_run(method, tmp_path):
    settings = small(method, polyak=0.2)  # values move many times as fast as by default
    settings |= {"operators": False} if method is RANKED_DVL else {}
    run = dualiq.train(homing_levels(), tmp_path, method=method, steps=6_000, settings=settings)
    assert max(abs(row["metrics"]["q"]) for row in run.metrics() if row["stage"] == "policy") < 110


def episodes(*ends):
    return Dataset.from_episodes(
        {"observations": np.zeros((length, 1)), "actions": np.ones(length), "terminated": ended}
        for length, ended in ends
    )


@pytest.mark.parametrize(
    ("best", "rest", "meaning"),
    [
        ([(5, True)], [(20, True), (50, False)], "success"),
        ([(100, False)], [(20, True), (30, True)], "failure"),
        ([(90, True), (80, True)], [(20, True), (30, True)], "failure"),  # only falls later
        ([(40, True), (60, False)], [(100, False), (100, False)], "failure"),  # one mishap
    ],
)
def test_termination_takes_its_meaning_from_the_expert(best, rest, meaning):
    levels = Levels([episodes(*best), episodes(*rest)])
    assert resolve(RANKED_DVL, {}, levels)[0].termination == meaning
    assert resolve(RANKED_DVL, {"termination": "success"}, levels)[0].termination == "success"


@pytest.mark.parametrize("preset", ["paper", "released"])
def test_subiqs_published_presets_learn_the_ranking(preset, tmp_path):
    levels, brief = homing_levels(), {"segment": 5, "reference_rate": 3e-3, "recovery_steps": 1}
    settings = small(SUBIQ, preset=preset, sampled_actions=2, **brief)
    run = dualiq.train(levels, tmp_path, method="subiq", steps=100, settings=settings)
    reference = dualiq.load_reward(run, "reference")
    best, worst = (reference(level.observations, level.actions).mean() for level in levels)
    assert 1 > best > worst + 0.02 > 0


def test_without_conservatism_the_recovered_reward_prefers_the_experts_action(tmp_path):
    settings = small(SUBIQ, conservatism=0, critic_rate=3e-3, polyak=0.1)
    run = dualiq.train(corridor_levels(), tmp_path, method="subiq", steps=1_500, settings=settings)
    reward, states = dualiq.load_reward(run, "recovered"), CELLS[:, None]
    assert (reward(states, -np.sign(CELLS)) > reward(states, np.sign(CELLS))).all()
    with pytest.raises(dualiq.DualiqError, match="not one of"):
        reward([1.0], 7)


def test_subiq_refuses_a_scale_at_which_finishing_does_not_pay():
    with pytest.raises(dualiq.DualiqError, match="value_cap above 900"):
        resolve(SUBIQ, {"discount": 0.999}, Levels(corridor_levels()))
