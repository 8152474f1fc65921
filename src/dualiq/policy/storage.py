"""A model's file: safetensors, with a JSON description in its header."""

import json
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dualiq.errors import DualiqError, unknown
from dualiq.files import intact, read_json, require_format, write_atomically
from dualiq.policy.description import describe, rebuild
from dualiq.policy.migration import from_format_3
from dualiq.policy.models import KINDS, REWARDS, Model, Policy, Ratio, Representation, Reward

MODEL_FORMAT = 4
POLICY_FILE, RUN_FILE, CHOICE_FILE = "policy.safetensors", "run.json", "choice.json"
MODELS: dict[str, type[Model]] = {kind.__name__.lower(): kind for kind in KINDS.values()}
MODELS["policy"] = Policy
ZERO_RUN = 8  # weights start at random, so training leaves no such run of exact zeros
ModelT = TypeVar("ModelT", bound=Model)


def seed_folder(run: Path, seed: int | str) -> Path:
    return run / f"seed-{seed}"


def model_file(kind: str) -> str:
    return f"{kind}-reward.safetensors" if kind in REWARDS else f"{kind}.safetensors"


def load_policy(path: str | PathLike[str], seed: int | None = None) -> Policy:
    """Load a policy file, or a run folder's policy: that of `seed`, or the chosen one."""
    return _load(Policy, _find(Path(path), seed, POLICY_FILE, "policy"))


def as_policy(source: Policy | str | PathLike[str], seed: int | None = None) -> Policy:
    return source if isinstance(source, Policy) else load_policy(source, seed)


def load_reward(
    path: str | PathLike[str], kind: str = "reference", seed: int | None = None
) -> Reward:
    """Load a run's `reference` reward, or the one `recovered` from its critics."""
    if kind not in REWARDS:
        raise unknown("kind of reward", kind, REWARDS)
    return _load(REWARDS[kind], _find(Path(path), seed, model_file(kind), f"{kind} reward"))


def load_ratio(path: str | PathLike[str], seed: int | None = None) -> Ratio:
    """Load the visitation ratio that `gendice` learned."""
    return _load(Ratio, _find(Path(path), seed, model_file("ratio"), "visitation ratio"))


def load_representation(path: str | PathLike[str], seed: int | None = None) -> Representation:
    """Load what `vip` learned."""
    kind = "representation"
    return _load(Representation, _find(Path(path), seed, model_file(kind), kind))


def chosen_seed(run: Path) -> int | None:
    """None where the run made no choice, which leaves the lowest seed that finished."""
    with intact(path := run / CHOICE_FILE):
        return int(read_json(path)["seed"]) if path.exists() else None


def save_model(model: Model, path: Path) -> None:
    parts, tensors = describe(model)
    header = {
        "format": MODEL_FORMAT,
        "kind": type(model).__name__.lower(),
        "model": parts,
        "checksum": checksum(parts, tensors),
        "forms": _forms(tensors),
    }
    write_atomically(path, save(tensors, {"dualiq": json.dumps(header)}))


def mark(model: Model) -> str:
    return f"{checksum(*describe(model)):08x}"


def checksum(parts: object, tensors: Mapping[str, np.ndarray]) -> int:
    total = zlib.crc32(json.dumps(parts).encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].tobytes(), total)
    return total


def check_model(file: Path) -> None:
    """Refuse a model's file, of any kind, that is missing or damaged."""
    if not file.is_file():
        raise DualiqError(f"{file} is missing.")
    _read(file)


def _load(kind: type[ModelT], file: Path) -> ModelT:
    model = _read(file)
    if type(model) is not kind:
        found, name = type(model).__name__.lower(), kind.__name__.lower()
        raise DualiqError(f"{file} holds a {found}, not a {name}.")
    return model


def _read(file: Path) -> Model:
    try:
        with safe_open(file, "numpy") as stored:
            header = json.loads(stored.metadata()["dualiq"])
            require_format(header["format"], MODEL_FORMAT, file)
            tensors = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118
        kind = MODELS[header["kind"]]
        if header["format"] <= 3:
            _check_unsummed(tensors)
            return from_format_3(kind, header, tensors)
        forms = _forms(tensors)  # the first files of format 4 lack this
        if (
            checksum(header["model"], tensors) != header["checksum"]
            or header.get("forms", forms) != forms
        ):
            raise DualiqError(f"{file} is damaged: its checksum does not match.")
        return rebuild(header["model"], tensors)
    except DualiqError:
        raise
    except (
        SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ) as error:
        raise DualiqError(f"{file} is damaged, or is not a dualiq model ({error}).") from error


def _forms(tensors: Mapping[str, np.ndarray]) -> int:
    """A checksum of what the file's header says that the tensors' bytes mean."""
    forms = [(name, tensors[name].dtype.name, tensors[name].shape) for name in sorted(tensors)]
    return checksum(forms, {})


def _check_unsummed(tensors: Mapping[str, np.ndarray]) -> None:
    """Formats 1 to 3 have no checksum, but a broken copy leaves what training cannot."""
    for name, values in tensors.items():
        if values.dtype.kind != "f" or not np.isfinite(values).all():
            raise ValueError(f"{name} is not all finite numbers")
        if name.startswith("weight_"):
            if values.shape[1:] != tensors[name.replace("weight", "bias")].shape:
                raise ValueError(f"{name} does not fit its bias")
            run = np.ones(min(ZERO_RUN, values.size))
            if not np.convolve(values.ravel() != 0, run, "valid").all():
                raise ValueError(f"part of {name} is blank")


def _find(path: Path, seed: int | None, name: str, what: str) -> Path:
    if not path.exists():
        raise DualiqError(f"{path}: no such run or file.")
    if path.is_file():
        if seed is not None:
            raise DualiqError(f"{path} is one file; a seed goes with a run folder.")
        return path
    seed = chosen_seed(path) if seed is None else seed
    pattern = seed_folder(Path(), "*" if seed is None else seed) / name
    found = [*path.glob(name), *path.glob(str(pattern))]
    if not found:
        which = "" if seed is None else f" for seed {seed}"
        raise DualiqError(
            f"{path} holds no finished {what}{which}. Its method may give none; otherwise repeat "
            "the training command, which finishes a run and restores lost files."
        )
    return min(found, key=lambda file: (len(file.parent.name), file.parent.name))
