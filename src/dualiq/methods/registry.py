"""Methods by name."""

from importlib.metadata import entry_points

from dualiq.errors import unknown
from dualiq.methods.contract import Method
from dualiq.methods.evaluation.gendice import GENDICE
from dualiq.methods.goals.gofar import GOFAR
from dualiq.methods.goals.vip import VIP
from dualiq.methods.imitation.bc import BC, W_BC
from dualiq.methods.imitation.dice import DEMODICE, LOBSDICE, SMODICE
from dualiq.methods.imitation.dwbc import DWBC
from dualiq.methods.imitation.ibc import IBC
from dualiq.methods.imitation.iq_learn import IQ_LEARN
from dualiq.methods.imitation.recoil import RECOIL
from dualiq.methods.imitation.recoil_exact import RECOIL_Q, RECOIL_V
from dualiq.methods.imitation.sqil import SQIL
from dualiq.methods.imitation.trail import TRAIL
from dualiq.methods.offline_rl.algae import ALGAEDICE
from dualiq.methods.offline_rl.atac import ATAC
from dualiq.methods.offline_rl.cql import CQL
from dualiq.methods.offline_rl.decision_transformer import DECISION_TRANSFORMER
from dualiq.methods.offline_rl.dual import DUAL_Q, DUAL_V, OPTIDICE
from dualiq.methods.offline_rl.f_dvl import F_DVL, IQL, XQL
from dualiq.methods.offline_rl.reps import REPS
from dualiq.methods.offline_rl.td3_bc import ORIL, RCE, TD3_BC
from dualiq.methods.offline_rl.top_bc import TOP_BC
from dualiq.methods.online.adversarial import OPIRL, OPOLO
from dualiq.methods.online.logistic import LOGISTIC_Q, P2IL
from dualiq.methods.online.sac import SAC
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from dualiq.methods.ranked.subiq import A_IQ, SQRF, SUBIQ

BUILT_IN = (
    *(RANKED_DVL, SUBIQ, SQRF, A_IQ, BC, W_BC, IBC, IQ_LEARN, SQIL, DEMODICE, DWBC, TRAIL),
    *(RECOIL, RECOIL_Q, RECOIL_V, SMODICE, LOBSDICE, ORIL, RCE),
    *(F_DVL, XQL, IQL, REPS, OPTIDICE, CQL, ATAC, ALGAEDICE, TD3_BC, TOP_BC, DECISION_TRANSFORMER),
    *(DUAL_Q, DUAL_V, GOFAR, VIP, GENDICE),
    *(SAC, LOGISTIC_Q, OPOLO, OPIRL, P2IL),
)


def methods() -> dict[str, Method]:
    """The built-in methods, and those that installed packages list under `dualiq.methods`."""
    plugins = [entry.load() for entry in entry_points(group="dualiq.methods")]
    return {method.name: method for method in (*BUILT_IN, *plugins)}


def find_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    known = methods()
    if method not in known:
        raise unknown("method", method, known)
    return known[method]
