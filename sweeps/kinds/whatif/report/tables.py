"""The tables of the answer."""

import math
from collections.abc import Sequence

from sim_engine.base.units import format_duration
from sweeps.kinds.whatif.report.comparison import Comparison, Estimate
from sweeps.kinds.whatif.report.groups import Group
from sweeps.questions.breakdown import NOUNS
from sweeps.questions.trust import Trust
from sweeps.report.table import Cell, Row, Table, count_cell, interval_columns, printable, share_cell


def duration_cell(seconds: float) -> Cell:
    return Cell(seconds, "-" if math.isnan(seconds) else format_duration(round(seconds)), "s")


def change_text(change: float) -> str:
    """A relative change as a percentage."""
    if math.isnan(change):
        return "-"
    return "0%" if abs(change) < 0.005 else f"{change:+,.0%}"


def _change_cells(estimate: Estimate) -> Row:
    change, low, high = estimate.changes
    span = "-" if math.isnan(low) else f"{change_text(low)} to {change_text(high)}"
    return [Cell(change, change_text(change)), span]


def _percent_cell(share: float) -> Cell:
    return Cell(share, "-" if math.isnan(share) else f"{share:.1%}")


def _share(share: float) -> Cell:
    return _percent_cell(share) if math.isnan(share) else share_cell(share)


def _without_empty_columns(header: Sequence[str], rows: list[Row]) -> Table:
    texts = Table(header, rows).texts
    kept = [at for at in range(len(header)) if any(row[at] not in ("", "-") for row in texts)]
    return Table([header[at] for at in kept], [[row[at] for at in kept] for row in rows])


def main_table(today: Comparison, scenarios: Sequence[Comparison]) -> Table:
    """Its first column has the names, and the columns up to `verdict` are about the mean wait."""
    header = ["scenario", "mean wait", "change", "95% interval", "verdict", "per job in log", "1 in 20 waits"]
    header += ["longest wait", "CPUs in use", "GPUs in use", "jobs affected", "work lost"]
    rows: list[Row] = []
    for item in (today, *scenarios):
        wait, own = item.mean_wait, item.own
        judged: Row = ["", "", ""] if item is today else [*_change_cells(wait), item.verdict.value]
        waits = own.of_log("mean_wait"), item.long_wait.value, item.longest_wait.value
        in_use = [_percent_cell(item.in_use(metric).value) for metric in ("processors_in_use", "gpus_in_use")]
        shares = [_share(own.mean(metric)) for metric in ("jobs_affected", "work_lost")]
        rows.append([printable(item.name), duration_cell(wait.value), *judged, *map(duration_cell, waits)])
        rows[-1] += [*in_use, *shares]
    return _without_empty_columns(header, rows)


def interval_table(today: Comparison, scenarios: Sequence[Comparison]) -> Table:
    """Every estimate with the two ends of its interval."""
    names = "mean wait", "95th percentile", "longest wait", "CPUs in use", "GPUs in use"
    rows: list[Row] = []
    for item in (today, *scenarios):
        waits = item.mean_wait, item.long_wait, item.longest_wait
        shares = map(item.in_use, ("processors_in_use", "gpus_in_use"))
        rows.append([printable(item.name), *(duration_cell(value) for wait in waits for value in wait[1:])])
        rows[-1] += [_percent_cell(value) for share in shares for value in share[1:]]
    return _without_empty_columns(["scenario", *interval_columns(*names)], rows)


def log_table(today: Comparison, scenarios: Sequence[Comparison]) -> Table:
    """The replays of the log itself."""
    waits = {"mean wait per job": "mean_wait", "per submission": "mean_submission_wait", "longest wait": "max_wait"}
    shares = {"utilisation": "utilization", "jobs rejected": "jobs_rejected", "work lost": "work_lost"}
    shares |= {"work repeated": "work_repeated", "work left at the end": "work_left"}
    rows: list[Row] = [
        [
            printable(own.name),
            count_cell(round(own.of_log("jobs"))),
            *(duration_cell(own.of_log(metric)) for metric in waits.values()),
            *(_share(own.of_log(metric)) for metric in shares.values()),
        ]
        for own in (item.own for item in (today, *scenarios))
        if not math.isnan(own.of_log("jobs"))
    ]
    return Table(["scenario", "jobs", *waits, *shares], rows)


def group_table(groups: Sequence[Group]) -> Table:
    header = [
        "by",
        "group",
        "submissions",
        "today",
        "scenario",
        "change",
        "95% interval",
        "rejected",
        "verdict",
        "note",
    ]
    rows: list[Row] = [
        [
            NOUNS[group.kind],
            group.name,
            count_cell(round(group.submissions)),
            *map(duration_cell, group.wait[:2]),
            *_change_cells(group.wait),
            _share(group.rejected or math.nan),
            group.fate.value,
            "today's replay is off" if group.is_off else "",
        ]
        for group in groups
    ]
    return _without_empty_columns(header, rows)


def trust_table(trust: Trust) -> Table | None:
    rows: list[Row] = [
        [
            NOUNS.get(row.kind, ""),
            row.name,
            count_cell(round(row.submissions)),
            *map(duration_cell, (row.recorded, row.replayed)),
            "off by over a quarter" if row.is_off else "",
        ]
        for row in ([trust.overall, *trust.groups] if trust.overall else [])
    ]
    return (
        _without_empty_columns(["by", "group", "submissions", "recorded", "replayed", "note"], rows) if rows else None
    )
