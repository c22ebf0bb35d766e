"""A finished study at one point of its axes, as if it had run nowhere else."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.native import Floats
from sweeps.evaluation.scores import objective_values
from sweeps.evaluation.selection import select
from sweeps.stored.columns import marked, metric_columns, ratio_columns, reference_row, with_marks
from sweeps.stored.folder import SIMULATIONS, StudyFolder, workload_file
from sweeps.stored.ranking import Who, pooled_again
from sweeps.study.schema import Period


class PointFolder(StudyFolder):
    """Its tables have the scores, the front and the picks at that point, and its manifest the workloads there.

    The recommended trial is that of the whole study, and a pick at every point. It serves to read results.
    A plan must come from the whole folder.
    """

    def __init__(self, whole: StudyFolder, point: Mapping[str, Any]) -> None:
        records = whole.manifest["workloads"]
        self.numbers = [number for number, record in enumerate(records) if record["point"] == point]
        self.path, self.study, self.point, self._whole = whole.path, whole.study, point, whole
        self.manifest = whole.manifest | {"workloads": [records[number] for number in self.numbers]}

    def read(self, name: str, columns: list[str] | None = None) -> pa.Table:
        if name == SIMULATIONS:
            return self._simulations.select(columns) if columns else self._simulations
        renumbered = {workload_file(own): workload_file(number) for own, number in enumerate(self.numbers)}
        return self._whole.read(renumbered.get(name, name), columns)

    @cached_property
    def _simulations(self) -> pa.Table:
        names = [record["name"] for record in self.manifest["workloads"]]
        return self._whole.read(SIMULATIONS).filter(pc.field("workload").isin(names))

    @cached_property
    def _scores(self) -> dict[tuple[Who, Period], tuple[Floats, Floats]]:
        tables: dict[Who, pa.Table] = {"trial": self._whole.trials, "baseline": self._whole.baselines}
        return {(who, at): pooled_again(self, table, who, at) for who, table in tables.items() for at in self.periods}

    def _with_scores(self, table: pa.Table, who: Who) -> pa.Table:
        baselines = self._whole.baselines.select(["settings", "train_jobs"]).to_pylist()
        row = reference_row(self.study, ((json.loads(own["settings"]), bool(own["train_jobs"])) for own in baselines))
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for period in self.periods:
            pooled, ranking = self._scores[who, period]
            reference = None if row is None else self._scores["baseline", period][1][row]
            columns |= metric_columns(pooled, self.study.metrics, f"{period}_")
            columns |= ratio_columns(self.study, period, ranking, reference)
        return pa.table(columns)

    @cached_property
    def baselines(self) -> pa.Table:
        return self._with_scores(self._whole.baselines, "baseline")

    @cached_property
    def trials(self) -> pa.Table:
        table = self._with_scores(self._whole.trials, "trial")
        if not (feasible := marked(table, "feasible")):  # the trial that comes closest is the pick at every point
            return table
        selection = select(objective_values(self.study, self._scores["trial", "train"][1]), feasible)
        picks = selection._replace(recommended=self._whole.recommended).picks
        return with_marks(with_marks(table, "on_front", selection.front), "picked", picks)


def at_each_point(folder: StudyFolder) -> list[PointFolder]:
    """The study at each point of its axes. A study without axes has none."""
    points = {repr(own): own for record in folder.manifest["workloads"] if (own := record.get("point")) is not None}
    return [PointFolder(folder, point) for point in points.values()] if len(points) > 1 else []
