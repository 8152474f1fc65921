"""The correlation of recoil's recovered reward with the true one, in a hidden-expert bench."""

import sys
from pathlib import Path

import numpy as np

import dualiq

SEED = 1

if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).glob(f"runs/*/recoil/{SEED}")):
        task, skill, experts = path.parents[1].name.rpartition("-")[0].split("_")
        _, data = dualiq.collect(task, "hidden-expert", seed=SEED, mixture=f"{skill}+{experts}")
        assert data.actions is not None
        assert data.rewards is not None
        rows = slice(None, None, 20)
        recovered = dualiq.load_reward(path, "recovered")(
            data.observations[rows], data.actions[rows]
        )
        print(f"{task} {skill}+{experts}: {np.corrcoef(recovered, data.rewards[rows])[0, 1]:.2f}")
