"""The course of a study, as a `WorkSource` that hands out simulations. It does no input or output.

Trial i is asked, and pruned, knowing exactly the trials up to i - K. So the outcome of a study depends on neither the
number of workers nor their timing, and resuming it is running it again with some outcomes already known.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from policies.learning.weights import Weights
from sim_engine import PolicyError
from sim_engine.native import Floats
from sweeps.evaluation.equal_work import NotRun, WorkStandard, needs_equal_work
from sweeps.evaluation.points import PointPooling, front_and_picks, worst_violations
from sweeps.evaluation.scores import Pooling, objective_values
from sweeps.evaluation.tasks import Outcome, Task
from sweeps.search.past import SearchPast
from sweeps.search.pruning import Pruner
from sweeps.search.samplers import OrderedSearch
from sweeps.study.plan import Plan, digest_of

Phase = Literal["first", "train", "held_out"]


class TrainedAgent(NamedTuple):
    """An agent that the study has trained. It is run as a baseline is."""

    entry: Mapping[str, Any]
    agent: str  # the name that all its seeds share
    seed: int
    weights: Weights


@dataclass(slots=True, eq=False)
class Candidate:
    """A trial or a baseline."""

    label: str
    trial: int | None
    params: Mapping[str, Any]
    settings: Mapping[str, Any]
    digest: str
    weights: Weights | None
    draws: bool  # whether it uses random numbers; if not, the first seed stands for all
    trained: TrainedAgent | None = None
    known_to_pruner: int = 0  # how many earlier trials the pruner compares it with
    phase: Phase = "train"  # the last one begun
    pending: int = 0  # simulations of that phase that have no outcome yet
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    error: str | None = None
    first: Floats | None = None  # scores on the segments before pruning, then on each period
    train: Floats | None = None
    held_out: Floats | None = None
    at_points: Floats | None = None  # the training scores, with a row for each point of the study's axes
    violation: float = 0.0  # the sum over the constraints that it breaks
    shortfall: float = 0.0  # how much less work it ran than the other candidates
    on_front: bool = False
    picked: bool = False  # its held-out jobs are kept for the report

    @property
    def feasible(self) -> bool:
        return self.state == "complete" and self.violation == self.shortfall == 0


class Campaign:
    """Scores the baselines, searches on the training period, and then runs the best trials on the held-out period."""

    def __init__(
        self,
        plan: Plan,
        known: Iterable[Outcome[Floats]] = (),
        has_tables: Callable[[str], bool] = lambda task_id: False,
        agents: Iterable[TrainedAgent] = (),
        past: SearchPast | None = None,
    ) -> None:
        self.plan, self._first_baselines = plan, past.first_baselines if past else None
        self.outcomes = {outcome.task_id: outcome for outcome in known}
        self.ready: deque[Task] = deque()
        self.trials: list[Candidate] = []
        self.scored = 0  # trials that have finished the training period, whether or not the sampler knows

        study = plan.study
        self.scenarios: dict[tuple[Phase, bool], list[int]] = {}  # by phase, and by whether the candidate draws
        for draws in (True, False):
            self.scenarios["train", draws] = plan.in_period("train", draws)
            self.scenarios["first", draws] = plan.before_pruning(draws)
            self.scenarios["held_out", draws] = plan.in_period("held_out", draws)
        self._pooling = {
            key: Pooling([plan.scenarios[number].series for number in some], study.metrics)
            for key, some in self.scenarios.items()
        }
        self._by_point = {draws: PointPooling(plan, self.scenarios["train", draws]) for draws in (True, False)}
        self._standards: list[WorkStandard] = []  # for each point
        self._reported: Phase = "held_out" if self.scenarios["held_out", True] else "train"
        self._keeps_all = plan.keeps_all_tables
        self._pruner = Pruner(study.search.prune.share) if study.search.prune else None
        self.search = OrderedSearch(
            study.search, plan.space, study.seed, [item.sign for item in study.objectives], past
        )
        self._has_tables = has_tables
        self._waiting: dict[str, list[Candidate]] = {}
        self._searching = True

        self.baselines = [self._candidate(study.label(entry), None, entry, {}) for entry in study.baselines]
        for agent in agents:
            self.baselines.append(self._candidate(agent.entry["label"], None, agent.entry, {}))
            self.baselines[-1].trained = agent
        self._baseline_scores: dict[str, Floats] | None = None
        for baseline in self.baselines:
            self._begin(baseline, "train")

    @property
    def done(self) -> bool:
        return not self._searching and not self._waiting

    @property
    def progress(self) -> tuple[int, int, str]:
        return self.scored, self.search.total, "trials"

    @property
    def most_in_flight(self) -> int | None:
        return self.plan.simulations_in_flight if self.search.total > len(self.trials) else None

    def files(self) -> Mapping[str, str]:
        return {}

    def waiting_for(self, task_id: str) -> Candidate:
        return self._waiting[task_id][0]

    def record(self, outcome: Outcome[Floats]) -> None:
        self.outcomes[outcome.task_id] = outcome._replace(tables=None)
        for candidate in self._waiting.pop(outcome.task_id):
            candidate.pending -= 1
            if not candidate.pending:
                self._finish_phase(candidate)

    def advance(self, workers: int = 8) -> bool:
        """Take enough steps to give each worker a batch, and no more, so that none is left idle meanwhile."""
        return all(self.step() for _ in range(max(16, 8 * workers)))

    def step(self) -> bool:
        """Ask or tell one trial. Return False if neither is possible until more outcomes are recorded."""
        search = self.search
        if search.can_ask:
            self._ask()
        elif search.told < search.asked and self.trials[search.told].state != "running" and self._has_baselines():
            self._tell(self.trials[search.told])
        else:
            if self._searching and search.done:
                self._searching = False
                self._hold_out()
            return False
        return True

    def _candidate(
        self, label: str, trial: int | None, entry: Mapping[str, Any] | None, params: Mapping[str, Any]
    ) -> Candidate:
        settings, weights = self.plan.study.candidate(entry, params)
        digest = digest_of(settings) if entry is None else self.plan.baseline_digest(entry, settings)
        return Candidate(label, trial, params, settings, digest, weights, self.plan.draws(settings))

    def _ask(self) -> None:
        number = len(self.trials)
        trial = self._candidate(f"trial {number}", number, None, self.search.ask())
        self.trials.append(trial)
        trial.known_to_pruner = self._pruner.known if self._pruner else 0
        self._begin(trial, "first" if self._pruner else "train")

    def _begin(self, candidate: Candidate, phase: Phase) -> None:
        candidate.phase = phase
        keep_tables = self.plan.keeps_tables(phase == "held_out" and candidate.picked)
        keep_tables |= self._keeps_all and self._reported == ("held_out" if phase == "held_out" else "train")
        for scenario in self.scenarios[phase, candidate.draws]:
            task_id = self.plan.task_id(candidate.digest, scenario)
            known = self.outcomes.get(task_id)
            if known is None or (keep_tables and not known.error and not self._has_tables(task_id)):
                if task_id not in self._waiting:
                    self.ready.append(Task(task_id, candidate.settings, scenario, keep_tables, candidate.weights))
                self._waiting.setdefault(task_id, []).append(candidate)
                candidate.pending += 1
        if not candidate.pending:
            self._finish_phase(candidate)

    def outcomes_of(self, candidate: Candidate, phase: Phase) -> list[Outcome[Floats]]:
        scenarios = self.scenarios[phase, candidate.draws]
        return [self.outcomes[self.plan.task_id(candidate.digest, scenario)] for scenario in scenarios]

    def simulations_of(self, candidate: Candidate) -> Iterator[tuple[int, Outcome[Floats]]]:
        phases: list[Phase] = ["train", "held_out"] if candidate.phase == "held_out" else [candidate.phase]
        for phase in phases:
            yield from zip(self.scenarios[phase, candidate.draws], self.outcomes_of(candidate, phase), strict=True)

    def _finish_phase(self, candidate: Candidate) -> None:
        phase = candidate.phase
        outcomes = self.outcomes_of(candidate, phase)
        candidate.error = next((outcome.error for outcome in outcomes if outcome.error), None)
        if not candidate.error:
            pooling = self._pooling[phase, candidate.draws]
            rows = np.array([outcome.values for outcome in outcomes])
            setattr(candidate, phase, scores := pooling(rows))
            if phase == "train":
                candidate.at_points = self._by_point[candidate.draws](rows, scores)
        if phase == "held_out":
            return
        if phase == "first" and self._pruner and candidate.first is not None:
            if not self._pruner.is_poor(objective_values(self.plan.study, candidate.first), candidate.known_to_pruner):
                self._begin(candidate, "train")
                return
            candidate.state = "pruned"
        else:
            candidate.state = "failed" if candidate.error else "complete"
        self.scored += candidate.trial is not None

    def _has_baselines(self) -> bool:
        """Constraints may be relative to baselines, so no trial is told before those are scored."""
        if self._baseline_scores is None and all(baseline.state != "running" for baseline in self.baselines):
            needed = {constraint.relative_to for constraint in self.plan.study.constraints}
            for baseline in self.baselines:
                if baseline.error and baseline.label in needed:
                    raise PolicyError(
                        f"a constraint needs the baseline {baseline.label}, which failed: {baseline.error}"
                    )
            self._baseline_scores = {it.label: it.at_points for it in self.baselines if it.at_points is not None}
            for baseline in self.baselines:
                self._judge(baseline)
            if needs_equal_work(self.plan.study):
                first = self._first_baselines  # one that was added later must not change the search
                judges = (item for item in self.baselines if first is None or item.label in first or item.trained)
                scores = [item.at_points for item in judges if item.at_points is not None]
                points = range(len(set(map(self.plan.point_of, self.scenarios["train", True]))))
                self._standards = [WorkStandard(self._not_run(own[point]) for own in scores) for point in points]
        return self._baseline_scores is not None

    def _judge(self, candidate: Candidate) -> tuple[list[float] | None, list[float]]:
        """A candidate's objective values and constraint violations."""
        if candidate.train is None or candidate.at_points is None:
            return None, []
        values = objective_values(self.plan.study, candidate.train).tolist()
        shares = worst_violations(self.plan.study, candidate.at_points, self._baseline_scores or {})
        if not np.isfinite([*values, *shares]).all():
            if candidate.trial is None:  # a baseline may lack the effect that a metric needs, and has its other scores
                candidate.violation = np.inf
            else:
                candidate.state, candidate.error = "failed", "an objective or constraint has no value in training."
            return None, []
        candidate.violation = sum(max(share, 0.0) for share in shares)
        return values, shares

    def _not_run(self, scores: Floats) -> NotRun:
        return NotRun(*(float(scores[self.plan.study.metric_index[name]]) for name in NotRun._fields))

    def _check_equal_work(self, trial: Candidate) -> None:
        if self._standards and trial.state == "complete" and trial.at_points is not None:
            pairs = list(zip(self._standards, map(self._not_run, trial.at_points), strict=True))
            trial.shortfall = max(standard.missed_by(not_run) for standard, not_run in pairs)
            for standard, not_run in pairs if trial.feasible else ():
                standard.raise_to(not_run)

    def _tell(self, trial: Candidate) -> None:
        """A trial that left work out is told as pruned, because its good scores would mislead the sampler."""
        values, shares = self._judge(trial)
        self._check_equal_work(trial)
        is_pruned = trial.state == "pruned" or trial.shortfall > 0
        self.search.tell(None if is_pruned else values, shares, pruned=is_pruned)
        if self._pruner and trial.first is not None:
            self._pruner.remember(objective_values(self.plan.study, trial.first), trial.violation + trial.shortfall > 0)

    def _distance(self, trial: Candidate) -> tuple[float, ...]:
        """How far a trial is from being feasible. The objectives settle ties."""
        assert trial.train is not None
        return trial.shortfall, trial.violation, *objective_values(self.plan.study, trial.train)

    def _hold_out(self) -> None:
        """Choose each point's front on training scores, then try those and the baselines on the held-out period."""
        study = self.plan.study
        complete = [trial for trial in self.trials if trial.state == "complete"]
        for trial in complete:  # again, since later trials may have run more
            self._check_equal_work(trial)
        feasible = [trial for trial in complete if trial.feasible]
        front, picks = list[Candidate](), list[Candidate]()
        for scores in zip(*(trial.at_points for trial in feasible if trial.at_points is not None), strict=True):
            on_front, picked = front_and_picks(np.array([objective_values(study, own) for own in scores]))
            front += [feasible[row] for row in on_front]
            picks += [feasible[row] for row in picked]
        picks = picks or sorted(complete, key=self._distance)[:1]
        picks += [baseline for baseline in self.baselines if baseline.train is not None]
        for candidate in front:
            candidate.on_front = True
        for candidate in picks:
            candidate.picked = True
        if self.scenarios["held_out", True]:
            # Picks come first, so that a task which they share with an equal policy keeps its jobs.
            for candidate in dict.fromkeys([*picks, *(complete if study.search.held_out == "all" else front)]):
                self._begin(candidate, "held_out")
