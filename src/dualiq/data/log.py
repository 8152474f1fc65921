"""What a reader found, and what the user says about it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from dualiq.data.spaces import ActionSpace
from dualiq.data.validation import split_commas

Names = Annotated[tuple[str, ...], BeforeValidator(split_commas)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(split_commas)]


@dataclass
class Log:
    """A source's arrays, unchecked. Each has a row per action unless it says otherwise."""

    observations: Any
    actions: Any = None
    next_observations: Any = None
    rewards: Any = None
    terminals: Any = None
    timeouts: Any = None
    dones: Any = None  # set on terminations and time-outs alike
    episode_ids: Any = None
    episode_names: Any = None  # one per episode id, if the source calls them otherwise
    final_observations: Any = None  # one per episode id, or one per true in `has_final`
    has_final: Any = None  # one per episode id
    action_space: ActionSpace | None = None
    action_names: tuple[str, ...] = ()
    action_columns: tuple[str, ...] = ()  # the source's name for each, which several may share
    labels: dict[str, Any] = field(default_factory=dict)  # one value per episode id
    extras: dict[str, Any] = field(default_factory=dict)  # columns that are not trained on
    notes: list[str] = field(default_factory=list)
    column_names: dict[str, tuple[str, ...]] = field(default_factory=dict)  # see `Layout.names`
    readings: Any = None  # see `Layout.readings`
    rate: float | None = None  # steps a second, where the source says
    options_used: tuple[str, ...] = ()  # those that name parts of the source, and were followed


class ReadOptions(BaseModel):
    """The keyword arguments of `load`; `--read KEY=VALUE` on the command line."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    keys: Names | None = None
    discrete: bool | None = None
    choices: Names | None = None  # action columns, by name, pattern or number
    action_low: Numbers | None = None
    action_high: Numbers | None = None
    ends: Literal["auto", "terminal", "timeout"] = "auto"
    time_limit: Annotated[PositiveInt, Field(lt=2**63)] | None = None
    labels: Any = None  # a file or a data frame, with a row per episode

    # A table's columns or a zarr store's arrays, by name or by a pattern such as `joint_*`.
    observations: Names | None = None
    next_observations: Names | None = None
    actions: Names | None = None
    reward: Names | None = None
    cost: Names | None = None
    time: Names | None = None
    time_of_day: bool | None = None  # by default, observed where the log spans days
    episode: Names | None = None
    step: Names | None = None
    terminal: Names | None = None
    timeout: Names | None = None
    done: Names | None = None
    start: Names | None = None
    decimal: Literal[".", ","] | None = None
