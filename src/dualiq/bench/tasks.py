"""A task's data and its trial."""

from collections.abc import Sequence
from concurrent.futures import Executor

from dualiq.bench.spec import TaskSpec
from dualiq.data.dataset import concatenate
from dualiq.data.levels import Levels
from dualiq.data.limits import require_memory
from dualiq.data.loading import load_each
from dualiq.data.ranking import rank_as_written
from dualiq.data.readers.minari import reference_returns
from dualiq.errors import about
from dualiq.sim.collection import collect_plan, plan_suite
from dualiq.sim.evaluation import Trial, checked_trial
from dualiq.sim.mixtures import Mixture, hide_experts
from dualiq.sim.suites import LevelSpec

COPIES = 2  # mixing episodes copies them


def require_room(tasks: Sequence[TaskSpec], seeds: int) -> None:
    """Refuse, before collecting it, a table whose data would not fit in memory together."""
    plans = [_plan(task) for task in tasks if task.suite]
    size = sum(plan.memory for plan in plans if isinstance(plan, Mixture))
    require_memory(
        COPIES * seeds * size, "this table, unless it is run a few tasks or seeds at a time,"
    )


def _plan(task: TaskSpec) -> list[LevelSpec] | Mixture:
    assert task.suite
    with about(task.name):
        return plan_suite(
            task.env or task.name, task.suite, task.sizes, task.sigmas, task.mixture, task.scale
        )


def prepare_task(
    task: TaskSpec, seed: int, simulators: Executor
) -> tuple[TaskSpec, Levels, Trial | None]:
    """The task comes back with any reference returns that its data supplies."""
    with about(task.name):
        env = task.env
        if task.suite:
            plan = _plan(task)
            env = (plan if isinstance(plan, Mixture) else plan[0]).task
            levels = Levels(collect_plan(plan, seed, simulators))
        else:
            levels = Levels(rank_as_written(load_each(task.data, task.read), task.rank_by))
        if task.hidden_experts is not None:
            experts, *others = levels
            levels = Levels(hide_experts(experts, others, task.hidden_experts))
        if task.merge_lower and len(levels) > 1:
            best, *others = levels
            levels = Levels([best, concatenate(others, "unranked")])
        if task.minari_references:
            low, high = reference_returns(task.data[0])
            task = task.model_copy(update={"random_return": low, "expert_return": high})
        if env is None:
            return task, levels, None
        trial = Trial(env, task.episodes, task.max_steps, task.env_options, task.reset_options)
        return task, levels, checked_trial(simulators, trial, levels.layout, levels.action_space)
