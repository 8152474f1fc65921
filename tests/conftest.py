import os

import pytest
from hypothesis import settings

import dualiq

# Tests spend most of their time compiling tiny programs, and gain nothing from optimised ones.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    os.environ.setdefault("DUALIQ_CACHE", str(tmp_path_factory.mktemp("cache")))
    os.environ["MINARI_DATASETS_PATH"] = str(tmp_path_factory.mktemp("minari"))


@pytest.fixture(scope="session", autouse=True)
def _assess_only_when_asked():
    """It would add seconds to every run. The command line's tests cover the default."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(dualiq.train.__kwdefaults__, "assess", False)
        yield
