"""Reading arrays from a zarr folder or zip without unpickling or running out of memory."""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from dualiq.data.limits import MAX_ROWS, require_memory
from dualiq.errors import DualiqError, about

ARRAY_FILES = {".zarray": 2, "zarr.json": 3}  # the version that each belongs to
MARKERS = (*ARRAY_FILES, ".zgroup", ".zattrs")
MAX_METADATA_BYTES = 2**26
BLOSC_HEADER = 16  # bytes, of which the last four give the chunk's size
# A file can name any installed codec. These only turn bytes into numbers.
CODECS = {
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "shuffle"),
    *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
    *("bytes", "sharding_indexed", "transpose"),
}


@dataclass(frozen=True)
class Stored:
    """An array, as its metadata and the store's list of files describe it."""

    path: str
    version: Any
    metadata: dict[str, Any]
    chunk_files: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["shape"])

    @property
    def is_numeric(self) -> bool:
        kind = self.metadata["dtype" if self.version == 2 else "data_type"]
        try:
            return isinstance(kind, str) and np.dtype(kind).kind in "biuf"
        except TypeError:
            return False


def is_zarr_folder(folder: Path) -> bool:
    return any(any(folder.glob(depth + name)) for depth in ("", "*/", "*/*/") for name in MARKERS)


def is_zarr_zip(path: Path) -> bool:
    with ZipFile(path) as archive:
        return any(name.rpartition("/")[2] in MARKERS for name in archive.namelist())


def list_arrays(source: Path) -> dict[str, Stored]:
    """Every array by its path. Only metadata is read, and no codec is made."""
    with _files(source) as (names, opened):
        return _arrays(names, opened)


@contextmanager
def _files(source: Path) -> Iterator[tuple[list[str], Callable[[str], Any]]]:
    """The names of a store's files, and a way to open one."""
    if source.is_dir():
        folders = {Path(top).relative_to(source): files for top, _, files in os.walk(source)}
        names = [(top / file).as_posix() for top, files in folders.items() for file in files]
        yield names, lambda name: (source / name).open("rb")
    else:
        with ZipFile(source) as archive:
            yield [each.filename for each in archive.filelist if not each.is_dir()], archive.open


def _arrays(names: Collection[str], opened: Callable[[str], Any]) -> dict[str, Stored]:
    arrays = {}
    for name in sorted(names):
        path, _, file = name.rpartition("/")
        if file not in ARRAY_FILES:
            continue
        with opened(name) as stream:
            try:
                metadata = json.loads(stream.read(MAX_METADATA_BYTES))
            except ValueError as error:
                raise DualiqError(f"{name} is damaged: {error}") from error
        if metadata.get("node_type") != "group":
            inside = (other for other in names if other.startswith(f"{path}/"))
            chunk_files = tuple(other for other in inside if re.search(r"/(c\.)?[\d.]+$", other))
            arrays[path] = Stored(path, ARRAY_FILES[file], metadata, chunk_files)
    return arrays


def read_arrays(
    source: Path, wanted: Collection[Stored], dense: Collection[str]
) -> dict[str, np.ndarray]:
    """The arrays by path. Those in `dense` are also checked for lost chunks."""
    with _files(source) as (_, opened):
        for stored in wanted:
            with about(stored.path):
                _require_plain_numbers(stored)
                _require_whole_blosc_chunks(stored, opened)
    # Imported here because it is slow to import, and the other formats do without it.
    import zarr

    with _store(source) as store:
        arrays: dict[str, Any] = {
            each.path: zarr.open_array(store, path=each.path, zarr_format=each.version, mode="r")
            for each in wanted
        }
        # A chunk is unpacked whole, however little of it the array covers.
        sizes = (max(a.size, math.prod(a.chunks)) * a.dtype.itemsize for a in arrays.values())
        require_memory(sum(sizes), "the data that it declares")
        return {each.path: _read(arrays[each.path], each, each.path in dense) for each in wanted}


@contextmanager
def _store(source: Path) -> Iterator[Any]:
    from zarr.storage import LocalStore, ZipStore

    with LocalStore(source, read_only=True) if source.is_dir() else ZipStore(source) as store:
        yield store


def _require_plain_numbers(stored: Stored) -> None:
    pipeline = [stored.metadata.get(part) for part in ("filters", "compressor", "codecs")]
    for codec in _codec_names(pipeline):
        if codec.removeprefix("numcodecs.") not in CODECS:
            raise DualiqError(
                f"it uses the codec {codec!r}. Pickles, objects and unknown codecs are never read."
            )
    if not stored.is_numeric or not stored.shape:
        raise DualiqError("it must be an array of numbers.")
    if stored.shape[0] > MAX_ROWS:
        raise DualiqError(f"it has {stored.shape[0]:,} rows; the limit is {MAX_ROWS:,}.")


def _require_whole_blosc_chunks(stored: Stored, opened: Callable[[str], Any]) -> None:
    """Blosc trusts the size in a chunk's header, and reads on past the end of one that is cut."""
    last = stored.metadata.get("compressor") or (stored.metadata.get("codecs") or [{}])[-1]
    if last.get("id", last.get("name")) not in ("blosc", "numcodecs.blosc"):
        return
    for name in stored.chunk_files:
        with opened(name) as stream:
            header, size = stream.read(BLOSC_HEADER), stream.seek(0, os.SEEK_END)
        if size < max(BLOSC_HEADER, int.from_bytes(header[-4:], "little")):
            raise DualiqError(f"it is damaged: the chunk {name} is cut short.")


def _codec_names(part: Any) -> Iterator[str]:
    """At any depth, because a shard has codecs of its own."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, list):
        for each in part:
            yield from _codec_names(each)
    elif isinstance(part, dict):
        for key, each in part.items():
            if key in ("id", "name") or not isinstance(each, str):
                yield from _codec_names(each)


def _read(array: Any, stored: Stored, dense: bool) -> np.ndarray:
    try:
        values = array[...]
    except Exception as error:  # each codec has errors of its own
        raise DualiqError(f"{stored.path} is damaged: {str(error)[:300]}") from error
    if dense and (lost := _lost_chunks(array, values, len(stored.chunk_files))):
        raise DualiqError(f"{stored.path} is damaged: it lacks {lost:,} of its chunks.")
    return values


def _lost_chunks(array: Any, values: np.ndarray, files: int) -> int:
    """Zarr reads an absent chunk as the fill value, and writers omit chunks that hold only that.

    So absence shows damage only in measured numbers that take the fill value nowhere else.
    """
    rows, *rest = array.shards or array.chunks
    whole_rows = all(np.greater_equal(rest, values.shape[1:]))
    absent = math.ceil(len(values) / rows) - files
    if values.dtype.kind != "f" or not whole_rows or rows == 1 or absent <= 0 or not files:
        return 0
    filled = (values == (array.fill_value or 0)).reshape(len(values), -1).all(axis=1)
    starts = np.arange(0, len(values), rows)
    partly = np.logical_or.reduceat(filled, starts) & ~np.logical_and.reduceat(filled, starts)
    return 0 if partly.any() else absent
