"""How each policy fares on each workload by itself, for the table of logs and the curves along the axes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sweeps.evaluation.equal_work import least_of
from sweeps.report.contrasts import Contrast, contrast
from sweeps.report.entries import Results
from sweeps.report.statistics import Interval
from sweeps.report.table import Cell, Row, Table, metric_cell, number_cell, percent_cell, share_cell
from sweeps.report.verdict_words import percent_text, span_text
from sweeps.report.words import Named, shown
from sweeps.study.schema.axes import Point
from sweeps.study.workload_plan import NARROWED

NOT_ALIKE = "†"

_POOLED = "Change over all logs"


class Standing(NamedTuple):
    """One policy's score on one workload."""

    log: str
    point: Point
    policy: str
    value: float
    contrast: Contrast | None  # with the reference, on the same workload
    work_not_run: float
    is_rival: bool  # it ran the same work as the others there, under the same conditions
    ran_other_work: bool  # than at some other point: less of it, or in narrower jobs
    is_best: bool

    @property
    def ratio(self) -> Interval:
        return self.contrast.interval if self.contrast else Interval(math.nan, math.nan, math.nan)


def standings_of(results: Results, metrics: Sequence[str]) -> dict[str, list[Standing]]:
    """By metric, in the order of the workloads and then of the policies."""
    found: dict[str, list[Standing]] = {metric: [] for metric in metrics}
    for number in range(len(results.folder.manifest["workloads"])):
        for metric, standing in _on_workload(results, number, metrics):
            found[metric].append(standing)
    return found


def _on_workload(results: Results, number: int, metrics: Sequence[str]) -> Iterator[tuple[str, Standing]]:
    records, entries, study = results.folder.manifest["workloads"], results.compared, results.study
    record, reference = records[number], results.reference
    name, log = record["name"], record.get("log", record["name"])
    alike = [entry for entry in entries if not results.conditions(entry)] or entries
    least = least_of(results.accounts_of(entry)[name].not_run for entry in alike)
    points = [own["name"] for own in records if own.get("log", own["name"]) == log]
    anywhere = least_of(results.accounts_of(entry)[own].not_run for entry in alike for own in points)
    is_narrowed = any(NARROWED in text for text in record["warnings"])
    not_run = [results.accounts_of(entry)[name].not_run for entry in entries]
    rivals = [entry in alike and not own.excess(least) for entry, own in zip(entries, not_run, strict=True)]
    found = {
        (metric, entry.label): item
        for entry in entries
        if reference and entry != reference
        for metric in metrics
        if (item := contrast(results, entry, reference, metric, name)).method
    }
    for metric in metrics:
        values = [float(results.replays(entry, name).of(metric)[0]) for entry in entries]
        ranked = [value for value, is_rival in zip(values, rivals, strict=True) if is_rival and not math.isnan(value)]
        best = (max if study.maximizes(metric) else min)(ranked) if len(ranked) > 1 else None
        for entry, value, own, is_rival in zip(entries, values, not_run, rivals, strict=True):
            facts = own.work_not_run, is_rival, is_narrowed or own.excess(anywhere) > 0, is_rival and value == best
            against = found.get((metric, entry.label))
            yield metric, Standing(log, record.get("point", {}), entry.label, value, against, *facts)


def _note(item: Contrast | None) -> str:
    if item and item.doubt:
        return "no verdict"
    return span_text(item.interval) if item and math.isfinite(item.interval.low) else ""


def _cell(results: Results, metric: str, item: Standing) -> Cell:
    mark = "" if item.is_rival else NOT_ALIKE
    return metric_cell(results.study.metrics[metric], item.value)._replace(
        is_best=item.is_best, note=_note(item.contrast), mark=mark
    )


def standing_table(
    results: Results,
    metric: str,
    standings: Sequence[Standing],
    places: Sequence[tuple[str, str]],
    group: str,
    pooled: Mapping[tuple[str, str], Contrast] | None = None,
) -> Table:
    """For CSV, a row for each standing. It is printed with a row for each policy.

    Each standing has one of the `places`: the name of its group of rows, under the heading `group`, and of its column.
    `pooled` fills a last printed column, by the group and the policy.
    """
    keys = list(dict.fromkeys(key for item in standings for key in item.point))
    rows: list[Row] = []
    cells: dict[tuple[str, str], dict[str, Cell]] = {}
    for item, (block, column) in zip(standings, places, strict=True):
        cells.setdefault((block, item.policy), {})[column] = cell = _cell(results, metric, item)
        point = [value if isinstance(value := item.point.get(key, ""), str) else number_cell(value) for key in keys]
        rows.append([item.log, *point, item.policy, cell, *(percent_cell(ratio - 1) for ratio in item.ratio)])
        rows[-1] += [item.contrast.verdict if item.contrast else "", "yes" if item.is_best else "no"]
        rows[-1].append(share_cell(item.work_not_run))
    header = ["log", *keys, "policy", metric, "change %", "low %", "high %", "verdict", "best", "work_not_run"]
    columns = list(dict.fromkeys(column for _, column in places))
    for key, over_logs in (pooled or {}).items():
        ratio = over_logs.interval.estimate
        text = percent_text(ratio) if math.isfinite(ratio) else "-"
        cells[key][_POOLED] = Cell(ratio, text, note=_note(over_logs))
    columns += [_POOLED] if pooled else []
    has_groups = len({block for block, _ in places}) > 1
    lines: list[Row] = [
        [*([block] if has_groups else []), shown(policy), *(own.get(column, "") for column in columns)]
        for (block, policy), own in cells.items()
    ]
    layout = Table([*([group] if has_groups else []), "policy", *map(Named, columns)], lines, one_unit=True)
    return Table(header, rows, layout)
