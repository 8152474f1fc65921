"""Whether ending an episode is to be sought or avoided."""

from collections.abc import Sequence
from typing import Literal, Self

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.methods.contract import Settings


class TerminationSettings(Settings):
    termination: Literal["auto", "success", "failure"] = "auto"

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        """Ranks say nothing of whether to seek or avoid termination, so ask the expert.

        It is success if most expert episodes terminate, and sooner than the other levels'. An
        expert who merely falls later than the others does not pass.
        """
        if self.termination != "auto":
            return self, []
        best, *rest = levels
        ours, theirs = best.terminals.sum(), sum(level.terminals.sum() for level in rest)
        sooner = ours / len(best) > theirs / sum(map(len, rest))
        if not ours and _only_the_better_terminate(rest):
            note = (
                "Termination is read as success: it ends most episodes of a middle level, and few "
                "of the worst. The setting termination overrides this."
            )
            return self.model_copy(update={"termination": "success"}), [note]
        meaning = "success" if ours > best.episodes / 2 and sooner else "failure"
        note = (
            f"Termination is read as {meaning}: it ends {ours:,} of the best level's "
            f"{best.episodes:,} episodes, {'more' if sooner else 'no more'} often per step than in "
            "the other levels. The setting termination overrides this."
        )
        return self.model_copy(update={"termination": meaning}), [note] if ours + theirs else []


def _only_the_better_terminate(levels: Sequence[Dataset]) -> bool:
    """As where unflagged demonstrations are followed by a policy's successes and its failures."""
    *better, worst = (level.terminals.sum() / level.episodes for level in levels)
    return max(better, default=0) > 0.9 and worst < 0.1
