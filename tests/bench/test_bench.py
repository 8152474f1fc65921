import csv
import queue
import subprocess
import sys
import threading
import time
from dataclasses import replace

import distributed
import gymnasium
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import trim_mean

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.bench.cluster import connect
from dualiq.bench.planning import checked_methods
from dualiq.bench.spec import built_in, read_spec
from dualiq.bench.statistics import bootstrap_interval, interquartile_mean
from dualiq.sim.collection import plan_suite

DEFINITION = """
seeds = 2
steps = 300

[[tasks]]
name = "=pole|<b>"
data = ["pole"]
env = "CartPole-v1"
episodes = 4
random_return = 20
expert_return = 500

[[methods]]
name = "bc"
settings = { actor_hidden = [16], batch_size = 32 }
sweep = { actor_rate = [0.01, 1e20] }
"""


@pytest.fixture(scope="module")
def definition(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    states = np.random.default_rng(0).normal(size=(500, 4)) * [1, 0.5, 0.1, 0.5]
    Dataset.from_arrays(states, (states @ [0.1, 0.3, 5, 1] > 0).astype(int)).save(folder / "pole")
    (folder / "bench.toml").write_text(DEFINITION)
    return folder / "bench.toml"


@pytest.fixture(scope="module")
def local(definition):
    return dualiq.run_bench(definition, definition.parent / "out", curve=2)


def test_the_table_shows_scores_and_failures_and_keeps_text_inert(definition, local):
    out = definition.parent / "out"
    assert [result.state for result in local] == ["finished"] * 2 + ["failed"] * 2
    assert local[0].score == 100 * (local[0].mean_return - 20) / 480 > 50
    header, _, good, bad, *notes = (out / "results.md").read_text().splitlines()
    assert r"=pole\|\<b\>" in header
    assert f"| {np.mean([result.score for result in local[:2]]):.1f} ± " in good
    assert "| failed | 0.0 |" in bad
    assert "diverged" in notes[-1]
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert (rows[0]["task"], rows[3]["score"]) == ("'=pole|<b>", "")
    assert (out / "curves.png").exists()


def test_repeating_redoes_nothing_and_changes_are_refused(definition, local):
    out = definition.parent / "out"

    def written():
        return {path: path.stat().st_mtime_ns for path in out.rglob("*.safetensors")}

    before, smoothed = written(), dualiq.run_bench(definition, out, curve=2, last=2)[0]
    assert smoothed.score == pytest.approx(np.mean([smoothed.curve[200], smoothed.curve[300]]))
    with pytest.raises(DualiqError, match="another curve"):
        dualiq.run_bench(definition, out, curve=9, last=10)
    assert dualiq.run_bench(definition, out, curve=2) == local
    assert written() == before
    with pytest.raises(DualiqError, match="batch_size is 32 there and 64 here"):
        dualiq.run_bench(definition, out, settings={"batch_size": 64})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes", "episode", "episode"),
        ("= 300", "300", "line 3"),
        ('data = ["pole"]', "", "or data"),
    ],
)
def test_a_mistake_in_the_file_is_named(old, new, message, tmp_path):
    (tmp_path / "bench.toml").write_text(DEFINITION.replace(old, new))
    with pytest.raises(DualiqError, match=message):
        dualiq.run_bench(tmp_path / "bench.toml", tmp_path / "out")


def test_a_broken_simulator_fails_its_own_cells_only(definition, local, tmp_path):
    class Broken(gymnasium.Wrapper):  # local, so that it is sent to the workers whole
        def step(self, action):
            raise RuntimeError("the motor is on fire")

    gymnasium.register("Broken-v0", lambda: Broken(gymnasium.make("CartPole-v1")))
    extra = '[[tasks]]\nname = "broken"\ndata = ["pole"]\nenv = "Broken-v0"\nmax_steps = 5\n'
    (both := definition.with_name("both.toml")).write_text(DEFINITION + extra)
    results = dualiq.run_bench(both, tmp_path, settings={"actor_rate": 0.01}, curve=0)
    assert ["on fire" in result.reason for result in results] == [False, False, True, True]
    mean = np.mean([result.score for result in local[:2]])
    assert f"| failed | {mean:.1f} |" in (tmp_path / "results.md").read_text()


def test_a_strangers_folder_is_left_alone(definition, tmp_path):
    (tmp_path / "bench.json").write_text('{"mine": 1}')
    with pytest.raises(DualiqError, match="other files"):
        dualiq.run_bench(definition, tmp_path)


@pytest.mark.parametrize("name", built_in())
def test_built_in_definitions_are_sound(name):
    spec = read_spec(name)
    assert checked_methods(spec)
    for task in spec.tasks:
        shape = (task.sizes, task.sigmas, task.mixture, task.scale)
        if task.suite:
            assert plan_suite(task.env or task.name, task.suite, *shape)
        else:
            assert task.minari_references or task.expert_return


def test_data_out_of_reach_is_marked_as_not_run(tmp_path):
    results = dualiq.run_bench("d4rl-rewarded", tmp_path, tasks=["antmaze"], seeds=1)
    assert {result.state for result in results} == {"not run"}
    assert (
        "- antmaze umaze: D4RL/antmaze/umaze-v1: no such" in (tmp_path / "results.md").read_text()
    )


@given(st.lists(st.lists(st.floats(0, 100), min_size=3, max_size=3), min_size=1, max_size=5))
def test_the_interquartile_mean_matches_scipy_and_lies_in_its_interval(by_task):
    value, (low, high) = interquartile_mean(np.ravel(by_task)), bootstrap_interval(by_task)
    assert value == pytest.approx(trim_mean(np.ravel(by_task), 0.25))
    assert low - 1e-9 <= value <= high + 1e-9


def test_the_u_mazes_start_and_goal_are_those_of_its_data():
    mazes = [task for task in read_spec("d4rl-rewarded").tasks if "umaze" in task.name]
    assert [task.reset_options for task in mazes] == [
        {"reset_cell": [3, 1], "goal_cell": [1, 1]}
    ] * 2


def test_a_cluster_says_when_its_last_worker_has_gone(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr("dualiq.bench.cluster.WATCH_SECONDS", 0.01)
    monkeypatch.setattr("dualiq.bench.cluster.print", lambda x, **_: lines.put(x), raising=False)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster,
        connect(cluster.scheduler_address),
    ):
        assert lines.empty()
        cluster.scale(0)
        assert "no workers left" in lines.get(timeout=120)


def start_worker(address, folder):
    folder.mkdir()
    options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0", "--name", folder.name]
    return subprocess.Popen([sys.executable, "-m", "dask", "worker", address, *options], cwd=folder)


def test_a_cluster_that_loses_a_worker_gives_the_same_table(
    definition, local, tmp_path, monkeypatch
):
    monkeypatch.setattr("dualiq.bench.cluster.SLICE_SECONDS", 0.02)  # so jobs resume on the way
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback
    )
    address = cluster.scheduler_address
    workers = {name: start_worker(address, tmp_path / name) for name in ("first", "second")}
    killed, finished = [], threading.Event()

    def kill_one_mid_job():
        while not (killed or finished.is_set()):
            for worker in list(cluster.scheduler.workers.values()):
                if not killed and any("train" in task.key for task in list(worker.processing)):
                    time.sleep(0.1)
                    workers[worker.name].kill()
                    killed.append(worker.name)
            time.sleep(0.005)

    try:
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        for pid in (None, *(worker.pid for worker in workers.values())):
            listening = [c for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"]
            assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        threading.Thread(target=kill_one_mid_job).start()
        remote = dualiq.run_bench(definition, tmp_path / "out", curve=2, scheduler=address)
    finally:
        finished.set()
        for worker in workers.values():
            worker.kill()
            worker.wait()
        cluster.close()
    assert killed
    assert [replace(r, seconds=0) for r in remote] == [replace(r, seconds=0) for r in local]
