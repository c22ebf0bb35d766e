"""What follows the search: choosing the trials, running them on the held-out period, and the verdict replicas."""

from collections.abc import Sequence

import numpy as np

from sim_engine.native import Floats
from sweeps.evaluation.candidates import Candidate, has_other_conditions
from sweeps.evaluation.dispatch import Dispatcher, score
from sweeps.evaluation.equal_work import least_of, needs_equal_work
from sweeps.evaluation.judging import not_run_in
from sweeps.evaluation.points import Scoring
from sweeps.evaluation.scores import objective_values
from sweeps.evaluation.selection import recommend, select
from sweeps.study.plan import Plan
from sweeps.study.schema import Study

MOST_COMPARED = 60
"""The points of a grid that a report compares one by one. Of a larger grid it compares the picks."""


def choose(study: Study, trials: Sequence[Candidate], baselines: Sequence[Candidate]) -> list[Candidate]:
    """Mark each point's front and picks, and the recommended trial, from training scores alone. Return the picks."""
    complete = [trial for trial in trials if trial.state == "complete"]
    feasible, picks = [trial for trial in complete if trial.feasible], list[Candidate]()
    for costs in zip(*(objective_values(study, trial.scores["train"].ranking_at) for trial in feasible), strict=True):
        selection = select(np.array(costs), range(len(feasible)))
        picks += [feasible[row] for row in selection.picks]
        for row in selection.front:
            feasible[row].on_front = True
    if front := [trial for trial in feasible if trial.on_front]:
        first = [_recommended(study, front, baselines)] if study.has_front else []
    else:
        first = sorted(complete, key=lambda own: (own.shortfall, own.violation, *_costs(study, [own])[0]))[:1]
    for trial in first:
        trial.recommended = study.has_front
    picks = list(dict.fromkeys([*first, *picks, *(baseline for baseline in baselines if baseline.scores)]))
    for candidate in picks:
        candidate.picked = True
    return picks


def _costs(study: Study, candidates: Sequence[Candidate]) -> Floats:
    rankings = np.array([candidate.scores["train"].ranking for candidate in candidates])
    return objective_values(study, rankings.reshape(-1, len(study.metrics)))


def _recommended(study: Study, front: Sequence[Candidate], baselines: Sequence[Candidate]) -> Candidate:
    """A baseline that had other conditions, or that left out more work than the front, sets no mark to beat."""
    rivals = [item for item in baselines if item.scores and not has_other_conditions(study, item.settings)]
    if needs_equal_work(study):
        least = least_of(not_run_in(study, trial.scores["train"].pooled) for trial in front)
        rivals = [item for item in rivals if not not_run_in(study, item.scores["train"].pooled).excess(least)]
    front = [front[row] for row in np.lexsort(_costs(study, front).T[::-1])]
    return front[recommend(study, _costs(study, front), _costs(study, rivals), [item.feasible for item in rivals])]


class Finals:
    """Runs the chosen trials and the baselines on the held-out period, and then those that are compared on replicas."""

    def __init__(
        self, plan: Plan, dispatcher: Dispatcher, trials: Sequence[Candidate], baselines: Sequence[Candidate]
    ) -> None:
        self._plan, self._dispatcher, study = plan, dispatcher, plan.study
        self._held_out = {draws: plan.in_period("held_out", draws) for draws in (True, False)}
        self._scoring = {draws: Scoring(plan, some) for draws, some in self._held_out.items() if some}
        self._replicas = {draws: plan.in_period("replicas", draws) for draws in (True, False)}

        picks = choose(study, trials, baselines)
        runs_all = study.search.held_out == "all" or not self._scoring
        others = [trial for trial in trials if trial.on_front or (runs_all and trial.state == "complete")]
        # Picks come first, so that a task which they share with an equal policy keeps its jobs.
        finalists = list(dict.fromkeys([*picks, *others]))
        is_small_grid = study.search.is_grid and len(trials) <= MOST_COMPARED
        self._compared = self._worth_comparing(finalists if is_small_grid else picks)
        self._not_begun = sum(len(self._replicas[item.draws]) for item in self._compared)
        self.total = self._not_begun + sum(len(self._held_out[item.draws]) for item in finalists)
        for candidate in finalists:
            keep_tables = plan.keeps_tables(candidate.picked) or plan.keeps_all_tables
            dispatcher.run(candidate, self._held_out[candidate.draws], keep_tables, self._after_held_out)

    @property
    def finished(self) -> int:
        """How many of the `total` simulations are done."""
        return self.total - self._not_begun - self._dispatcher.pending

    def _worth_comparing(self, candidates: Sequence[Candidate]) -> set[Candidate]:
        """A verdict takes two policies. The one trial of a study that only trains agents is not reported."""
        study = self._plan.study
        shows_trials = bool(study.space) or not study.agent_training
        shown = (item for item in candidates if shows_trials or item.trial is None)
        alike = {item for item in shown if item.trial is not None or not has_other_conditions(study, item.settings)}
        return alike if len({item.digest for item in alike}) > 1 else set()

    def _after_held_out(self, candidate: Candidate) -> None:
        if scoring := self._scoring.get(candidate.draws):
            candidate.error = self._dispatcher.first_error(candidate, scoring.scenarios)
            if not candidate.error:
                candidate.scores["held_out"] = score(candidate, scoring)
        if candidate in self._compared:
            self._not_begun -= len(replicas := self._replicas[candidate.draws])
            if not candidate.error:  # a replica that fails has its error in its own row, and changes no score
                self._dispatcher.run(candidate, replicas, False, lambda _: None)
