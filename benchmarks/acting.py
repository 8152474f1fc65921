"""The time that a default-sized policy takes to act, to start, and to be evaluated.

python benchmarks/acting.py
"""

import subprocess
import sys
import tempfile
import time
import timeit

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


if __name__ == "__main__":
    data = synthetic(1_000)
    with tempfile.TemporaryDirectory() as out:
        policy = dualiq.train(data, out, method="bc", steps=1, assess=False, quiet=True).policy()
        each = min(timeit.repeat(lambda: policy(data["observations"][0]), number=2_000)) / 2_000
        print(f"one observation: {each * 1e6:.0f} µs")
        dualiq.export(policy, model := f"{out}/policy.onnx")
        session, feed = (
            onnxruntime.InferenceSession(model),
            {"observation": data["observations"][:1].astype("f")},
        )
        each = min(timeit.repeat(lambda: session.run(None, feed), number=2_000)) / 2_000
        print(f"one observation in ONNX Runtime: {each * 1e6:.0f} µs")
        print(
            f"its first action in a new process: {process_seconds('-c', FIRST_ONNX, model):.2f} s"
        )
        print(f"a new process's first action: {process_seconds('-c', FIRST_ACTION, out):.2f} s")
    print(f"dualiq --help: {process_seconds('-m', 'dualiq', '--help'):.2f} s")
    began = time.perf_counter()
    dualiq.evaluate(policy, "HalfCheetah-v5", episodes=20)
    print(f"20 episodes of HalfCheetah-v5: {time.perf_counter() - began:.1f} s")
