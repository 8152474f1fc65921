import json
import shutil
from pathlib import Path

import pytest

import dualiq
from dualiq import DualiqError
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from problems import homing_levels, small

STORED = Path(__file__).parents[1] / "stored"
OLD = ["run-1/seed-0/policy", "policy-2", "policies-3/ranked-dvl"]
DAMAGES = {
    "blank end": lambda b: b[:-40] + bytes(40),
    "erased end": lambda b: b[:-8] + b"\xff" * 8,
    "cut short": lambda b: b[:-4],
    "empty": lambda b: b"",
    "blank header": lambda b: b[:40] + bytes(20) + b[60:],
    "other type": lambda b: b.replace(b'"F32"', b'"I32"', 1),
    "other kind": lambda b: b.replace(b"policy", b"pol1cy", 1),
}


def train(out):
    settings = small(RANKED_DVL, reference_steps=10)
    return dualiq.train(homing_levels(), out, steps=10, settings=settings, quiet=True)


def models(folder):
    return {file.name: file.read_bytes() for file in folder.glob("seed-0/*.safetensors")}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole")).path


@pytest.fixture
def run(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("policy.safetensors", None),
        ("policy.safetensors", b"half a file"),
        ("reference-reward.safetensors", None),
        ("status.json", b"{}"),
        ("status.json", b"\0\0"),
    ],
)
def test_repeating_the_call_restores_a_lost_result(name, content, run, whole, caplog):
    (file := run / "seed-0" / name).unlink()
    if content:
        file.write_bytes(content)
    assert train(run).status()["state"] == "finished"
    assert models(run) == models(whole)
    assert name in caplog.text


def test_a_whole_run_only_loses_the_leftovers_of_a_kill(run, caplog):
    (leftover := run / "seed-0/checkpoints/.00.safetensors.0123abcd.partial").touch()
    status = dualiq.Run(run).status()
    assert train(run).status() == status
    assert not leftover.exists()
    assert "Restoring" not in caplog.text


def test_another_releases_run_is_not_trained_over(run):
    description = dualiq.Run(run).description | {"versions": {"dualiq": "0.0.1"}}
    (run / "run.json").write_text(json.dumps(description))
    (run / "seed-0/policy.safetensors").unlink()
    with pytest.raises(DualiqError, match=r"is missing. Only dualiq 0\.0\.1"):
        train(run)
    assert dualiq.Run(run).status()["state"] == "finished"


@pytest.mark.parametrize("key", ["versions", "data", "steps", "seeds"])
def test_a_damaged_description_is_named(key, run):
    description = {k: v for k, v in dualiq.Run(run).description.items() if k != key}
    (run / "run.json").write_text(json.dumps(description))
    with pytest.raises(DualiqError, match=r"run\.json is damaged"):
        train(run)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("old", [None, *OLD])
def test_a_damaged_policy_of_any_format_is_refused(old, damage, whole, tmp_path):
    file = STORED / f"{old}.safetensors" if old else whole / "seed-0/policy.safetensors"
    assert dualiq.load_policy(file)
    (tmp_path / "copy").write_bytes(DAMAGES[damage](file.read_bytes()))
    with pytest.raises(DualiqError, match="damaged"):
        dualiq.load_policy(tmp_path / "copy")
