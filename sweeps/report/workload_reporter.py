"""The report of a study that schedules the jobs of workloads."""

from sweeps.report.entries import successful
from sweeps.report.grid import grid_sections
from sweeps.report.job_sections import job_sections
from sweeps.report.page import ReportSection
from sweeps.report.reporter import Reporter
from sweeps.report.search_analysis import search_sections
from sweeps.report.summary import front_section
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

    def sections(self, user_names: bool) -> list[ReportSection]:
        results, sections = self.results, []
        if results.has_search:
            sections += [front_section(results), *grid_sections(results)]
            if self.study.has_held_out and successful(results.picks) and successful(results.baselines):
                for number, workload in enumerate(self._workloads):
                    for section in job_sections(results, number, user_names):
                        if len(self._workloads) > 1:
                            section.name += f"-{number}"
                            section.title += f" on {workload['name']}"
                        sections.append(section)
            sections += search_sections(results, "The two periods differ in load, which shifts every policy's scores.")
        return [*sections, *work_sections(results)]
