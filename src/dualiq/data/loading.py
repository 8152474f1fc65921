"""`load`: choosing a reader from the content."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import h5py

from dualiq.data.dataset import Dataset
from dualiq.data.hdf5 import open_hdf5
from dualiq.data.intake import take_in
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers import d3rlpy, d4rl, minari
from dualiq.data.readers.episodes import read_episodes
from dualiq.data.readers.imitation import read_imitation_folder
from dualiq.data.readers.npz import read_npz
from dualiq.data.readers.robomimic import read_robomimic
from dualiq.data.readers.zarr import read_zarr
from dualiq.data.zarr_store import is_zarr_folder, is_zarr_zip
from dualiq.errors import DualiqError


def load(source: Any, /, *, name: str | None = None, **options: Any) -> Dataset:
    """Read a file, a folder, a Minari id, a data frame, a dict of arrays or a list of episodes.

    `options` are the fields of `ReadOptions`, which the page on data describes.
    """
    if isinstance(source, Dataset):
        if options:
            raise DualiqError(f"{source.name} is already read; give its options to `load`.")
        return source
    if isinstance(source, str | PathLike):
        return take_in(Dataset, partial(_read_path, Path(source)), name or str(source), options)
    return take_in(Dataset, partial(_read_object, source), name or "data", options)


def load_each(sources: Sequence[Any], options: Mapping[str, Any]) -> list[Dataset]:
    """Several sources with the same options, except that `labels` lists a file for each."""
    if len(sources) == 1 or "labels" not in options:
        return [load(source, **options) for source in sources]
    if len(files := label_files(options["labels"])) != len(sources):
        raise DualiqError(
            f"with {len(sources)} data sets, labels lists a file for each, with commas between. "
            "Leave a place empty for none, as in labels=,marks.csv."
        )
    return [
        load(source, **{**options, "labels": file or None})
        for source, file in zip(sources, files, strict=True)
    ]


def label_files(given: Any) -> list[Any]:
    return (
        [name.strip() for name in given.split(",")]
        if isinstance(given, str)
        else [*as_sources(given)]
    )


def as_sources(data: Any) -> Sequence[Any]:
    """What the user gave as one data set or as a list of them."""
    return data if isinstance(data, list | tuple) else [data]


def _read_object(source: Any, options: ReadOptions) -> Log:
    if isinstance(source, list | tuple):
        return read_episodes(source)
    if isinstance(source, Mapping) and {"observations", "obs"} & source.keys():
        return d4rl.from_mapping(source)
    if not (isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__")):
        raise DualiqError(f"cannot read data from a {type(source).__name__}.")
    from dualiq.data.readers.frames import read_frame

    return read_frame(source, options)


def _read_path(path: Path, options: ReadOptions) -> Log:
    path = path.expanduser()
    if not path.exists() and (minari.minari_root() / path).exists():
        path = minari.minari_root() / path
    if path.is_dir():
        return _read_folder(path, options)
    if not path.is_file():
        raise DualiqError(f"no such file, folder or Minari data set in {minari.minari_root()}.")
    if path.name == minari.HDF5_FILE and (path.parent / minari.METADATA_FILE).exists():
        return minari.read_minari(path.parent, options)
    with path.open("rb") as file:
        magic = file.read(6)
    if not magic:
        raise DualiqError("the file is empty.")
    if h5py.is_hdf5(path):
        return _read_hdf5(path, options)
    if magic.startswith(b"PK\x03\x04"):
        return read_zarr(path, options) if is_zarr_zip(path) else read_npz(path)
    if magic.startswith(b"\x80"):
        raise DualiqError("it is a pickle. Pickles can run code, so they are never read.")
    if magic.startswith(b"\x1f\x8b"):
        raise DualiqError("it is compressed with gzip; unpack it first.")
    return _read_table_file(path, magic, options)


def _read_table_file(path: Path, magic: bytes, options: ReadOptions) -> Log:
    # Imported here because PyArrow is slow to import, and the other formats do without it.
    from dualiq.data.readers.arrow import Columns, read_table
    from dualiq.data.readers.csv import read_csv
    from dualiq.data.readers.table import read_columns

    if magic.startswith(b"PAR1"):
        return read_columns(Columns.of_parquet([path]), options, "Parquet")
    if magic == b"ARROW1":
        return read_columns(Columns.of_table(read_table([path])), options, "Arrow")
    return read_csv(path, options)


def _read_hdf5(path: Path, options: ReadOptions) -> Log:
    with open_hdf5(path) as file:
        if "episode_0" in file:
            return minari.read_minari_hdf5(file, options, None)
        if "episode_terminals" in file:
            return d3rlpy.read_d3rlpy_1(file, options)
        if "num_episodes" in file and "columns" in file:
            return d3rlpy.read_d3rlpy_2(file, options)
        if "observations" in d4rl.present_fields(file):
            return d4rl.read_d4rl(file, options)
        if file.is_group("data"):
            return read_robomimic(file, options)
        raise DualiqError(f"it has no observations, only: {', '.join(file.names()[:20])}.")


def _read_folder(folder: Path, options: ReadOptions) -> Log:
    if (folder / "meta/info.json").exists():
        from dualiq.data.readers.lerobot import read_lerobot

        return read_lerobot(folder, options)
    for data in (folder / "data", folder):
        if (data / minari.METADATA_FILE).exists() or (data / minari.HDF5_FILE).exists():
            return minari.read_minari(data, options)
    if arrow_files := sorted(folder.glob("data-*.arrow")):
        return read_imitation_folder(arrow_files)
    patterns = ["*/" * depth + "data/metadata.json" for depth in (1, 2, 3)]
    inside = sorted(file.parent.parent for pattern in patterns for file in folder.glob(pattern))
    if len(inside) == 1:
        return minari.read_minari(inside[0] / "data", options)
    if not inside and is_zarr_folder(folder):
        return read_zarr(folder, options)
    hint = f" It holds {', '.join(map(str, inside[:10]))}; name each, best first." if inside else ""
    raise DualiqError(f"the folder is not a Minari, LeRobot, zarr or imitation data set.{hint}")
