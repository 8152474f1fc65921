"""Other people's real files. Set DUALIQ_PUBLIC_DATA to the folder that holds them."""

import os
from pathlib import Path

import numpy as np
import pytest

import dualiq
from dualiq.bench.spec import DEFINITIONS
from dualiq.methods.imitation.bc import BC
from problems import small

ROOT = os.environ.get("DUALIQ_PUBLIC_DATA")
pytestmark = pytest.mark.skipif(not ROOT, reason="DUALIQ_PUBLIC_DATA is not set")

FIGURES = {
    "minari-door-human/D4RL/door/human-v2": {
        **{"episodes": 25, "rows": 6_729, "widths": (39, 28), "lengths": (223, 300)},
        **{"returns": (235, 1_505), "mean return": 803, "successes": 8},
    },
    "lerobot-v2": {"all lengths": [416, 470, 470, 412, 328], "widths": (44, 44)},
    "csv-acrobot/acrobot_dataset.csv": {
        **{"episodes": 30, "rows": 9_834 - 30, "widths": (6, 3), "returns": (-500, -82)},
        "lacking next": 0,
    },
    "d3rlpy-cartpole/cartpole_v1.1.0.h5": {
        **{"episodes": 1_582, "rows": 99_866, "terminated": 1_448, "returns": (8, 199)},
        "widths": (4, 2),
    },
    "d4rl-maze2d/maze2d-umaze-v1-sparse.hdf5": {
        "rows": 10_000,
        "terminated": 136,
        "last length": 159,
    },
    "imitation-pendulum/pendulum_0_final.npz": {
        **{"all lengths": [200] * 56, "mean return": -189, "terminated": 0, "lacking next": 0}
    },
    "stable-baselines-pendulum/expert_pendulum.npz": {
        **{"all lengths": [200] * 100, "mean return": -150, "terminated": 0, "lacking next": 100}
    },
}


@pytest.mark.parametrize("name", FIGURES)
def test_loads_with_its_known_figures_and_trains(name, tmp_path):
    data = dualiq.load(Path(ROOT, name))
    found = {
        "episodes": data.episodes,
        "rows": len(data),
        "widths": (data.layout.width, data.action_space.width),
        "lengths": (data.lengths.min(), data.lengths.max()),
        "all lengths": data.lengths.tolist(),
        "last length": data.lengths[-1],
        "returns": (round(data.returns.min()), round(data.returns.max())),
        "mean return": round(data.returns.mean()),
        "terminated": data.terminals.sum(),
        "lacking next": (~data.has_next).sum(),
        "successes": np.sum(data.labels.get("success", 0)),
    }
    assert {key: found[key] for key in FIGURES[name]} == FIGURES[name]
    run = dualiq.train(data, tmp_path, method="bc", steps=300, settings=small(BC))
    losses = [row["metrics"]["actor_loss"] for row in run.metrics()]
    assert losses[-1] < losses[0]
    assert run.policy()(data.observations[:5]).shape == data.actions[:5].shape


def test_the_d4rl_protocol_on_the_door_data(tmp_path, monkeypatch):
    pytest.importorskip("gymnasium_robotics")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path(ROOT, "minari-door-human")))
    # The human episodes stand in for the expert's, which are not among the files.
    text = (DEFINITIONS / "d4rl-imitation.toml").read_text()
    text = text.replace("door/expert", "door/human").replace("= 200,", "= 3, episodes = 2,")
    (tmp_path / "door.toml").write_text(text)
    human, cloned = dualiq.run_bench(
        tmp_path / "door.toml",
        tmp_path / "out",
        tasks=["door"],
        methods=["bc"],
        seeds=1,
        steps=10,
        curve=0,
    )
    assert (human.state, cloned.state) == ("finished", "not run")
    assert human.score == pytest.approx(100 * (human.mean_return + 45.807) / 2_986.385, abs=0.01)
    (run,) = (tmp_path / "out/runs").glob("*/bc/1")
    assert [level["episodes"] for level in dualiq.Run(run).description["levels"]] == [1, 28]
