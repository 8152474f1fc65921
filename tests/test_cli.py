import errno
import json
import os
import signal
from importlib.metadata import version

import numpy as np
import pytest

import writers
from dualiq.cli import main
from problems import dualiq_cli, python

EPISODES = writers.make_episodes([(4, True), (6, False), (3, True)])


@pytest.fixture
def folder(tmp_path):
    arrays = writers.flat(EPISODES)
    np.savez(tmp_path / "good.npz", **arrays)
    np.savez(tmp_path / "wide.npz", **writers.flat(writers.make_episodes([(4, True)], width=5)))
    arrays["actions"][2] = np.nan
    np.savez(tmp_path / "nan.npz", **arrays)
    return tmp_path


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train gone.npz --out run", "gone.npz: no such file"),
        ("train good.npz wide.npz --out run", "wide.npz has width 5"),
        ("train good.npz --out run --set dropuot=0", "Did you mean 'dropout'"),
        ("train good.npz --out run --set dropout=lots", "dropout = 'lots'"),
        ("train good.npz --out run --steps 0", "steps must be"),
        ("train nan.npz --out run", "nan.npz: actions holds nan at row 2"),
        ("train good.npz --out .", "already holds other files"),
        ("inspect good.npz --read time_limit=99999999999999999999", "time_limit"),
        ("score run good.npz --read data=1", "unknown option 'data'"),
        ("select run --read runs=1", "unknown option 'runs'"),
        ("eval . --env CartPole-v1", "no finished policy"),
        ("collect Hoper-v5 --suite noisy --out run", "Did you mean 'Hopper-v5'"),
        ("bench noisy --methods bc cloning --out run", "unknown method 'cloning'"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(line, cause, folder):
    before = set(folder.iterdir())
    done = dualiq_cli(*line.split(), cwd=folder)
    assert done.returncode == 1
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (OSError(errno.ENOSPC, "No space left", "run/x"), "No space left: 'run/x'.*make room"),
        (MemoryError(), "out of memory"),
        (OverflowError("too large for a C long"), "a number is too large"),
    ],
)
def test_running_out_of_something_gets_one_line(error, line, monkeypatch):
    def fail():
        raise error

    monkeypatch.setattr(main, "app", fail)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match=line):
        main.main()


def test_a_bench_needs_neither_a_wide_locale_nor_a_cache(folder):
    task = '[[tasks]]\nname = "Tür"\ndata = ["good.npz"]'
    (folder / "b.toml").write_bytes(f'seeds = 1\nsteps = 2\nmethods = ["bc"]\n{task}'.encode())
    narrow = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    blocked = {"DUALIQ_CACHE": str(folder / "good.npz/cache")}  # even root cannot write in a file
    done = dualiq_cli(
        "bench", "b.toml", "--out", "t", cwd=folder, env=os.environ | narrow | blocked
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("without the cache") == 1
    assert os.listdir(os.fsencode(folder / "t/runs")) == ["Tür".encode()]  # noqa: PTH208
    assert "Tür" in (folder / "t/results.md").read_text(encoding="utf-8")


def test_the_data_decides_the_method_and_the_choice_is_printed(folder):
    line = (
        "train good.npz --rank-by length=2 --out run --steps 2 --no-assess --set reference_steps=2"
    )
    done = dualiq_cli(*line.split(), cwd=folder)
    assert "Method: ranked-dvl (the data has 2 ranked levels)" in done.stdout
    assert (folder / "run/seed-0/policy.safetensors").exists()


def test_inspect_and_methods_print_json(folder):
    summary = json.loads(dualiq_cli("inspect", folder / "good.npz", "--json").stdout)
    assert (summary["episodes"], summary["transitions"], summary["terminated"]) == (3, 13, 2)
    assert "2 terminated, 1 timed out" in dualiq_cli("inspect", folder / "good.npz").stdout
    names = {method["name"] for method in json.loads(dualiq_cli("methods", "--json").stdout)}
    assert {"ranked-dvl", "subiq", "bc"} <= names


def test_the_version_is_the_installed_one():
    done = dualiq_cli("--version")
    assert (done.returncode, done.stdout) == (0, f"dualiq {version('dualiq')}\n")


def test_help_imports_nothing_heavy():
    assert not {"numpy", "jax", "pydantic"} & set(
        python("import sys, dualiq.cli.main; print(*sys.modules)").split()
    )


def test_the_demo_scores_the_data_and_three_policies(tmp_path):
    done = dualiq_cli("demo", "--out", tmp_path, "--steps", 20)
    assert done.returncode == 0, done.stderr
    scores = [float(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("  ")]
    assert len(scores) == 6
    assert scores[0] > scores[1] > scores[2]
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
