"""The progress bar."""

from collections.abc import Callable, Sequence
from typing import Self

from rich import progress as bars
from rich.console import Console

from dualiq.training.local import unfinished
from dualiq.training.member import Member, Observer, Progress


class Display(Observer):
    """One bar over all members' main updates, on a terminal. It passes other events on."""

    def __init__(
        self,
        members: Sequence[Member],
        quiet: bool,
        on_metrics: Callable[[Progress], None] | None = None,
        on_policy: Callable[[Member], None] | None = None,
    ) -> None:
        console = Console(stderr=True)
        self._bar = bars.Progress(
            "Training",
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            "time left",
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=quiet or not console.is_terminal,
        )
        self._done = dict.fromkeys(unfinished(members), 0)
        self._task = self._bar.add_task("", total=sum(m.recipe.steps for m in self._done))
        self._on_metrics, self._on_policy = on_metrics, on_policy

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def advanced(self, member: Member, step: int) -> None:
        self._bar.advance(self._task, step - self._done[member])
        self._done[member] = step

    def logged(self, member: Member, progress: Progress) -> None:
        if self._on_metrics:
            self._on_metrics(progress)

    def saved_policy(self, member: Member) -> None:
        if self._on_policy:
            self._on_policy(member)
