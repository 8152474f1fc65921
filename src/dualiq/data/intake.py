"""The way in for every source: options are checked, and errors name the source."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from dualiq.data.assemble import Kind, assemble
from dualiq.data.axes import unfolded
from dualiq.data.damage import reading
from dualiq.data.log import Log, ReadOptions
from dualiq.data.names import plain
from dualiq.data.readers.roles import TABLE_OPTIONS
from dualiq.data.validation import validate
from dualiq.errors import DualiqError, about


def take_in(
    kind: type[Kind], read: Callable[[ReadOptions], Log], name: str, options: Mapping[str, Any]
) -> Kind:
    chosen = validate(ReadOptions, options, "option")
    with about(name):
        with reading():
            log = unfolded(read(chosen))
        if named := sorted(chosen.model_fields_set & {*TABLE_OPTIONS} - {*log.options_used}):
            raise DualiqError(
                f"the option {named[0]} is for tables, and this format has no use for it; "
                "to choose keys, use keys."
            )
        if "keys" in log.options_used:
            chosen = chosen.model_copy(update={"keys": None})
        data = assemble(kind, log, chosen, name)
        return data if chosen.labels is None else _labelled(data, chosen)


def _labelled(data: Kind, options: ReadOptions) -> Kind:
    from dualiq.data.readers.label_file import read_labels  # it imports PyArrow

    source = options.labels if isinstance(options.labels, str | PathLike) else "a table"
    with about(f"the labels in {source}"), reading():
        labels = read_labels(options, data.episode_names)
    given = set(map(plain, labels))
    replaced = [name for name in data.labels if plain(name) in given]
    kept = {name: values for name, values in data.labels.items() if name not in replaced}
    note = f"Labels from {source}: {', '.join(labels)}."
    if replaced:
        note += f" They replace the data's own {', '.join(replaced)}."
    return replace(data, labels=kept | labels, notes=(*data.notes, note))
