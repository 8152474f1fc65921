"""`dualiq.write_report`."""

from os import PathLike
from pathlib import Path

from dualiq.files import intact
from dualiq.report.run_page import write_run_page
from dualiq.training.folder import Run


def write_report(folder: str | PathLike[str]) -> Path:
    """Write `report.html` into a run's or a bench's folder, and return its path."""
    path = Path(folder, "report.html")
    if Path(folder, "bench.json").exists():
        from dualiq.report.bench_page import write_bench_page  # it imports JAX

        write_bench_page(Path(folder), path)
    else:
        with intact(f"a file in {folder}"):
            write_run_page(Run(folder), path)
    return path
