"""Sizes past which data is refused."""

import psutil

from dualiq.data.cgroups import room_in_cgroups
from dualiq.errors import DualiqError

MAX_MAGNITUDE = 1e15  # squares of larger values overflow float32 sums
MAX_WIDTH = 65_536
MAX_ROWS = 2**30  # row numbers are int32 on the device, with room for last observations
MAX_CHOICES = 4_096
MAX_LEVELS = 32
BLOCK_VALUES = 2**20  # work on this many values at a time, to keep temporaries small


def free_memory() -> int:
    """The machine's, or less in a container or a scheduler's job."""
    return min([psutil.virtual_memory().available, *room_in_cgroups()])


def require_memory(size: float, what: str) -> None:
    """Refuse `size` bytes, before they are allocated, if they cannot fit."""
    if size > (available := free_memory()):
        raise DualiqError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free."
        )


def blocks(rows: int, width: int) -> list[slice]:
    size = max(1, BLOCK_VALUES // max(1, width))
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
