"""Writing files so that a crash or a full disk leaves the old content whole."""

import csv
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from dualiq.errors import DualiqError

PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_twin(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` only once it is complete."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise DualiqError(f"{path} already exists; choose a new folder.")
    # A folder that exists may be a mount point or the working folder, which cannot be replaced.
    inside = path.exists()
    partial = _partial_twin(path / "new" if inside else path)
    partial.mkdir(parents=True)
    try:
        yield partial
        for source in list(partial.iterdir()) if inside else [partial]:
            source.replace(path / source.name if inside else path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode())


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def inert(cell: Any) -> Any:  # a spreadsheet would run these as formulas
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in chain([header], rows))
    write_atomically(path, text.getvalue().encode())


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


def _partial_twin(path: Path) -> Path:
    return path.absolute().with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
