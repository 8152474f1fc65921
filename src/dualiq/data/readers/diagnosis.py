"""Telling what a file that cannot be read really is, and which of many it is."""

from pathlib import Path

import h5py

from dualiq.data.damage import reading
from dualiq.errors import DualiqError, about

NO_PICKLES = (
    "Pickles can run code, so they are never read. If you trust it, load it yourself and give "
    "its arrays to Dataset.from_arrays or numpy.savez."
)
# What a file that starts so is, and the remedy.
SIGNATURES = {
    b"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with `git lfs pull`.",
    b"/annex/objects/": "a git-annex pointer, not the data; fetch that with `git annex get`.",
    b"\x80": f"a pickle. {NO_PICKLES}",
    b"\x93NUMPY": (
        "a single NumPy array, which cannot say what is observation and what action. "
        "Save named arrays as npz: numpy.savez(file, observations=..., actions=...)."
    ),
    b"\x1f\x8b": "compressed with gzip; unpack it first.",
    b"\xfd7zXZ": "compressed with xz; unpack it first.",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it first.",
    b"BZh91AY": "compressed with bzip2; unpack it first.",
    b"7z\xbc\xaf": "a 7-Zip archive; unpack it first.",
    b"Rar!\x1a": "a RAR archive; unpack it first.",
    b"\xd0\xcf\x11\xe0": "an Office file; save the sheet as CSV.",
    b"SQLite format 3": "an SQLite database; export the table as CSV or Parquet.",
    b"MATLAB 5.0": "a MATLAB file; save it with -v7.3, which is HDF5.",
    b"#ROSBAG": "a ROS bag; export its topics as one table with a row per step.",
    b"\x89MCAP": "an MCAP recording; export its topics as one table with a row per step.",
    **dict.fromkeys(
        (b"<!DOCTYPE html", b"<!doctype html", b"<html"),
        "a web page, not the data; download the raw file.",
    ),
}


def refuse_known_kinds(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(262)
    if not head:
        raise DualiqError("the file is empty.")
    for signature, diagnosis in SIGNATURES.items():
        if head.startswith(signature):
            raise DualiqError(f"it is {diagnosis}")
    if head[256:] == b"\0ustar":
        raise DualiqError("it is a tar archive; unpack it first.")
    if ".tfrecord" in path.name:  # the format has no signature
        raise DualiqError("it is a TFRecord file; export its steps as Parquet, or as npz.")


def name_damaged_file(folder: Path) -> None:
    """After a folder failed to load, raise an error that names its first unreadable file."""
    from dualiq.data.readers.arrow import read_table

    for path in sorted(folder.rglob("*")):
        if path.suffix in (".parquet", ".arrow", ".hdf5") and path.is_file():
            with about(path.relative_to(folder).as_posix()), reading():
                refuse_known_kinds(path)
                if path.suffix == ".hdf5":
                    h5py.File(path, "r", locking=False).close()
                else:
                    read_table([path])
