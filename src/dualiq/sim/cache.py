"""Collected data, kept between runs. A cache that is damaged or unwritable costs only time."""

import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from dualiq.data.dataset import Dataset
from dualiq.errors import DualiqError
from dualiq.files import cache_folder, warn_of_cache, write_atomically

Read = Callable[[Path], Dataset]


def fetch(name: str, read: Read) -> Dataset | None:
    """None where the entry is absent or damaged."""
    entry = _place(name)
    try:
        # Entries of earlier releases have no checksum.
        if (noted := _place(f"{name}.crc")).exists() and noted.read_bytes() != _checksum(entry):
            return None
        return read(entry) if entry.exists() else None
    except (DualiqError, OSError):
        return None


def keep(name: str, write: Callable[[Path], None], read: Read) -> Dataset:
    """Write an entry and read it back, so that the first run sees just what later ones will."""
    entry = _place(name)
    try:
        shutil.rmtree(entry, ignore_errors=True)
        entry.unlink(missing_ok=True)
        write(entry)
        write_atomically(_place(f"{name}.crc"), _checksum(entry))
    except OSError as error:
        warn_of_cache(error.strerror)
        with TemporaryDirectory() as scratch:
            write(Path(scratch, name))
            return read(Path(scratch, name))
    return read(entry)


@contextmanager
def sole_writer(name: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_place(f"{name}.lock")))
        except OSError as error:
            warn_of_cache(error.strerror)
        yield


def _place(name: str) -> Path:
    return cache_folder() / "data" / name


def _checksum(entry: Path) -> bytes:
    total = 0
    for file in filter(Path.is_file, [entry, *sorted(entry.rglob("*"))]):
        total = zlib.crc32(file.read_bytes(), total)
    return b"%08x" % total
