"""The memory limits that Linux puts on a container or a job, which psutil does not see."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
NO_LIMIT = 2**60  # version 1 writes "none" as a number near 2⁶³


class Files(NamedTuple):
    mount: str
    limit: str
    usage: str
    page_cache: tuple[str, ...]  # keys of memory.stat


V1 = Files(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
V2 = Files("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def room_in_cgroups() -> list[int]:
    """The bytes left under each limit that binds this process."""
    rooms = []
    for group, files in _limited_groups(MEMBERSHIP, MOUNT):
        with suppress(OSError, ValueError):
            limit, usage = (int((group / name).read_text()) for name in (files.limit, files.usage))
            rooms.append(max(0, limit - usage + _page_cache(group, files)))
    return rooms


def _page_cache(group: Path, files: Files) -> int:
    """It counts as used, but the kernel drops it before it kills."""
    with suppress(OSError):  # sandboxes that imitate cgroups may keep no statistics
        lines = map(str.split, (group / "memory.stat").read_text().splitlines())
        return sum(int(size) for key, size in lines if key in files.page_cache)
    return 0


@cache  # readers ask before every array
def _limited_groups(membership: Path, mount: Path) -> list[tuple[Path, Files]]:
    found = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, own = V1 if controllers else V2, Path(path.lstrip("/"))
        # An ancestor's limit binds too, and a container sees its own group as the root.
        for group in (mount / files.mount / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # version 2 writes "max"
                if int((group / files.limit).read_text()) < NO_LIMIT:
                    found.append((group, files))
    return found
