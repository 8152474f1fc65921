"""Learn a policy from a few expert demonstrations and many imperfect ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dualiq.api.estimation import estimate_return as estimate_return
    from dualiq.api.evaluation import evaluate as evaluate
    from dualiq.api.scoring import score as score
    from dualiq.api.selection import select as select
    from dualiq.api.training import train as train
    from dualiq.bench.runner import run_bench as run_bench
    from dualiq.data.dataset import Dataset as Dataset
    from dualiq.data.loading import load as load
    from dualiq.data.ranking import rank as rank
    from dualiq.errors import DualiqError as DualiqError
    from dualiq.policy.export import export as export
    from dualiq.policy.models import Policy as Policy
    from dualiq.policy.storage import load_policy as load_policy
    from dualiq.policy.storage import load_ratio as load_ratio
    from dualiq.policy.storage import load_representation as load_representation
    from dualiq.policy.storage import load_reward as load_reward
    from dualiq.report.writing import write_report as write_report
    from dualiq.sim.collection import collect as collect
    from dualiq.sim.wrapper import LearnedReward as LearnedReward
    from dualiq.training.folder import Run as Run
    from dualiq.training.member import Progress as Progress

# Resolved on first use, so that `--help` and `load_policy` do not pay for JAX.
_HOMES = {
    "Dataset": "data.dataset",
    "DualiqError": "errors",
    "LearnedReward": "sim.wrapper",
    "Policy": "policy.models",
    "Progress": "training.member",
    "Run": "training.folder",
    "collect": "sim.collection",
    "estimate_return": "api.estimation",
    "evaluate": "api.evaluation",
    "export": "policy.export",
    "load": "data.loading",
    "load_policy": "policy.storage",
    "load_ratio": "policy.storage",
    "load_representation": "policy.storage",
    "load_reward": "policy.storage",
    "rank": "data.ranking",
    "run_bench": "bench.runner",
    "score": "api.scoring",
    "select": "api.selection",
    "train": "api.training",
    "write_report": "report.writing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dualiq' has no attribute {name!r}")
    return getattr(import_module(f"dualiq.{_HOMES[name]}"), name)
