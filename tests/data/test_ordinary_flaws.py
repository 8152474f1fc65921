"""Flaws that ordinary files have must leave the policy about the same, or be named."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.data.clocks import find_clocks
from dualiq.data.levels import Levels
from dualiq.data.scaling import Standardiser
from dualiq.data.suspicions import suspicions

QUICK = {"steps": 500, "settings": {"actor_hidden": (32, 32), "reference_steps": 1}}
QUERIES = np.random.default_rng(9).uniform(-0.9, 0.9, (300, 2))


def logs(rows, noise, seed=0, habit=0.0):
    rng = np.random.default_rng([seed, rows])
    states = rng.uniform(-1, 1, (rows, 2))
    return states, np.clip(-0.8 * states + habit + rng.normal(0, noise, states.shape), -1, 1)


def data(states, actions, **more):
    return Dataset.from_arrays(states, actions, timeouts=np.arange(len(states)) % 20 == 19, **more)


def miss(actions):
    return np.abs(actions + 0.8 * QUERIES).mean()


@settings(max_examples=6)
@given(st.integers(0, 2**16), st.sampled_from([1e-3, 1, 57.3]), st.sampled_from([0, 273.15, -3e3]))
def test_units_order_files_and_stray_values_leave_the_policy_alone(
    tmp_path_factory, seed, unit, offset
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("logs")
    for name, rows, noise in (("good", 400, 0), ("poor", 2_000, 0.3)):
        values = unit * (np.hstack(logs(rows, noise, seed)) + offset)
        values[rng.random(values.shape) < 1e-3] = rng.choice([-9999, 1e6]) * (1 + abs(offset)) * 99
        table = pd.DataFrame(values, columns=["obs_x", "obs_y", "action_x", "action_y"])
        table = table.rename(columns=str.upper if name == "poor" else str)
        table["episode"] = np.arange(rows) // 20
        (folder / name).mkdir()
        for part, piece in table.groupby(table["episode"] // 10):
            piece[rng.permutation(table.columns)].to_csv(folder / name / f"{part}.csv", index=False)
    policy = dualiq.train([folder / "good", folder / "poor"], folder / "run", **QUICK).policy()
    actions = policy(dict(zip(["obs_x", "obs_y"], unit * (QUERIES.T + offset), strict=True)))
    order = [policy.action_names.index(name) for name in ("action_x", "action_y")]
    assert miss(actions[:, order] / unit - offset) < 0.06


@given(st.integers(0, 2**16), st.sampled_from([0.001, 0.05, 0.3]), st.sampled_from([-9999, 65535]))
def test_a_sentinel_sets_no_scale_however_often_it_comes(seed, share, sentinel):
    rng = np.random.default_rng(seed)
    clean = rng.normal(20, 2, (2_000, 1)).astype("f")
    spoiled = Standardiser.fit([np.where(rng.random(clean.shape) < share, sentinel, clean)])
    assert_allclose([spoiled.mean, spoiled.gain], [[20], [0.5]], rtol=0.1)


def test_a_rare_event_is_no_outlier():
    alarms = (np.arange(2_000) % 500 == 0).astype("f")[:, None]
    assert Standardiser.fit([alarms]).gain == pytest.approx(1 / alarms.std(), rel=1e-3)


def test_a_stray_action_sets_no_bound_and_is_named():
    states, actions = logs(2_000, 0.3)
    actions[77, 1] = 999
    spoiled = data(states, actions)
    assert spoiled.action_space.high == (1, 1)
    assert "1 action values lie far from the rest, in the columns 1." in suspicions(spoiled)[0]


def test_a_clock_does_not_reach_the_policy(tmp_path, capsys):
    def stamped(start, states, actions):
        return data(np.c_[states, start + 60 * np.arange(len(states))], actions)

    levels = [stamped(1.7e9, *logs(400, 0)), stamped(1.701e9, *logs(2_000, 0.3, habit=0.3))]
    policy = dualiq.train(levels, tmp_path, **QUICK).policy()
    assert capsys.readouterr().out.startswith("Warning (level 1, 2): The policy ignores")
    then, later = (policy(np.c_[QUERIES, np.full(300, time)]) for time in (1.7e9, 1.8e9))
    assert_array_equal(then, later)
    assert miss(later) < 0.1


def test_counters_and_ids_are_told_from_quantities():
    rows, (states, actions) = np.arange(400), logs(400, 0)
    columns = [rows, rows // 20, rows % 20, np.linspace(-1, 1, 400), rows // 100, states[:, 0]]
    assert find_clocks([data(np.column_stack(columns), actions)]).tolist() == [0, 1]
    assert not len(find_clocks([data(rows, actions)]))


def test_levels_in_other_units_or_at_another_rate_are_reconciled_or_refused(tmp_path, capsys):
    best, (states, actions) = data(*logs(400, 0)), logs(2_000, 0.3)
    in_degrees = data(57.3 * states, 57.3 * actions)
    assert miss(dualiq.train([best, in_degrees], tmp_path, **QUICK).policy()(QUERIES)) < 0.06
    assert "as degrees and radians would. They are converted." in capsys.readouterr().out
    with pytest.raises(DualiqError, match="units seem to differ"):
        dualiq.train([best, data(57.3 * states, [57.3, 9] * actions)], tmp_path, **QUICK)
    with pytest.raises(DualiqError, match=r"30 steps a second, but .* 10 steps a second"):
        Levels([replace(best, rate=30), replace(best, rate=10)])


def test_columns_are_matched_by_their_names_within_a_key():
    def named(names, states):
        plain = data(states, states)
        return replace(plain, layout=replace(plain.layout, names={"": names}))

    states, _ = logs(100, 0)
    ours = named(("pan", "lift"), states)
    _, theirs = Levels([ours, named(("Lift", "Pan"), states[:, ::-1])])
    assert_array_equal(theirs.observations, ours.observations)
    with pytest.raises(DualiqError, match=r"pan, lift.*roll, lift"):
        Levels([ours, named(("roll", "lift"), states)])


def test_train_warns_of_levels_given_worst_first_and_of_actions_that_copy_the_state(
    tmp_path, capsys
):
    states, actions = logs(400, 0)
    worst, best = (
        data(states, states, rewards=-np.ones(400)),
        data(states, actions, rewards=np.ones(400)),
    )
    dualiq.train([worst, best], tmp_path, method="bc", steps=1)
    first, second, *_ = capsys.readouterr().out.splitlines()
    assert first.startswith("Warning (level 1): Each action equals the observation")
    assert "mean return, -20, is below the last one's, 20" in second
