"""Writing what a member has learned."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dualiq.data.levels import Levels
from dualiq.data.spaces import Continuous
from dualiq.files import write_json
from dualiq.methods.contract import Results
from dualiq.networks.actors import Actor, plain_head
from dualiq.networks.mlp import MLP
from dualiq.policy.controller import Controller
from dualiq.policy.forward import Network
from dualiq.policy.models import KINDS, Policy
from dualiq.policy.planner import Planner
from dualiq.policy.storage import POLICY_FILE, ModelT, model_file, save_model
from dualiq.training.folder import STATUS_FILE
from dualiq.training.member import Member


def write_snapshot(member: Member, results: Results, step: int) -> None:
    if member.recipe.method.policy:
        _write_policy(member, results, Path("snapshots", f"{step}.safetensors"))


def write_finished(member: Member, results: Results, seconds: float) -> None:
    method, models = member.recipe.method, []
    for kind, network in method.outputs(results).items():
        model = as_model(KINDS[kind], member.recipe.levels, saved(network))
        save_model(model, member.folder / model_file(kind))
        models.append(model_file(kind))
    if method.policy:
        _write_policy(member, results, Path(POLICY_FILE))
        models.append(POLICY_FILE)
    # Last, because its presence says that everything else is there.
    status = {"state": "finished", "seconds": round(seconds, 2), "models": models}
    write_json(member.folder / STATUS_FILE, status)


def write_failed(member: Member, reason: str) -> None:
    write_json(member.folder / STATUS_FILE, {"state": "failed", "reason": reason})


def as_model(kind: type[ModelT], levels: Levels, *parts: Any) -> ModelT:
    space = levels.action_space or Continuous((), ())
    return kind(levels.layout, levels.standardiser, space, levels.action_names, *parts)


def saved(network: MLP) -> Network:
    return jax.tree.map(np.asarray, network).network


def _write_policy(member: Member, results: Results, name: Path) -> None:
    levels = member.recipe.levels
    policy = as_model(Policy, levels, _controller(member, results), levels.familiarity)
    save_model(policy, member.folder / name)


def _controller(member: Member, results: Results) -> Controller:
    recipe, method = member.recipe, member.recipe.method
    assert method.policy is not None
    networks = list(map(saved, chain := method.policy(results)))
    if method.controller:
        return method.controller(recipe.settings, networks)
    head = chain[-1].head if isinstance(chain[-1], Actor) else plain_head(recipe.shapes.discrete)
    planner = Planner(networks, head, recipe.shapes.timing, recipe.levels.coding, member.seed)
    if critic := method.critic(recipe.settings, results):
        return replace(planner, critic=saved(critic[0]), candidates=critic[1])
    return planner
