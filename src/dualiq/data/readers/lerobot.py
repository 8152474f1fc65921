"""LeRobot data sets, versions 2 and 3: their state features."""

from pathlib import Path

from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.arrow import Columns
from dualiq.data.readers.lerobot_labels import EPISODE, metadata_labels
from dualiq.data.readers.roles import find_roles
from dualiq.data.readers.table import read_columns
from dualiq.errors import DualiqError
from dualiq.files import read_json


def read_lerobot(folder: Path, options: ReadOptions) -> Log:
    # The paths in info.json are often wrong, and could point outside the folder.
    files = sorted(folder.glob("data/**/*.parquet"))
    if not files:
        raise DualiqError("this LeRobot data set has no Parquet files under data/.")
    info, table = read_json(folder / "meta/info.json"), Columns.of_parquet(files)
    names = table.schema.names
    usual = {
        "observations": tuple(sorted(name for name in names if name.startswith("observation."))),
        "actions": ("action",) if "action" in names else None,
        "episode": (EPISODE,),
    }
    defaults = {role: value for role, value in usual.items() if getattr(options, role) is None}
    if defaults.get("observations") == ():
        raise DualiqError("it has only images, and no state observation to learn from.")
    roles = find_roles(names, options.model_copy(update=defaults))
    log = read_columns(table, options, f"LeRobot {info.get('codebase_version')}", roles, keyed=True)
    if roles.get("episode") == [EPISODE]:
        log.labels |= metadata_labels(folder, log.episode_names, log.notes)
    for name, feature in info.get("features", {}).items():
        if feature.get("dtype") in ("video", "image") and name not in names:
            log.notes.append(f"Left out {name!r}: it is an image.")
    if (declared := info.get("total_frames", table.rows)) != table.rows:
        log.notes.append(f"info.json declares {declared} frames; the files hold {table.rows}.")
    return log
