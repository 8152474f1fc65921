"""What a method is. It knows nothing of files, seeds, devices or logging."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from dualiq.data.coding import Timing
from dualiq.data.levels import Levels
from dualiq.data.spaces import Discrete
from dualiq.data.validation import split_commas
from dualiq.errors import DualiqError
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes
from dualiq.policy.controller import Controller
from dualiq.policy.forward import Network

Metrics = dict[str, Array]
Results = Mapping[str, Any]  # what each finished stage left, by the stage's name
Source = Literal["equal", "halves", "weighted", "weighted-equal", "pooled", "best", "rest"]

Size = Annotated[int, Field(ge=1, le=65_536)]
Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=8_192)], ...],
    BeforeValidator(split_commas),
    Field(min_length=1, max_length=32),
]
Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
Dropout = Annotated[float, Field(ge=0, le=0.9)]

# A number that the data decides, unless the user does. No stage sees it before it is resolved.
AUTO: Any = "auto"
if TYPE_CHECKING:
    AutoFloat = float
    AutoNonNegative = float
    AutoPositive = float
else:
    AutoFloat = float | Literal["auto"]
    AutoNonNegative = NonNegativeFloat | Literal["auto"]
    AutoPositive = PositiveFloat | Literal["auto"]


class Settings(BaseModel):
    """A method's settings. A float may arrive traced, so branch on one only through `is_off`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Values of a `preset` field, and the defaults that each replaces.
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls.presets.get(str(values.get("preset")), {}) | values

    # `resolving.resolve` calls the next three on every base class that defines them.

    def prepare(self, levels: Levels, needs: "Needs") -> tuple[Levels, list[str]]:
        """The data as it is to be measured and trained on, and a note per change."""
        return levels, []

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        """These settings with what the data decides, and a note per decision."""
        return self, []

    def ignored(self) -> Mapping[str, Sequence[str]]:
        """For a setting, the others that its value leaves without effect."""
        return {}

    def shaped(self, levels: Levels) -> Levels:
        """The data, with the scaling and the coding in which it is learned."""
        return levels

    def suited_steps(self, levels: Levels) -> int | None:
        """The main stage's default length, where it depends on the data."""
        return None

    @property
    def timing(self) -> Timing:
        return Timing()

    def is_given(self, name: str) -> bool:
        """Whether the user, or a preset of theirs, chose this setting."""
        return name in self.model_fields_set and getattr(self, name) != AUTO

    def decided(self, **values: Any) -> Self:
        """With these values, for those of the settings that are not given."""
        free = {name: value for name, value in values.items() if not self.is_given(name)}
        given: set[str] = {name for name in self.model_fields_set if self.is_given(name)}
        return self.model_construct(given, **(dict(self) | free))


@dataclass(frozen=True)
class Draw:
    """The rows that a stage wants for each update.

    `equal` takes `size // levels` from each level, best first, and `halves` takes half from the
    best level, then half from the rest. `weighted` follows the stage's `log_weights`, and
    `weighted-equal` does so within each level. The others sample uniformly from all the data, the
    best level, or all but the best. With a `window`, each draw is that many consecutive steps, on
    a second axis. With `initial`, each is an episode's first step. With `goals`, each comes with
    a later observation of its episode. `recent` keeps to that many of the newest rows, and
    `levels` keeps an equal draw to those levels.
    """

    size: int
    source: Source = "equal"
    window: int | None = None
    initial: bool = False
    goals: bool = False
    recent: int | None = None
    levels: tuple[int, ...] | None = None


class Decision(NamedTuple):
    """From each row on: what the actor sees and plans, and the transition that playing it makes."""

    observations: Array  # the history, newest first
    plan: Array  # the chunk, coded, step after step. An episode's last action repeats.
    actions: Array  # the part of the plan that is played
    rewards: Array  # for each step of that
    inside: Array  # for each step of the plan, whether the episode lasted until it
    next_observations: Array  # the history after it
    terminals: Array
    has_backup: Array
    ends: Array  # whether the episode is then over

    @property
    def played(self) -> Array:
        return self.inside[:, : self.rewards.shape[1]]

    def total(self, rewards: Array | float, discount: float) -> Array:
        """The discounted sum of a reward for each step, or of one for all of a row's steps."""
        each = jnp.reshape(rewards, (len(self.played), -1)) if jnp.ndim(rewards) else rewards
        return (each * self.played * discount ** jnp.arange(self.played.shape[1])).sum(-1)

    def discount(self, per_step: float) -> Array:
        return per_step ** self.played.sum(-1)


class Batch(NamedTuple):
    """Scaled transitions. Discrete actions are one-hot; missing actions and rewards are 0."""

    observations: Array
    actions: Array
    next_observations: Array
    rewards: Array
    terminals: Array
    has_backup: Array  # false where a Bellman term has neither a next observation nor a terminal
    levels: Array  # 0 is the best
    ranks: Array  # evenly spaced from 1 for the best level to 0 for the worst
    in_episode: Array  # false where a window runs past its episode's end
    times: Any = None  # steps since the episode's start
    returns_to_go: Any = None  # the rewards from this step to the episode's end
    episode_returns: Any = None
    goals: Any = None
    proposed: Any = None  # the given policy's actions, if there is one
    next_proposed: Any = None
    ends: Any = None  # whether the row is its episode's last
    extras: Any = None  # the data's extra columns, by name
    longer: Decision | None = None  # where a decision is more than the row's own step

    @property
    def decision(self) -> Decision:
        if self.longer is not None:
            return self.longer
        return Decision(
            observations=self.observations,
            plan=self.actions,
            actions=self.actions,
            inside=jnp.ones((len(self.rewards), 1), bool),
            rewards=self.rewards[:, None],
            next_observations=self.next_observations,
            terminals=self.terminals,
            has_backup=self.has_backup,
            ends=self.ends,
        )


class Step(NamedTuple):
    """What an update knows besides its batch."""

    key: PRNGKeyArray
    progress: Array  # from 0 towards 1 over the stage
    action_mask: Array  # false on action columns that are only padding
    earlier: Results

    def stream(self, purpose: str) -> PRNGKeyArray:
        """A key of its own for each use of randomness in an update."""
        return jax.random.fold_in(self.key, zlib.crc32(purpose.encode()))


@dataclass(frozen=True)
class Stage:
    """One training phase. `init` runs in NumPy; `update` is compiled once."""

    name: str
    draw: Any  # a `Draw`, or a dict or tuple of them; the batch has the same structure
    init: Callable[[np.random.Generator, Results], Any]
    update: Callable[[Any, Any, Step], tuple[Any, Metrics]]
    result: Callable[[Any], Any]  # the part of the state that outlives the stage
    steps: int | None = None  # None marks the main stage, whose length the user sets
    log_weights: Callable[[Batch, Results], Array] | None = None  # per row, for `weighted` draws
    # Makes the data grow. From the stage's result so far: how to act, in NumPy and scaled units.
    explore: Callable[[Any, np.random.Generator], Callable[[np.ndarray], Any]] | None = None


@dataclass(frozen=True)
class Needs:
    """The data that a method requires."""

    levels: int = 1
    rewards: bool = False
    actions: bool = True
    expert_actions: bool = True  # false if the best level needs only observations
    accepts_discrete: bool = True
    accepts_continuous: bool = True
    goals: bool = False  # observations with the keys `achieved_goal` and `desired_goal`
    environment: bool = False  # its episodes become one more level
    policy: Literal["refused", "optional", "required"] = "refused"  # a given one

    def check_count(self, method: str, count: int) -> None:
        if count < self.levels:
            wanted = f"at least {self.levels} levels of data, best first" * (self.levels > 1)
            raise DualiqError(f"{method} needs {wanted or 'data'}, and got {count or 'none'}.")

    def check(self, method: str, levels: Levels) -> None:
        self.check_count(method, len(levels))
        if self.policy == ("refused" if levels.guide else "required"):
            raise DualiqError(f"{method} {'takes no' if levels.guide else 'needs a'} given policy.")
        if self.goals and not levels.layout.goal_columns:
            raise DualiqError(
                f"{method} needs observations with the keys achieved_goal and desired_goal, of one "
                "shape, as Gymnasium's goal environments give them."
            )
        for number, dataset in enumerate(levels):
            acts = self.actions and (number > 0 or self.expert_actions)
            for field, needed in (("actions", acts), ("rewards", self.rewards)):
                if needed and getattr(dataset, field) is None:
                    raise DualiqError(f"{method} needs {field}, and {dataset.name} has none.")
        discrete = isinstance(levels.action_space, Discrete)
        if not (self.accepts_discrete if discrete else self.accepts_continuous):
            kind = "discrete" if discrete else "continuous"
            raise DualiqError(f"{method} does not support {kind} actions.")


class Form(NamedTuple):
    """A method's place in the Dual RL framework."""

    dual: Literal["Q", "V", "Q and V"]
    gradient: Literal["semi", "full", "mixed", "either"]
    objective: str


def _nothing(_: Results) -> dict[str, MLP]:
    return {}


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    settings: type[Settings]
    needs: Needs
    stages: Callable[[Any, Shapes], list[Stage]]
    # A chain of networks, each reading the observation and the one before; None for no policy.
    policy: Callable[[Results], Sequence[MLP]] | None
    outputs: Callable[[Results], Mapping[str, MLP]] = _nothing  # by kind; see `policy.models.KINDS`
    steps: int = 16_000  # the default length of the main stage
    # From the settings and the chain, for a policy that does not simply play its last network.
    controller: Callable[[Any, Sequence[Network]], Controller] | None = None
    # From the settings and the results: a Q network, and among how many sampled plans it chooses.
    critic: Callable[[Any, Results], tuple[MLP, int] | None] = lambda *_: None
    form: Form | None = None

    def description(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "summary": self.summary,
            "needs": asdict(self.needs),
            "form": self.form and self.form._asdict(),
            "steps": self.steps,
            "settings": self.settings().model_dump(mode="json"),
        }
