"""The report of a replay study."""

from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.report.agents import agent_sections
from sweeps.report.page import ReportSection
from sweeps.report.workload_reporter import WorkloadReporter


class ReplayReporter(WorkloadReporter):
    study: ReplayStudy

    def lead(self) -> list[str]:
        if not (training := self.study.training):
            return super().lead()
        agents, train = ", ".join(entry.title for entry in training.agents), self.study.periods.train
        fitted = train * (1 - training.validation)
        sentence = (
            f"{agents}: trained on the first {fitted:.0%} of the time of {self.subject}, with the checkpoint "
            f"chosen on the next {train - fitted:.0%}."
        )
        return [sentence, *super().lead()] if self.study.space else [sentence]

    def sections(self, user_names: bool) -> list[ReportSection]:
        return [*(agent_sections(self.results) if self.study.training else ()), *super().sections(user_names)]
