"""The time that a default-sized policy takes to act, to start, and to be evaluated.

python benchmarks/acting.py
"""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial

import onnxruntime
from updates import synthetic

import dualiq

FIRST_ACTION = "import dualiq, sys; dualiq.load_policy(sys.argv[1])([0.0] * 17)"
FIRST_ONNX = (
    "import onnxruntime, sys; "
    "onnxruntime.InferenceSession(sys.argv[1]).run(None, {'observation': [[0.0] * 17]})"
)


def process_seconds(*arguments: str) -> float:
    def run() -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    return min(timeit.repeat(run, number=1, repeat=5))


def microseconds(act: Callable[[], object]) -> str:
    return f"{min(timeit.repeat(act, number=500)) / 500 * 1e6:.0f} µs"


if __name__ == "__main__":
    data, single = synthetic(1_000), onnxruntime.SessionOptions()
    single.intra_op_num_threads, single.log_severity_level = 1, 3
    row, once = data["observations"][:1].astype("f"), {"steps": 1, "assess": False, "quiet": True}
    for name, form in (("a flow's chunk", {"head": "flow", "chunk": 16}), ("one action", {})):
        with tempfile.TemporaryDirectory() as out:
            policy = dualiq.train(data, out, method="bc", settings=form, **once).policy()
            dualiq.export(policy, model := f"{out}/policy.onnx")
            run = partial(
                onnxruntime.InferenceSession(model, single).run, None, {"observation": row}
            )
            ours = microseconds(partial(policy.plan, row[0]))
            print(f"{name}: {ours}; {microseconds(run)} in ONNX Runtime")
            print(f"  in a new process: {process_seconds('-c', FIRST_ACTION, out):.2f} s;", end=" ")
            print(f"{process_seconds('-c', FIRST_ONNX, model):.2f} s in ONNX Runtime")
    print(f"dualiq --help: {process_seconds('-m', 'dualiq', '--help'):.2f} s")
    began = time.perf_counter()
    dualiq.evaluate(policy, "HalfCheetah-v5", episodes=20)
    print(f"20 episodes of HalfCheetah-v5: {time.perf_counter() - began:.1f} s")
