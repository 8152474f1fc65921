"""The run folder: claiming one, and reading it back. Imports no JAX."""

import json
import platform
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from dualiq.errors import DualiqError
from dualiq.files import LOCK_FILE, PARTIAL, held, intact, read_json, require_format, write_json
from dualiq.policy.models import Policy
from dualiq.policy.storage import CHOICE_FILE, RUN_FILE, chosen_seed, load_policy, seed_folder
from dualiq.training.metrics import read_metrics

RUN_FORMAT = 1
STATUS_FILE = "status.json"
LIBRARIES = ("dualiq", "jax", "equinox", "optax", "numpy")


class Run:
    """A run folder. Where a method takes a `seed`, the default is the chosen one."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        if not (self.path / RUN_FILE).exists():
            raise DualiqError(f"{self.path} is not a run folder: it has no {RUN_FILE}.")
        self.description: dict[str, Any] = read_json(self.path / RUN_FILE)
        found = self.description.get("format") if isinstance(self.description, dict) else None
        require_format(found, RUN_FORMAT, self.path / RUN_FILE)
        with intact(self.path / RUN_FILE):
            self.method: str = self.description["method"]
            self.settings: dict[str, Any] = self.description["settings"]
            self.seeds: list[int] = [int(seed) for seed in self.description["seeds"]]

    @property
    def release(self) -> str:
        """That of the dualiq which trained it."""
        with intact(self.path / RUN_FILE):
            return self.description["versions"]["dualiq"]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {str(self.path)!r}: {self.method}, seeds {self.seeds}>"

    @property
    def choice(self) -> dict[str, Any] | None:
        """The chosen `seed`, the `reason`, and each seed's `errors`. None with a single seed."""
        path = self.path / CHOICE_FILE
        return read_json(path) if path.exists() else None

    def folder(self, seed: int | None = None) -> Path:
        if seed is None and (seed := chosen_seed(self.path)) is None:
            seed = min(self.seeds, key=lambda n: (self.status(n)["state"] != "finished", n))
        return seed_folder(self.path, seed)

    def status(self, seed: int | None = None) -> dict[str, Any]:
        """Its `state` is `finished`, `failed` (with a `reason`) or `unfinished`."""
        return read_status(self.folder(seed))

    def metrics(self, seed: int | None = None) -> list[dict[str, Any]]:
        return read_metrics(self.folder(seed))

    def evaluations(self, seed: int | None = None) -> list[dict[str, Any]]:
        """In order of `step`. Those of the final policy have `final` true."""
        files = self.folder(seed).glob("evaluations/*.json")
        with intact(f"an evaluation in {self.folder(seed)}"):
            return sorted(map(read_json, files), key=lambda evaluation: evaluation["step"])

    def policy(self, seed: int | None = None) -> Policy:
        return load_policy(self.path, seed)


def read_status(folder: Path) -> dict[str, Any]:
    path = folder / STATUS_FILE
    if not path.exists():
        return {"state": "unfinished"}
    match status := read_json(path):
        case {"state": "finished", "seconds": int() | float()}:
            return status
        case {"state": "failed", "reason": str()}:
            return status
    raise DualiqError(f"{path} is damaged: it does not say how training ended.")


@contextmanager
def locked(path: Path, marker: str) -> Iterator[None]:
    """Hold a folder for this process. It must be new, empty or have the file `marker`."""
    if path.is_file():
        raise DualiqError(f"{path} is a file; choose a folder.")
    ours = (LOCK_FILE, PARTIAL)
    foreign = path.exists() and any(not file.name.endswith(ours) for file in path.iterdir())
    if foreign and not (path / marker).exists():
        raise DualiqError(f"{path} already holds other files; choose a new folder.")
    path.mkdir(parents=True, exist_ok=True)
    with held(path, path):
        yield


def claim_run(
    path: Path, identity: Mapping[str, Any], details: Mapping[str, Any], given: Collection[str]
) -> Run:
    """Start a run in `path`, or continue the one there if it has the same identity.

    `given` names the settings that the user chose, and `steps` if they chose that.
    """
    claimed = (path / RUN_FILE).exists() and Run(path)
    # A claim with no training behind it holds nothing to lose.
    if not (claimed and any(path.glob("seed-*"))):
        versions = {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
        description = {"format": RUN_FORMAT, **identity, **details, "versions": versions}
        write_json(path / RUN_FILE, description)
    run, compared = Run(path), None
    if (release := run.release) != version("dualiq"):
        if any(run.status(seed)["state"] == "unfinished" for seed in run.seeds):
            raise DualiqError(
                f"{path} holds an unfinished run of dualiq {release}, and this is "
                f"{version('dualiq')}. Finish it with {release}, or choose a new folder."
            )
        compared = {*given, "seeds"}  # its defaults were that release's
    with intact(path / RUN_FILE):
        changes = _changes(run.description, json.loads(json.dumps(identity)), compared)
    if changes:
        raise DualiqError(f"{path} holds another run: {'; '.join(changes)}. Choose a new folder.")
    return run


def _changes(
    old: Mapping[str, Any], new: Mapping[str, Any], compared: Collection[str] | None
) -> list[str]:
    if old["method"] != new["method"]:
        return [f"method is {old['method']} there and {new['method']} here"]
    was, now = ({"steps": r["steps"], "seeds": r["seeds"], **r["settings"]} for r in (old, new))
    levels = [n for n in old["data"] | new["data"] if old["data"].get(n) != new["data"].get(n)]
    return [f"the data of {level} differs" for level in levels] + [
        f"{key} is {was.get(key, 'absent')} there and {value} here"
        for key, value in now.items()
        if was.get(key) != value and (compared is None or (key in compared and key in was))
    ]
