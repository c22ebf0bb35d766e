"""A finished study at one point of its axes, as if it had run nowhere else."""

import functools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.native import Floats
from sweeps.evaluation.points import front_and_picks
from sweeps.evaluation.scores import Pooling
from sweeps.stored.folder import SIMULATIONS, StudyFolder, workload_file
from sweeps.stored.tables import metric_columns


class PointFolder(StudyFolder):
    """Its tables have the scores, the front and the picks at that point, and its manifest the workloads there.

    It serves to read results. A plan must come from the whole folder.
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

    def _with_scores(self, table: pa.Table, column: str) -> pa.Table:
        metrics, rows = self.study.metrics, self._simulations
        values = np.column_stack([rows[name].to_numpy() for name in metrics])
        series = list(zip(rows["workload"].to_pylist(), rows["seed"].to_pylist(), strict=True))
        places: dict[tuple[Any, str], list[int]] = {}
        for place, key in enumerate(zip(rows[column].to_pylist(), rows["period"].to_pylist(), strict=True)):
            places.setdefault(key, []).append(place)
        pooling = functools.cache(lambda own: Pooling(own, metrics))
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for period in self.periods:
            has_score = table[f"{period}_jobs"].is_valid().to_pylist()
            found = (
                places[who, period] if has else ()
                for who, has in zip(table[column].to_pylist(), has_score, strict=True)
            )
            scores = [pooling(tuple(series[at] for at in own))(values[own]) if own else None for own in found]
            columns |= metric_columns(scores, metrics, f"{period}_")
        return pa.table(columns)

    @cached_property
    def baselines(self) -> pa.Table:
        return self._with_scores(self._whole.baselines, "baseline")

    @cached_property
    def trials(self) -> pa.Table:
        table = self._with_scores(self._whole.trials, "trial")
        feasible = np.flatnonzero(table["feasible"].to_numpy(zero_copy_only=False))
        if not len(feasible):  # the trial that comes closest is the pick at every point
            return table
        costs: Floats = np.column_stack(
            [it.sign * table[f"train_{it.metric}"].to_numpy() for it in self.study.objectives]
        )
        for name, rows in zip(("on_front", "picked"), front_and_picks(costs[feasible]), strict=True):
            marks = pa.array(np.isin(np.arange(len(table)), feasible[rows]))
            table = table.set_column(table.column_names.index(name), name, marks)
        return table


def at_each_point(folder: StudyFolder) -> list[PointFolder]:
    """The study at each point of its axes. A study without axes has none."""
    points = {repr(own): own for record in folder.manifest["workloads"] if (own := record.get("point")) is not None}
    return [PointFolder(folder, point) for point in points.values()] if len(points) > 1 else []
