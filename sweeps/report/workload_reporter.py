"""The report of a study that schedules the jobs of workloads."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sweeps.report.curves import workload_sections
from sweeps.report.distributions import distribution_sections
from sweeps.report.entries import successful
from sweeps.report.grid import grid_sections
from sweeps.report.interval_sections import interval_sections, replica_sections
from sweeps.report.job_analysis import JobComparison
from sweeps.report.job_sections import job_sections
from sweeps.report.page import ReportSection
from sweeps.report.reporter import Reporter
from sweeps.report.scoring_words import resampling_notes, scoring_sentences
from sweeps.report.search_analysis import search_sections
from sweeps.report.summary import front_section
from sweeps.report.table import some_of
from sweeps.report.work_report import work_sections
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
        return ", ".join(dict.fromkeys(workload.get("log", workload["name"]) for workload in self._workloads))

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

    def lead(self) -> list[str]:
        sentences = [*super().lead(), *scoring_sentences(self.results)]
        if not (points := self.results.points):
            return sentences
        sentence = f"Every policy ran at {len(points)} points, and is compared only with others at the same one"
        sentences.append(f"{sentence}: {some_of([own.where for own in points], '; ', 12)}.")
        if self.study.space and not self.study.search.is_grid:
            mean = "geometric mean" if self.results.pools_ratios else "mean"
            sentences.append(f"The sampler was guided by the {mean} over the points.")
        return sentences

    def caveats(self) -> list[str]:
        return list(resampling_notes(self.results))

    def sections(self, user_names: bool) -> list[ReportSection]:
        results = self.results
        sections = list(workload_sections(results))
        if results.has_search:
            sections.append(front_section(results))
            for number, own in enumerate(results.points or [results]):
                place = own.where and f"-{number}", own.where and f" at {own.where}"
                sections += _placed(grid_sections(own), *place)
                if len(own.workloads) > 1 and (own.study.has_held_out or own.resampled):
                    sections += _placed(interval_sections(own, None), *place)
            sections += [*replica_sections(results), *self._on_each_workload(user_names)]
        sections += distribution_sections(results)
        if results.has_search:
            last = (results.points or [results])[-1]
            of_search = search_sections(last, "The two periods differ in load, which shifts every policy's scores.")
            sections += _placed(of_search, "", last.where and f" at {last.where}")
        return [*sections, *work_sections(results)]

    def _on_each_workload(self, user_names: bool) -> Iterator[ReportSection]:
        """On each workload, for the picks of its point."""
        places = {
            record["name"]: (own, place)
            for own in self.results.points or [self.results]
            for place, record in enumerate(own.folder.manifest["workloads"])
        }
        for number, name in enumerate(workload["name"] for workload in self._workloads):
            own, place = places[name]
            has_jobs = self.study.has_held_out and successful(own.picks) and successful(own.baselines)
            sections = [
                *(interval_sections(own, name) if has_jobs or name in own.resampled else ()),
                *(job_sections(JobComparison(own, place), user_names) if has_jobs else ()),
            ]
            yield from _placed(sections, f"-{number}", f" on {name}") if len(places) > 1 else sections


def _placed(sections: Iterable[ReportSection], suffix: str, where: str) -> list[ReportSection]:
    return [replace(section, name=section.name + suffix, title=section.title + where) for section in sections]
