"""Labels from a file of their own, and from LeRobot's episode metadata."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dualiq
import writers
from dualiq import DualiqError
from dualiq.data.loading import load_each

EPISODES = writers.make_episodes([(4, True), (6, False), (3, True)])
TABLE = writers.frame(EPISODES).assign(episode=[30] * 4 + [7] * 6 + [12] * 3)


@pytest.fixture
def labelled(tmp_path):
    def load(text, source=TABLE, **options):
        (tmp_path / "labels.csv").write_text(text)
        return dualiq.load(source, labels=tmp_path / "labels.csv", **options)

    return load


@given(st.permutations([30, 7, 12]), st.integers(2, 6))
def test_labels_follow_the_sources_ids_in_any_order_and_through_splits(ids, limit):
    data = dualiq.load(TABLE, labels={"episode": ids, "mark": ids}, time_limit=limit)
    assert data.labels["mark"].tolist() == TABLE.episode[data.first_rows].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "episode,success\n7,1\n12,0\n30,1\n",
        "Monday's marks\n\nIs Success;Episode ID\nTRUE;007\n\nno;12,0\n yes ;30\n",
        "episode,success,how,why\n7,1,done,timeout\n12,0,,\n30,1,,\n",
    ],
)
def test_success_is_read_as_people_write_it(labelled, text):
    assert labelled(text).labels["success"].tolist() == [True, True, False]


def test_an_empty_label_is_not_taken_for_a_failure(labelled):
    levels = dualiq.rank(labelled("episode,success\n7,1\n12,0\n30,\n"), "success")
    assert [level.episode_names.tolist() for level in levels] == [[7], [12]]
    assert "1 episodes are in no level." in levels[0].notes


def test_values_match_across_spellings_and_a_stray_one_is_named(labelled):
    data = labelled("episode;grade;who\n7;4,5;Zoe\u0308\n12;2,5;Ｂo\n30;4,5;Bo.\n")
    assert [level.episodes for level in dualiq.rank(data, "grade=4.5,2.5")] == [2, 1]
    levels = dualiq.rank(data, "who=Zoë,Bo")
    assert [level.episode_names.tolist() for level in levels] == [[7], [12]]
    assert "Values of who that are not listed: 'bo.'." in levels[0].notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episode,a\n7,1\n12,0\n", "no row for 1 of the episodes: 30"),
        ("episode,a\n7,1\n12,0\n30,1\n07,0\n", "episode 07 is at both line 2 and line 5"),
        ("episode,a\n0,1\n1,0\n2,1\n", "line 2 names the episode '0'.* are 30, 7, 12"),
        ("episode,a\n7,1\n,0\n", "empty at line 3"),
        ("name,a\n7,1\n", "exactly one episode column"),
        ("episode\n7\n12\n30\n", "no column of labels"),
        ("episode,a,A\n7,1,0\n", "'a' appears twice"),
        ("episode,a\n", "no rows"),
    ],
)
def test_a_wrong_labels_file_is_explained(labelled, text, message):
    with pytest.raises(DualiqError, match=f"labels.csv: .*{message}"):
        labelled(text)


def test_a_file_overrules_the_datas_own_label_and_may_name_episodes_as_the_data_does(labelled):
    table = TABLE.rename(columns={"episode": "day"}).assign(Quality="good")
    data = labelled("day,quality\n7,bad\n12,good\n30,good\n", table, episode="day")
    assert {name: values.tolist() for name, values in data.labels.items()} == {
        "quality": ["good", "bad", "good"]
    }


def test_an_empty_episode_does_not_shift_the_ids(tmp_path):
    episodes = [{"observations": [[0.0]] * (n + 1), "actions": [0.5] * n} for n in (2, 0, 3)]
    pd.DataFrame({"episode": [2, 0], "grade": [5, 4]}).to_parquet(tmp_path / "labels")
    assert dualiq.load(episodes, labels=tmp_path / "labels").labels["grade"].tolist() == [4, 5]


def test_one_file_is_never_applied_to_several_data_sets():
    with pytest.raises(DualiqError, match="labels lists a file for each"):
        load_each([TABLE, TABLE], {"labels": "marks.csv"})


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobots_episode_metadata_gives_labels(version, tmp_path):
    writers.lerobot(EPISODES, tmp_path, version)
    rows = [
        {"episode_index": n, "tasks": ["a", "b"], "length": 1, "success": n == 1, "who": who}
        for n, who in ((2, "Ann"), (0, None), (1, "Bo"))
    ]
    if version == "v2.1":
        (tmp_path / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    else:
        for n, row in enumerate(rows):
            table = pa.Table.from_pylist([row | {"data/file_index": n}])
            pq.write_table(table, tmp_path / f"meta/episodes/file-{n:03}.parquet")
    labels = {name: values.tolist() for name, values in dualiq.load(tmp_path).labels.items()}
    assert labels == {"success": [False, True, False], "who": ["", "bo", "ann"]}


def test_damaged_episode_metadata_costs_only_its_labels(tmp_path):
    (writers.lerobot_2(EPISODES, tmp_path) / "meta/episodes.jsonl").write_text('{"episode_index')
    data = dualiq.load(tmp_path)
    assert data.episodes == 3
    assert any("metadata gives no labels" in note for note in data.notes)
