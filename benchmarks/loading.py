"""Time and peak memory of loading each format, and of loading and then training.

python benchmarks/loading.py FOLDER [--rows N] [--train]
"""

import argparse
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from updates import synthetic

import dualiq

MEASURE = """
import sys, time, dualiq.data.loading
path, train = sys.argv[1:]
began = time.perf_counter()
data = dualiq.load(path)
report = f"loads in {time.perf_counter() - began:6.2f} s"
if train == "True":
    import tempfile
    with tempfile.TemporaryDirectory() as out:
        dualiq.train(data, out, method="iql", steps=100, assess=False, quiet=True)
    report += f", trained by {time.perf_counter() - began:5.1f} s"
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{report}, peak {int(peak.split()[1]) * 1024 / 1e9:.2f} GB")
"""


def write_files(folder: Path, rows: int) -> list[Path]:
    arrays, folder = synthetic(rows), folder / str(rows)
    paths = [folder / name for name in ("d4rl.hdf5", "table.parquet", "minari-v0", "table.csv")]
    paths = paths if rows <= 2_000_000 else paths[:-1]
    print(f"{rows:,} transitions, {rows * (17 + 6 + 1) * 4 / 1e9:.2f} GB as float32")
    if not folder.exists():
        folder.mkdir(parents=True)
        with h5py.File(paths[0], "w") as file:
            file.update(arrays)
        dualiq.load(arrays).save(paths[2])
        columns = {"episode": np.arange(rows) // 1_000}
        for stem, name in (("obs", "observations"), ("action", "actions")):
            columns |= {f"{stem}_{n}": column for n, column in enumerate(arrays.pop(name).T)}
        table = pa.table(columns | arrays)
        pyarrow.parquet.write_table(table, paths[1])
        for path in paths[3:]:
            pyarrow.csv.write_csv(table, path)
    return paths


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--train", action="store_true")
    given = parser.parse_args()
    for file in write_files(given.folder, given.rows):
        print(f"{file.name:<15}", end="", flush=True)
        subprocess.run([sys.executable, "-c", MEASURE, str(file), str(given.train)], check=True)
