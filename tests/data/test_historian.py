"""A plant's log, with times, text, drop-outs and a cost, from the file to the controller."""

import json
from datetime import datetime

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dualiq
from dualiq import DualiqError
from dualiq.data.levels import Levels
from dualiq.judging.fitting import fitted_to, load_for
from dualiq.policy.export import to_onnx
from problems import python

OPTIONS = {"time": "Timestamp", "cost": "cost", "actions": "valve"}
quick = settings(max_examples=15, deadline=None, derandomize=True)


def plant(rows=96, start="2025-03-01"):
    rng = np.random.default_rng(0)
    level = rng.uniform(1, 2, rows).round(3)
    return pd.DataFrame(
        {
            "Timestamp": pd.date_range(start, periods=rows, freq="h"),
            "level": level,
            "meter": 1e9 + rng.uniform(0, 1, rows).round(3),
            "mode": np.resize(["Run", "Run", "Idle", "Wash"], rows),
            "team": np.resize(np.repeat(["red", "blue"], 8), rows),
            "valve": level / 2,
            "cost": rng.uniform(0, 1, rows).round(3),
        }
    )


@pytest.fixture
def read(tmp_path):
    def read(frame, written=None, **options):
        frame.to_csv(tmp_path / "log.csv", index=False, **(written or {}))
        return dualiq.load(tmp_path / "log.csv", **(OPTIONS | options))

    return read


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    levels = dualiq.rank(dualiq.load(plant(), **OPTIONS), "team=red,blue")
    out = tmp_path_factory.mktemp("plant") / "run"
    return dualiq.train(levels, out, method="bc", steps=50, assess=False, quiet=True)


def column(data, key):
    return data.observations[:, data.layout.columns[key]]


def test_times_order_the_rows_and_gaps_are_time_outs(read):
    # Five stretches of the greatest length would otherwise suggest that the others failed.
    log = plant(70).drop(index=[10, 21, 25, 36, 47, 51, 62])
    data = read(log.sample(frac=1, random_state=0))
    assert data.lengths.tolist() == [10, 10, 3, 10, 10, 3, 10, 7]
    assert not data.terminals.any()
    assert data.rate == 1 / 3600
    assert_allclose(data.rewards, -log.cost, rtol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+02:00", "%d.%m.%Y %H:%M", "%d/%m/%y %H:%M"),
        *("%m/%d/%Y %I:%M:%S %p", "%d-%b-%y %H:%M:%S"),
    ],
)
def test_times_may_be_written_in_any_usual_form(form, read):
    data = read(plant(), {"date_format": form})
    assert data.lengths.tolist() == [96]
    assert_allclose(column(data, "time_of_day")[6], [1, 0], atol=1e-6)
    row = plant().iloc[6].to_dict()
    row["Timestamp"] = row["Timestamp"].strftime(form)
    assert_allclose(data.layout.flatten(row), data.observations[6], atol=1e-6)


def test_unix_times_and_zoned_times_give_the_time_of_day(read):
    log = plant()
    unix = read(log.assign(Timestamp=log.Timestamp.astype("datetime64[ms]").astype(int)))
    local = log.assign(Timestamp=log.Timestamp.dt.tz_localize("Asia/Tokyo"))
    zoned = dualiq.load(local, **OPTIONS)
    assert_allclose(unix.observations, zoned.observations, atol=1e-6)
    row = local.iloc[3].to_dict() | {"Timestamp": local.Timestamp[3].tz_convert("UTC")}
    assert_allclose(zoned.layout.flatten(row), zoned.observations[3], atol=1e-6)


def test_a_clock_that_is_put_back_keeps_the_rows_in_place(read):
    log = plant()
    log.loc[40:, "Timestamp"] -= pd.Timedelta(hours=2)
    assert read(log).lengths.tolist() == [40, 56]
    with pytest.raises(DualiqError, match="repeats a time"):
        read(pd.concat([plant(), plant()]).sort_values("Timestamp"))


def test_the_time_of_day_is_observed_only_over_days_or_on_request(read):
    def has(data):
        return "time_of_day" in data.layout.shapes

    assert (has(read(plant())), has(read(plant(), time_of_day=False))) == (True, False)
    assert (has(read(plant(20))), has(read(plant(20), time_of_day=True))) == (False, True)


def test_missing_readings_are_carried_forward_and_counted(read):
    log = plant().astype({"level": object})
    log.loc[[0, 5, 6], "level"] = [None, "I/O Timeout", None]
    log.loc[3, "mode"] = None
    data = read(log)
    assert_allclose(column(data, "level")[[5, 6], 0], [log.level[4]] * 2)
    assert column(data, "level")[0, 0] == pytest.approx(plant().level.drop([0, 5, 6]).median())
    assert column(data, "mode")[3].tolist() == [1, 0, 0]
    assert any("level 3, mode 1" in note for note in data.notes)


def test_every_format_reads_a_status_and_nan_as_missing(read, tmp_path):
    log = plant().astype({"level": object, "Timestamp": str})
    log.loc[5, "level"], log.loc[7, "meter"] = "Bad", np.nan
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log.to_dict("records"))))
    for source in (log, tmp_path / "log.jsonl"):
        assert_array_equal(dualiq.load(source, **OPTIONS).observations, read(log).observations)


@pytest.mark.parametrize("cell", ["$0.12", "12 kW", "40%", "\uff11.\uff12"])
def test_a_dressed_up_number_is_neither_a_category_nor_missing(cell, read):
    log = plant().assign(price=[cell, "3"] * 48)
    with pytest.raises(DualiqError, match="line 2, which is not a number"):
        read(log)


def test_rows_without_an_action_or_a_cost_split_the_log(read):
    log = plant(20)
    log.loc[[0, 5, 6], "valve"] = log.loc[12, "cost"] = np.nan
    data = read(log)
    assert data.lengths.tolist() == [4, 5, 7]
    assert data.has_next[data.last_rows].tolist() == [True, True, False]
    assert not data.terminals.any()


def test_a_cost_has_one_spelling():
    with pytest.raises(DualiqError, match="give cost=cost"):
        dualiq.load(plant(), observations="level", actions="valve", reward="-cost")
    with pytest.raises(DualiqError, match="not both"):
        dualiq.load(plant(), **OPTIONS, reward="level")


def test_clocks_counters_and_ids_are_observed_only_by_name(read):
    log = plant().assign(
        row_no=np.arange(96), batch_id=7, logged=plant().Timestamp, cycle_time=plant().level
    )
    kept = ["level", "meter", "mode", "team", "cycle_time", "time_of_day"]
    assert list(read(log).layout.shapes) == list(read(log, observations="*").layout.shapes) == kept
    assert "row_no" in read(log, observations="level,row_no").layout.shapes
    table = {"obs_x": [0.5, 0.1, 0.3], "obs_v": [1.0, 3.0, 2.0], "obs_timestamp": [1.0, 2.0, 3.0]}
    assert list(dualiq.load(table).layout.shapes) == ["obs_x", "obs_v"]
    timed = {"obs_x": np.cos(np.arange(20)), "obs_t": np.arange(20) % 10}
    assert list(dualiq.load(timed).layout.shapes) == ["obs_x", "obs_t"]


@quick
@given(st.floats(1e6, 1e12), st.sampled_from([-1, 1]))
def test_small_changes_survive_a_large_offset(size, sign):
    changes = np.random.default_rng(0).uniform(0, 1, 50)
    raw = np.c_[sign * size + changes, changes]
    data = dualiq.load({"obs_0": raw[:, 0], "obs_1": raw[:, 1]})
    assert_allclose(np.diff(data.observations[:, 0]), np.diff(changes), atol=1e-3)
    for rows in (raw, data.observations, {"OBS_1": raw[:, 1], "obs_0": raw[:, 0]}):
        assert_array_equal(data.layout.flatten(rows), data.observations)


@quick
@given(st.integers(8, 88), st.sampled_from(["Run", "Idle", "Wash"]))
def test_levels_read_apart_share_their_categories_and_offsets(cut, absent):
    log = plant()
    log.loc[(log.index < cut) & (log["mode"] == absent), "mode"] = "Fill"
    parts = [log[:cut], log[cut:]]
    levels = Levels([dualiq.load(part, **OPTIONS, time_of_day=True) for part in parts])
    for level, part in zip(levels, parts, strict=True):
        assert_allclose(levels.layout.flatten(part), level.observations, atol=1e-5)


def test_the_policy_takes_the_raw_row_in_any_form(run):
    policy, log = run.policy(), plant().drop(columns="team")
    assert list(policy.layout.shapes) == ["level", "meter", "mode", "time_of_day"]
    row = log.iloc[5].to_dict()
    forms = [
        log.iloc[5],
        row | {"Timestamp": datetime(2031, 7, 9, 5), "mode": " RUN"},
        row | {"Timestamp": np.datetime64("2025-03-01T05", "ns")},
        {key.upper(): str(value) for key, value in row.items()},
    ]
    for form in forms:
        assert_array_equal(policy.plan(form), policy.plan(row))
    for batch in (log, log.to_dict("list"), log.to_dict("records")):
        assert_allclose(policy.plan(batch)[5], policy.plan(row), atol=1e-5)
    with pytest.raises(DualiqError, match=r"'mode' is 'Boil'.*Idle, Run, Wash"):
        policy(row | {"mode": "Boil"})


def test_the_policy_carries_readings_forward_until_it_is_reset(run):
    policy, row = run.policy(), plant().iloc[5].to_dict() | {"level": 1.95}
    lacking = row | {"level": np.nan, "mode": None}
    policy(row)
    assert_array_equal(policy.plan(lacking), policy.plan(row))
    policy.reset()
    usual = row | {"level": plant().level.median(), "mode": "Run"}
    assert_allclose(policy.plan(lacking), policy.plan(usual), atol=1e-5)
    assert policy.novelty(lacking) > 1


def test_acting_needs_neither_jax_nor_pandas(run, tmp_path):
    row = {"Timestamp": "2025-03-01 05:00", "level": None, "meter": 1e9, "mode": "run"}
    code = f"import sys, dualiq; dualiq.load_policy({str(run.path)!r})({row})\n"
    python(code + "assert not {'jax', 'pandas'} & set(sys.modules)", cwd=tmp_path)


def test_onnx_takes_the_raw_row_and_flags_what_it_cannot_read(run):
    policy, log = run.policy(), plant(5)
    model = to_onnx(policy, novelty=True)
    onnx.checker.check_model(model, full_check=True)
    feed = {
        "level": np.float32([*log.level[:3], np.nan, np.inf]),
        "meter": log.meter.to_numpy(),
        "mode": np.array(["Run", "RUN", "Boil", "Wash", "Run"], object),
        "Timestamp": log.Timestamp.astype("datetime64[s]").astype(int).to_numpy(float),
    }
    session = onnxruntime.InferenceSession(model.SerializeToString())
    action, novelty = session.run(["action", "novelty"], feed)
    assert_allclose(action, policy(feed | {"mode": ["Run", "Run", "", "Wash", "Run"]}), atol=1e-4)
    assert (novelty[2:] > 1).all()
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert metadata["observation_names"][:3] == ["level", "meter", "mode=Idle"]
    assert metadata["categories"] == {"mode": ["Idle", "Run", "Wash"]}


def test_a_short_fresh_file_with_fewer_categories_fits_the_run(run):
    policy, fresh = run.policy(), plant(10, "2025-06-01").assign(mode="wash")
    fresh = fresh.rename(columns=str.upper)
    for options in ({}, OPTIONS):
        data = fitted_to(load_for(policy, fresh, **options), policy)
        assert_allclose(data.observations, policy.layout.flatten(fresh), atol=1e-5)
    with pytest.raises(DualiqError, match="never had"):
        fitted_to(load_for(policy, fresh.assign(MODE="Boil")), policy)


def test_onnx_gives_a_sound_action_for_nan_where_the_policy_refuses_it(tmp_path):
    states = np.random.default_rng(0).uniform(-1, 1, (96, 2))
    data = dualiq.Dataset.from_arrays(states, -states)
    policy = dualiq.train(data, tmp_path, method="bc", steps=20, assess=False, quiet=True).policy()
    faulty = np.float32([[np.nan, 0], [0, -np.inf], [3e38, 0]])
    session = onnxruntime.InferenceSession(to_onnx(policy, novelty=True).SerializeToString())
    action, novelty = session.run(["action", "novelty"], {"observation": faulty})
    assert (np.abs(action) <= 1).all()
    assert (novelty > 1).all()
    with pytest.raises(DualiqError, match=r"NaN or infinity, in observation\[0\]"):
        policy(faulty)
