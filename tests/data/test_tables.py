import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualiq
import writers
from dualiq import DualiqError
from dualiq.data.levels import Levels
from dualiq.judging.fitting import fitted_to
from dualiq.policy.models import Model
from writers import make_episodes

CLEAN = """episode,obs_0,obs_1,action_0,reward,terminal
0,0.5,-1.25,0.1,1,0
0,1.5,2e-3,0.2,0,1
1,2.5,3.0,0.3,1,0
1,3.5,4.0,0.4,0.5,0
"""
FIELDS = ("observations", "actions", "rewards", "terminals", "timeouts", "next_observations")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return dualiq.load(tmp_path / "log.csv", **options)

    return read


def assert_same(first, second):
    for field in FIELDS:
        assert_array_equal(getattr(first, field), getattr(second, field))


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "upper case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , ").replace("obs_", "Obs "),
    "blank rows": "\n" + CLEAN.replace("\n1,2", "\n\n,,,,,\n  \n1,2") + ",,\n\n",
    "title": "Robot log, second day\n\n" + CLEAN,
    "padded title": "Episode,,,,,\n" + CLEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "word flags": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",TRUE\n"),
    "all at once": "\ufeffLog\r\n\r\n"
    + CLEAN.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;;;\r\n"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_spreadsheets_csv_equals_the_clean_one(text, read):
    assert_same(read(text), read(CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.5", "n/a"), "'obs_0' holds 'n/a' at line 4"),
        (CLEAN.replace("\n1,2.5", "\n\n \n1,"), "'obs_0' is empty or NaN at line 6"),
        (CLEAN.replace("2.5", "2,5"), "line 4 has 7 fields"),
        (CLEAN.replace("2.5", '"1,234.5"'), "thousands"),
        (CLEAN.replace("0.1", ""), "action is empty or NaN at line 2"),
        (CLEAN + "Total,8,5,1,2,1\n", "'Total' at line 6"),
        (CLEAN + "0,1,1,0.5,0,0\n", "comes back at line 6"),
        ('obs,action,note\n1,.5,"oops\n2,.5,ok\n', "line 2, where a quote is left open"),
        ("episode,obs,action,reward\n0,1,.5,0\n0,2,,100\n", "line 3 has a reward"),
        ("obs,action,done\n1,.5,0\n2,nan,0\n3,.5,1\n", "empty or NaN at line 3"),
        ("episode,step,obs\n0,0,1\n0,0,9\n0,1,2\n0,1,8\n", "does not count up at line 3"),
        ("obs,action_x,action_x_logprob\n1,.5,.1\n", "cannot tell which"),
        (CLEAN[:-9], "line 5 has 4 fields"),
        (CLEAN.replace("obs_1", "state_0"), "cannot tell which of obs_0, state_0"),
        (CLEAN.replace("obs_1", "obs_0"), "obs_0"),
        (CLEAN.replace("reward", "action_gripper"), "cannot tell which"),
        (CLEAN.replace("obs_", "x"), "no column looks like an observation"),
        ("obs_0;action\n1.234;0\n2.500;1\n", "decimals or thousands"),
        ("obs_0,action\n0.5,20\n0.7,40\n", "choices or quantities"),
        (CLEAN.partition("\n")[2], "header"),
    ],
)
def test_what_cannot_be_read_soundly_names_its_cause(text, message, read):
    with pytest.raises(DualiqError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert read("obs_0;action\n1,250;0\n2,500;1\n", decimal=",").observations[0, 0] == 1.25
    assert read("obs_0,action\n0.5,20\n0.7,40\n", discrete=False).actions.dtype == np.float32
    text = CLEAN.replace("obs_", "joint").replace("action_0", "Torque").replace("episode", "run")
    assert_same(read(text, observations="joint*", actions="torque", episode="run"), read(CLEAN))


def test_other_encodings_are_refused_by_name(read):
    with pytest.raises(DualiqError, match="UTF-8"):
        read(CLEAN, "utf-16")


def test_a_row_with_no_action_is_the_last_observation(read):
    data = read("ep,state,action,action_prob,done\n0,1,0,.5,0\n0,2,,,1\n1,3,1,.5,0\n1,4,0,.5,0\n")
    assert data.next_observations.ravel().tolist() == [2, 4, 4]
    assert data.has_next.tolist() == [True, True, False]
    assert data.terminals.tolist() == [True, False, False]
    assert "Columns not trained on: action_prob." in data.notes


def test_cells_may_hold_vectors(read):
    data = read('obs,action\n"[1.0, 2.0]",[0.5 0.25]\n"[3.0, 4.0]",[ 1.  -1. ]\n')
    assert (data.observations.tolist(), data.actions.tolist()) == (
        [[1, 2], [3, 4]],
        [[0.5, 0.25], [1, -1]],
    )


def test_rows_and_columns_may_come_in_any_order():
    table = writers.frame(make_episodes([(4, True), (6, False), (3, True)], width=12))
    table["step"] = table.obs_1.astype(int)
    interleaved = table.sort_values("step", kind="stable")[sorted(table.columns)]
    assert_same(dualiq.load(interleaved), dualiq.load(table))


def test_step_numbers_reveal_reused_ids_and_missing_rows():
    steps = [0, 1, 2, 0, 1, 2, 7, 8]
    data = dualiq.load({"episode": [0] * 8, "step": steps, "state": np.arange(8.0)})
    assert data.lengths.tolist() == [3, 3, 2]


def test_next_observations_are_matched_by_name(read):
    data = read("state_x,state_v,state_v_next,state_x_next,action\n1,10,20,2,0.5\n")
    assert (data.observations.tolist(), data.next_observations.tolist()) == ([[1, 10]], [[2, 20]])
    data = read("obs_0,obs_1,next_obs_0,next_obs_1\n1,10,2,20\n", observations="obs_1,obs_0")
    assert data.next_observations.tolist() == [[20, 2]]


def test_flags_alone_divide_episodes_and_their_labels(read):
    rows = ["0,1,0,0,Good", "1,2,1,1,good", "2,3,1,0,bad", "3,4,0,0,", "4,5,1,0,bad"]
    data = read("\n".join(["step,obs,terminal,success,quality", *rows]))
    assert data.lengths.tolist() == [2, 1, 2]
    assert data.labels["success"].tolist() == [True, False, False]
    assert data.labels["quality"].tolist() == ["good", "bad", "bad"]
    assert read("is_first,obs\n1,1\n0,2\n1,3\n").lengths.tolist() == [2, 1]


def test_vectors_may_have_decimal_commas(read):
    assert read("obs;action\n[0,5 1,5];0,25\n").observations.tolist() == [[0.5, 1.5]]


def test_frames_may_hold_dicts_matrices_and_unused_odds_and_ends():
    cells = {"obs": [{"x": 1.0, "y": 2.0}] * 2, "action": [np.eye(2)] * 2, "note": ["a", 3]}
    data = dualiq.load(pd.DataFrame(cells))
    assert (list(data.layout.shapes), data.actions.shape) == (["obs/x", "obs/y"], (2, 4))


def test_quoted_cells_may_break_lines(read):
    assert list(read('obs_v,"obs_angle\n(rad)"\n1.5,2.5\n').layout.shapes)[1] == "obs_angle (rad)"
    start = 'obs,note\n1.5,"a\nb\nc"\n2.5,x\n'
    for last, message in (("oops,y\n", "'oops' at line 6"), ("1.5,y,z\n", "line 6 has 3")):
        with pytest.raises(DualiqError, match=message):
            read(start + last)


def test_a_large_file_reads_as_a_small_one_does(read):
    header, _, rows = CLEAN.replace("episode", "part").partition("\n")
    large = f"{header}\n{rows * 15_000}"
    expected = np.tile(read(CLEAN).observations, (15_000, 1))
    for text in (large, large + "\n,,,,,\n", large + "  \n"):
        assert_array_equal(read(text).observations, expected)
    for cell, message in (("n/a", "'n/a' at line 60002"), ("", "NaN at line 60002")):
        with pytest.raises(DualiqError, match=message):
            read(f"{large}1,{cell},1,1,1,0\n")


def test_json_lines_are_a_table(read):
    rows = pd.read_csv(io.StringIO(CLEAN)).to_dict("records")
    assert_same(read("\ufeff\n" + "\r\n".join(map(json.dumps, rows))), read(CLEAN))
    for text in (json.dumps(rows), json.dumps({"steps": rows}), '{"obs": 1}\n{"obs": '):
        with pytest.raises(DualiqError, match="JSON Lines"):
            read(text)


def test_rllibs_steps_and_batches(read):
    steps = {
        "eps_id": [7, 7, 3],
        "t": [0, 1, 0],
        "obs": [[0.0, 1.0], [1.0, 1.0], [5.0, 1.0]],
        "new_obs": [[1.0, 1.0], [2.0, 1.0], [6.0, 1.0]],
        "actions": [0, 1, 1],
        "prev_actions": [0, 0, 0],
        "action_dist_inputs": [[0.0, 0.0]] * 3,
        "rewards": [1.0, 2.0, 3.0],
        "terminateds": [False, True, False],
        "truncateds": [False, False, True],
    }
    data = read(json.dumps(steps | {"type": "SampleBatch"}))
    assert_same(data, dualiq.load(pd.DataFrame(steps)))
    assert (data.returns.tolist(), data.terminals.tolist()) == ([3, 3], [False, True, False])
    assert data.next_observations[:, 0].tolist() == [1, 2, 6]
    with pytest.raises(DualiqError, match="output_compress_columns"):
        read(json.dumps(steps | {"obs": "BCJNGGhA"}))


@pytest.mark.parametrize("paid_on", [1, 2])
def test_an_rlds_last_row_is_only_an_observation(paid_on):
    t = np.tile(np.arange(3), 2)
    flags = {"is_first": t == 0, "is_last": t == 2, "is_terminal": np.arange(6) == 2}
    data = dualiq.load({"state": t * 1.0, "action": t / 7, "reward": (t == paid_on) * 1.0, **flags})
    assert data.rewards.tolist() == [0, 1, 0, 1]
    assert data.next_observations.ravel().tolist() == [1, 2, 1, 2]
    assert data.terminals.tolist() == [False, True, False, False]


def test_a_flag_may_say_that_the_episode_goes_on(read):
    assert read("obs,not_done\n1,1\n2,0\n3,1\n").terminals.tolist() == [False, True, False]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(10, 30), min_size=2, max_size=6))
def test_shuffled_transitions_find_their_episodes(lengths):
    rng = np.random.default_rng(0)
    walks = [rng.normal(size=length + 1) for length in lengths]
    order = rng.permutation(sum(lengths))
    columns = {
        "observations": np.concatenate([walk[:-1] for walk in walks])[order],
        "next_observations": np.concatenate([walk[1:] for walk in walks])[order],
        "rewards": np.concatenate([np.arange(length) for length in lengths])[order],
        "terminals": np.isin(order + 1, np.cumsum(lengths)),
    }
    with pytest.raises(DualiqError, match="rows are shuffled"):
        dualiq.rank(dualiq.Dataset.from_arrays(**columns), "return")
    data = dualiq.load(pd.DataFrame(columns))
    assert sorted(data.lengths) == sorted(lengths)
    assert data.rewards.tolist() == [step for length in data.lengths for step in range(length)]


def test_transitions_that_do_not_chain_are_called_so():
    now, then = np.random.default_rng(0).normal(size=(2, 50))
    data = dualiq.load({"state": now, "next_state": then})
    assert any("cannot be put back in order" in note for note in data.notes)


def test_numbered_columns_keep_their_names():
    def table(*names):
        return dualiq.load({name: [0.5, 1.5] for name in (*names, "action")})

    data = table("obs_pos_1", "obs_pos_0")
    assert data.layout.names == {"": ("obs_pos_0", "obs_pos_1")}
    assert Levels([data, table("state_pos_0", "state_pos_1")]).datasets[1].layout == data.layout
    model = Model(data.layout, None, data.action_space, ())
    assert fitted_to(table("State Pos 0", "State Pos 1"), model).layout == data.layout
    with pytest.raises(DualiqError, match="lacks 'obs_pos_0'"):
        fitted_to(table("obs_vel_0", "obs_vel_1"), model)
