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
from sweeps.evaluation.tasks import Evaluator
from sweeps.report.accounts import LONG_WAITS, doubt_between, trusted, without_repeats
from sweeps.report.entries import Entry, Results
from sweeps.report.job_analysis import QUANTILES, in_common, per_job
from sweeps.report.statistics import Interval, over_seeds, quantile_ratio, seeded_ratio, time_blocks
from sweeps.reproduction.claims import Measure, Subject
from sweeps.reproduction.probes import Probe
from sweeps.stored import folder as layout
from sweeps.study.checks import corners
from sweeps.study.plan import Plan
from sweeps.study.schema import Period

TRAINING_SECONDS = "training_seconds"  # of an agent's run

_DIGITS = 12  # of a change, so that rounding errors do not tell equal schedules apart
_OF_ESTIMATES = ("estimate_accuracy", "underestimation_rate")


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
        self._replays: dict[str, pa.Table] = {}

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
        elif len(self._names) > 1 and row.over != "workloads" and not timed:
            raise BadKeyError(("workload",), f"name one of {', '.join(self._names)}, or write 'over: workloads'.")
        if row.over != "seeds" and (timed or not self._names):
            raise BadKeyError(("over",), "there are only seeds here. Write 'over: seeds'.")
        if row.over == "blocks" and row.metric not in self.plan.per_job_metrics:
            served = ", ".join(self.plan.per_job_metrics) or "metrics of other kinds of study"
            raise BadKeyError(("over",), f"blocks of time serve only {served}. Write 'over: seeds'.")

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
        self._results = Results(folder)

    def measure(self, row: Measure) -> Finding:
        ours, *others = (self._entries(who) for who in _subjects(row).values())
        maximize = row.metric in self._study.metrics and self._study.metrics[row.metric].maximize
        theirs = others[0] if others else []
        if row.over == "blocks":
            found = self._over_blocks(row, ours, theirs, maximize)
        else:
            found = _over_runs(row, self._values(row, ours), self._values(row, theirs) if theirs else None, maximize)
        return self._doubted(found, row, ours, theirs) if self._names and row.metric != TRAINING_SECONDS else found

    def _doubted(self, found: Finding, row: Measure, ours: list[Entry], theirs: list[Entry]) -> Finding:
        """Withhold the verdict where the report would. Long waits only matter for intervals over blocks of time."""
        names = [row.workload] if row.workload else self._names
        mine, other = (
            [[self._results.accounts_of(entry)[name] for name in names] for entry in side] for side in (ours, theirs)
        )
        pairs = list(itertools.product(mine, other) if other else zip(mine, mine, strict=True))
        doubt = doubt_between((own for pair in pairs for own in pair[0]), (own for pair in pairs for own in pair[1]))
        doubt = "" if doubt == LONG_WAITS and row.over != "blocks" else doubt
        estimate, low, high = trusted(Interval(*found[:3]), doubt)
        share = float(np.mean([own.not_run.work_not_run for accounts in mine for own in accounts]))
        return found._replace(estimate=estimate, low=low, high=high, work_not_run=share, doubt=doubt)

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
        jobs = pa.concat_tables(self._jobs(own, row.metric) for own in simulations)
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
        sides = [self._groups(row, entries) for entries in (ours, theirs)]
        runs = {
            f"{side} {at}": [self._jobs(own, row.metric) for own in group]
            for side, groups in enumerate(sides)
            for at, group in enumerate(groups)
        }
        tables = list(in_common(runs).values())
        values = np.array([per_job(table, row.metric) for table in tables], float)
        mine, other = np.split(values, [len(sides[0])])
        other = other if theirs else np.ones_like(mine)
        block = time_blocks(tables[0]["submit"].to_numpy())
        if share := QUANTILES.get(row.metric):
            paired = np.tile(mine.ravel(), len(other)), np.tile(other.ravel(), len(mine))
            interval = quantile_ratio(*paired, np.tile(block, len(mine) * len(other)), share)
        else:
            interval = seeded_ratio(mine, other if len(other) == len(mine) else other.mean(axis=0), block)
        seeds = f", {len(mine)} seeds" if len(mine) > 1 else ""
        return _finding(interval, row, np.nan, f"{block.max() + 1} blocks{seeds}", maximize)

    def _jobs(self, simulation: Mapping[str, Any], metric: str) -> pa.Table:
        """A study stores the jobs of its picks and baselines in the held-out period. Any others are replayed."""
        folder, task = self._results.folder, simulation["task_id"]
        if (folder.path / (name := layout.table_file(layout.JOBS, task))).exists() and metric not in _OF_ESTIMATES:
            return folder.read(name)
        if task not in self._replays:
            self._replays[task] = self._replay(simulation)
        return self._replays[task]

    def _replay(self, simulation: Mapping[str, Any]) -> pa.Table:
        plan, folder = self.plan, self._results.folder
        entries = (*self._results.baselines, *self._results.agents, *self._results.trials)
        entry = next(entry for entry in entries if entry.row[entry.column] == simulation[entry.column])
        _held = entry.open_weights(folder)  # the settings find them as long as they are held
        number = next(n for n in plan.in_period(self._period) if plan.keys_of(n).items() <= simulation.items())
        return plan.job_table(Evaluator(plan).replay(self._study.restored(entry.settings), number))
