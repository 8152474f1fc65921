"""The default method's score on a suite's states, with the expert's true actions in every row.

python benchmarks/ceiling.py SUITE TASK...
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np
from gymnasium.spaces import unflatten

import dualiq
from dualiq.sim.drivers import disturbed
from dualiq.sim.environments import make_environment
from dualiq.sim.suites import suite_levels

if __name__ == "__main__":
    suite, *tasks = sys.argv[1:]
    for task in tasks:
        with make_environment(task) as env, tempfile.TemporaryDirectory() as out:
            expert = disturbed(env, suite_levels(task, suite)[0], np.random.default_rng(0))
            space, bound = env.observation_space, env.action_space.high
            levels = []
            for level in dualiq.collect(task, suite, seed=1):
                actions = [bound * expert(unflatten(space, row)) for row in level.observations]
                levels.append(replace(level, actions=np.array(actions, np.float32)))
            run = dualiq.train(levels, out, seeds=[1], assess=False, quiet=True)
            print(f"{task}: {dualiq.evaluate(run, task)['score']:.1f}", flush=True)
