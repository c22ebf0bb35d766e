"""Repeating one trial or baseline from a study's folder."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine import InputError
from sim_engine.base.errors import excerpt, suggest
from sim_engine.metrics.definitions import RATIOS
from sweeps.evaluation.points import Scoring
from sweeps.evaluation.tasks import Evaluator
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.report.entries import Entry, Results
from sweeps.report.naming import RECOMMENDED
from sweeps.stored.folder import JOBS, StudyFolder
from sweeps.study.schema.axes import Point


class Repetition(NamedTuple):
    entry: Entry
    file_name: str
    metrics: list[str]  # those worth showing
    scores: dict[str, dict[str, float]]  # by period
    table_name: str  # the first of `Plan.tables`
    jobs: pa.Table  # the rows of that table, from all simulations
    matches: bool  # whether every stored score came out again
    other_code: list[str]  # how the code that gave those differs from this
    points: tuple[tuple[Point, dict[str, dict[str, float]]], ...] = ()  # the scores at each point of the axes
    replicas: int = 0  # of the training period


def _find(results: Results, name: str) -> tuple[Entry, str]:
    trials, labels = results.folder.trials, [baseline.label for baseline in [*results.baselines, *results.agents]]
    if name.lower() == RECOMMENDED and name not in labels:
        if (number := results.folder.recommended) is None:
            why = "every trial failed" if results.study.has_front else "its trials do not compete"
            raise InputError(f"{results.folder.path} has no recommended trial, because {why}. Give a trial's number.")
        name = str(number)
    if name.isascii() and name.isdigit() and len(name) < 10 and int(name) < len(trials):
        return Entry(trials.slice(int(name), 1).to_pylist()[0]), f"trial-{int(name)}"
    if not results.study.space and name == results.trials[0].label:
        return results.trials[0], "trial-0"
    for place, baseline in enumerate([*results.baselines, *results.agents]):
        if baseline.label == name:
            return baseline, f"baseline-{place}"
    choices = [f"a number from 0 to {len(trials) - 1}"]
    choices += [] if results.folder.recommended is None else [f"'{RECOMMENDED}'"]
    choices += [f"a baseline: {', '.join(labels[: len(results.baselines) + 1])}"] if labels else []
    remedy = f"Give {', or '.join(choices)}."
    raise InputError(f"{results.folder.path} has no trial {excerpt(name)}. {remedy}")


def _joined(tables: list[pa.Table]) -> pa.Table:
    """Concatenate the tables. Workloads may differ in their columns, and in whether one holds numbers or text."""
    kinds: dict[str, set[pa.DataType]] = {}
    for column in (column for table in tables for column in table.schema):
        kinds.setdefault(column.name, set()).add(column.type)
    common = {
        name: pa.float64() if all(map(pa.types.is_primitive, own)) else pa.string()
        for name, own in kinds.items()
        if len(own) > 1
    }
    tables = [own.cast(pa.schema((at.name, common.get(at.name, at.type)) for at in own.schema)) for own in tables]
    return pa.concat_tables(tables, promote_options="default")


def _repeat_scenario(folder: StudyFolder, name: str) -> Repetition:
    """Replay today or a scenario of a what-if study on the log itself."""
    results = Results(folder)
    entries = {row["baseline"]: Entry(row) for row in folder.baselines.to_pylist()}
    if name not in entries:
        raise InputError(f"{folder.path} has no scenario {excerpt(name)}. {suggest(name, entries)}")
    entry, plan = entries[name], folder.plan()
    stored = results.simulations(entry, "train")[0]
    if stored["stopped_at"] is not None:
        problem = f"the replay of {excerpt(name)} was stopped, because the site cannot keep up"
        raise InputError(f"{problem}, so it has no table of jobs. Rerun a scenario with less load.")
    run = Evaluator(plan).replay(entry.settings, 0)
    scores, metrics = dict(run.metrics), list(plan.study.headline)
    ours, theirs = (np.array([own.get(metric) for metric in metrics], float) for own in (scores, stored))
    matches = bool((np.isclose(ours, theirs, rtol=1e-12, atol=0) | np.isnan(theirs)).all())
    file_name, by_period = f"scenario-{list(entries).index(name)}", {"log_replay": scores}
    return Repetition(
        entry, file_name, metrics, by_period, JOBS, plan.job_table(run), matches, folder.changed_code(plan)
    )


def repeat(folder: StudyFolder, name: str) -> Repetition:
    """Run a policy on all that its stored scores were made from. A simulation that fails raises its error."""
    if isinstance(folder.study, WhatIfStudy):
        return _repeat_scenario(folder, name)
    results = Results(folder)
    entry, file_name = _find(results, name)
    plan = folder.plan()
    evaluator, study = Evaluator(plan), plan.study
    _held = entry.open_weights(folder)  # the settings find them as long as they are held
    settings = study.restored(entry.settings)
    scores: dict[str, dict[str, float]] = {}
    tables, matches = [], True
    at_points: list[dict[str, dict[str, float]]] = [{} for _ in results.points]
    for period in folder.periods:
        numbers, rows = plan.in_period(period, plan.draws(settings)), []
        for number in numbers:
            result = evaluator.replay(settings, number)
            rows.append(evaluator.values_of(result))
            jobs = plan.tables_of(result)[plan.tables[0]]
            replica = {"replica": plan.scenarios[number].replica} if plan.replica_count("train") else {}
            for key, value in (plan.keys_of(number) | replica).items():
                jobs = jobs.append_column(key, pa.repeat(value, len(jobs)))
            tables.append(jobs)
        pooled, _, pooled_at, _ = Scoring(plan, numbers)(np.array(rows, float))
        for own, row in zip(at_points, pooled_at, strict=False):
            own[period] = dict(zip(study.metrics, row.tolist(), strict=True))
        stored = np.array([entry.score(period, metric) for metric in study.metrics])
        matches &= bool((np.isclose(pooled, stored, rtol=1e-12, atol=0) | np.isnan(stored)).all())
        scores[period] = dict(zip(study.metrics, pooled.tolist(), strict=True))
    metrics = list(dict.fromkeys([*study.headline, *results.metrics, *filter(study.metrics.__contains__, RATIOS)]))
    other_code = folder.changed_code(plan)
    points = tuple(zip((own.point for own in results.points), at_points, strict=True))
    jobs, replicas = _joined(tables), plan.replica_count("train")
    return Repetition(entry, file_name, metrics, scores, plan.tables[0], jobs, matches, other_code, points, replicas)
