"""The policy file: safetensors, with a JSON description in its header."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous, Discrete, Layout
from dualiq.errors import DualiqError
from dualiq.files import require_format, write_atomically
from dualiq.policy.policy import Policy

POLICY_FORMAT = 1
POLICY_FILE = "policy.safetensors"


def seed_folder(run: Path, seed: int | str) -> Path:
    return run / f"seed-{seed}"


def save_policy(policy: Policy, path: Path) -> None:
    tensors = {"mean": policy.standardiser.mean, "gain": policy.standardiser.gain}
    for depth, (weight, bias) in enumerate(policy.layers):
        tensors |= {f"weight_{depth}": weight, f"bias_{depth}": bias}
    description = {
        "format": POLICY_FORMAT,
        "network": "mlp",
        "layers": len(policy.layers),
        "activation": policy.activation,
        "observations": list(policy.layout.shapes.items()),
        "actions": asdict(policy.action_space),
        "action_names": policy.action_names,
    }
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    write_atomically(path, save(contiguous, {"dualiq_policy": json.dumps(description)}))


def load_policy(path: str | PathLike[str], seed: int | None = None) -> Policy:
    """Load a policy file, or a run folder's policy: that of `seed`, or of the first to finish."""
    file = _policy_file(Path(path), seed)
    try:
        with safe_open(file, "numpy") as stored:
            description = json.loads(stored.metadata()["dualiq_policy"])
            require_format(description["format"], POLICY_FORMAT, file)
            tensor = stored.get_tensor
            actions = {key: tuple(values) for key, values in description["actions"].items()}
            return Policy(
                layout=Layout({key: tuple(shape) for key, shape in description["observations"]}),
                standardiser=Standardiser(tensor("mean"), tensor("gain")),
                layers=[
                    (tensor(f"weight_{depth}"), tensor(f"bias_{depth}"))
                    for depth in range(description["layers"])
                ],
                activation=description["activation"],
                action_space=Discrete(**actions) if "values" in actions else Continuous(**actions),
                action_names=tuple(description["action_names"]),
            )
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise DualiqError(f"{file} is damaged, or is not a dualiq policy ({error}).") from error


def _policy_file(path: Path, seed: int | None) -> Path:
    if not path.exists():
        raise DualiqError(f"{path}: no such run or policy file.")
    if path.is_file():
        return path
    pattern = seed_folder(Path(), "*" if seed is None else seed) / POLICY_FILE
    found = [*path.glob(POLICY_FILE), *path.glob(str(pattern))]
    if not found:
        which = "" if seed is None else f" for seed {seed}"
        raise DualiqError(f"{path} holds no finished policy{which}.")
    return min(found, key=lambda file: (len(file.parent.name), file.parent.name))
