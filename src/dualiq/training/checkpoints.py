"""A member's state on disk. The last two are kept, each with a checksum."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dualiq.errors import DualiqError
from dualiq.files import require_format, write_atomically

CHECKPOINT_FORMAT = 1
KEPT = 2


class Position(NamedTuple):
    stage: int = 0
    step: int = 0


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    seconds: float  # of training so far
    tensors: dict[str, np.ndarray]

    def restore(self, name: str, template: Any) -> Any:
        """The tree saved under `name`, in the structure of `template`."""
        try:
            return jax.tree.map_with_path(lambda path, _: self.tensors[_key(name, path)], template)
        except KeyError as error:
            raise DualiqError(f"the checkpoint lacks {error}: the method has changed.") from error


def save_checkpoint(
    folder: Path, position: Position, seconds: float, trees: Mapping[str, Any]
) -> None:
    tensors = {
        _key(name, path): np.asarray(leaf, order="C")
        for name, tree in trees.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
    header = {
        "format": CHECKPOINT_FORMAT,
        "position": position,
        "seconds": seconds,
        "checksum": _checksum(position, tensors),
    }
    path = folder / "checkpoints" / f"{position.stage:02}-{position.step:010}.safetensors"
    write_atomically(path, save(tensors, {"dualiq_checkpoint": json.dumps(header)}))
    # Any later file is a damaged one that training had to go back from.
    kept = [file for file in _files(folder) if file <= path][:KEPT]
    for file in set(_files(folder)) - set(kept):
        file.unlink()


def latest_checkpoint(folder: Path) -> Checkpoint:
    """The newest checkpoint that is whole, or an empty one at the start of training."""
    for file in _files(folder):
        try:
            with safe_open(file, "numpy") as stored:
                header = json.loads(stored.metadata()["dualiq_checkpoint"])
                require_format(header["format"], CHECKPOINT_FORMAT, file)
                tensors = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118
            position = Position(*header["position"])
            if _checksum(position, tensors) == header["checksum"]:
                return Checkpoint(position, header["seconds"], tensors)
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError):
            continue
    return Checkpoint(Position(), 0.0, {})


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoints/*.safetensors"), reverse=True)


def _key(name: str, path: Any) -> str:
    return f"{name}/{jax.tree_util.keystr(path, simple=True, separator='/')}"


def _checksum(position: Position, tensors: Mapping[str, np.ndarray]) -> int:
    checksum = zlib.crc32(repr(tuple(position)).encode())
    for key in sorted(tensors):
        checksum = zlib.crc32(key.encode() + tensors[key].tobytes(), checksum)
    return checksum
