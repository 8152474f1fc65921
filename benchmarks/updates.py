"""Updates per second of each method's main stage, compilation excluded, and its arithmetic rate.

python benchmarks/updates.py [METHOD...] [--seeds N] [--set KEY=VALUE]...
"""

import argparse
import tempfile
import time
from typing import Any
from unittest.mock import patch

import numpy as np

import dualiq
from dualiq.methods.contract import Method
from dualiq.methods.registry import methods
from dualiq.training import loop
from dualiq.training.program import Program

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


def inputs(method: Method, folder: str) -> dict:
    """The data, and whatever else the method needs."""
    needs, levels = (
        method.needs,
        [synthetic(*each) for each in ((1_000, 0), (10_000, 1), (25_000, 2))],
    )
    for level in levels:
        if needs.goals:
            keys = ("achieved_goal", "desired_goal", "observation")
            level["observations"] = dict(
                zip(keys, np.split(level["observations"], [2, 4], 1), strict=True)
            )
        if not needs.accepts_continuous:  # CartPole's shapes
            level |= {
                "observations": level["observations"][:, :4],
                "actions": 1 * (level["actions"][:, 0] > 0),
            }
    given: dict = {"data": levels}
    if needs.environment:
        env = "HalfCheetah-v5" if needs.accepts_continuous else "CartPole-v1"
        given |= {"data": levels[: needs.levels], "env": env, "episodes": 1, "max_steps": 100}
    if needs.policy == "required":
        given["policy"] = dualiq.train(
            levels, folder, method="bc", steps=1, assess=False, quiet=True
        )
    return given


def measure(name: str, settings: dict, seeds: int = 1, steps: int = 800) -> tuple[float, float]:
    """Updates per second, summed over seeds, and the compiler's count of operations in one.

    It is timed through `dualiq.train`, so logging and any simulator are included. Settings that a
    method lacks are left out for it.
    """
    method, heard, operations, advance = methods()[name], [], {}, loop.advance
    fields = method.settings.model_fields
    chosen = {field: 1 for field in fields if field.endswith("_steps")}
    chosen |= {field: value for field, value in settings.items() if field in fields}

    def counted(program: Program, *arguments: Any) -> Any:
        if program.updates > 1 and not operations:  # a loop's body is counted once
            operations["main"] = advance.lower(program, *arguments).cost_analysis()["flops"]
        return advance(program, *arguments)

    def note(progress: "dualiq.Progress") -> None:
        if progress.steps == steps:
            heard.append((time.perf_counter(), progress.seed, progress.step))

    with tempfile.TemporaryDirectory() as out, patch.object(loop, "advance", counted):
        options = {"method": name, "steps": steps, "seeds": seeds, "settings": chosen}
        options |= inputs(method, f"{out}/given")
        dualiq.train(out=f"{out}/run", callback=note, assess=False, quiet=True, **options)
    start = min(when for when, _, step in heard if step >= WARM_UP)
    before = {seed: step for when, seed, step in heard if when <= start + 0.02}
    return (seeds * steps - sum(before.values())) / (heard[-1][0] - start), operations["main"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(methods()))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    for name in given.methods:
        rate, operations = measure(
            name, dict(p.split("=") for p in given.set), given.seeds, given.steps
        )
        print(
            f"{name:<21}{rate:7,.0f} updates/s {rate * operations / 1e9:5.0f} GFLOP/s", flush=True
        )
