"""Writing what a member has learned."""

from pathlib import Path

import numpy as np

from dualiq.files import write_json
from dualiq.methods.contract import Results
from dualiq.policy.policy import Policy
from dualiq.policy.storage import POLICY_FILE, save_policy
from dualiq.training.folder import STATUS_FILE
from dualiq.training.member import Member


def write_snapshot(member: Member, results: Results, step: int) -> None:
    _write_policy(member, results, member.folder / "snapshots" / f"{step}.safetensors")


def write_finished(member: Member, results: Results, seconds: float) -> None:
    _write_policy(member, results, member.folder / POLICY_FILE)
    # Last, because its presence says that everything else is there.
    write_json(member.folder / STATUS_FILE, {"state": "finished", "seconds": round(seconds, 2)})


def write_failed(member: Member, reason: str) -> None:
    write_json(member.folder / STATUS_FILE, {"state": "failed", "reason": reason})


def _write_policy(member: Member, results: Results, path: Path) -> None:
    method, levels = member.recipe.method, member.recipe.levels
    if method.policy is None or levels.action_space is None:
        return
    network = method.policy(results)
    policy = Policy(
        layout=levels.layout,
        standardiser=levels.standardiser,
        layers=[(np.asarray(weight), np.asarray(bias)) for weight, bias in network.layers],
        activation=network.activation,
        action_space=levels.action_space,
        action_names=levels.datasets[0].action_names,
    )
    save_policy(policy, path)
