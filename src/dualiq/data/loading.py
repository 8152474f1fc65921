"""`load`: choosing a reader from the content."""

import glob
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import h5py

from dualiq.data.damage import DAMAGE, reading
from dualiq.data.dataset import Dataset
from dualiq.data.hdf5 import open_hdf5
from dualiq.data.intake import take_in
from dualiq.data.log import Log, ReadOptions
from dualiq.data.many_files import data_files, in_natural_order, join_logs, short_names
from dualiq.data.readers import d3rlpy, d4rl, minari, trajectories
from dualiq.data.readers.diagnosis import name_damaged_file, refuse_known_kinds
from dualiq.data.readers.episodes import read_episodes
from dualiq.data.readers.imitation import read_imitation_folder
from dualiq.data.readers.npz import read_npz
from dualiq.data.readers.robomimic import read_robomimic
from dualiq.data.readers.zarr import read_zarr
from dualiq.data.zarr_store import is_zarr_folder, is_zarr_zip
from dualiq.errors import DualiqError, about

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")


def load(source: Any, /, *, name: str | None = None, **options: Any) -> Dataset:
    """Read a file, folder, glob or Minari id, a data frame, a dict of arrays or a list of episodes.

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
        return d4rl.from_mapping(source, options)
    if not (isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__")):
        raise DualiqError(f"cannot read data from a {type(source).__name__}.")
    from dualiq.data.readers.frames import read_frame

    return read_frame(source, options)


def _read_path(path: Path, options: ReadOptions) -> Log:
    path = path.expanduser()
    if not path.exists() and (minari.minari_root() / path).exists():
        path = minari.minari_root() / path
    if path.is_dir():
        try:
            return _read_folder(path, options)
        except DAMAGE as error:
            if not isinstance(error, DualiqError):
                name_damaged_file(path)
            raise
    if not path.exists() and glob.escape(str(path)) != str(path):
        if not (matches := glob.glob(str(path), recursive=True)):  # noqa: PTH207
            raise DualiqError("no file matches this pattern.")
        return _read_many(in_natural_order(map(Path, matches)), options)
    if not path.is_file():
        raise DualiqError(f"no such file, folder or Minari data set in {minari.minari_root()}.")
    if path.name == minari.HDF5_FILE and (path.parent / minari.METADATA_FILE).exists():
        return minari.read_minari(path.parent, options)
    refuse_known_kinds(path)
    with path.open("rb") as file:
        magic = file.read(6)
    if h5py.is_hdf5(path):
        return _read_hdf5(path, options)
    if magic.startswith(b"PK\x03\x04"):
        return read_zarr(path, options) if is_zarr_zip(path) else read_npz(path, options)
    return _read_table_file(path, magic, options)


def _read_many(paths: Sequence[Path], options: ReadOptions) -> Log:
    files, logs = dict(zip(short_names(paths), paths, strict=True)), dict[str, Log]()
    tables = len(paths) > 1 and all(path.suffix.lower() in TABLE_SUFFIXES for path in paths)
    for name, path in files.items():
        if not (tables and options.time):
            with about(name), reading():
                logs[name] = _read_path(path, options)
        if tables and (options.time or logs[name].readings):
            from dualiq.data.readers.many_tables import read_tables  # it imports PyArrow

            return read_tables(files, options)
    return join_logs(logs)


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
        if "episode_0/terminations" in file:
            return minari.read_minari_hdf5(file, options, None)
        if "episode_terminals" in file:
            return d3rlpy.read_d3rlpy_1(file, options)
        if "num_episodes" in file and "columns" in file:
            return d3rlpy.read_d3rlpy_2(file, options)
        if "observations" not in d4rl.present_fields(file):
            if file.is_group("data") and trajectories.episode_groups(file.group("data"), "demo_"):
                return read_robomimic(file, options)
            for parent in (file, file.group("data")) if file.is_group("data") else (file,):
                if names := trajectories.episode_groups(parent):
                    return trajectories.read_trajectories(parent, names, options)
        return d4rl.read_d4rl(file, options)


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
    if inside:
        listing = ", ".join(map(str, inside[:10]))
        raise DualiqError(
            f"the folder holds several Minari data sets: {listing}. Name each, best first, "
            "or join them with a quoted glob."
        )
    files, passed_over = data_files(folder)
    log = _read_many(files, options)
    log.notes += [f"Files not read: {', '.join(passed_over[:10])}."] if passed_over else []
    return log
