"""One method's mean lead over another, with a 95% bootstrap interval over (task, seed) pairs.

python benchmarks/lead.py METHOD RIVAL FOLDER...
"""

import csv
import sys
from pathlib import Path

import numpy as np
from scipy.stats import bootstrap

if __name__ == "__main__":
    method, rival, *folders = sys.argv[1:]
    scores = {
        (row["method"], row["task"], row["seed"]): float(row["score"] or 0)
        for folder in folders
        for row in csv.DictReader(Path(folder, "results.csv").read_text("utf-8-sig").splitlines())
    }
    for group, kinds in {"all": (False, True), "MuJoCo": (False,), "Panda": (True,)}.items():
        leads = [
            score - scores[rival, task, seed]
            for (name, task, seed), score in scores.items()
            if name == method and (rival, task, seed) in scores and ("Panda" in task) in kinds
        ]
        low, high = bootstrap([leads], np.mean, method="percentile", rng=0).confidence_interval
        print(f"{group}: {np.mean(leads):+.1f} ({low:+.1f} to {high:+.1f}), {len(leads)} pairs")
