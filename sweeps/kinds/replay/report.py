"""The report of a replay study."""

from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.report.agents import agent_sections
from sweeps.report.page import ReportSection
from sweeps.report.scoring_words import scoring_sentences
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
        return [sentence, *(super().lead() if self.study.space else scoring_sentences(self.results))]

    def caveats(self) -> list[str]:
        """What the user's metrics mean, since a reader cannot look them up."""
        notes, folder = super().caveats(), self.results.folder
        for metric in self.study.own_metrics:
            better = "higher" if self.study.maximizes(metric.name) else "lower"
            notes.append(
                f"{metric.name} is a metric of this study's own, and {better} is better. {metric.formula}".strip()
            )
            scores = [table[f"train_{metric.name}"] for table in (folder.trials, folder.baselines)]
            if metric.is_custom and self.results.counts["complete"] and not any(len(own.drop_null()) for own in scores):
                notes.append(f"{metric.name} returned NaN in every replay of training, so it has no score there.")
        averaged = [metric.name for metric in self.study.own_metrics if metric.is_custom and "per" in metric.pooling]
        if averaged and self.study.periods.window:
            notes.append(f"Scores of {', '.join(averaged)} are weighted means over the segments of a period.")
        return notes

    def sections(self, user_names: bool) -> list[ReportSection]:
        return [*(agent_sections(self.results) if self.study.training else ()), *super().sections(user_names)]
