import json
from importlib.metadata import version

import numpy as np
import pytest

import writers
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
