"""The keys of the effect `io`, and how much I/O each job does: as a table or the log says, or else at random."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field

from sim_engine.base.documents import Number, Quantity, Seconds, at_key
from sim_engine.base.files import DataFile, open_file
from sim_engine.base.units import HOUR, MAX_TIME
from sim_engine.effects.draws import job_draws
from sim_engine.effects.section import ActiveEffects, EffectSection
from sim_engine.native import Floats, Ints
from sim_engine.tables import as_name, read_columns
from sim_engine.tables.spellings import BYTES, WHOLE
from sim_engine.workloads.nodes import nodes_per_job
from sim_engine.workloads.workload import Workload

MAX_PHASES = 100_000  # per job
MAX_SHARE = 0.99  # of a job's run time

_COLUMNS = {"job_id": ("job", "id"), "io_bytes": ("bytes",), "io_phases": ("phases",)}

BytesPerSecond = Annotated[Quantity, Field(ge=1, le=1e30)]


class Io(EffectSection):
    """Jobs' phases of I/O, and their checkpoints, compete for the file system's bandwidth."""

    bandwidth: BytesPerSecond = 250 * 2**30
    """Bytes per second of the whole file system."""
    node_bandwidth: BytesPerSecond = 32 * 2**20
    """Bytes per second that one node can transfer."""
    fraction: Number = Field(default=0.1, ge=0, le=0.5)
    """Where no bytes are stated, jobs spend from none to twice this share of their run time on I/O, at random."""
    period: Annotated[Seconds, Field(ge=1, le=MAX_TIME)] = HOUR
    """The longest time from one of a job's transfers to the next, where its phases are not stated."""
    file: str | None = None
    """A [table of jobs' bytes](../models/resilience.md#the-file-system). Absent: the log's columns `io_bytes` and
    `io_phases`, if it has them."""

    columns: ClassVar = ("io_bytes", "io_phases")
    files: ClassVar = ("file",)

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        with at_key("file"):
            _stated_io(self, workload)
        return self

    def notes(self, workload: Workload) -> list[str]:
        if not (stated := _stated_io(self, workload)):
            return ["phases of I/O are synthetic"] if self.fraction > 0 else []
        volume, notes = stated[0], []
        if absent := np.isnan(volume).sum():
            notes.append(f"{absent:,} of {len(workload):,} jobs are not in the table of I/O, and do none")
        if capped := (_shares(self, workload, volume) > MAX_SHARE).sum():
            notes.append(f"{capped:,} jobs cannot move their bytes within their run time, and move fewer")
        if self.is_changed("fraction"):
            notes.append("io.fraction changes nothing, since the jobs' bytes are stated")
        return notes


def _read_table(file: DataFile) -> dict[str, tuple[float, float]]:
    cells = read_columns(file, _COLUMNS, optional=["io_phases"])
    volume = cells.numbers("io_bytes", BYTES)
    phases = cells.numbers("io_phases", WHOLE) if "io_phases" in cells.columns else np.zeros(len(cells))
    cells.refuse_any(~(volume >= 0), "io_bytes", "and must be given and not negative")
    cells.refuse_any((phases < 0) | (phases > MAX_PHASES), "io_phases", f"and must be from 0 to {MAX_PHASES:,}")
    table: dict[str, tuple[float, float]] = {}
    for row, text in enumerate(cells.text("job_id").to_pylist()):
        job = as_name(text)
        if job in table:
            cells.refuse(row, "job_id", "which has a row already")
        table[job] = volume[row], np.nan_to_num(phases[row])
    return table


def _stated_io(io: Io, workload: Workload) -> tuple[Floats, Floats] | None:
    """Per job: bytes, which are NaN where the table lacks the job, and phases, which are 0 where unknown."""
    if io.file:
        table, (names, codes) = open_file(io.file).parsed(_read_table), workload.texts("job_id")
        volume, phases = np.array([table.get(as_name(name), (np.nan, 0)) for name in names])[codes].T
        return volume, phases
    if "io_bytes" in workload.jobs.column_names:
        return workload.amounts("io_bytes"), workload.amounts("io_phases")
    return None


def demands(io: Io, workload: Workload) -> Floats:
    """The bytes per second that each job can transfer."""
    return np.minimum(nodes_per_job(workload) * io.node_bandwidth, io.bandwidth)


def _shares(io: Io, workload: Workload, volume: Floats) -> Floats:
    return np.nan_to_num(volume) / demands(io, workload) / workload.runtime


def phases_of(io: Io, workload: Workload, seed: int) -> tuple[Ints, Floats]:
    """Per job: its number of phases, and the share of its run time that they take when nothing is in their way."""
    phases = np.ceil(workload.replayed_runtime / io.period)
    if stated := _stated_io(io, workload):
        share = np.minimum(_shares(io, workload, stated[0]), MAX_SHARE)
        phases = np.where(stated[1] >= 1, stated[1], phases)
    else:
        share = np.minimum(2 * io.fraction * job_draws(workload, seed, "io"), MAX_SHARE)
    return (np.minimum(phases, MAX_PHASES) * (share > 0)).astype(np.int64), share
