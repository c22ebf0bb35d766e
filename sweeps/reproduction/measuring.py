"""A row's value and interval, from a study's folder or from a probe."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine import InputError
from sim_engine.base.documents import BadKeyError
from sim_engine.base.errors import SchedlabError, excerpt, suggest
from sim_engine.native import Floats
from sweeps.evaluation.scores import stored_scores
from sweeps.report.accounts import without_repeats
from sweeps.report.contrasts import REPLICAS, STORED_JOBS, contrast
from sweeps.report.doubts import DIFFERENT_WORK, gravest, trusted
from sweeps.report.entries import Entry
from sweeps.report.job_tables import OF_ESTIMATES
from sweeps.report.replica_statistics import FEWEST_REPLICAS
from sweeps.report.statistics import Interval, over_seeds
from sweeps.reproduction.claims import Measure, Subject
from sweeps.reproduction.probes import Probe
from sweeps.reproduction.replaying import ReplayingResults
from sweeps.stored import folder as layout
from sweeps.study.checks import corners
from sweeps.study.plan import Plan
from sweeps.study.schema import Period
from sweeps.study.workload_plan import WorkloadPlan

TRAINING_SECONDS = "training_seconds"  # of an agent's run

_DIGITS = 12  # of a change, so that rounding errors do not tell equal schedules apart


class Finding(NamedTuple):
    """A value, or with `against` its change as a share."""

    estimate: float
    low: float  # NaN where the data support no interval
    high: float
    largest: float  # of the single runs' values, where the interval is over runs
    over: str  # what the interval rests on
    maximize: bool
    work_not_run: float = np.nan  # the share, of `of`; NaN where there are no jobs
    doubt: str = ""  # why there is no verdict


class NoValueError(SchedlabError):
    """A simulation that a row needs has failed, or lacks its metric."""


def _finding(interval: Interval, row: Measure, largest: float, over: str, maximize: bool) -> Finding:
    if not np.isfinite(interval.estimate):
        raise NoValueError(f"{row.metric} has no finite value there.")
    estimate, low, high = (
        float(value) if row.against is None else round(float(value) - 1, _DIGITS) for value in interval
    )
    return Finding(estimate, low, high, largest, over, maximize)


def _over_runs(row: Measure, ours: Floats, theirs: Floats | None, maximize: bool) -> Finding:
    """A change is the geometric mean of the ratios, run for run."""
    if theirs is None:
        interval, largest = over_seeds(ours), float(np.fmax.reduce(ours))
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = ours / (theirs if len(ours) in (1, len(theirs)) else theirs.mean())
            interval, largest = Interval(*np.exp(over_seeds(np.log(ratios)))), np.nan
    runs = int(np.count_nonzero(~np.isnan(ours if theirs is None else ratios)))
    return _finding(interval, row, largest, f"{runs} {row.over.removesuffix('s') if runs == 1 else row.over}", maximize)


def _check_choice(key: str, value: Any, known: Iterable[str], where: str) -> None:
    if value not in (known := list(known)):
        raise BadKeyError((key,), f"{where} has no {excerpt(value)}. {suggest(value, known)}")


def _subjects(row: Measure) -> dict[str, Subject]:
    named = {"of": row.of, "against": row.against}
    return {key: who if isinstance(who, str) else row.at | who for key, who in named.items() if who is not None}


def _matches(params: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """A column of mixed choices holds them as text."""
    return all(key in params and params[key] in (value, str(value)) for key, value in wanted.items())


class ProbeMeter:
    def __init__(self, probe: Probe, full: bool) -> None:
        self._probe, self._seeds = probe, probe.full_seeds if full else probe.seeds
        self._runs: dict[Any, Floats] = {}

    def check(self, row: Measure) -> None:
        _check_choice("metric", row.metric, self._probe.metrics, "the probe")
        for key, who in _subjects(row).items():
            _check_choice(key, who, self._probe.labels, "the probe")
        if row.over != "seeds" or row.workload or row.among is not None:
            raise BadKeyError((), "a probe has only seeds. Write 'over: seeds', and no 'workload' or 'among'.")

    def _values(self, label: Any, metric: str) -> Floats:
        if label not in self._runs:
            self._runs[label] = np.array(self._probe.run(label, self._seeds), float)
        return self._runs[label][:, list(self._probe.metrics).index(metric)]

    def measure(self, row: Measure) -> Finding:
        theirs = None if row.against is None else self._values(row.against, row.metric)
        return _over_runs(row, self._values(row.of, row.metric), theirs, self._probe.metrics[row.metric])


class StudyMeter:
    """Measures rows on the held-out period if there is one. A study without workloads uses its training seeds."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._study = plan, plan.study
        self._period: Period = "held_out" if plan.workloads and plan.study.has_held_out else "train"
        self._names = [workload.name for workload in plan.workloads]

    def check(self, row: Measure) -> None:
        """Refuse a row whose mistake can be seen before the study runs."""
        study = self._study
        agents = [entry.title for entry in study.agent_training.agents] if study.agent_training else []
        timed = row.metric == TRAINING_SECONDS
        if row.among is None:
            _check_choice("metric", row.metric, [*self._study.metrics, TRAINING_SECONDS], "the study")
        elif layout.JOBS not in self.plan.tables:
            raise BadKeyError(("among",), f"a {study.kind} study has no jobs. Drop it.")
        for key, who in _subjects(row).items():
            if isinstance(who, str) or timed:
                labels = [] if timed else map(self._study.label, study.baselines)
                _check_choice(key, who, [*agents, *labels], "the study")
            else:
                self._check_trial(key, who)
        if row.workload:
            _check_choice("workload", row.workload, self._names, "the study")
        elif len(self._names) > 1 and row.over != "workloads" and not (timed or self._pools(row)):
            raise BadKeyError(("workload",), f"name one of {', '.join(self._names)}, or write 'over: workloads'.")
        if row.over != "seeds" and (timed or not self._names):
            raise BadKeyError(("over",), "there are only seeds here. Write 'over: seeds'.")
        has_replicas = self.plan.replica_count("replicas") >= FEWEST_REPLICAS
        if row.over == "blocks" and not has_replicas and row.metric not in self.plan.per_job_metrics:
            served = ", ".join(self.plan.per_job_metrics) or "metrics of other kinds of study"
            raise BadKeyError(("over",), f"without replicas, blocks of time serve only {served}. Write 'over: seeds'.")

    def _pools(self, row: Measure) -> bool:
        """Whether the row's interval can be pooled over the workloads. The points of a study's axes cannot."""
        return row.over == "blocks" and not (isinstance(self.plan, WorkloadPlan) and self.plan.places)

    def _check_trial(self, key: str, wanted: Mapping[str, Any]) -> None:
        search, space = self._study.search, self._study.space
        if not search.is_grid or (self._period == "held_out" and search.held_out != "all"):
            raise BadKeyError((key,), "only a grid's trials can be named, and with search.held_out: all.")
        if not all(dimension.choices for dimension in space.values()):
            raise BadKeyError((key,), "trials can be named only where the space holds lists of choices.")
        found = {tuple(params.items()) for params in corners(self._study) if _matches(params, wanted)}
        if len(found) != 1:
            remedy = f"Give a value for each of {', '.join(space)}."
            raise BadKeyError((key,), f"{len(found)} trials match {wanted}. {remedy}")

    def read(self, folder: layout.StudyFolder) -> None:
        """Take the finished study's results."""
        self._results, self._with_estimates = (ReplayingResults(folder, self.plan, own) for own in (False, True))

    def measure(self, row: Measure) -> Finding:
        ours, *others = (self._entries(who) for who in _subjects(row).values())
        maximize = row.metric in self._study.metrics and self._study.metrics[row.metric].maximize
        theirs = others[0] if others else []
        if row.over == "blocks":
            found = self._over_blocks(row, ours, theirs, maximize)
        else:
            found = _over_runs(row, self._values(row, ours), self._values(row, theirs) if theirs else None, maximize)
        return self._with_work(found, row, ours, theirs) if self._names and row.metric != TRAINING_SECONDS else found

    def _with_work(self, found: Finding, row: Measure, ours: list[Entry], theirs: list[Entry]) -> Finding:
        """Add the work not run. No kind of interval gives a verdict between different work."""
        results, names = self._results, [row.workload] if row.workload else self._names
        is_apart = any(results.doubt(*pair, row.workload) == DIFFERENT_WORK for pair in itertools.product(ours, theirs))
        doubt = gravest([found.doubt, DIFFERENT_WORK if is_apart else ""])
        estimate, low, high = trusted(Interval(*found[:3]), doubt)
        share = np.mean([results.accounts_of(entry)[name].not_run.work_not_run for entry in ours for name in names])
        return found._replace(estimate=estimate, low=low, high=high, work_not_run=float(share), doubt=doubt)

    def _entries(self, who: Subject) -> list[Entry]:
        """The entry that a row names. An agent has one for each training seed."""
        results = self._results
        if isinstance(who, str):
            found = [entry for entry in results.agents if entry.row["agent"] == who]
            found = found or [entry for entry in results.baselines if entry.label == who]
        else:
            found = [entry for entry in results.trials if _matches(entry.params, who)]
        for entry in found:
            if entry.row["error"]:
                raise NoValueError(f"{entry.label} failed: {entry.row['error']}")
        if not found:
            raise InputError(f"{results.folder.path} has no {who}. Let the study run all its trials.")
        return found

    def _groups(self, row: Measure, entries: list[Entry]) -> list[list[Mapping[str, Any]]]:
        """The entries' simulations, grouped by what the interval is over. An agent is grouped by training seed."""
        groups: dict[Any, list[Mapping[str, Any]]] = {}
        for entry in entries:
            rows = self._results.simulations(entry, self._period)
            for own in without_repeats([own for own in rows if row.workload in (None, own.get("workload"))]):
                seed = entry.row["agent_seed"] if entry.row.get("agent") else own["seed"]
                group = {"windows": own.get("window"), "workloads": own.get("workload")}.get(row.over, seed)
                groups.setdefault(group, []).append(own)
        return list(groups.values())

    def _values(self, row: Measure, entries: list[Entry]) -> Floats:
        if row.metric == TRAINING_SECONDS:
            runs = [run for run in self._results.runs if run["weights"] and run["agent"] == entries[0].row["agent"]]
            return np.array([run["seconds"] for run in runs])
        if row.among is not None:
            return np.array([self._mean_among(row, group) for group in self._groups(row, entries)])
        scores = np.array([stored_scores(group, self._study.metrics) for group in self._groups(row, entries)])
        return scores[:, self._study.metric_index[row.metric]]

    def _mean_among(self, row: Measure, simulations: list[Mapping[str, Any]]) -> float:
        results = self._with_estimates if row.metric in OF_ESTIMATES else self._results
        jobs = pa.concat_tables(results.jobs_in(own) for own in simulations)
        if absent := [name for name in (row.metric, *(row.among or ())) if name not in jobs.column_names]:
            raise NoValueError(f"the jobs have no column {excerpt(absent[0])}. {suggest(absent[0], jobs.column_names)}")
        try:
            for name, wanted in (row.among or {}).items():
                column = pc.field(name)
                chosen = column == wanted if isinstance(wanted, str) else (column > wanted[0]) & (column <= wanted[1])
                jobs = jobs.filter(chosen)
            return pc.mean(jobs[row.metric]).as_py() if len(jobs) else np.nan
        except pa.ArrowException:
            raise NoValueError("'among' takes a name for a column of text, and a range for one of numbers.") from None

    def _over_blocks(self, row: Measure, ours: list[Entry], theirs: list[Entry], maximize: bool) -> Finding:
        """Without `against`, the value is computed as a ratio to 1."""
        results = self._with_estimates if row.metric in OF_ESTIMATES else self._results
        names = [row.workload] if row.workload else self._names
        found = contrast(results, ours, theirs, row.metric, names[0] if len(names) == 1 else None)
        seeds = len(ours) if len(ours) > 1 else results.accounts_of(ours[0])[names[0]].seeds
        unit = {REPLICAS: "replicas", STORED_JOBS: "blocks"}.get(found.method, "replicas or blocks")
        over = f"{found.count} {unit}" if found.method else "1 replay"
        over += f" of each of {len(names)} workloads" if len(names) > 1 else ""
        over += f", {seeds} seeds" if seeds > 1 else ""
        if found.doubt == DIFFERENT_WORK:
            return Finding(*found.interval, np.nan, over, maximize, doubt=found.doubt)
        return _finding(found.interval, row, np.nan, over, maximize)._replace(doubt=found.doubt)
