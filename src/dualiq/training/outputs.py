"""Writing what a member has learned."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dualiq.files import write_json
from dualiq.methods.contract import Results
from dualiq.networks.mlp import MLP
from dualiq.policy.models import REWARDS, Model, Policy, PolicyWithMemory
from dualiq.policy.storage import POLICY_FILE, reward_file, save_model
from dualiq.training.folder import STATUS_FILE
from dualiq.training.member import Member


def write_snapshot(member: Member, results: Results, step: int) -> None:
    if policy := member.recipe.method.policy:
        _write(member, Policy, policy(results), Path("snapshots", f"{step}.safetensors"))


def write_finished(member: Member, results: Results, seconds: float) -> None:
    method = member.recipe.method
    for kind, network in method.rewards(results).items():
        _write(member, REWARDS[kind], [network], Path(reward_file(kind)))
    if method.policy:
        _write(member, Policy, method.policy(results), Path(POLICY_FILE))
    # Last, because its presence says that everything else is there.
    write_json(member.folder / STATUS_FILE, {"state": "finished", "seconds": round(seconds, 2)})


def write_failed(member: Member, reason: str) -> None:
    write_json(member.folder / STATUS_FILE, {"state": "failed", "reason": reason})


def _write(member: Member, kind: type[Model], chain: Sequence[MLP], name: Path) -> None:
    levels, remembers = member.recipe.levels, kind is Policy and member.recipe.method.memory
    assert levels.action_space is not None
    model = (PolicyWithMemory if remembers else kind)(
        layout=levels.layout,
        standardiser=levels.standardiser,
        networks=[[(np.asarray(w), np.asarray(b)) for w, b in net.layers] for net in chain],
        activation=chain[0].activation,
        action_space=levels.action_space,
        action_names=levels.action_names,
        memory=remembers(member.recipe.settings) if remembers else None,
    )
    save_model(model, member.folder / name)
