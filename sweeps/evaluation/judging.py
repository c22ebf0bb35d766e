"""Whether candidates are feasible: they must keep the constraints, and run the work that the others run."""

from collections.abc import Collection, Sequence

import numpy as np

from sim_engine import PolicyError
from sim_engine.native import Floats
from sweeps.evaluation.candidates import Candidate
from sweeps.evaluation.equal_work import NotRun, WorkStandard, needs_equal_work
from sweeps.evaluation.points import Scores, worst_violations
from sweeps.evaluation.scores import search_values
from sweeps.search.racing import Standing
from sweeps.study.plan import Plan
from sweeps.study.schema import Study


def not_run_in(study: Study, scores: Floats) -> NotRun:
    return NotRun(*(float(scores[study.metric_index[name]]) for name in NotRun._fields))


class Judge:
    """Judges the baselines when it is made, and then each trial in turn."""

    def __init__(self, plan: Plan, baselines: Sequence[Candidate], first: Collection[str] | None) -> None:
        """The baselines have finished training. Only the `first` decide on work, so that adding one changes nothing."""
        self._study = study = plan.study
        needed = {constraint.relative_to for constraint in study.constraints}
        for baseline in baselines:
            if baseline.error and baseline.label in needed:
                raise PolicyError(f"a constraint needs the baseline {baseline.label}, which failed: {baseline.error}")
        self.references = [baseline for baseline in baselines if baseline.label in needed]
        self._reference_scores = {item.label: item.scores["train"] for item in self.references}
        self._standards: list[WorkStandard] = []  # for each point
        scored = [baseline for baseline in baselines if baseline.scores]
        for baseline in scored:
            self.standing(baseline)
        if needs_equal_work(study):
            judges = [item.scores["train"] for item in scored if first is None or item.label in first or item.trained]
            points = range(len(set(map(plan.point_of, plan.in_period("train")))))
            self._standards = [WorkStandard(not_run_in(study, own.pooled_at[at]) for own in judges) for at in points]

    def standing(self, candidate: Candidate) -> Standing | None:
        """Set how far the candidate breaks the constraints. It has no standing if it lacks a score that is needed."""
        if (scores := candidate.scores.get("train")) is None:
            return None
        values = search_values(self._study, scores.ranking).tolist()
        shares = worst_violations(self._study, scores, self._reference_scores)
        if np.isfinite([*values, *shares]).all():
            candidate.violation = sum(max(share, 0.0) for share in shares)
            return Standing(values, shares)
        if candidate.trial is None:  # a baseline may lack the effect that a metric needs, and has its other scores
            candidate.violation = np.inf
        else:
            candidate.state, candidate.error = "failed", "an objective or constraint has no value in training."
        return None

    def shortfall(self, scores: Scores) -> float:
        """How much more work these scores leave out than is allowed."""
        pairs = zip(self._standards, scores.pooled_at, strict=False)
        return max((standard.missed_by(not_run_in(self._study, own)) for standard, own in pairs), default=0.0)

    def check_equal_work(self, trial: Candidate) -> None:
        """Set a complete trial's shortfall. A feasible trial raises the standard for all others."""
        if self._standards and trial.state == "complete":
            trial.shortfall = self.shortfall(scores := trial.scores["train"])
            for standard, own in zip(self._standards, scores.pooled_at, strict=True) if trial.feasible else ():
                standard.raise_to(not_run_in(self._study, own))
