"""A member's metrics on disk, as JSON lines and for TensorBoard."""

import json
import math
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dualiq.files import write_atomically

METRICS_FILE = "metrics.jsonl"


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    path, rows = folder / METRICS_FILE, []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):  # a kill or a power cut can leave a broken line
            match row := json.loads(line):
                case {"stage": str(), "step": int(), "time": float() | int(), "metrics": dict()}:
                    rows.append(row)
    return rows


def append_metrics(folder: Path, stage: str, step: int, metrics: Mapping[str, float]) -> None:
    finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
    row = {"stage": stage, "step": step, "time": round(time.time(), 3), "metrics": finite}
    with (folder / METRICS_FILE).open("a") as file:
        file.write(json.dumps(row) + "\n")
    with _events_file(folder).open("ab") as events:
        events.write(_events([row]))


def restart_metrics(folder: Path, rows: list[dict[str, Any]]) -> None:
    """Start both logs again from `rows`, so that resumed training repeats no step."""
    write_atomically(folder / METRICS_FILE, "".join(json.dumps(r) + "\n" for r in rows).encode())
    write_events(folder, rows)


def write_events(folder: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_atomically(_events_file(folder), _events(rows))


def _events_file(folder: Path) -> Path:
    return folder / "events.out.tfevents.0.dualiq"


def _events(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """TensorBoard records. `SummaryWriter` would keep a thread and a queue for every member."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    records = []
    for row in rows:
        event = Event(wall_time=row["time"], step=row["step"])
        for name, value in row["metrics"].items():
            if value is not None:
                event.summary.value.add(tag=f"{row['stage']}/{name}", simple_value=value)
        body = event.SerializeToString()
        for part in (len(body).to_bytes(8, "little"), body):
            records += [part, masked_crc32c(part).to_bytes(4, "little")]
    return b"".join(records)
