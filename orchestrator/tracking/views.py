"""What MLflow shows of a study: one run, with child runs for its baselines, trials and agents."""

import json
import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from policies.stage_settings import assumptions
from sim_engine.base.overrides import flatten
from sim_engine.metrics.definitions import BOUNDS
from sweeps.report.entries import Entry
from sweeps.report.reporter import Reporter
from sweeps.report.table import to_csv
from sweeps.stored import folder as layout
from sweeps.study.schema import Period

NOTE = "mlflow.note.content"
Values = Mapping[str, Any]

_CURVE_POINTS = 100  # per run, beside its validations; the study's folder has all
_CURVE_NAMES = {"train": "fitness", "validation": "validation_fitness"}
_STATUSES = {"failed": "FAILED", "pruned": "KILLED"}
_LONGEST_NAME, _LONGEST_VALUE = 250, 6000
_REFUSED_IN_KEYS = re.compile(r"[^\w .:/-]")

# A folder's study may change in these, and a run's parameters cannot. So they are tags.
_CHANGING = ("name", "plugins", "limits.", "search.trials")


@dataclass(frozen=True)
class RunView:
    entry: str  # tells it from the study's other runs, whatever it is renamed to
    name: str
    params: Mapping[str, str]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]
    status: str = "FINISHED"
    curves: Sequence[tuple[str, int, float]] = ()  # metric, step and value
    artifacts: Sequence[tuple[Path, str]] = ()  # each file, with its folder among the run's artifacts


class StudyView:
    def __init__(self, reporter: Reporter, reported: Path, scratch: Path) -> None:
        """The report is taken from the folder `reported`. Artifacts that the study lacks are written in `scratch`."""
        self._reporter, self._results, self._reported, self.scratch = reporter, reporter.results, reported, scratch
        self.id: str = reporter.results.folder.manifest["id"]
        self.experiment: str = reporter.study.tracking.experiment
        self._tags = {"synthetic": "true"} if reporter.is_synthetic else {}
        self.parent = self._study()

    def children(self) -> list[RunView]:
        """The child runs that the study must have."""
        results = self._results
        trials = results.trials if results.study.tracking.trials == "all" else results.chosen
        return [*self._training(), *map(self._policy, [*results.baselines, *(trials if results.has_search else ())])]

    def trials(self) -> list[RunView]:
        """A view of every trial, because a run is kept up to date after its trial has left the front."""
        return [self._policy(entry) for entry in self._results.trials]

    def _view(self, entry: str, name: str, params: Values, metrics: Values, tags: Values, **more: Any) -> RunView:
        most = sys.float_info.max  # as MLflow stores infinity
        finite = {key: min(max(value, -most), most) for key, value in metrics.items() if not math.isnan(value)}
        given = {key: value for key, value in tags.items() if value not in (None, "", [])}
        return RunView(entry, name[:_LONGEST_NAME], _texts(params), finite, self._tags | _texts(given), **more)

    def _study(self) -> RunView:
        results, study, subject = self._results, self._results.study, self._reporter.subject
        apart = {"tracking", "training", "workloads", "policy", "space", "machine"}
        params = flatten(study.model_dump(mode="json", exclude=apart, exclude_none=True))
        params |= {f"machine.{key}": value for key, value in self._machine().items()}
        varied = {**getattr(study, "axes", {}), **study.space}
        params |= {
            "workloads": subject,
            **study.model_dump(include={"policy"}),
            "space": {key: item.model_dump(exclude_defaults=True) for key, item in varied.items()},
        }
        tags = {key: params.pop(key) for key in list(params) if key.startswith(_CHANGING)}
        opening = self._reporter.recommendation(results.folder.path.resolve())
        notes = "\n\n".join([*([opening.paragraph] if opening else []), *self._reporter.notes()])
        tags |= {"kind": "study", "folder": str(results.folder.path.resolve()), NOTE: notes}
        if results.has_search and not results.folder.has_advice and (number := results.folder.recommended) is not None:
            tags["recommended_trial"] = number
        totals = {f"trials_{state}": count for state, count in results.counts.items()}
        totals["front_size"] = len(results.front)
        entry, name = f"study in {self.experiment}", f"{study.name} on {subject}"
        return self._view(entry, name, params, totals, tags, artifacts=self._artifacts())

    def _policy(self, entry: Entry) -> RunView:
        row = entry.row
        kind = "baseline" if entry.is_baseline else "front" if row["on_front"] else "trial"
        tags = {"kind": kind, "state": row["state"], "oracle": entry.is_oracle or None, "error": row["error"]}
        tags["assumes"] = "; ".join(assumptions(entry.settings)) or None
        tags["recommended"] = (row.get("recommended") and not self._results.folder.has_advice) or None
        which, status = f"{entry.column} {row[entry.column]}", _STATUSES.get(row["state"], "FINISHED")
        return self._view(which, entry.label, entry.settings | entry.params, self._scores(entry), tags, status=status)

    def _scores(self, entry: Entry) -> dict[str, float]:
        results = self._results
        names = dict.fromkeys([*results.metrics, *results.study.headline, *(metric.name for metric in BOUNDS)])
        periods: tuple[Period, ...] = ("train", "held_out")
        scores = {f"{period}_{name}": entry.score(period, name) for period in periods for name in names}
        ratios = (f"ratio_{period}_{name}" for period in periods for name in results.objectives)
        scores |= {name: entry.row[name] for name in ratios if entry.row.get(name) is not None}
        for own in results.points:
            table = own.folder.baselines if entry.is_baseline else own.folder.trials
            there = Entry(table.filter(pc.field(entry.column) == entry.row[entry.column]).to_pylist()[0])
            place = _REFUSED_IN_KEYS.sub("_", own.where.replace(",", "")).replace("/", "_")[:150]
            scores |= {f"{place}/{at}_{name}": there.score(at, name) for at in periods for name in results.metrics}
        return scores

    def _training(self) -> Iterator[RunView]:
        """A view of each training run with its learning curves. An agent's final runs also have scores and weights."""
        results = self._results
        points: dict[str, list[dict[str, Any]]] = {}
        for point in results.folder.read(layout.CURVES).to_pylist() if results.runs else ():
            points.setdefault(point.pop("run"), []).append(point)
        agents = {entry.label: entry for entry in results.agents}
        for row in results.runs:
            run, weights = row["run"], row["weights"]
            every = math.ceil(len(points[run]) / _CURVE_POINTS)
            curves = [
                (_CURVE_NAMES.get(name, name), point["update"], value)
                for point in points[run]
                if point["validation"] is not None or point["update"] % every == 0
                for name, value in point.items()
                if name != "update" and value is not None
            ]
            params = json.loads(row["recipe"]) | {"seed": row["seed"]}
            metrics = {name: row[name] for name in ("best_update", "seconds")}
            metrics |= self._scores(agents[run]) if weights else {}
            tags = {"kind": "agent" if weights else "hyperparameters", "agent": row["agent"]}
            artifacts = [(results.folder.path / weights, "")] if weights else []
            yield self._view(f"training {run}", run, params, metrics, tags, curves=curves, artifacts=artifacts)

    def _artifacts(self) -> list[tuple[Path, str]]:
        folder, reported = self._results.folder, self._reported
        table, trials = self._results.core_trial_table(), self.scratch / "trials.csv"  # MLflow's pages show no Parquet
        rows = zip(*table.to_pydict().values(), strict=True)
        trials.write_text(to_csv(table.column_names, rows), encoding="utf-8")

        # A command line may name people. In an early release, it and the stored address could hold a password.
        content = {key: value for key, value in folder.manifest.items() if key != "command"}
        cleared = {"machine": self._machine(), "tracking": folder.study.tracking.model_dump(mode="json")}
        manifest = self.scratch / layout.MANIFEST
        manifest.write_text(json.dumps(content | {"study": content["study"] | cleared}, indent=2))

        files = [reported / layout.REPORT, reported / layout.ADVICE, trials, manifest]
        files += [folder.path / layout.TRIALS, folder.path / layout.BASELINES]
        return [(file, "") for file in files if file.exists()] + self._figures_and_tables()

    def _figures_and_tables(self) -> list[tuple[Path, str]]:
        parts = [*self._reported.glob(f"{layout.FIGURES}/*.png"), *self._reported.glob(f"{layout.TABLES}/*.csv")]
        return [(file, file.parent.name) for file in sorted(parts)]

    def _machine(self) -> dict[str, Any]:
        """The study's machine, without the keys that name people."""
        personal: Any = {"machine": {"accounts": True, "reservations": {"__all__": {"users", "accounts"}}}}
        return self._results.study.model_dump(mode="json", exclude_defaults=True, exclude=personal).get("machine", {})


def _texts(values: Values) -> dict[str, str]:
    texts = {key: item if isinstance(item, str) else json.dumps(item) for key, item in values.items()}
    return {_REFUSED_IN_KEYS.sub("_", key)[:_LONGEST_NAME]: text[:_LONGEST_VALUE] for key, text in texts.items()}
