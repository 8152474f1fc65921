"""What a bench is made of: a TOML file, built in or the user's."""

import itertools
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, model_validator

from dualiq.data.loading import label_files
from dualiq.data.validation import validate
from dualiq.errors import DualiqError, about, unknown

DEFINITIONS = Path(__file__).with_name("definitions")
MAX_VARIANTS = 4_096


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TaskSpec(_Strict):
    """Either `suite` and a built-in `env`, or the user's `data`."""

    name: str
    env: str | None = None
    env_options: dict[str, Any] = {}
    reset_options: dict[str, Any] = {}
    episodes: int | None = None
    max_steps: int | None = None
    random_return: float | None = None
    expert_return: float | None = None

    suite: str | None = None
    sizes: list[NonNegativeInt] | None = None  # transitions per level; 0 leaves a level out
    sigmas: list[NonNegativeFloat] | None = None  # for the levels after the expert's
    mixture: str | None = None
    scale: float = 1.0

    data: list[str] = []
    read: dict[str, Any] = {}
    rank_by: str | list[str] | None = None
    hidden_experts: NonNegativeInt | None = None  # episodes of the first data set
    merge_lower: bool = False  # whether all levels but the best become one unranked set
    minari_references: bool = False  # whether the reference returns are the first data set's

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.suite is None) == (not self.data):
            raise ValueError("give either suite or data")
        if self.hidden_experts is not None and (len(self.data) < 2 or self.rank_by):
            raise ValueError("hidden_experts needs the expert's data and then more, and no rank_by")
        references = (self.random_return, self.expert_return)
        if references != (None, None) and (None in references or len(set(references)) == 1):
            raise ValueError("give both random_return and expert_return, and let them differ")
        return self


class MethodSpec(_Strict):
    name: str
    method: str | None = None  # by default, the name
    steps: int | None = None
    settings: dict[str, Any] = {}
    sweep: dict[str, list[Any]] = {}
    find_levels: bool = False  # whether to sort a task's second level into several

    def variants(self) -> list["MethodSpec"]:
        """One for each combination of the swept values."""
        combinations = itertools.product(*self.sweep.values())
        found = []
        for values in itertools.islice(combinations, MAX_VARIANTS + 1):
            swept = dict(zip(self.sweep, values, strict=True))
            name = " ".join([self.name, *(f"{key}={value}" for key, value in swept.items())])
            changes = {"name": name, "method": self.method or self.name, "sweep": {}}
            found.append(self.model_copy(update=changes | {"settings": self.settings | swept}))
        if not 0 < len(found) <= MAX_VARIANTS:
            raise DualiqError(f"the sweep of {self.name} must give 1 to {MAX_VARIANTS} variants.")
        return found


class BenchSpec(_Strict):
    description: str = ""
    seeds: int | list[int] = 5
    steps: int | None = None
    reference_rewards: bool = False  # whether to write their distribution per level
    skip_unavailable: bool = False  # whether a task that cannot be set up is marked as not run
    tasks: list[TaskSpec]
    methods: list[MethodSpec]

    def with_tasks(self, names: Sequence[str]) -> "BenchSpec":
        """Only these tasks. A name may leave out the version, and any words after it."""
        chosen = []
        for name in names:
            matching = [task for task in self.tasks if name.lower() in _spellings(task.name)]
            if not matching:
                raise unknown("task", name, [task.name for task in self.tasks])
            chosen += [task for task in matching if task not in chosen]
        return self.model_copy(update={"tasks": chosen})

    def with_methods(self, names: Sequence[str]) -> "BenchSpec":
        """Only these: the file's own entries, the built-in variants, or methods by name."""
        known = _variants() | {method.name: method for method in self.methods}
        chosen = [known.get(name) or MethodSpec(name=name) for name in dict.fromkeys(names)]
        return self.model_copy(update={"methods": chosen})

    def with_settings(
        self, settings: Mapping[str, Any], sweep: Mapping[str, list[Any]], steps: int | None
    ) -> "BenchSpec":
        """With these for every method, in place of the file's."""
        methods = [
            method.model_copy(
                update={
                    "settings": {**method.settings, **settings},
                    "sweep": {k: v for k, v in method.sweep.items() if k not in settings}
                    | {**sweep},
                    "steps": next(
                        (n for n in (steps, method.steps, self.steps) if n is not None), None
                    ),
                }
            )
            for method in self.methods
        ]
        return self.model_copy(update={"methods": methods})


def built_in() -> list[str]:
    return sorted(path.stem for path in DEFINITIONS.glob("[!_]*.toml"))


def read_spec(suite: str | Path) -> BenchSpec:
    path = DEFINITIONS / f"{suite}.toml" if str(suite) in built_in() else Path(suite)
    if not path.is_file():
        raise unknown("suite or TOML file", str(suite), built_in())
    with about(suite):
        content = _read_toml(path)
        if isinstance(methods := content.get("methods"), list):
            content["methods"] = [
                _variants().get(entry, {"name": entry}) if isinstance(entry, str) else entry
                for entry in methods
            ]
        spec = validate(BenchSpec, content, "key")
    return spec.model_copy(update={"tasks": [_beside(task, path.parent) for task in spec.tasks]})


def _beside(task: TaskSpec, folder: Path) -> TaskSpec:
    """Paths start from the TOML file. A name that is no path from there may be a Minari id."""
    data = [str(folder / name) if (folder / name).exists() else name for name in task.data]
    read = dict(task.read)
    if "labels" in read:
        files = [
            name and str(folder / Path(str(name)).expanduser())
            for name in label_files(read["labels"])
        ]
        read["labels"] = files[0] if len(files) == 1 else files
    return task.model_copy(update={"data": data, "read": read})


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise DualiqError(f"it is not valid TOML in UTF-8: {error}") from error


def _variants() -> dict[str, MethodSpec]:
    entries = _read_toml(DEFINITIONS / "_variants.toml")
    return {name: MethodSpec(name=name, **entry) for name, entry in entries.items()}


def _spellings(name: str) -> set[str]:
    first = name.lower().partition(" ")[0]
    return {name.lower(), first, first.rpartition("-v")[0]}
