"""Write a run's figures for TensorBoard."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from rewardkg.common.findings import StoreError, import_extra
from rewardkg.store.store import Store
from rewardkg.training.ppo.job import Job

OnFigures = Callable[[Mapping[str, float]], None]


def tensorboard(store: Store, job: Job, run: str) -> OnFigures:
    """Make a writer of TensorBoard's events.

    Each call is written at once. TensorBoard's own writer has a thread, which dies on a full disk.
    """
    event = import_extra("tensorboard.compat.proto.event_pb2", "train").Event
    scalar = import_extra("tensorboard.plugins.scalar.summary_v2", "train").scalar_pb
    records = import_extra("tensorboard.summary.writer.record_writer", "train").RecordWriter
    folder = store.files.tensorboard / job.spec.name / f"{job.spec.version}-seed{job.seed}-{run}"
    path = folder / f"events.out.tfevents.{time.time():.6f}"

    def write(**fields: object) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                records(file).write(event(wall_time=time.time(), **fields).SerializeToString())
        except OSError as fault:
            raise StoreError(f"cannot write {path}: {fault.strerror}") from None

    def plot(figures: Mapping[str, float]) -> None:
        values = [scalar(name, value).value[0] for name, value in figures.items() if name != "steps"]
        write(step=int(figures["steps"]), summary={"value": values})

    write(file_version="brain.Event:2")
    return plot
