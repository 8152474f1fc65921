"""Labels from LeRobot's episode metadata."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from dualiq.data.readers.arrow import Columns
from dualiq.data.readers.labels import Named, labels_of_rows

EPISODE = "episode_index"
# LeRobot's own records of where each episode is stored.
BOOKKEEPING = ("data/", "videos/", "stats/", "meta/", "dataset_from_index", "dataset_to_index")


def metadata_labels(folder: Path, episodes: list[Any], notes: list[str]) -> Named:
    """Each scalar field, for these values of `episode_index`. It is empty where none is given."""
    try:
        tables = _tables(folder / "meta")
        table = pa.concat_tables(tables, promote_options="permissive") if tables else None
    except (pa.ArrowException, OSError) as error:  # the steps can be used without it
        notes.append(f"The episodes' metadata gives no labels, since it cannot be read: {error}")
        return {}
    if table is None or EPISODE not in table.column_names:
        return {}
    rows = {episode: row for row, episode in enumerate(table[EPISODE].to_pylist())}
    if len(rows) < len(table):
        notes.append("The episodes' metadata gives no labels, since it repeats an episode.")
        return {}
    names = [name for name in table.column_names if name not in (EPISODE, "length")]
    matched = table.take(pa.array([rows.get(episode) for episode in episodes], pa.int64()))
    return labels_of_rows(Columns.of_table(matched), names)


def _tables(meta: Path) -> list[pa.Table]:
    tables = []
    for path in sorted(meta.glob("episodes/**/*.parquet")):
        with pq.ParquetFile(path) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith(BOOKKEEPING)]
            if EPISODE in names:
                tables.append(file.read(names))
    if not tables and (meta / "episodes.jsonl").is_file():
        tables.append(pyarrow.json.read_json(meta / "episodes.jsonl"))
    return tables
