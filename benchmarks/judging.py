"""How well episodes are scored and wrong ranks found, on the ranked suites."""

import sys
import tempfile

import numpy as np
from scipy.stats import spearmanr

import dualiq
from dualiq.data.dataset import concatenate

TRAINING_SEED, FRESH_SEED, SWAPPED = 1, 2, 0.1


def assessed(levels: list[dualiq.Dataset], folder: str) -> dualiq.Run:
    return dualiq.train(levels, folder, method="bc", steps=1, quiet=True)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """0 where one is constant, and so tells nothing."""
    return spearmanr(first, second).statistic if np.ptp(first) and np.ptp(second) else 0.0


def scoring(task: str, suite: str, folder: str) -> list[float]:
    """Score and length against the true return: over all levels, then within the lower ones."""
    run = assessed(dualiq.collect(task, suite, seed=TRAINING_SEED), folder)
    fresh = dualiq.collect(task, suite, seed=FRESH_SEED)
    # A level's last episode is cut to its size.
    whole = [level.select(slice(max(1, level.episodes - 1))) for level in fresh]
    rows = [
        [
            correlation(guess, data.returns)
            for guess in (
                dualiq.score(run, data).episodes["score"],
                data.lengths * (-1 if task.startswith("Panda") else 1),
            )
        ]
        for data in (concatenate(whole, "all"), *whole[1:])
    ]
    return [*rows[0], *np.mean(rows[1:], axis=0)]


def flagging(task: str, suite: str, folder: str) -> list[float]:
    """The shares flagged of the swapped episodes, and of the others."""
    expert, *lower = dualiq.collect(task, suite, seed=TRAINING_SEED)
    count = max(1, round(SWAPPED * sum(level.episodes for level in lower) / 2))
    rng = np.random.default_rng(0)
    shuffled = [level.select(rng.permutation(level.episodes)) for level in lower]
    mixed = [
        concatenate([other.select(slice(count)), own.select(slice(count, None))], own.name)
        for own, other in (shuffled, shuffled[::-1])
    ]
    run = assessed([expert, *mixed], folder)
    best, *flags = (dualiq.score(run, level).episodes["suspect"] for level in (expert, *mixed))
    swapped, others = [each[:count] for each in flags], [best, *(each[count:] for each in flags)]
    return [np.concatenate(swapped).mean(), np.concatenate(others).mean()]


if __name__ == "__main__":
    print("| task | suite | score | length | within: score | length | swapped | others |")
    table = []
    for task in sys.argv[1:]:
        for suite in ("noisy", "biased"):
            with tempfile.TemporaryDirectory() as out:
                table.append(scoring(task, suite, f"{out}/a") + flagging(task, suite, f"{out}/b"))
            print(f"| {task} | `{suite}` |", *(f"{x:.2f} |" for x in table[-1]), flush=True)
    print("| **mean** | |", *(f"**{x:.2f}** |" for x in np.mean(table, axis=0)))
