"""A model's file: safetensors, with a JSON description in its header."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dualiq.data.familiarity import Familiarity
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous, Discrete, Layout
from dualiq.errors import DualiqError, unknown
from dualiq.files import intact, read_json, require_format, write_atomically
from dualiq.policy.models import (
    REWARDS,
    Memory,
    Model,
    Policy,
    PolicyWithMemory,
    Ratio,
    Representation,
    Reward,
)
from dualiq.policy.search import Search

MODEL_FORMAT = 3
POLICY_FILE, RUN_FILE, CHOICE_FILE = "policy.safetensors", "run.json", "choice.json"
ModelT = TypeVar("ModelT", bound=Model)


def seed_folder(run: Path, seed: int | str) -> Path:
    return run / f"seed-{seed}"


def model_file(kind: str) -> str:
    return f"{kind}{'-reward' * (kind in REWARDS)}.safetensors"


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
    tensors = {"mean": model.standardiser.mean, "gain": model.standardiser.gain}
    for number, layers in enumerate(model.networks):
        for depth, (weight, bias) in enumerate(layers):
            tensors |= {f"weight_{number}_{depth}": weight, f"bias_{number}_{depth}": bias}
    if model.familiarity:
        tensors["centres"] = model.familiarity.centres
    description = {
        "format": MODEL_FORMAT,
        "kind": "policy" if isinstance(model, Policy) else type(model).__name__.lower(),
        "layers": list(map(len, model.networks)),
        "activation": model.activation,
        "observations": list(model.layout.shapes.items()),
        "actions": asdict(model.action_space),
        "action_names": model.action_names,
        "memory": model.memory and asdict(model.memory),
        "search": model.search and asdict(model.search),
        "radius": model.familiarity and model.familiarity.radius,
    }
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    write_atomically(path, save(contiguous, {"dualiq": json.dumps(description)}))


def _load(kind: type[ModelT], file: Path) -> ModelT:
    name = kind.__name__.lower()
    try:
        with safe_open(file, "numpy") as stored:
            description = json.loads(stored.metadata()["dualiq"])
            require_format(description["format"], MODEL_FORMAT, file)
            if description["kind"] != name:
                raise DualiqError(f"{file} holds a {description['kind']}, not a {name}.")
            tensor = stored.get_tensor
            actions = {key: tuple(values) for key, values in description["actions"].items()}
            memory, radius, search = map(description.get, ("memory", "radius", "search"))
            build: Any = PolicyWithMemory if memory else kind
            return build(
                layout=Layout({key: tuple(shape) for key, shape in description["observations"]}),
                standardiser=Standardiser(tensor("mean"), tensor("gain")),
                networks=[
                    [(tensor(f"weight_{n}_{d}"), tensor(f"bias_{n}_{d}")) for d in range(depth)]
                    for n, depth in enumerate(description["layers"])
                ],
                activation=description["activation"],
                action_space=Discrete(**actions) if "values" in actions else Continuous(**actions),
                action_names=tuple(description["action_names"]),
                memory=memory and Memory(**memory),
                familiarity=radius and Familiarity(tensor("centres"), radius),
                search=search and Search(**search),
            )
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise DualiqError(f"{file} is damaged, or is not a dualiq {name} ({error}).") from error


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
        raise DualiqError(f"{path} holds no finished {what}{which}; its method may give none.")
    return min(found, key=lambda file: (len(file.parent.name), file.parent.name))
