import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import dualiq
import writers
from dualiq import DualiqError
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
