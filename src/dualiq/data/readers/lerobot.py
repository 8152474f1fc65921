"""LeRobot data sets, versions 2 and 3: their state features."""

import math
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

from dualiq.data.log import Log, ReadOptions
from dualiq.data.many_files import in_natural_order
from dualiq.data.readers.arrow import Columns, is_text
from dualiq.data.readers.lerobot_features import default_columns, value_names
from dualiq.data.readers.lerobot_labels import EPISODE, metadata_labels
from dualiq.data.readers.roles import find_roles
from dualiq.data.readers.table import read_columns
from dualiq.errors import DualiqError
from dualiq.files import read_json


def read_lerobot(folder: Path, options: ReadOptions) -> Log:
    # The paths in info.json are often wrong, and could point outside the folder.
    files = in_natural_order(folder.glob("data/**/*.parquet"))
    if not files:
        raise DualiqError("this LeRobot data set has no Parquet files under data/.")
    info, table = read_json(folder / "meta/info.json"), Columns.of_parquet(files)
    names, features = table.schema.names, info.get("features", {})
    notes: list[str] = []
    text = [field.name for field in table.schema if is_text(field.type)]
    defaults = default_columns(names, text, options, notes) | (
        {"episode": (EPISODE,)} if options.episode is None else {}
    )
    roles = find_roles(names, options.model_copy(update=defaults))
    log = read_columns(table, options, f"LeRobot {info.get('codebase_version')}", roles, keyed=True)
    log.notes += notes
    _name_values(log, features)
    if isinstance(fps := info.get("fps"), int | float) and fps > 0:
        log.rate = float(fps)
    if roles.get("episode") == [EPISODE]:
        log.labels |= metadata_labels(folder, log.episode_names, log.notes)
    for name, feature in features.items():
        if feature.get("dtype") in ("video", "image") and name not in names:
            log.notes.append(f"Left out {name!r}: it is an image.")
    if (declared := info.get("total_frames", table.rows)) != table.rows:
        log.notes.append(f"info.json declares {declared} frames; the files hold {table.rows}.")
    return log


def _name_values(log: Log, features: dict[str, Any]) -> None:
    for key, values in log.observations.items():
        if names := value_names(features.get(key, {}), math.prod(values.shape[1:])):
            log.column_names[key] = names
    widths = Counter(log.action_columns)
    parts = [value_names(features.get(key, {}), width) for key, width in widths.items()]
    names = tuple(chain.from_iterable(parts))
    if parts and all(parts) and len(set(names)) == len(names):
        log.action_names = names
