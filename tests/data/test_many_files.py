"""Folders, globs and `Dataset.concatenate`."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualiq
import writers
from dualiq import Dataset, DualiqError
from writers import flat, make_episodes

FIELDS = ("observations", "next_observations", "actions", "rewards", "terminals", "timeouts")
ENDS = st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=2, max_size=8)


def assert_same(ours, theirs):
    for field in FIELDS:
        assert_array_equal(getattr(ours, field), getattr(theirs, field), field)
    assert ours.action_space == theirs.action_space


def aloha(path, number, steps=4):
    arrays = {"observations/qpos": np.full((steps, 2), number), "action": np.ones((steps, 2)) / 2}
    writers.write_hdf5(path, arrays | {"observations/images/top": np.zeros((steps, 900), "u1")})


@pytest.mark.parametrize("write", [writers.d4rl, writers.npz, writers.robomimic, writers.csv])
@settings(max_examples=8, derandomize=True)
@given(ENDS, st.sets(st.integers(1, 7), min_size=1))
def test_splitting_into_files_changes_nothing(write, ends, cuts):
    episodes = make_episodes(ends)
    edges = sorted({0, len(episodes), *(cut for cut in cuts if cut < len(episodes))})
    with tempfile.TemporaryDirectory() as name:
        (parts := Path(name) / "parts").mkdir()
        for start, stop in pairwise(edges):
            file = write(episodes[start:stop], Path(name))
            file.rename(parts / f"part_{5 * start}{file.suffix}")
        assert_same(dualiq.load(parts), dualiq.load(write(episodes, Path(name))))


def test_episode_files_come_in_natural_order_under_their_names(tmp_path):
    for number in range(12):
        aloha(tmp_path / f"episode_{number}.hdf5", number)
    (tmp_path / "._episode_0.hdf5").write_text("left by a Mac")
    data = dualiq.load(tmp_path)
    assert data.observations[data.first_rows, 0].tolist() == list(range(12))
    assert data.episode_names[10] == "episode_10"
    assert list(data.layout.shapes) == ["qpos"]
    assert dualiq.load(f"{tmp_path}/episode_1*.hdf5").episodes == 3
    with pytest.raises(DualiqError, match="no file matches"):
        dualiq.load(f"{tmp_path}/*.npz")


def test_a_time_limit_shows_only_over_all_files(tmp_path):
    for number, steps in enumerate([9, 4, 9, 6]):
        np.savez(tmp_path / f"{number}.npz", obs=np.ones(steps), done=np.arange(steps) == steps - 1)
    data = dualiq.load(tmp_path)
    assert data.terminals[data.last_rows].tolist() == [False, True, False, True]


def test_an_episode_may_span_shards(tmp_path):
    table = writers.frame(make_episodes([(5, True), (6, False), (4, True)]))
    table[:8].to_parquet(tmp_path / "a.parquet")
    table[8:].to_parquet(tmp_path / "b.parquet")
    assert_same(dualiq.load(tmp_path), dualiq.load(table))


def test_exports_share_their_categories_and_clock(tmp_path):
    for day, mode in enumerate(["heat", "cool", "heat"], 1):
        times = pd.date_range(f"2024-01-0{day}", periods=24, freq="h")
        columns = {"at": times, "obs_mode": mode, "obs_t": np.cos(np.arange(24)), "action": 0.5}
        pd.DataFrame(columns).to_csv(tmp_path / f"day{day}.csv", index=False)
    data = dualiq.load(tmp_path, time="at")
    assert (data.lengths.tolist(), data.terminals.sum()) == ([24] * 3, 0)
    assert data.layout.readings.categories == {"obs_mode": ("cool", "heat")}
    data.save(tmp_path / "saved")
    again = dualiq.load(tmp_path / "saved")
    assert (again.layout, again.rate) == (data.layout, data.rate)
    assert dualiq.load(f"{tmp_path}/*.csv").layout.shapes["obs_mode"] == (2,)


def test_the_file_at_fault_is_named(tmp_path):
    for number in range(3):
        aloha(tmp_path / f"episode_{number}.hdf5", np.nan if number == 2 else number)
    with pytest.raises(DualiqError, match=r"episode_2\.hdf5: observations\['qpos'\] holds nan"):
        dualiq.load(tmp_path)
    writers.write_hdf5(tmp_path / "episode_2.hdf5", {"observations/qpos": np.ones((4, 3))})
    with pytest.raises(DualiqError, match=r"episode_2\.hdf5: its observations .* episode_0"):
        dualiq.load(tmp_path)
    (file := tmp_path / "episode_1.hdf5").write_bytes(file.read_bytes()[:900])
    with pytest.raises(DualiqError, match=r"episode_1\.hdf5: it is damaged"):
        dualiq.load(tmp_path)
    (tmp_path / "marks.csv").write_text("episode,success\n")
    with pytest.raises(DualiqError, match=r"3 HDF5 and 1 CSV files\. Choose with a quoted glob"):
        dualiq.load(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"PAR1", "damaged"), (b"version https://git-lfs", "git lfs pull")]
)
def test_a_bad_shard_is_named(content, cause, tmp_path):
    folder = writers.lerobot_2(make_episodes([(4, True)] * 3), tmp_path)
    (shard := sorted(folder.glob("data/**/*.parquet"))[1]).write_bytes(content)
    with pytest.raises(DualiqError, match=rf"{shard.name}: .*{cause}"):
        dualiq.load(folder)


@settings(derandomize=True, max_examples=25)
@given(ENDS, st.integers(1, 7))
def test_concatenating_undoes_selecting(ends, cut):
    arrays = flat(make_episodes(ends))
    data = Dataset.from_arrays(**arrays, extras={"by": np.arange(len(arrays["rewards"]))})
    cut = min(cut, data.episodes - 1)
    joined = Dataset.concatenate([data.select(slice(cut)), data.select(slice(cut, None))])
    assert_same(joined, data)
    assert_array_equal(joined.extras["by"], data.extras["by"])
    assert_array_equal(joined.episode_names, data.episode_names)


def test_concatenating_matches_columns_and_keeps_labels():
    columns = {"obs_x": [1.0, 2], "obs_y": [3.0, 4], "action": [0.1, 0.2], "episode": [7, 7]}
    first = dualiq.load(columns | {"by": ["ann"] * 2}, name="a")
    joined = Dataset.concatenate([first, dualiq.load(dict(reversed(columns.items())), name="b")])
    assert joined.observations.tolist() == [[1, 3], [2, 4]] * 2
    assert (joined.labels["by"].tolist(), joined.episode_names.tolist()) == (
        ["ann", ""],
        ["a", "b"],
    )
    with pytest.raises(DualiqError, match="rewards are given, but a's are absent"):
        Dataset.concatenate([first, dualiq.load(columns | {"reward": [1.0, 2]})])
