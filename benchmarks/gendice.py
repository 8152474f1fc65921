"""gendice's estimates of policies' discounted returns in Pendulum, beside the simulator's.

python benchmarks/gendice.py SAC_RUN

The data is that run's replay. The policies are its own, with the torque turned down or reversed.
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np

import dualiq
from dualiq.sim.environments import make_environment
from dualiq.sim.evaluation import Trial, play

TASK, DISCOUNT, EPISODES, GAINS = "Pendulum-v1", 0.95, 100, (1, 0.3, 0.1, 0, -1)

if __name__ == "__main__":
    run = dualiq.Run(sys.argv[1])
    data, best = dualiq.load(run.folder() / "replay"), run.policy()
    logged = data.rewards * DISCOUNT ** (np.arange(len(data)) - data.first_rows[data.episode_ids])
    print(f"the data's own: {logged.sum() / data.episodes:.1f}")
    for gain in GAINS:
        (network,) = best.controller.networks
        *hidden, (weight, bias) = network.layers
        network = replace(network, layers=[*hidden, (gain * weight, gain * bias)])
        policy = replace(best, controller=replace(best.controller, networks=[network]))
        with make_environment(TASK) as env, tempfile.TemporaryDirectory() as out:
            returns = [
                sum(
                    r * DISCOUNT**t for t, (r, _) in enumerate(play(env, Trial(TASK), policy, seed))
                )
                for seed in range(EPISODES)
            ]
            dualiq.train(data, out, method="gendice", policy=policy, steps=8_000, quiet=True)
            estimate = dualiq.estimate_return(out, data)
        print(f"gain {gain}: simulator {np.mean(returns):.1f}, gendice {estimate:.1f}", flush=True)
