from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

import dualiq
from dualiq.sim.environments import make_environment
from dualiq.sim.workers import simulator_pool

STORED = Path(__file__).parents[1] / "stored"


def test_a_learned_reward_is_remade_from_its_spec(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text('{"settings": {}}')
    reward = (STORED / "policies-3/reference-reward.safetensors").read_bytes()
    (tmp_path / "run/reference-reward.safetensors").write_bytes(reward)
    monkeypatch.chdir(tmp_path)
    inner = gymnasium.make(EnvSpec("Homing-v0", "problems:Homing", max_episode_steps=5))
    env = dualiq.LearnedReward(inner, Path("run"))
    monkeypatch.chdir(tmp_path / "run")
    twin = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    steps = []
    for each in (env, twin):
        each.reset(seed=0)
        steps.append(each.step(env.action_space.high))
    assert steps[0][1] == steps[1][1] != steps[1][4]["original_reward"]


def test_whatever_stops_an_environment_being_made_gets_one_line():
    def broken():
        raise RuntimeError("no texture")

    with pytest.raises(dualiq.DualiqError, match=r"cannot make .*Broken-v0.*no texture"):
        make_environment(EnvSpec("Broken-v0", broken))


@pytest.mark.parametrize("name", ["FetchPickAndPlace-v4", "HandReach-v3", "FrankaKitchen-v1"])
def test_the_robotics_extras_tasks_can_be_played(name):
    pytest.importorskip("gymnasium_robotics")
    with make_environment(name) as env:
        env.reset(seed=0)
        assert env.step(env.action_space.sample())[0]["observation"].any()


def test_a_robotics_task_can_be_made_from_its_spec_in_a_new_process():
    pytest.importorskip("gymnasium_robotics")
    with simulator_pool() as pool:
        made = pool.submit(
            lambda env: make_environment(env).spec.id, gymnasium.spec("FetchReach-v4")
        )
        assert made.result() == "FetchReach-v4"
