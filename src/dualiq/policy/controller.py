"""The part of a policy that decides, for any array library."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from dualiq.data.spaces import ActionSpace


class Percept(NamedTuple):
    """What a batch of episodes shows at one step. Each has a row per episode."""

    raw: Any  # the flat observation, in the user's units
    features: Any  # the same, as the networks read it
    reward: Any = None  # that of the last action, for a controller that `reads_reward`


@dataclass(frozen=True, eq=False)
class Controller:
    @property
    def reads_reward(self) -> float | None:
        """The reward to assume where none is given, or None if rewards play no part."""
        return None

    @property
    def reads_past(self) -> bool:
        """Whether a plan depends on earlier steps."""
        return False

    def state_shape(self, features: int, space: ActionSpace) -> tuple[int, ...] | None:
        """That of one episode's memory, which starts as zeros. None if there is none."""
        return None

    def step(self, percept: Percept, state: Any, space: ActionSpace) -> tuple[Any, Any]:
        """The actions in the user's units, and the next state."""
        raise NotImplementedError

    def plan(self, percept: Percept, state: Any, space: ActionSpace) -> Any:
        """The actions that it would now decide on, with time on the second axis."""
        return self.step(percept, state, space)[0][:, None]
