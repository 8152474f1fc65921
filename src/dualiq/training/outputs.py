"""Writing what a member has learned."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.data.levels import Levels
from dualiq.data.spaces import Continuous
from dualiq.files import write_json
from dualiq.methods.contract import Results
from dualiq.networks.mlp import MLP
from dualiq.policy.models import KINDS, Policy, PolicyWithMemory
from dualiq.policy.storage import POLICY_FILE, ModelT, model_file, save_model
from dualiq.training.folder import STATUS_FILE
from dualiq.training.member import Member


def write_snapshot(member: Member, results: Results, step: int) -> None:
    if policy := member.recipe.method.policy:
        _write_policy(member, policy(results), Path("snapshots", f"{step}.safetensors"))


def write_finished(member: Member, results: Results, seconds: float) -> None:
    method = member.recipe.method
    for kind, network in method.rewards(results).items():
        save_model(
            as_model(KINDS[kind], [network], member.recipe.levels),
            member.folder / model_file(kind),
        )
    if method.policy:
        _write_policy(member, method.policy(results), Path(POLICY_FILE))
    # Last, because its presence says that everything else is there.
    write_json(member.folder / STATUS_FILE, {"state": "finished", "seconds": round(seconds, 2)})


def write_failed(member: Member, reason: str) -> None:
    write_json(member.folder / STATUS_FILE, {"state": "failed", "reason": reason})


def as_model(kind: type[ModelT], chain: Sequence[MLP], levels: Levels, **more: Any) -> ModelT:
    return kind(
        layout=levels.layout,
        standardiser=levels.standardiser,
        networks=[[(np.asarray(w), np.asarray(b)) for w, b in net.layers] for net in chain],
        activation=chain[0].activation,
        action_space=levels.action_space or Continuous((), ()),
        action_names=levels.action_names,
        **more,
    )


def _write_policy(member: Member, chain: Sequence[MLP], name: Path) -> None:
    recipe, remembers = member.recipe, member.recipe.method.memory
    policy = as_model(
        PolicyWithMemory if remembers else Policy,
        chain,
        recipe.levels,
        memory=remembers(recipe.settings) if remembers else None,
        search=recipe.method.search and recipe.method.search(recipe.settings),
        familiarity=recipe.levels.familiarity,
    )
    save_model(policy, member.folder / name)
