"""Runs and policies of other releases."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import dualiq
from dualiq import DualiqError
from dualiq.methods.imitation.bc import BC
from problems import homing_levels, small

STORED = Path(__file__).parents[1] / "stored"


def test_a_finished_run_of_another_release_opens_and_an_unfinished_one_is_refused(tmp_path):
    def train(steps=5):
        return dualiq.train(homing_levels(), tmp_path, method="bc", steps=steps, settings=small(BC))

    old = train().description
    del old["settings"]["chunk"]
    old["settings"]["dropout"], old["versions"]["dualiq"] = 0.25, "0.3.0"
    (tmp_path / "run.json").write_text(json.dumps(old))
    assert train().settings["dropout"] == 0.25
    with pytest.raises(DualiqError, match="steps is 5 there and 6 here"):
        train(6)
    (tmp_path / "seed-0/status.json").unlink()
    with pytest.raises(DualiqError, match=r"an unfinished run of dualiq 0\.3\.0"):
        train()


@pytest.mark.parametrize("name", ["flow", "raw-rows"])
def test_a_policy_of_format_4_still_acts_as_it_did(name):
    policy = dualiq.load_policy(STORED / f"policies-4/{name}.safetensors")
    expected = json.loads((STORED / "policies-4/expected.json").read_text())[name]
    actions = [policy(observation) for observation in expected["observations"]]
    assert_allclose(actions, expected["actions"], rtol=1e-3, atol=1e-3)
