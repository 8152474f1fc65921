"""Making environments, and checking that data fits them."""

import logging
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dualiq.data.spaces import ActionSpace, Continuous, Discrete, Layout, Mixed, column_values
from dualiq.errors import DualiqError
from dualiq.sim.suites import is_pusht

if TYPE_CHECKING:  # imported where it is used, because training needs no simulator
    import gymnasium

# Packages that register environments when imported.
ROBOTICS_PACKAGE = "gymnasium_robotics"
EXTRAS = ("panda_gym", ROBOTICS_PACKAGE)
PUSHT_PACKAGE = "gym_pusht"
Environment: TypeAlias = "str | gymnasium.envs.registration.EnvSpec"


def portable(env: str) -> Environment:
    """An environment that the user registered here, in a form that another process can make."""
    import gymnasium

    spec = gymnasium.registry.get(env)
    if spec and isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = gymnasium.envs.registration.load_env_creator(spec.entry_point)
        return replace(spec, entry_point=creator)
    return spec or env


def make_environment(
    env: Environment, max_steps: int | None = None, /, **options: Any
) -> "gymnasium.Env":
    import gymnasium
    import mujoco

    # Left alone, MuJoCo writes its warnings to a file in the working folder.
    mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
    for package in (PUSHT_PACKAGE,) if is_pusht(name_of(env)) else EXTRAS:
        if isinstance(env, str) and env not in gymnasium.registry:
            with suppress(ImportError):
                import_module(package)
    try:
        # A spec, or an id such as `package:Task-v0`, names a package that is yet to be imported.
        if ROBOTICS_PACKAGE in sys.modules or ROBOTICS_PACKAGE in repr(env):
            from dualiq.sim.robotics import mend_joint_types

            mend_joint_types()
        made = gymnasium.make(env, max_episode_steps=max_steps, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise DualiqError(
            f"cannot make the environment {name_of(env)!r}: {error} (Panda tasks need dualiq's "
            "extra 'panda'; Adroit, Fetch, kitchen and maze tasks need 'robotics'; "
            "Push-T needs 'pusht'.)"
        ) from error
    except Exception as error:  # a wrong option or a missing asset; a simulator can raise anything
        raise DualiqError(f"cannot make the environment {name_of(env)!r}: {error!r}") from error
    if is_pusht(name_of(env)):
        from dualiq.sim.pusht import quickened

        return quickened(made)
    return made


def name_of(env: Environment) -> str:
    return env if isinstance(env, str) else env.id


def action_space_of(env: Any) -> ActionSpace:
    from gymnasium import spaces

    space = env.action_space
    if isinstance(space, spaces.Discrete):
        return Discrete(tuple(range(space.start, space.start + space.n)))
    if isinstance(space, spaces.Box) and space.is_bounded():
        return Continuous(tuple(space.low.ravel().tolist()), tuple(space.high.ravel().tolist()))
    if isinstance(space, spaces.MultiBinary):
        return Mixed.of_counts(np.full(space.shape, 2))
    if isinstance(space, spaces.MultiDiscrete):
        return Mixed.of_counts(space.nvec, space.start)
    raise DualiqError(f"actions must be choices, switches or a bounded box, not {space}.")


def for_environment(action: Any, env: "gymnasium.Env") -> Any:
    """An action in the shape and type that the environment declares."""
    space = env.action_space
    shaped = np.reshape(action, space.shape or ())
    if shaped.dtype.kind == "f" and np.dtype(space.dtype).kind != "f":
        shaped = np.rint(shaped)
    return np.asarray(shaped, space.dtype)[()]


def for_policy(observation: Any, env: "gymnasium.Env", layout: Layout) -> Any:
    """A policy trained on flat rows gets a dict or tuple as `FlattenObservation` lays it out."""
    if isinstance(observation, tuple) and layout.has_keys:
        return dict(enumerate(observation))
    if isinstance(observation, Mapping | tuple) and not layout.has_keys:
        from gymnasium.spaces import flatten

        return flatten(env.observation_space, observation)
    return observation


def check_fit(
    env: Environment,
    layout: Layout,
    actions: ActionSpace,
    max_steps: int | None,
    options: Mapping[str, Any],
) -> None:
    """Refuse an environment that a policy of this shape cannot act in."""
    with make_environment(env, max_steps, **options) as made:
        problem = _action_problem(made, actions)
        try:
            layout.flatten(for_policy(made.reset(seed=0)[0], made, layout))
        except DualiqError as error:
            problem = str(error)
        if made.spec is None or made.spec.max_episode_steps is None:
            problem = problem or "it has no time limit; give max_steps."
    if problem:
        raise DualiqError(f"{name_of(env)} does not fit: {problem}")


def _action_problem(env: "gymnasium.Env", actions: ActionSpace) -> str | None:
    from gymnasium import spaces

    space, ours = env.action_space, column_values(actions)
    if isinstance(space, spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete):
        allowed = column_values(action_space_of(env))
        fits = len(ours) == len(allowed) and all(
            values and {*values} <= {*theirs} for values, theirs in zip(ours, allowed, strict=True)
        )
    else:
        fits = isinstance(actions, Continuous) and np.size(getattr(space, "low", ())) == len(ours)
    if fits:
        return None
    if isinstance(actions, Discrete):
        return f"it takes actions in {space}, not the choices {actions.values}."
    if isinstance(actions, Mixed):
        columns = ", ".join("/".join(f"{v:g}" for v in values) or "a number" for values in ours)
        return f"it takes actions in {space}, not the columns {columns}."
    return f"it takes actions in {space}, not {actions.width} continuous values."
