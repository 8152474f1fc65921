"""Writing files so that a crash or a full disk leaves the old content whole."""

import csv
import glob
import io
import json
import logging
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from dualiq.errors import DualiqError

PARTIAL = ".partial"
LOCK_FILE = ".lock"


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_twin(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # it names no file, or the hidden one
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` only once it is complete."""
    # A folder that exists may be a mount point or the working folder, which cannot be replaced.
    inside = path.exists()
    twin = path / "new" if inside else path
    earlier = _partial_twins(twin)
    if inside and (path.is_file() or set(path.absolute().iterdir()) - earlier):
        raise DualiqError(f"{path} already exists; choose a new folder.")
    # The lock dies with its process, which tells a killed writer's scratch from a live one's.
    for abandoned in earlier:
        with held(abandoned, path):
            shutil.rmtree(abandoned, ignore_errors=True)
    partial = _partial_twin(twin)
    scratch = partial / "content"
    scratch.mkdir(parents=True)
    try:
        with held(partial, path):
            yield scratch
            for source in list(scratch.iterdir()) if inside else [scratch]:
                source.replace(path / source.name if inside else path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def held(folder: Path, name: Path) -> Iterator[None]:
    """Keep other processes out of a folder, which the user knows by `name`."""
    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise DualiqError(f"{name} is in use by another process.") from error
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode())


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def inert(cell: Any) -> Any:  # a spreadsheet would run these as formulas
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in chain([header], rows))
    write_atomically(path, text.getvalue().encode(errors="backslashreplace"))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DualiqError(f"{path} is not valid JSON: {error}") from error


@contextmanager
def intact(path: object) -> Iterator[None]:
    """Turn what a missing or odd part of a stored file causes into a message."""
    try:
        yield
    except DualiqError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, SafetensorError) as error:
        raise DualiqError(f"{path} is damaged ({error!r}).") from error


def require_format(found: object, newest: int, path: Path) -> None:
    if not isinstance(found, int) or found > newest:
        raise DualiqError(
            f"{path} has format version {found}, and this dualiq reads up to {newest}; upgrade it."
        )


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("DUALIQ_CACHE") or user_cache_path("dualiq"))


@cache  # so that it is said once
def warn_of_cache(reason: str | None) -> None:
    logging.getLogger("dualiq").warning(
        "Going on without the cache in %s (%s). DUALIQ_CACHE can name another folder.",
        cache_folder(),
        reason,
    )


def _partial_twin(path: Path) -> Path:
    return path.absolute().with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")


def _partial_twins(path: Path) -> set[Path]:
    pattern = f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}{PARTIAL}"
    return {found for found in path.absolute().parent.glob(pattern) if found.is_dir()}
