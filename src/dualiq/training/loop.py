"""The one training loop."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from dualiq.errors import DualiqError
from dualiq.methods.contract import Metrics, Results
from dualiq.training.checkpoints import Checkpoint, Position, latest_checkpoint, save_checkpoint
from dualiq.training.folder import read_status
from dualiq.training.member import Member, Observer, Progress, Recipe
from dualiq.training.metrics import append_metrics, read_metrics, restart_metrics
from dualiq.training.outputs import write_failed, write_finished, write_snapshot
from dualiq.training.population import Population
from dualiq.training.program import advance
from dualiq.training.replay import Replay, replay_saved
from dualiq.training.weighting import weighted_pools

MIN_UPDATES_PER_CALL, MAX_UPDATES_PER_CALL = 10, 100
LOGGED_ROWS = 100  # per stage, at most
CHECKPOINT_SECONDS = 20.0
DIVERGED = 1e12  # scaled data gives no sound metric or weight near this


def train_population(members: Sequence[Member], observer: Observer, stop: threading.Event) -> None:
    """Train to the end, from the members' checkpoints. Once `stop` is set, save and return."""
    checkpoints = [latest_checkpoint(member.folder) for member in members]
    # Members that were interrupted at different points cannot share a program.
    for position in sorted({checkpoint.position for checkpoint in checkpoints}):
        together = [n for n, each in enumerate(checkpoints) if each.position == position]
        if not stop.is_set():
            _Training([members[n] for n in together], observer, stop).run(
                [checkpoints[n] for n in together]
            )


def fit(recipe: Recipe) -> Results:
    """A short training of which only the results are kept, for the models that judge data."""
    with TemporaryDirectory() as folder:
        training = _Training([Member(recipe, 0, Path(folder))], Observer(), threading.Event())
        training.run([latest_checkpoint(Path(folder))])
        if not training.alive:
            raise DualiqError(f"judging the data {read_status(Path(folder))['reason']}.")
    return training.results[0]


def updates_per_call(steps: int) -> int:
    """A divisor of `steps` where it has a fair one, so that one program covers the whole stage."""
    divisor = max(n for n in range(1, MAX_UPDATES_PER_CALL + 1) if steps % n == 0)
    return divisor if divisor >= min(steps, MIN_UPDATES_PER_CALL) else MAX_UPDATES_PER_CALL


def snapshot_steps(total: int, count: int) -> set[int]:
    """Evenly spaced ends of calls. A short stage may have fewer than `count`."""
    updates = updates_per_call(total)
    return {updates * (total // updates * k // (count + 1)) for k in range(1, count + 1)} - {0}


class _Training:
    def __init__(
        self, members: Sequence[Member], observer: Observer, stop: threading.Event
    ) -> None:
        self.members, self.observer, self.stop = members, observer, stop
        self.population = Population(members)
        self.stages = members[0].recipe.stages()
        self.results: list[dict[str, Any]] = [{} for _ in members]
        self.alive = list(range(len(members)))
        self.began = self.saved_at = time.monotonic()

    def run(self, checkpoints: Sequence[Checkpoint]) -> None:
        resumed = checkpoints[0].position
        self.began -= checkpoints[0].seconds
        order = {stage.name: index for index, stage in enumerate(self.stages)}
        for member in self.members:
            rows = read_metrics(member.folder)
            kept = [row for row in rows if (order[row["stage"]], row["step"]) <= resumed]
            restart_metrics(member.folder, kept)

        for index, stage in enumerate(self.stages):
            states = [
                member.initial_state(index, earlier)
                for member, earlier in zip(self.members, self.results, strict=True)
            ]
            if index < resumed.stage:
                outcomes = _restored(checkpoints, f"result/{stage.name}", map(stage.result, states))
            else:
                start = resumed.step if index == resumed.stage else 0
                states = _restored(checkpoints, "state", states) if start else states
                with ExitStack() as stack:
                    grows = stage.explore and closing(Replay(self.members[0], start))
                    replay = stack.enter_context(grows) if grows else None
                    if (trained := self._train_stage(index, states, start, replay)) is None:
                        return
                outcomes = [stage.result(state) for state in trained]
            for results, outcome in zip(self.results, outcomes, strict=True):
                results[stage.name] = outcome

        for n in self.alive:
            member = self.members[n]
            with replay_saved(member) if member.recipe.world else nullcontext(member) as whole:
                write_finished(whole, self.results[n], time.monotonic() - self.began)
            self.observer.saved_policy(member)

    def _train_stage(
        self, index: int, states: list[Any], start: int, replay: Replay | None
    ) -> list[Any] | None:
        """The final states, or None if training was stopped or every member failed."""
        stage, population, first = self.stages[index], self.population, self.members[0]
        total = stage.steps or first.recipe.steps
        updates = updates_per_call(total)
        log_every = updates * math.ceil(max(total / LOGGED_ROWS, MAX_UPDATES_PER_CALL) / updates)
        snapshots = snapshot_steps(total, first.snapshots if stage.steps is None else 0)
        state, earlier = population.stack(states), population.stack(self.results)
        traits, table, previous = population.traits, population.table, None
        if stage.log_weights and start < total:
            traits = traits._replace(pool=weighted_pools(population, index, earlier))

        def explore(rng: np.random.Generator) -> Any:
            assert stage.explore is not None
            return stage.explore(population.unstack(stage.result(state))[0], rng)

        for begin in range(start, total, updates):
            step = min(begin + updates, total)
            if replay:
                table, bounds = replay.grown(begin, step, explore)
                traits = traits._replace(bounds=bounds)
            state, metrics = advance(
                population.program(index, step - begin),
                state,
                earlier,
                traits,
                table,
                np.int32(begin),
                np.int32(total),
            )
            # Stay one call ahead of the device: it is never idle, and a stop is never far off.
            jax.block_until_ready(previous)
            previous = metrics
            if stage.steps is None:
                for n in self.alive:
                    self.observer.advanced(self.members[n], step)
            if step % log_every == 0 or step == total:
                self._log(
                    Position(index, step), total, metrics | (replay.metrics if replay else {})
                )
            stopping = self.stop.is_set()
            due = stopping or step == total or time.monotonic() > self.saved_at + CHECKPOINT_SECONDS
            if due or step in snapshots:
                states = population.unstack(state, like=states)
                self._save(Position(index, step), states, snapshot=step in snapshots)
            if stopping or not self.alive:
                return None
        return states

    def _log(self, position: Position, total: int, metrics: Metrics) -> None:
        name, rows = self.stages[position.stage].name, self.population.unstack(metrics)
        for n in list(self.alive):
            member, row = self.members[n], {key: float(value) for key, value in rows[n].items()}
            append_metrics(member.folder, name, position.step, row)
            self.observer.logged(
                member, Progress(member.folder, member.seed, name, position.step, total, row)
            )
            if wild := [key for key, value in row.items() if not abs(value) < DIVERGED]:
                self._fail(n, position, f"{wild[0]} is {row[wild[0]]:g}")

    def _save(self, position: Position, states: list[Any], snapshot: bool) -> None:
        stage = self.stages[position.stage]
        for n in list(self.alive):
            member, outcome = self.members[n], stage.result(states[n])
            if not all((np.abs(leaf) < DIVERGED).all() for leaf in jax.tree.leaves(outcome)):
                self._fail(n, position, "its weights are out of range")
                continue
            if snapshot:
                write_snapshot(member, self.results[n] | {stage.name: outcome}, position.step)
                self.observer.saved_policy(member)
            trees = {f"result/{name}": result for name, result in self.results[n].items()}
            seconds = time.monotonic() - self.began
            save_checkpoint(member.folder, position, seconds, trees | {"state": states[n]})
        self.saved_at = time.monotonic()

    def _fail(self, n: int, position: Position, symptom: str) -> None:
        self.alive.remove(n)
        name = self.stages[position.stage].name
        write_failed(self.members[n], f"diverged by update {position.step} of {name}: {symptom}")


def _restored(checkpoints: Sequence[Checkpoint], name: str, templates: Any) -> list[Any]:
    return [each.restore(name, like) for each, like in zip(checkpoints, templates, strict=True)]
