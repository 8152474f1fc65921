"""Push-T from 30 human episodes, and then from rounds of the policy's own rollouts.

python benchmarks/rollout_rounds.py pusht.zarr.zip ROUNDS SEED...
"""

import sys
import tempfile

import dualiq
from dualiq.data.dataset import concatenate

ENV, ROLLOUTS, SUCCESS = "gym_pusht/PushT-v0", 400, 0.88


def rounds(human: dualiq.Dataset, count: int, seed: int, out: str) -> None:
    def trained(name: str, data: list[dualiq.Dataset], **more: object) -> dualiq.Run:
        run = dualiq.train(data, f"{out}/{name}", seeds=[seed], assess=False, quiet=True, **more)
        print(f"seed {seed}, {name}: {dualiq.evaluate(run, ENV)['score']:.3f}", flush=True)
        return run

    run, ranked = trained("the human episodes", [human]), []
    for number in range(1, count + 1):
        (rollouts,) = dualiq.collect(
            ENV, policy=run, episodes=ROLLOUTS, success_at=SUCCESS, seed=10 * seed + number
        )
        ranked.append(dualiq.rank(rollouts, "success"))
        good, bad = (concatenate(parts, "rollouts") for parts in zip(*ranked, strict=True))
        run = trained(f"round {number}", [human, good, bad], policy=run)
        if number == 1:
            steps = run.description["steps"]
            trained("cloning with the successes", [human, good], method="bc", steps=steps)


if __name__ == "__main__":
    for seed in sys.argv[3:]:
        with tempfile.TemporaryDirectory() as folder:
            rounds(dualiq.load(sys.argv[1]).select(slice(30)), int(sys.argv[2]), int(seed), folder)
