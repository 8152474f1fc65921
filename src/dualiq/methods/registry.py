"""Methods by name."""

from importlib.metadata import entry_points

from dualiq.data.levels import Levels
from dualiq.errors import unknown
from dualiq.methods.bc import BC, W_BC
from dualiq.methods.contract import Method
from dualiq.methods.demodice import DEMODICE
from dualiq.methods.dwbc import DWBC
from dualiq.methods.iq_learn import IQ_LEARN
from dualiq.methods.iql import IQL
from dualiq.methods.ranked_dvl import RANKED_DVL
from dualiq.methods.sqil import SQIL
from dualiq.methods.subiq import A_IQ, SQRF, SUBIQ
from dualiq.methods.trail import TRAIL

BUILT_IN = (RANKED_DVL, SUBIQ, SQRF, A_IQ, BC, W_BC, IQ_LEARN, SQIL, DEMODICE, DWBC, TRAIL, IQL)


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


def choose_method(levels: Levels) -> tuple[Method, str]:
    """The method that suits the data, and why."""
    if len(levels) > 1:
        return RANKED_DVL, f"the data has {len(levels)} ranked levels"
    return BC, "there is one data set"
