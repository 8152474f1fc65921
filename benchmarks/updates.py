"""Updates per second of each method's main stage, compilation excluded.

python benchmarks/updates.py [METHOD...] [--seeds N] [--set KEY=VALUE]...
"""

import argparse
import tempfile
import time

import numpy as np

import dualiq
from dualiq.methods.registry import methods

WARM_UP = 200


def synthetic(rows: int, seed: int = 0) -> dict[str, np.ndarray]:
    """HalfCheetah's shapes, in episodes of 1,000 steps."""
    rng = np.random.default_rng(seed)
    return {
        "observations": rng.standard_normal((rows, 17), np.float32),
        "actions": 2 * rng.random((rows, 6), np.float32) - 1,
        "rewards": rng.standard_normal(rows, np.float32),
        "terminals": np.zeros(rows, bool),
        "timeouts": np.arange(rows) % 1_000 == 999,
    }


def updates_per_second(method: str, settings: dict, seeds: int = 1, steps: int = 800) -> float:
    """Summed over seeds, and timed through `dualiq.train`, so logging is included.

    Settings that a method lacks are left out for it.
    """
    levels = [synthetic(rows, seed) for seed, rows in enumerate((1_000, 10_000, 25_000))]
    fields = methods()[method].settings.model_fields
    brief = {name: 1 for name in fields if name.endswith("_steps")}
    settings = {name: value for name, value in settings.items() if name in fields}
    heard = []

    def note(progress: "dualiq.Progress") -> None:
        if progress.stage == "policy":
            heard.append((time.perf_counter(), progress.seed, progress.step))

    with tempfile.TemporaryDirectory() as out:
        options = {"method": method, "steps": steps, "seeds": seeds, "settings": brief | settings}
        dualiq.train(levels, out, callback=note, assess=False, quiet=True, **options)
    start = min(when for when, _, step in heard if step >= WARM_UP)
    before = {seed: step for when, seed, step in heard if when <= start + 0.05}
    return (seeds * steps - sum(before.values())) / (heard[-1][0] - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(methods()))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    chosen = dict(pair.split("=") for pair in given.set)
    for name in given.methods:
        rate = updates_per_second(name, chosen, given.seeds, given.steps)
        print(f"{name:<12}{rate:8,.0f} updates/s", flush=True)
