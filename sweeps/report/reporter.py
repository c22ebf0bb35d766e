"""What a kind of study says about its results, in the report, on the terminal and in MLflow."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from sweeps.report.entries import MOST_GRID_POINTS, Results
from sweeps.report.page import ReportSection
from sweeps.report.work_report import work_notes
from sweeps.stored.folder import TRIALS, StudyFolder


class Opening(NamedTuple):
    """The top of a report."""

    title: str
    paragraphs: list[str]
    notes: list[str]


class Reporter(ABC):
    """Each kind of study has a subclass, and `sweeps.kinds.registry.reporter_for` chooses it for a folder."""

    is_synthetic = False  # true if MLflow should tag the runs as resting on made-up inputs

    def __init__(self, folder: StudyFolder) -> None:
        self.study, self.results = folder.study, Results(folder)

    @property
    @abstractmethod
    def subject(self) -> str:
        """What the study ran on, such as the names of its workloads."""

    @property
    @abstractmethod
    def split(self) -> str:
        """A sentence on how the held-out simulations differ from those of the search."""

    @abstractmethod
    def conditions(self) -> dict[str, object]:
        """What two studies must have in common for their scores to be comparable."""

    @abstractmethod
    def sections(self, user_names: bool) -> list[ReportSection]:
        """The body of the report. Users are pseudonymised unless `user_names` is true."""

    def findings(self) -> list[ReportSection]:
        """The sections that the command prints too."""
        return []

    def caveats(self) -> list[str]:
        """The notes that only this kind has."""
        return []

    def opening(self, user_names: bool) -> Opening:
        return Opening(self.study.name, [" ".join(self.lead())], self.notes())

    def write_data(self, user_names: bool) -> None:  # noqa: B027
        """Write any files for programs that go with the report."""

    def lead(self) -> list[str]:
        """The sentences that open the report."""
        study, counts = self.study, self.results.counts
        if not study.space:
            return [f"One trial, {self.results.trials[0].label}, ran on {self.subject}. Nothing was searched."]
        goals = [f"{'maximise' if item.sign < 0 else 'minimise'} {item.metric}" for item in study.objectives]
        states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        trials = f"{sum(counts.values()):,} trials ({states})"
        opening = f"The sampler {study.search.sampler} ran {trials} on {self.subject}, to {' and '.join(goals)}."
        return [opening, self.split] if study.has_held_out else [opening]

    def notes(self) -> list[str]:
        """What a reader must know to interpret the numbers."""
        results, study, notes = self.results, self.study, self.caveats()
        for workload in results.folder.manifest["workloads"]:
            if workload["synthetic"]:
                notes.append(f"The workload {workload['name']} is synthetic.")
            notes += [f"{workload['name']}: {warning}." for warning in workload["warnings"]]
        if not study.has_held_out:
            notes.append("No period is held out. The search saw these same scores, so they are optimistic.")
        if count := int(results.ran_less.sum()):
            notes.append(
                f"{count:,} of {len(results.ran_less):,} trials ran less work in training than the baselines or other "
                "trials, and are kept off the front. To search that trade-off, add work_not_run to the objectives."
            )
        if not results.front and results.picks:
            missed = "runs that work and meets" if count else "meets"
            notes.append(f"No trial {missed} the constraints in training. The one that comes closest is shown.")
        if study.search.is_grid and len(results.folder.trials) > MOST_GRID_POINTS:
            notes.append(f"The grid is too large to list, so tables show its front. {TRIALS} has every point.")
        if results.counts["failed"]:
            notes.append(f"{results.counts['failed']:,} trials failed; the trial table gives each reason.")
        for row in results.runs:
            if row["diverged"]:
                notes.append(f"{row['run']} diverged after {row['updates']} updates; it keeps its best before that.")
        for row in results.runs:
            if row["weights"] and row["updates"] and not row["best_update"]:
                notes.append(f"{row['run']} never beat its untrained start on the validation period.")
        shown = [*results.chosen, *results.baselines, *results.agents]
        if oracles := [entry.label for entry in shown if entry.is_oracle]:
            oracles = ["every policy here"] if results.knows_run_times else oracles
            notes.append(f"With an oracle, which knows what no real scheduler does: {', '.join(oracles)}.")
        notes += [f"{entry.label} failed: {entry.row['error']}" for entry in shown if entry.row["error"]]
        notes += work_notes(results)
        totals = [name for name in results.metrics if study.metrics[name].pooling == "sum"]
        if totals and (count := len(results.folder.manifest["workloads"])) > 1:
            names = ", ".join(totals)
            notes.append(f"Scores are means over the {count} workloads, not their totals, also for {names}.")
        return notes
