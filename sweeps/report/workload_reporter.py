"""The report of a study that schedules the jobs of workloads."""

from collections.abc import Iterator, Mapping
from typing import Any

from sweeps.evaluation.equal_work import NotRun
from sweeps.report import job_figures
from sweeps.report.accounts import DOUBTS
from sweeps.report.entries import Results
from sweeps.report.grid import grid_sections
from sweeps.report.job_analysis import Contrast, JobComparison
from sweeps.report.page import ReportSection
from sweeps.report.reporter import Reporter
from sweeps.report.search_sections import front_section, search_sections
from sweeps.report.statistics import BLOCKS, LEVEL
from sweeps.report.table import Cell, Table, count_cell, metric_cell, percent_cell, share_cell
from sweeps.report.variability import variability_sections
from sweeps.report.work_report import work_table
from sweeps.stored.folder import StudyFolder
from sweeps.study.schema import WorkloadStudy


class WorkloadReporter(Reporter):
    study: WorkloadStudy

    def __init__(self, folder: StudyFolder) -> None:
        super().__init__(folder)
        self._workloads = folder.manifest["workloads"]
        self.is_synthetic = any(workload["synthetic"] for workload in self._workloads)

    @property
    def subject(self) -> str:
        return ", ".join(workload["name"] for workload in self._workloads)

    @property
    def split(self) -> str:
        return f"The search saw the first {self.study.periods.train:.0%} of the time, and the rest was held out."

    def conditions(self) -> dict[str, object]:
        return {
            "workloads or machine": [workload["sha256"] for workload in self._workloads],
            "rule on overruns": [own.get("overrun", bool(self.study.replay.overrun)) for own in self._workloads],
            "knowledge of run times": self.results.knows_run_times,
            "periods": self.study.periods,
        }

    def effects(self) -> dict[str, Any]:
        return self.study.effects.model_dump(exclude_defaults=True)

    def sections(self, user_names: bool) -> list[ReportSection]:
        results, sections = self.results, []
        if results.has_search:
            sections += [front_section(results), *grid_sections(results)]
            has_both = all(any(not item.row["error"] for item in some) for some in (results.picks, results.baselines))
            if self.study.has_held_out and has_both:
                for workload in range(len(self._workloads)):
                    sections += _job_sections(results, workload, user_names)
            sections += search_sections(results, "The two periods differ in load, which shifts every policy's scores.")
        if table := work_table(results):
            text = (
                f"The jobs of the {results.phrase(results.period)} that the machine or an effect set aside, or that "
                "were cut short. Counts are for one replay; with several seeds, for the worst one."
            )
            sections.append(
                ReportSection("not-run", "Work that was not run", [text], None, table, len(table.rows) > 30)
            )
        return sections


def _contrast_row(item: Contrast, shares: Mapping[str, NotRun]) -> list[str | Cell]:
    figures = [metric_cell(item.metric, item.theirs), *(percent_cell(ratio - 1) for ratio in item.interval)]
    not_run = [share_cell(shares[label].work_not_run) for label in (item.trial, item.baseline)]
    return [item.trial, item.baseline, item.metric, *figures, item.verdict, *not_run]


def _class_table(by_policy: dict[str, dict[str, dict[str, float]]]) -> Table:
    first = next(iter(by_policy.values()))
    rows: list[list[str | Cell]] = [
        [name, label, *(metric_cell(metric, value) for metric, value in classes[name].items())]
        for name in first
        for label, classes in by_policy.items()
    ]
    return Table(["class", "policy", *next(iter(first.values()))], rows)


def _job_sections(results: Results, workload: int, user_names: bool) -> Iterator[ReportSection]:
    jobs = JobComparison(results, workload)
    several = len(results.folder.manifest["workloads"]) > 1
    suffix, on = (f"-{workload}", f" on {jobs.name}") if several else ("", "")

    contrasts = list(jobs.contrasts())
    text = (
        "Each pick's score divided by each baseline's, on the same held-out jobs. A ratio below 1 favours the pick. "
        f"The {LEVEL:.0%} intervals come from resampling {BLOCKS} blocks of time, and are not adjusted for the number "
        "of comparisons. A maximum, such as max_wait, has no such interval."
    )
    doubts = dict.fromkeys(DOUBTS[item.doubt] for item in contrasts if item.doubt)
    shares = {item.label: results.accounts_of(item)[jobs.name].not_run for item in (*jobs.picks, *jobs.baselines)}
    header = ["trial", "baseline", "metric", "baseline value", "change %", "low %", "high %", "verdict"]
    table = Table(
        [*header, "work_not_run", "baseline work_not_run"], [_contrast_row(item, shares) for item in contrasts]
    )
    figure = job_figures.interval_figure(contrasts)
    yield ReportSection(f"intervals{suffix}", f"Against each baseline{on}", [text, *doubts], figure, table, True)

    first = jobs.baselines[0].label
    apart = ", ".join(label for label in jobs.runs if label not in jobs.peers)
    left_out = [f"These policies ran different work from {first}, and are left out: {apart}."] if apart else []

    if classes := jobs.by_class():
        text = "The held-out jobs, by class. Counts are for one replay; with several seeds, they are means."
        yield ReportSection(
            f"classes{suffix}",
            f"Each class of job{on}",
            [text, *left_out],
            job_figures.class_figure(classes),
            _class_table(classes),
        )

    yield from variability_sections({label: jobs.runs[label] for label in jobs.peers}, jobs.seeds, suffix, on)

    sizes, users = jobs.by_size(), jobs.by_user(user_names)
    trials = [pick.label for pick in jobs.picks if pick.label in jobs.peers]
    if not trials:
        return
    lines = [f"The change in mean wait of the held-out jobs against the first baseline, {first}.", *left_out]
    for trial in trials if users else ():
        changes = [user.mean_wait[trial] - user.mean_wait[first] for user in users]
        gain, lose = sum(change < 0 for change in changes), sum(change > 0 for change in changes)
        lines[0] += f" With {trial}, {gain} of {len(users)} users wait less and {lose} wait longer."
    lines.append(
        "The table gives the mean waits under the other baselines too."
        if users
        else "The log does not tell users apart."
    )
    rows: list[list[str | Cell]] = [
        [
            group.name,
            count_cell(group.jobs),
            *(metric_cell("mean_wait", x) for x in map(group.mean_wait.__getitem__, jobs.peers)),
        ]
        for group in (*sizes, *users)
    ]
    table = Table(["group", "jobs", *jobs.peers], rows)
    figure = job_figures.gains_figure(sizes, users, trials, first)
    yield ReportSection(f"gains{suffix}", f"Who gains and who loses{on}", lines, figure, table, True)
