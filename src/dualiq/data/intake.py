"""The way in for every source: options are checked, and errors name the source."""

import csv
import zlib
from collections.abc import Callable, Mapping
from typing import Any
from zipfile import BadZipFile

from dualiq.data.assemble import Kind, assemble
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.roles import TABLE_OPTIONS
from dualiq.data.validation import validate
from dualiq.errors import DualiqError, about

# What the formats' libraries raise on a damaged file, and what a missing or odd part causes.
DAMAGE = (
    *(OSError, EOFError, RuntimeError, MemoryError, ArithmeticError),
    *(ValueError, LookupError, TypeError, AttributeError),
    *(BadZipFile, zlib.error, csv.Error),
)


def take_in(
    kind: type[Kind], read: Callable[[ReadOptions], Log], name: str, options: Mapping[str, Any]
) -> Kind:
    chosen = validate(ReadOptions, options, "option")
    with about(name):
        try:
            log = read(chosen)
        except DualiqError:
            raise
        except DAMAGE as error:
            detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:300]
            raise DualiqError(f"it is damaged or cannot be read: {detail}") from error
        if named := sorted(chosen.model_fields_set & {*TABLE_OPTIONS} - {*log.options_used}):
            raise DualiqError(f"the option {named[0]} is for tables; to choose keys, use keys.")
        if "keys" in log.options_used:
            chosen = chosen.model_copy(update={"keys": None})
        return assemble(kind, log, chosen, name)
