from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dualiq
import writers
from dualiq import Dataset, DualiqError
from dualiq.data.levels import Levels
from dualiq.data.ranking import rank_as_written
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous, Discrete
from dualiq.data.summary import summarise
from writers import flat, make_episodes

EPISODES = make_episodes([(4, True), (6, False), (3, True), (6, False), (2, True)])
STATES = np.arange(6.0)[:, None]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8))
def test_scattered_episodes_keep_their_boundaries(chosen):
    selected = Dataset.from_arrays(**flat(EPISODES)).select(chosen)
    for field, expected in flat([EPISODES[n] for n in chosen]).items():
        assert_array_equal(getattr(selected, field), expected)
    assert_allclose(selected.returns, [EPISODES[n].rewards.sum() for n in chosen], atol=1e-5)


def test_shuffled_transitions_keep_their_own_next_observations():
    order = np.random.default_rng(0).permutation(21)
    arrays = {field: values[order] for field, values in flat(EPISODES).items()}
    assert_array_equal(Dataset.from_arrays(**arrays).next_observations, arrays["next_observations"])


def test_a_break_in_the_chain_is_an_unflagged_reset():
    arrays = flat(EPISODES)
    expected = arrays.pop("timeouts")
    assert_array_equal(Dataset.from_arrays(**arrays).timeouts, expected)


@pytest.mark.parametrize(
    ("options", "terminated"),
    [
        ({}, [True, False, True, False, True]),
        ({"ends": "timeout"}, [False] * 5),
        ({"ends": "terminal"}, [True] * 5),
        ({"time_limit": 50}, [True] * 5),
    ],
)
def test_one_done_flag_is_resolved_and_can_be_overridden(options, terminated):
    arrays = flat(EPISODES)
    dones = arrays["terminals"] | arrays["timeouts"]
    data = Dataset.from_arrays(arrays["observations"], dones=dones, **options)
    assert data.terminals[data.last_rows].tolist() == terminated
    assert options or any("episodes of 6 steps timed out" in note for note in data.notes)


@pytest.mark.parametrize(("longest", "terminated"), [(5, 2), (2, 0)])
def test_without_flags_only_a_plain_time_limit_reveals_terminations(longest, terminated):
    ids = np.repeat(np.arange(longest + 3), [3, 4, *[9] * longest, 2])
    assert Dataset.from_arrays(ids, episode_ids=ids).terminals.sum() == terminated


def test_a_time_limit_splits_unflagged_rows():
    data = Dataset.from_arrays(STATES, terminals=[1, 0, 0, 0, 0, 0], time_limit=2)
    assert data.lengths.tolist() == [1, 2, 2, 1]
    assert data.terminals.sum() == 1


def test_a_repeated_flag_inside_an_episode_counts_once():
    data = Dataset.from_arrays(STATES, terminals=[0, 1, 1, 1, 0, 0], episode_ids=[7, 7, 7, 3, 3, 3])
    assert data.lengths.tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("actions", "options", "space"),
    [
        ([20.0, 30.0, 40.0], {}, Continuous((20,), (40,))),
        ([20.0, 30.0, 40.0], {"discrete": True}, Discrete((20, 30, 40))),
        ([20, 30, 40], {}, Discrete((20, 30, 40))),
        ([20, 30, 40], {"discrete": False}, Continuous((20,), (40,))),
        ([20, 30, 40], {"action_low": 0, "action_high": 50}, Continuous((0,), (50,))),
    ],
)
def test_whole_floats_stay_continuous_unless_the_user_says(actions, options, space):
    assert Dataset.from_arrays(STATES[:3], actions, **options).action_space == space


@pytest.mark.parametrize("field", ["observations", "actions", "rewards", "next_observations"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_bad_numbers_are_named_by_file_field_and_row(field, value, tmp_path):
    arrays = flat(EPISODES)
    arrays[field][13] = value
    with pytest.raises(DualiqError, match=rf"bad\.hdf5: {field} holds .* at row 13"):
        dualiq.load(writers.write_hdf5(tmp_path / "bad.hdf5", arrays))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"actions": STATES[:5]}, "actions has 5 rows, where 6"),
        ({"terminals": [0, 2, 0, 0, 0, 0]}, "terminals holds 2 at row 1"),
        ({"rewards": np.zeros((6, 2))}, "one value a row"),
        ({"actions": list("abcdef")}, "array of numbers"),
        ({"actions": STATES / 2, "discrete": True}, "row 1"),
        ({"descrete": True}, "Did you mean 'discrete'"),
        ({"reward": "r"}, "is for tables"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(DualiqError, match=message):
        Dataset.from_arrays(STATES, **arguments)


@given(st.floats(-8, 8), st.floats(-100, 100))
def test_standardising_does_not_depend_on_units(exponent, offset):
    values = np.random.default_rng(0).normal(size=(50, 2)) * [1, 0]
    moved = ((values + offset) * 10**exponent).astype("f")
    expected = Standardiser.fit([values])(values)
    assert_allclose(Standardiser.fit([moved[:20], moved[20:]])(moved), expected, atol=1e-3)


@given(st.floats(-1e6, 1e6, width=32), st.floats(0, 1e6, width=32), st.floats(-50, 50, width=32))
def test_decoded_actions_stay_in_bounds(low, span, output):
    low, high = np.float32(low), np.float32(low + span)
    assert low <= Continuous((low,), (high,)).decode(np.array([output], "f"))[0] <= high


def test_levels_align_named_columns_and_refuse_other_widths():
    columns = {"obs_x": [1.0, 2], "obs_y": [3.0, 4], "action_u": [0.1, 0.2], "action_v": [5.0, 6]}
    first, second = Levels([dualiq.load(columns), dualiq.load(dict(reversed(columns.items())))])
    assert_array_equal(first.observations, second.observations)
    assert_array_equal(first.actions, second.actions)
    with pytest.raises(DualiqError, match=r"a has width 1 .* b has width 2"):
        Levels([Dataset.from_arrays(STATES, name="a"), Dataset.from_arrays(np.eye(2), name="b")])


@given(st.lists(st.integers(0, 6), min_size=2, max_size=30), st.integers(2, 5))
def test_quantiles_of_return_are_ordered_and_keep_ties_together(returns, count):
    rows = len(returns)
    data = Dataset.from_arrays(np.zeros((rows, 1)), rewards=returns, timeouts=np.ones(rows))
    if len(set(returns)) == 1:
        with pytest.raises(DualiqError, match="alike"):
            dualiq.rank(data, levels=count)
        return
    levels = dualiq.rank(data, levels=count)
    assert sum(map(len, levels)) == rows
    assert all(a.returns.min() > b.returns.max() for a, b in pairwise(levels))


def test_levels_come_from_masks(tmp_path):
    masks = {"worse": ["demo_0"], "better": ["demo_1", "demo_4"], "okay": ["demo_2"]}
    data = dualiq.load(writers.robomimic(EPISODES, tmp_path, masks | {"train": ["demo_1"]}))
    assert [level.lengths.tolist() for level in dualiq.rank(data, "mask")] == [[6, 2], [3], [4]]
    with pytest.raises(DualiqError, match="more than one"):
        dualiq.rank(data, "mask", order=["better", "train"])


def test_levels_come_from_a_label_whose_order_is_never_guessed():
    table = writers.frame(EPISODES)
    table["grade"] = np.array([2, 1, 1, 2, 3])[table.episode]
    table["Quality"] = np.array(["bad", "Good", "bad", "bad", "good"])[table.episode]
    data = dualiq.load(table)
    assert [level.episodes for level in rank_as_written([data], "grade=3,2,1")] == [1, 2, 2]
    assert [level.episodes for level in rank_as_written([data], "quality")] == [2, 3]
    with pytest.raises(DualiqError, match="best first: 1, 2, 3"):
        dualiq.rank(data, "grade")


def test_the_summary_points_at_unflagged_resets_and_constant_columns():
    steps = np.arange(300) % 100
    summary = summarise(Dataset.from_arrays(np.c_[steps, np.ones(300), -steps]))
    assert (summary["episodes"], summary["transitions"]) == (1, 300)
    assert "float32: observation[1]" in summary["warnings"][0]
    assert "after rows 99, 199" in summary["warnings"][1]


def test_an_angle_that_wraps_is_not_taken_for_a_reset():
    assert not summarise(Dataset.from_arrays(np.arange(0, 30, 0.02) % (2 * np.pi)))["warnings"]
