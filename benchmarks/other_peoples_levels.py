"""The default on levels that are different policies, beside cloning with the same actor.

python benchmarks/other_peoples_levels.py FOLDER CELL...

FOLDER holds `agents-hopper`, `agents-halfcheetah` and `snapshots-ant`, each with `level-N.npz`. A
cell such as `hopper-2` keeps two episodes of the best level. `pendulum` makes its own data.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np

import dualiq

# The folder, the simulator, and the returns of random actions and of the best level.
TASKS = {
    "hopper": ("agents-hopper", "Hopper-v4", 26, 3_628),
    "cheetah": ("agents-halfcheetah", "HalfCheetah-v4", -274, 12_094),
    "ant": ("snapshots-ant", "Ant-v4", -54, 4_725),
}
ACTOR = ("actor_hidden", "actor_rate", "dropout", "final_phase", "head", "history", "chunk")


def swing_up(observation: np.ndarray) -> float:
    """Pump energy, and catch the pendulum at the top. It earns about −155."""
    cos, sin, speed = observation
    if cos > 0.85:
        return -10 * np.arctan2(sin, cos) - 2 * speed
    return -2 * (speed**2 / 6 + 5 * (cos - 1)) * speed if abs(speed) > 0.05 else 2.0


def pendulum(seed: int) -> list[dualiq.Dataset]:
    """Three good episodes, and 200 random ones."""
    env, rng, episodes = gymnasium.make("Pendulum-v1"), np.random.default_rng(seed), []
    for number in range(203):
        seen, actions = [env.reset(seed=1_000 * seed + number)[0]], []
        for _ in range(200):
            torque = swing_up(seen[-1]) if number < 3 else rng.uniform(-2, 2)
            actions.append(np.clip([torque], -2, 2))
            seen.append(env.step(actions[-1])[0])
        episodes.append({"observations": np.array(seen), "actions": np.array(actions)})
    data = dualiq.Dataset.from_episodes(episodes, action_low=-2, action_high=2)
    return [data.select(slice(3)), data.select(slice(3, None))]


def returns(levels: list[dualiq.Dataset], env: str, seed: int, episodes: int) -> list[float]:
    """Of the default, of cloning the best level alone, and of cloning everything."""
    with tempfile.TemporaryDirectory() as out:
        plain = {"seeds": [seed], "assess": False, "quiet": True}
        runs = [run := dualiq.train(levels, f"{out}/default", **plain)]
        actor = {name: run.settings[name] for name in ACTOR} | {"source": "pooled"}
        plain |= {"method": "bc", "steps": run.description["steps"], "settings": actor}
        runs += [dualiq.train(levels[:n], f"{out}/{n}", **plain) for n in (1, len(levels))]
        return [dualiq.evaluate(each, env, episodes=episodes)["mean_return"] for each in runs]


if __name__ == "__main__":
    for cell in sys.argv[2:]:
        if cell == "pendulum":
            found = np.array([returns(pendulum(n), "Pendulum-v1", n, 100) for n in (1, 2, 3)])
        else:
            task, count = cell.split("-")
            folder, env, low, high = TASKS[task]
            files = sorted(Path(sys.argv[1], folder).glob("level-*.npz"))
            best, *rest = (replace(dualiq.load(file), rewards=None) for file in files)
            levels = [best.select(slice(int(count))), *rest]
            found = np.array([returns(levels, env, seed, 20) for seed in (1, 2, 3)])
            found = 100 * (found - low) / (high - low)
        columns = (", ".join(f"{value:.0f}" for value in column) for column in found.T)
        print(f"| {cell} |", " | ".join(columns), "|", found.mean(0).round(1), flush=True)
