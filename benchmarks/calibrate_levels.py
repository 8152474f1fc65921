"""Find the noise that gives each score, by bisection. It made the sigmas of `paper-level-count`.

python benchmarks/calibrate_levels.py HalfCheetah-v5 80 75 60 50 40 25 20
"""

import sys

from dualiq.sim.collection import demonstrate
from dualiq.sim.suites import LevelSpec, normalised_score

TRANSITIONS = 8_001


def score(task: str, sigma: float) -> float:
    data = demonstrate(LevelSpec(task, 1, TRANSITIONS, sigma, biased=False), seed=0)
    return normalised_score(task, data.returns[:-1].mean())


def bisect(task: str, target: float, low: float = 0.0, high: float = 0.64) -> float:
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (middle, high) if score(task, middle) > target else (low, middle)
    return round((low + high) / 2, 3)


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        sigma = bisect(sys.argv[1], float(wanted))
        print(f"{wanted}: sigma {sigma}, which scores {score(sys.argv[1], sigma):.0f}")
