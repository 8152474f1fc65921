"""How well `select` ranks the policies in benches of a ranked suite, beside validation loss.

Usage: selection.py SUITE FOLDER... It takes each task's policies of seed 1, snapshots included.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import dualiq
from dualiq.data.splitting import hold_out

FRESH_SEED, SHARE, MIN_POLICIES = 2, 0.1, 12

if __name__ == "__main__":
    suite, *folders = sys.argv[1:]
    scores: dict[str, dict[Path, float]] = defaultdict(dict)
    for run in (dualiq.Run(path) for folder in folders for path in Path(folder).glob("runs/*/*/1")):
        for each in run.evaluations():
            name = "policy" if each["final"] else f"snapshots/{each['step']}"
            scores[each["env"]][run.folder() / f"{name}.safetensors"] = each["score"]

    print("| task | policies | `select` | validation loss | its choice scores | the best |")
    for task, true in sorted(scores.items()):
        if len(true) >= MIN_POLICIES:
            # As much data as a holdout would have, and none that a policy trained on.
            held = [hold_out(d, SHARE)[1] for d in dualiq.collect(task, suite, seed=FRESH_SEED)]
            ranking = dualiq.select(list(true), held)
            actual = [true[candidate.path] for candidate in ranking]
            pooled = [np.average(c.level_errors, weights=list(map(len, held))) for c in ranking]
            ours, usual = (
                -spearmanr(e, actual).statistic for e in ([c.error for c in ranking], pooled)
            )
            scored = f"{actual[0]:.0f} | {max(actual):.0f}"
            print(f"| {task} | {len(true)} | {ours:.2f} | {usual:.2f} | {scored} |")
