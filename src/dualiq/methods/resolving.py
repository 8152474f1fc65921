"""From what a user gave to the settings that a run uses. Every decision passes through here."""

from collections.abc import Callable, Mapping
from typing import Any

from dualiq.data.levels import Levels
from dualiq.data.validation import validate
from dualiq.errors import DualiqError
from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.cloning import CloningSettings
from dualiq.methods.contract import Method, Settings

ACTOR_ONLY = ActorSettings.model_fields.keys() - CloningSettings.model_fields.keys()


def given_settings(method: Method, values: Mapping[str, Any]) -> Settings:
    for name in values.keys() & ACTOR_ONLY - method.settings.model_fields.keys():
        raise DualiqError(
            f"{method.name} cannot use {name}: that needs a method whose actor learns by weighted "
            "cloning alone, such as bc, ranked-dvl or f-dvl."
        )
    return validate(method.settings, values, "setting")


def resolve(
    method: Method, values: Mapping[str, Any], levels: Levels
) -> tuple[Settings, Levels, list[str]]:
    """The settings, the data as they have it read, and a note for each decision.

    Each class among the settings' bases takes its own turn, the most general first. So none calls
    `super()`, and a method's own class has the last word over any default.
    """
    settings, notes = given_settings(method, values), []
    chosen = set(filter(settings.is_given, values))
    for prepare in _turns(settings, "prepare"):
        levels, said = prepare(settings, levels, method.needs)
        notes += said
    for decide in _turns(settings, "decide"):
        settings, said = decide(settings, levels)
        notes += said
    for ignored in _turns(settings, "ignored"):
        for cause, names in ignored(settings).items():
            for name in sorted(chosen.intersection(names)):
                problem = f"{name} has no effect with {cause}={getattr(settings, cause)}"
                # The same command must go on working on other data.
                if cause in chosen:
                    raise DualiqError(f"{problem}; leave it out.")
                notes.append(f"The setting {problem}.")
    return settings, settings.shaped(levels), notes


def _turns(settings: Settings, name: str) -> list[Callable[..., Any]]:
    return [vars(base)[name] for base in reversed(type(settings).__mro__) if name in vars(base)]
