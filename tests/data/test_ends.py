"""Episode ends, from each clue and over all levels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualiq
from dualiq import Dataset
from dualiq.data.ends import reconciled
from dualiq.data.splitting import cut_after

LENGTHS = st.lists(st.integers(2, 6), min_size=2, max_size=8)


def level(lengths, flag=None, **more):
    ids = np.repeat(np.arange(len(lengths)), lengths)
    flags = {flag: np.diff(ids, append=-1) != 0} if flag else {}
    return Dataset.from_arrays(np.ones(len(ids)), episode_ids=ids, **flags, **more)


def terminated(data):
    return data.terminals[data.last_rows].tolist()


@settings(derandomize=True, max_examples=20)
@given(LENGTHS)
def test_starts_ends_and_lengths_say_the_same(lengths):
    ends, rows = np.cumsum(lengths), np.arange(sum(lengths))
    for clue in (
        {"episode_ends": ends},
        {"episode_ends": ends - 1},
        {"episode_ends": np.isin(rows, ends - 1)},
        {"traj_lengths": lengths},
        {"episode_starts": ends - lengths},
        {"is_first": np.isin(rows, ends - lengths)},
        {"is_last": np.isin(rows, ends - 1)},
    ):
        assert dualiq.load({"obs": rows} | clue).lengths.tolist() == lengths


def test_other_meanings_of_terminal():
    last = np.isin(np.arange(24), [3, 7, 11, 15, 19, 21, 23])
    fell, arrays = np.arange(24) == 21, {"obs": np.arange(24), "terminals": last}
    assert terminated(dualiq.load(arrays)) == [False] * 5 + [True] * 2
    expected = [False] * 5 + [True, False]
    assert terminated(dualiq.load(arrays | {"masks": ~fell})) == expected
    assert terminated(dualiq.load(arrays | {"timeouts": last & ~fell})) == expected


def test_arrays_that_only_share_a_clues_name_change_nothing():
    arrays = {"obs": np.arange(6), "terminals": [0, 1, 0, 0, 0, 1]}
    for other in ({"discount": np.full(6, 0.99)}, {"masks": np.ones(6)}, {"lengths": [9]}):
        assert terminated(dualiq.load(arrays | other)) == [True, True]


def test_an_action_stored_with_the_observation_it_led_to_is_moved_back():
    arrays = {"observation": [0, 1, 3.0], "action": [0, 1, 2.0], "reward": [0, 5, 6]}
    data = dualiq.load({"obs": arrays.pop("observation"), "discount": [1, 1, 0]} | arrays)
    assert_array_equal(data.next_observations, data.observations + data.actions)
    assert (data.rewards.tolist(), terminated(data)) == ([5, 6], [True])


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("extra", [0, 1])
def test_an_axis_of_episodes_is_unfolded(time_first, extra):
    actions = np.random.default_rng(0).normal(size=(12, 20, 2)).astype("f")
    walk = np.cumsum(np.pad(actions, ((0, 0), (1, 0), (0, 0))), axis=1)[:, : 20 + extra]
    data = Dataset.from_arrays(*(a.swapaxes(0, int(time_first)) for a in (walk, actions)))
    assert (data.lengths.tolist(), data.has_next.sum()) == ([20] * 12, 12 * (19 + extra))
    assert_array_equal(data.actions, actions.reshape(-1, 2))


def test_padding_is_left_out():
    arrays = {"obs": np.ones((2, 5, 3)), "rewards": np.ones((2, 5))}
    assert dualiq.load(arrays | {"lengths": [2, 5]}).lengths.tolist() == [2, 5]
    assert dualiq.load(arrays | {"dones": np.arange(5) >= [[2], [4]]}).lengths.tolist() == [3, 5]


def test_of_overlapping_plans_the_first_action_is_read():
    actions = np.random.default_rng(0).normal(size=(23, 2)).astype("f")
    plans = actions[np.arange(20)[:, None] + np.arange(4)]
    assert_array_equal(Dataset.from_arrays(np.ones(20), plans).actions, actions[:20])
    assert "shape (4, 2)" in Dataset.from_arrays(np.ones(4), plans[::5]).notes[0]


@pytest.mark.parametrize("flag", [None, "dones", "timeouts"])
@pytest.mark.parametrize("running", [0, -0.1])
def test_a_final_reward_has_a_backup(flag, running):
    rewards = np.where(np.arange(40) % 5 == 4, np.arange(40) - 9, running)
    assert all(terminated(level([5] * 8, flag, rewards=rewards)))
    kept = level([5] * 8, flag, rewards=rewards, ends="timeout")
    assert not any(terminated(kept))
    assert "count in returns but not in values" in kept.notes[-1]


def test_ordinary_rewards_leave_time_outs_alone():
    rewards = np.random.default_rng(0).normal(size=400)
    assert not any(terminated(level([20] * 20, rewards=rewards)))


def test_a_constant_reward_means_that_episodes_terminate():
    assert terminated(level([3, 5, 4, 2], rewards=np.ones(14))) == [True, True, True, False]
    assert not any(terminated(level([4, 4, 4, 2], rewards=np.ones(14))))


@pytest.mark.parametrize("flag", [None, "dones"])
@pytest.mark.parametrize("successes", [[4] * 6, [3, 5, 5, 4], [4]])
def test_successes_alone_are_read_as_their_siblings_show(flag, successes):
    if flag is None and len(successes) == 1:
        successes = successes * 2
    best, rest = reconciled([level(successes, flag), level([6, 7, *[9] * 5], flag)])
    assert all(terminated(best))
    assert "decided again" in best.notes[-1]
    assert terminated(rest) == [True] * 2 + [False] * 5


def test_a_lone_episode_at_the_siblings_limit_timed_out():
    best, _ = reconciled([level([3, 9], "dones"), level([9] * 3, "dones")])
    assert terminated(best) == [True, False]


def test_flags_options_cuts_and_other_limits_are_left_alone():
    rest = level([6, 7, *[9] * 5])
    for stated in (level([4] * 6, "timeouts"), level([4] * 6, ends="timeout")):
        assert reconciled([stated, rest])[0] is stated
    assert terminated(reconciled([cut_after(level([4, 9]), np.array([6])), rest])[0]) == [1, 0, 0]
    assert not any(terminated(reconciled([level([4] * 6), level([9] * 6)])[0]))


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.tuples(LENGTHS, st.sampled_from([None, "dones", "terminals"])), max_size=4))
def test_reconciling_twice_changes_nothing(levels):
    once = reconciled([level(*each) for each in levels])
    assert all(a is b for a, b in zip(once, reconciled(once), strict=True))
