"""How well vip's reward guides f-dvl through a maze, beside progress in a straight line.

python benchmarks/vip.py
"""

import tempfile
from dataclasses import replace

import numpy as np

import dualiq

TASK, STEPS = "PointMaze_UMaze-v3", 6_000

if __name__ == "__main__":
    (data,) = dualiq.collect(TASK, "maze", seed=1)
    columns = data.layout.columns
    here, there = data.observations, data.next_observations
    goal = here[:, columns["desired_goal"]]
    at_rest = {"achieved_goal": goal, "desired_goal": goal, "observation": np.c_[goal, 0 * goal]}

    def straight(rows: np.ndarray) -> np.ndarray:
        return np.linalg.norm(rows[:, columns["achieved_goal"]] - goal, axis=1)

    with tempfile.TemporaryDirectory() as out:
        quietly = {"steps": STEPS, "seeds": [1], "assess": False, "quiet": True}
        embedding = dualiq.load_representation(
            dualiq.train(data, f"{out}/a", method="vip", **quietly)
        )
        rewards = {
            "vip": embedding.reward(here, there, at_rest),
            "straight line": straight(here) - straight(there),
        }
        for name, reward in rewards.items():
            run = dualiq.train(replace(data, rewards=reward), f"{out}/{name}", **quietly)
            print(f"{name}: {dualiq.evaluate(run, TASK, episodes=100)['score']:.1f}", flush=True)
