"""Levels from per-row columns, from several rules and from several data sets."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualiq
import writers
from dualiq import Dataset, DualiqError
from dualiq.bench.spec import read_spec
from dualiq.bench.tasks import prepare_task
from problems import dualiq_cli

EPISODES = writers.make_episodes([(4, True), (6, False), (3, True)])
SHIFTS = list("AABB" + "BCCAAA" + "AAA")


def counting(lengths, name="data", **labels):
    """Each row's observation is its number, so that it can be followed into its level."""
    starts = np.cumsum([0, *lengths])
    episodes = [
        {
            "observations": np.arange(starts[n], starts[n + 1] + 1.0)[:, None],
            "actions": np.full(length, 0.5),
            "rewards": np.ones(length),
            "labels": {key: values[n] for key, values in labels.items()},
        }
        for n, length in enumerate(lengths)
    ]
    return Dataset.from_episodes(episodes, name=name)


def rows(levels):
    return [level.observations[:, 0].tolist() for level in levels]


ROW = st.tuples(st.sampled_from("ABC"), st.booleans(), st.sampled_from([0, 0, 0, 1, 2]))


@given(st.lists(ROW, min_size=2, max_size=40))
def test_ranking_rows_keeps_every_transition_and_orders_them_rule_by_rule(drawn):
    operator, helped, end = map(np.array, zip(*drawn, strict=True))
    assume(len(set(operator)) > 1)
    number = np.arange(len(drawn), dtype=float)
    data = Dataset.from_arrays(
        number[:, None],
        next_observations=number[:, None] + np.where(end > 0, 0.5, 1)[:, None],
        rewards=-number,
        terminals=end == 1,
        timeouts=end == 2,
        extras={"operator": operator, "is_intervention": helped},
    )
    levels = dualiq.rank(data, ["is_intervention", f"operator={','.join(sorted(set(operator)))}"])
    keys = list(zip(~helped, operator, strict=True))
    assert rows(levels) == [
        [n for n in range(len(keys)) if keys[n] == key] for key in sorted(set(keys))
    ]
    ends = np.append([keys[n] != keys[n + 1] or end[n] > 0 for n in range(len(keys) - 1)], True)
    for level in levels:
        own = level.observations[:, 0].astype(int)
        assert level.has_next.all()
        assert_array_equal(level.next_observations, data.next_observations[own])
        assert_array_equal(level.rewards, data.rewards[own])
        assert_array_equal(level.terminals, data.terminals[own])
        assert_array_equal(level.timeouts, ends[own] & ~data.terminals[own])
        assert_array_equal(level.episode_names, data.episode_ids[own[level.last_rows]])


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "shuffled", "episodes", "saved"])
def test_shifts_become_episodes_of_their_levels(form, tmp_path):
    source = table = writers.frame(EPISODES).assign(Operator=SHIFTS)
    if form == "csv":
        table.to_csv(source := tmp_path / "log.csv", index=False)
    elif form == "parquet":
        table.to_parquet(source := tmp_path / "log.parquet")
    elif form == "shuffled":
        source = table.assign(step=range(13)).iloc[[3, 0, 9, 4, 12, 1, 2, 5, 6, 7, 8, 10, 11]]
    elif form == "episodes":
        parts = zip(
            np.split(np.arange(13.0), [4, 10]), np.split(np.array(SHIFTS), [4, 10]), strict=True
        )
        source = [{"observations": np.c_[x, x], "extras": {"operator": who}} for x, who in parts]
    elif form == "saved":
        dualiq.load(table).save(source := tmp_path / "saved")
    data = dualiq.load(source)
    levels = dualiq.rank(data, "operator=A,B,C")
    assert [level.lengths.tolist() for level in levels] == [[2, 3, 3], [2, 1], [2]]
    assert_array_equal(levels[2].observations, data.observations[5:7])
    assert_array_equal(levels[2].next_observations[-1], data.observations[7])
    assert "2 rows are in no level." in dualiq.rank(data, "operator", order=["B", "A"])[0].notes


@pytest.mark.parametrize(
    ("name", "up", "down"),
    [("is_intervention", True, False), ("Intervened", "yes", "no"), ("takeover", 1, None)],
)
def test_interventions_come_first_however_they_are_spelled(name, up, down, tmp_path):
    flags = [up if who == "B" else down for who in SHIFTS]
    writers.frame(EPISODES).assign(**{name: flags}).to_csv(tmp_path / "log.csv", index=False)
    levels = dualiq.rank(dualiq.load(tmp_path / "log.csv"), "is_intervention")
    assert [level.lengths.tolist() for level in levels] == [[2, 1], [2, 5, 3]]


def test_lerobot_may_keep_a_flag_as_a_list_of_one(tmp_path):
    file = next(writers.lerobot_3(EPISODES, tmp_path).glob("data/*/*.parquet"))
    flags = pa.array([[float(who == "B")] for who in SHIFTS])
    table = pq.read_table(file).append_column("complementary_info.is_intervention", flags)
    pq.write_table(table, file)
    assert list(map(len, dualiq.rank(dualiq.load(tmp_path), "is_intervention"))) == [3, 10]


def test_a_column_that_is_observed_is_not_ranked_by():
    table = writers.frame(EPISODES).assign(shift=[ord(who) for who in SHIFTS])
    with pytest.raises(DualiqError, match="'shift' is among the observations"):
        dualiq.rank(dualiq.load(table, observations="obs_*,shift", next_observations=""), "shift")
    levels = dualiq.rank(dualiq.load(table), "shift=65,66")
    assert levels[0].layout == dualiq.load(writers.frame(EPISODES)).layout


def test_measurements_are_not_kept_and_odd_columns_are_refused():
    number = np.arange(300.0)
    data = dualiq.load({"obs_0": number, "clock": number, "shift": number // 100})
    assert list(data.extras) == ["shift"]
    with pytest.raises(DualiqError, match="at most 256 values"):
        dualiq.rank(data, "clock")
    with pytest.raises(DualiqError, match="one value for each of the 300 rows"):
        Dataset.from_arrays(number, extras={"shift": [1, 2]})


def test_the_first_rule_decides_first_and_empty_combinations_vanish():
    data = counting([1, 1, 1, 1], success=[0, 1, 1, 0], quality=["good", "bad", "good", "good"])
    assert rows(dualiq.rank(data, ["success", "quality"])) == [[2], [1], [0, 3]]
    assert rows(dualiq.rank(data, ["quality", "success"])) == [[2], [0, 3], [1]]
    levels = dualiq.rank(data, ["length", "success"])
    assert rows(levels) == [[1, 2], [0, 3]]
    assert "All of it is alike in length." in levels[0].notes
    with pytest.raises(DualiqError, match="unknown label or column 'sucess'"):
        dualiq.rank(data, ["quality", "sucess"])
    with pytest.raises(DualiqError, match="each carries its own order"):
        dualiq.rank(data, ["quality", "success"], order="good,bad")


def test_too_many_combinations_are_refused():
    data = counting([1] * 36, a=np.arange(36) // 6, b=np.arange(36) % 6)
    with pytest.raises(DualiqError, match="36 levels, and the limit is 32"):
        dualiq.rank(data, ["a=0,1,2,3,4,5", "b=0,1,2,3,4,5"])


def test_each_of_several_sets_is_split_in_its_place():
    demos, lucky = counting([2], "demos"), counting([1, 1], "lucky", success=[True, True])
    tries = counting([1, 2], "tries", success=[False, True])
    names = [level.name for level in dualiq.rank([demos, tries, lucky], "success")]
    assert names == ["demos", "tries [successful]", "tries [unsuccessful]", "lucky"]
    with pytest.raises(DualiqError, match="alike in success"):
        dualiq.rank([demos, lucky], "success")
    with pytest.raises(DualiqError, match="unknown label or column"):
        dualiq.rank([demos, demos], "success")


def test_a_listed_value_need_only_be_in_one_of_the_sets():
    sets = [counting([1, 1], who=["b", "a"]), counting([1, 1], who=["b", "c"])]
    assert rows(dualiq.rank(sets, "who=a,b,c")) == [[1], [0], [0], [1]]
    with pytest.raises(DualiqError, match="unknown value of who 'd'"):
        dualiq.rank(sets, "who=a,d")


def test_the_command_line_and_bench_take_several_rules_and_a_labels_file(tmp_path):
    writers.frame(EPISODES).assign(operator=SHIFTS).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "marks.csv").write_text("episode,success\n0,no\n1,no\n2,yes\n")
    rules = ["--rank-by", "success", "--rank-by", "operator=A,B,C"]
    done = dualiq_cli(
        "inspect", "log.csv", "--read", "labels=marks.csv", *rules, "--json", cwd=tmp_path
    )
    assert [level["transitions"] for level in json.loads(done.stdout)] == [3, 5, 3, 2]
    (tmp_path / "bench.toml").write_text(
        'methods = ["bc"]\n[[tasks]]\nname = "log"\ndata = ["log.csv", "log.csv"]\n'
        'read = { labels = ",marks.csv" }\nrank_by = ["success", "operator=A,B,C"]\n'
    )
    _, levels, _ = prepare_task(read_spec(tmp_path / "bench.toml").tasks[0], 0, None)
    assert list(map(len, levels)) == [8, 3, 2, 3, 5, 3, 2]
