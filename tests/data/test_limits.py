import pytest

from dualiq import DualiqError
from dualiq.data import cgroups
from dualiq.data.limits import free_memory, require_memory

V2 = {"memory.max": 1000, "memory.current": 700, "memory.stat": "anon 600\ninactive_file 100\n"}
V1 = {"memory.limit_in_bytes": 1000, "memory.usage_in_bytes": 700}
V1 |= {"memory.stat": "inactive_file 1\ntotal_inactive_file 60\ntotal_active_file 40\n"}


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def confine(membership, groups):
        (tmp_path / "membership").write_text(membership)
        for group, files in groups.items():
            (tmp_path / group).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / group / name).write_text(str(content))

    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    return confine


@pytest.mark.parametrize(
    ("membership", "groups"),
    [
        ("0::/\n", {"": V2}),
        ("0::/job/step\n", {"job": V2, "job/step": V2 | {"memory.max": "max"}}),
        ("0::/job/step\n", {"job": V2, "job/step": V2 | {"memory.max": 5000}}),
        ("5:cpu:/\n4:memory:/job\n0::/\n", {"memory/job": V1}),
        ("4:memory:/docker/abc\n", {"memory": V1}),
    ],
)
def test_the_tightest_limit_counts_and_the_page_cache_is_free(membership, groups, confine):
    confine(membership, groups)
    assert free_memory() == 400
    with pytest.raises(DualiqError, match="the table needs"):
        require_memory(401, "the table")


def test_without_a_limit_the_machines_memory_counts(confine):
    unlimited = {"": {"memory.max": "max"}, "memory": V1 | {"memory.limit_in_bytes": 2**63 - 4096}}
    confine("4:memory:/\n0::/\n", unlimited)
    assert cgroups.room_in_cgroups() == []
    assert free_memory() > 1e6
