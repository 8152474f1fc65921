"""What reading a damaged file raises, turned into a message."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from zipfile import BadZipFile

from dualiq.errors import DualiqError

# What the formats' libraries raise on a damaged file, and what a missing or odd part causes.
DAMAGE = (
    *(OSError, EOFError, RuntimeError, MemoryError, ArithmeticError),
    *(ValueError, LookupError, TypeError, AttributeError),
    *(BadZipFile, zlib.error, csv.Error),
)


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except DualiqError:
        raise
    except DAMAGE as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:300]
        raise DualiqError(f"it is damaged or cannot be read: {detail}") from error
