"""What a kind of study says about its results, in the report, on the terminal and in MLflow."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.report.entries import MOST_GRID_POINTS, Results
from sweeps.report.page import ReportSection
from sweeps.report.recommendation import Recommendation, recommendation
from sweeps.report.words import metric_words
from sweeps.report.work_report import assumption_notes, work_notes
from sweeps.stored.folder import MANIFEST, TRIALS, TUNING, StudyFolder


class Opening(NamedTuple):
    """The top of a report."""

    title: str
    paragraphs: list[str]
    notes: list[str]
    command: str = ""  # follows the first paragraph


def _notes_on_workloads(records: list[dict[str, Any]]) -> Iterator[str]:
    """What holds of a log at every point of the axes is said once."""
    logs: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        logs.setdefault(record.get("log", record["name"]), []).append(record)
    for log, own in logs.items():
        if any(record["synthetic"] for record in own):
            yield f"The workload {log} is synthetic."
        shared = [text for text in own[0]["warnings"] if all(text in record["warnings"] for record in own)]
        yield from (f"{log}: {text}." for text in shared)
        yield from (f"{it['name']}: {text}." for it in own for text in it["warnings"] if text not in shared)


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
        home = (self.results.folder.path / MANIFEST).resolve().parent  # a report may be written beside links to a study
        if not (found := self.recommendation(home)):
            return Opening(self.study.name, [" ".join(self.lead())], self.notes())
        return Opening(self.study.name, [found.text, " ".join(self.lead())], self.notes(), found.command)

    def recommendation(self, folder: Path | None = None) -> Recommendation | None:
        """The paragraph on the recommended trial, whose command may name the folder by another path.

        A folder of `tune` has none, since its advice weighs more than the objectives.
        """
        path = self.results.folder.path
        return None if (path / TUNING).exists() else recommendation(self.results, self.subject, folder or path)

    def write_data(self, user_names: bool) -> None:  # noqa: B027
        """Write any files for programs that go with the report."""

    def lead(self) -> list[str]:
        """The sentences that open the report."""
        study, counts = self.study, self.results.counts
        if not study.space:
            return [f"One trial, {self.results.trials[0].label}, ran on {self.subject}. Nothing was searched."]
        named = [(item, metric_words(study.metrics[item.metric])) for item in study.objectives]
        goals = [f"{'maximise' if item.sign < 0 else 'minimise'} {name}" for item, name in named]
        states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        trials = f"{sum(counts.values()):,} trials ({states})"
        how = self.results.folder.manifest.get("search", {}).get("summary", f"the sampler {study.search.sampler}")
        opening = f"The search ran {trials} on {self.subject}, to {' and '.join(goals)}. They were chosen by {how}."
        return [opening, self.split] if study.has_held_out else [opening]

    def notes(self) -> list[str]:
        """What a reader must know to interpret the numbers."""
        results, study, notes = self.results, self.study, self.caveats()
        notes += _notes_on_workloads(results.folder.manifest["workloads"])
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
            failed = results.counts["failed"]
            notes.append(f"{failed:,} {'trial' if failed == 1 else 'trials'} failed; the trial table says why.")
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
        notes += [*assumption_notes(results, results.listed), *work_notes(results)]
        if apart := [entry.label for entry in results.baselines if results.conditions(entry)]:
            notes.append(
                f"On another workload or size of machine than the study's: {', '.join(apart)}. Such a baseline is "
                "shown for reference, and is compared with no policy that ran under other conditions."
            )
        totals = [name for name in results.metrics if study.metrics[name].pooling == "sum"]
        if totals and (count := len((results.points or [results])[0].folder.manifest["workloads"])) > 1:
            names = ", ".join(totals)
            notes.append(f"Scores are means over the {count} workloads, not their totals, also for {names}.")
        return notes
