"""The actor's settings, and how the data decides its form."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat

from dualiq.data.coding import Coding, Timing
from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.motion import find_anchors, find_angles, without_idle_starts
from dualiq.data.spaces import Continuous, Discrete
from dualiq.errors import DualiqError, unknown
from dualiq.methods.contract import (
    AUTO,
    Dropout,
    Needs,
    Settings,
    Share,
    Size,
    Widths,
)
from dualiq.methods.parts.conduct import Conduct
from dualiq.networks.actors import plain_head
from dualiq.networks.shapes import Shapes
from dualiq.policy.forward import Activation
from dualiq.policy.heads import Head, heads

PLENTY = 200_000  # rows, from which nothing is memorised
DEEP_STEPS = 8_000, 24_000
MEMORISED_ROWS = 3_000
MAX_SPAN = 256  # steps of a history or a chunk

# The unregularised network of the papers, as a preset's values.
PLAIN_ACTOR: dict[str, Any] = {
    "actor_hidden": (256, 256),
    "activation": "relu",
    "dropout": 0.0,
    "actor_decay": 0.0,
    "final_phase": 0.0,
}
# Their way of acting too: one step at a time, from one observation.
ONE_STEP: dict[str, Any] = {"chunk": 1, "history": 1, "offsets": False, "head": "mean"}
# The defaults of an actor that plans chunks or keeps modes apart.
DEEP_ACTOR: dict[str, Any] = {
    "actor_hidden": (144,) * 6,
    "residual": True,
    "actor_rate": 2e-3,
}


def _known_head(name: str) -> str:
    if name != AUTO and name not in heads():
        raise unknown("head", name, heads())
    return name


if TYPE_CHECKING:
    Span = int
else:
    Span = Annotated[int, Field(ge=1, le=MAX_SPAN)] | Literal["auto"]


class CloningSettings(Settings):
    """For any actor network."""

    batch_size: Size = 256
    actor_hidden: Widths = (256, 256, 256)
    activation: Activation = "silu"
    dropout: Dropout = 0.1
    actor_rate: PositiveFloat = 2e-3
    actor_decay: NonNegativeFloat = 0.1
    cosine: bool = True
    final_phase: Share = 0.2
    final_weight: PositiveFloat = 0.02
    angles: bool = True
    trim_idle: bool = True

    def prepare(self, levels: Levels, needs: Needs) -> tuple[Levels, list[str]]:
        notes = []
        if self.angles and (angles := find_angles(levels.datasets)):
            levels = levels.scaled_by(replace(levels.standardiser, angles=tuple(angles.items())))
            notes.append(f"Angles that wrap: {', '.join(map(levels.layout.column_name, angles))}.")
        if self.trim_idle and not needs.environment:
            trimmed = [without_idle_starts(level, levels.standardiser) for level in levels]
            if idle := sum(map(len, levels)) - sum(map(len, trimmed)):
                levels = levels.holding(trimmed)
                notes.append(f"Left out {idle:,} idle steps at the starts of episodes.")
        return levels, notes

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        # Cross-entropy memorises noisy choices much more readily than squared error does.
        if isinstance(levels.action_space, Discrete):
            return self.decided(dropout=0.4), []
        return self.decided(dropout=0.0) if sum(map(len, levels)) >= PLENTY else self, []

    def new_head(self, shapes: Shapes) -> Head:
        return plain_head(shapes.discrete)


class ActorSettings(CloningSettings):
    """For an actor that learns by weighted cloning alone. It can take any form."""

    head: Annotated[str, AfterValidator(_known_head)] = AUTO
    chunk: Span = AUTO
    play: Span = AUTO
    history: Span = AUTO
    offsets: bool = True
    residual: bool = False
    input_noise: NonNegativeFloat = 0.0
    displaced: Share = 0.0
    flow_steps: Annotated[int, Field(ge=1, le=64)] = 5
    flow_noise: NonNegativeFloat = 0.7

    # Those of `ONE_STEP` that a method has to keep, and why.
    cannot_use: ClassVar[dict[str, str]] = {}

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        settings, fixed = self, self.cannot_use
        if discrete := isinstance(levels.action_space, Discrete):
            fixed = fixed | dict.fromkeys(("chunk", "head"), "the action is one choice")
        for name, reason in fixed.items():
            plain = "categorical" if discrete and name == "head" else ONE_STEP[name]
            if self.is_given(name) and getattr(self, name) not in (plain, ONE_STEP[name]):
                raise DualiqError(f"{name}={getattr(self, name)} cannot be used, as {reason}.")
            settings = settings.model_copy(update={name: plain})
        if settings.head == "categorical" and not discrete:
            raise DualiqError("head=categorical needs actions that are one choice.")
        anchors = settings.anchors(levels)
        settings = settings._measured(Conduct(levels.best_acting, levels, anchors))
        if settings.play > settings.chunk:
            raise DualiqError(f"play is {settings.play}, more than a chunk of {settings.chunk}.")
        return settings.suited_network(levels), settings._described(levels, anchors)

    def ignored(self) -> dict[str, Sequence[str]]:
        own = {each.name for each in fields(heads()[self.head])}
        names = {each.name for head in heads().values() for each in fields(head)}
        return {"head": sorted(names - own)}

    def learned(self, levels: Levels) -> list[Dataset]:
        """The levels whose whole behaviour the actor is to fit."""
        return levels.datasets

    def shaped(self, levels: Levels) -> Levels:
        # The extremes of other levels, such as a fall, would squeeze the detail out of a column.
        if len(learned := self.learned(levels)) < len(levels):
            states = [level.observations for level in learned]
            levels = levels.scaled_by(levels.standardiser.focused_on(states))
        anchors, standardised = self.anchors(levels), heads()[self.head].standardised
        if not (isinstance(space := levels.action_space, Continuous) and (anchors or standardised)):
            return levels
        acting = [level for level in learned if level.actions is not None]
        periods = dict(levels.standardiser.angles)
        coding = Coding.fit(acting, space, self.chunk, anchors, periods, standardised)
        return levels.coded_by(coding)

    def suited_steps(self, levels: Levels) -> int | None:
        return deep_steps(sum(map(len, levels))) if self.is_deep else None

    @property
    def timing(self) -> Timing:
        return Timing(self.history, self.chunk, self.play)

    @property
    def is_deep(self) -> bool:
        return self.chunk > 1 or heads()[self.head].samples

    def suited_network(self, levels: Levels) -> Self:
        if not self.is_deep:
            return self
        if heads()[self.head].samples:
            return self.decided(**DEEP_ACTOR, dropout=0.0, input_noise=0.005, displaced=0.3)
        # A deep regression soon knows a few smooth episodes by heart.
        dropout = min(0.3, MEMORISED_ROWS / sum(map(len, levels)))
        return self.decided(**DEEP_ACTOR, dropout=dropout, input_noise=dropout / 3)

    def new_head(self, shapes: Shapes) -> Head:
        head = heads()[self.head]
        own = [each.name for each in fields(head) if hasattr(self, each.name)]
        return head(**{name: getattr(self, name) for name in own})

    def anchors(self, levels: Levels) -> dict[int, int]:
        if not (self.offsets and isinstance(space := levels.action_space, Continuous)):
            return {}
        return find_anchors(levels.best_acting, space, dict(levels.standardiser.angles))

    def _measured(self, conduct: Conduct) -> Self:
        """Each measure takes a moment, so only those that are needed are made."""
        history = conduct.history if self.history == AUTO else self.history
        chunk, play = self.chunk, self.play
        if chunk == AUTO:
            # Where a history explains the actions, there is no hidden intention to hold on to.
            if play == AUTO:
                play = 1 if history > 1 and self.history == AUTO else conduct.play
            chunk = min(2 * play, MAX_SPAN) if play > 1 else 1
        elif play == AUTO:
            play = max(1, chunk // 2)
        head = self.head
        if head == AUTO:
            disagree = conduct.has_intentions if chunk > 1 else history == 1 and conduct.has_modes
            head = "flow" if disagree else "mean"
        return self.decided(history=history, chunk=chunk, play=play, head=head)

    def _described(self, levels: Levels, anchors: dict[int, int]) -> list[str]:
        seen = "one observation" if self.history == 1 else f"the last {self.history} observations"
        planned = "one action"
        if self.chunk > 1:
            planned = f"a chunk of {self.chunk} actions, of which it plays {self.play}"
        notes = [
            f"Actor: a {self.head} head, from {seen} to {planned}. The settings head, history, "
            "chunk and play override this."
        ]
        if anchors:
            sources = ", ".join(map(levels.layout.column_name, list(anchors.values())[:6]))
            notes.append(
                f"{len(anchors)} action columns are learned as offsets from the observation "
                f"({sources}{', ...' if len(anchors) > 6 else ''}); offsets=false changes that."
            )
        return notes


def deep_steps(rows: int) -> int:
    """An update per row: with many more, a deep actor fits the logs better and acts worse."""
    fewest, most = DEEP_STEPS
    return min(max(fewest, round(rows, -3)), most)
