"""The keys of the effect `contention`, and the table of measured co-runs that one of them names."""

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from sim_engine.base.documents import BadKeyError, Number, Share, at_key, lower_case
from sim_engine.base.files import DataFile, open_file
from sim_engine.effects.contention.traits import PRESSURES, SENSITIVITIES, applications
from sim_engine.effects.section import ActiveEffects, EffectSection, check_column
from sim_engine.effects.slowdowns import SLOWDOWN_COLUMNS, read_slowdowns
from sim_engine.metrics.bounds import BoundFactors
from sim_engine.native import Floats, Ints
from sim_engine.tables import as_name, read_columns
from sim_engine.tables.cells import Cells
from sim_engine.workloads.arrays import has_any
from sim_engine.workloads.workload import Workload

_COLUMNS = {"application": ("app",), "partner": ("corunner",), **SLOWDOWN_COLUMNS}


class Measurements(NamedTuple):
    """Per row: `application` took `slowdown` times as long beside `partner`. Both are places in `names`."""

    names: tuple[str, ...]
    application: Ints
    partner: Ints
    slowdown: Floats


def read_measurements(file: DataFile) -> Measurements:
    cells = read_columns(file, _COLUMNS, optional=SLOWDOWN_COLUMNS)
    slowdown = read_slowdowns(cells)
    places: dict[str, int] = {}
    application, partner = (_places(cells, name, places) for name in ("application", "partner"))
    return Measurements(tuple(places), application, partner, np.maximum(slowdown, 1))


def _places(cells: Cells, column: str, places: dict[str, int]) -> Ints:
    texts, codes = cells.distinct(column)
    names = [as_name(name) for name in texts.to_pylist()]
    if "" in names:
        cells.refuse(int((codes == names.index("")).argmax()), column, "which names no application")
    return np.array([places.setdefault(name, len(places)) for name in names], np.int64)[codes]


class Contention(EffectSection):
    """Jobs that share a node or processors slow each other, by their use of memory, I/O and network."""

    columns = ("executable", "user", "user_name", *PRESSURES, *SENSITIVITIES)
    files = ("measurements",)

    model: Annotated[Literal["threshold", "smooth", "queueing", "table"], lower_case] = "threshold"
    """The [formula](../models/contention.md#slowdown-models) of the true slowdown."""
    application: Annotated[Literal["auto", "executable", "user"], lower_case] = "auto"
    """The column that tells applications apart. `auto` takes the executable if the log has two or more, else the
    user."""
    pressure: Number = Field(default=1, ge=0, le=100)
    """A factor on every job's pressures."""
    sensitivity: Number = Field(default=1, ge=0, le=100)
    """A factor on every job's sensitivities."""
    noise: Number = Field(default=0.1, ge=0, le=2)
    """The standard deviation of the logarithm of a job's synthetic trait, around its application's."""
    measurements: str | None = None
    """A file of [measured co-runs](../models/contention.md#your-own-measurements)."""
    pretrain: bool = True
    """Whether the learner of `coschedule` knows that file from the start."""
    monitor_error: Share = 0.02
    """The standard deviation of the logarithm of an observed slowdown, around the true one."""
    tolerance: Number = Field(default=1.3, ge=1)
    """The slowdown above which a job counts in `over_tolerance_rate`. Policies have their own, `backfill.tolerance`."""

    def table(self) -> Measurements | None:
        with at_key("measurements"):
            return open_file(self.measurements).parsed(read_measurements) if self.measurements else None

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        is_given = self.table() is not None
        if self.model == "table":
            if not is_given:
                raise BadKeyError(("model",), "it is table, but there is no table. Set contention.measurements=FILE.")
            self.refuse_changed(("pressure", "sensitivity", "noise"), "the model table has no such trait")
        elif is_given and not self.pretrain:
            raise BadKeyError(("pretrain",), "it is false, so nothing reads the measurements. Set model to table.")
        for column in (*PRESSURES, *SENSITIVITIES):
            most = 1 if column in PRESSURES else 100
            check_column(workload, column, workload.amounts(column) > most, f"from 0 to {most}")
        if self.application == "executable" and "executable" not in workload.jobs.column_names:
            raise BadKeyError(("application",), f"it is executable, but {workload.name} has no such column. Use user.")
        if self.application != "auto":
            return self
        tells_apart = len(set(workload.texts("executable")[0]) - {""}) > 1
        return self.model_copy(update={"application": "executable" if tells_apart else "user"})

    def notes(self, workload: Workload) -> list[str]:
        notes = []
        kinds = {"pressures": PRESSURES, "sensitivities": SENSITIVITIES} if self.model != "table" else {}
        if made_up := [kind for kind, columns in kinds.items() if not has_any(workload, columns)]:
            notes.append(f"contention: the jobs' {' and '.join(made_up)} are synthetic, drawn per {self.application}")
        if table := self.table():
            _, application = applications(workload, self.application, table.names)
            if missing := np.mean(application >= len(table.names)):
                notes.append(f"contention: the measurements lack the {self.application} of {missing:.1%} of the jobs")
            present = np.zeros(len(table.names), bool)
            present[application[application < len(table.names)]] = True
            pairs = np.column_stack([table.application, table.partner])
            measured = len(np.unique(pairs[present[pairs].all(axis=1)], axis=0))
            if self.model == "table" and measured < (count := len(np.unique(application)) ** 2):
                notes.append(
                    f"contention: {count - measured:,} of {count:,} ordered pairs of applications are not measured, "
                    "and get a synthetic slowdown, the table's mean"
                )
        return notes

    def bound_factors(self, workload: Workload, seed: int, others: ActiveEffects) -> BoundFactors:
        return BoundFactors(jobs_per_processor=2)
