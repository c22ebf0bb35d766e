"""The campaign's side of a race: the simulations before each rung, and where a trial stands there.

A rung is a prefix of the search replicas. A search on the real history has one rung, after its first segments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sweeps.evaluation.candidates import Candidate
from sweeps.evaluation.dispatch import score
from sweeps.evaluation.judging import Judge
from sweeps.evaluation.points import Scores, Scoring, worst_violations
from sweeps.evaluation.scores import search_values
from sweeps.search.racing import Race, Standing
from sweeps.study.plan import Plan


@dataclass(slots=True)
class _Entrant:
    known: int  # how many earlier trials it is compared with
    may_stop: bool
    standings: list[Standing] = field(default_factory=list)  # at each rung so far
    latest: Scores | None = None


def _prefix(plan: Plan, count: int, every_seed: bool) -> list[int]:
    """A workload that cannot be resampled has only its history, which is in every prefix."""
    if not plan.replica_count("train"):
        return plan.before_pruning(every_seed)
    return [number for number in plan.in_period("train", every_seed) if plan.scenarios[number].replica <= count]


class Rungs:
    """Follows each trial from `enter` to `leave`, both of which are called in the order of the trials."""

    def __init__(self, plan: Plan) -> None:
        self._study = study = plan.study
        counts = study.search.rungs(plan.space, plan.replica_count("train"))
        self._scoring = [{draws: Scoring(plan, _prefix(plan, n, draws)) for draws in (True, False)} for n in counts]
        self._race = Race(study.search.pruning, plan.replica_count("train") > 0) if counts else None
        self._references: list[dict[str, Scores]] = []  # at each rung
        self._entrants: dict[Candidate, _Entrant] = {}
        self._has_finisher = False  # until then none is stopped, so that a study which prunes has a trial to recommend

    def compare_with(self, baselines: Sequence[Candidate]) -> None:
        """Relative constraints compare a trial with these baselines on the same prefix."""
        self._references = [{item.label: score(item, own[item.draws]) for item in baselines} for own in self._scoring]

    def enter(self, trial: Candidate) -> None:
        if race := self._race:
            self._entrants[trial] = _Entrant(race.known, self._has_finisher and race.is_open(race.known))

    def next_for(self, candidate: Candidate) -> Scoring | None:
        """The next rung at which it may be stopped, if there is one."""
        entrant = self._entrants.get(candidate)
        if entrant and entrant.may_stop and len(entrant.standings) < len(self._scoring):
            return self._scoring[len(entrant.standings)][candidate.draws]
        return None

    def stops(self, trial: Candidate) -> bool:
        """Whether a trial that has reached its next rung ends there."""
        assert self._race
        self._climb(trial, entrant := self._entrants[trial])
        return self._race.stops(entrant.standings, entrant.known)

    def leave(self, trial: Candidate, final: Standing | None, judge: Judge) -> Standing | None:
        """What the sampler may learn from a trial: its `final` standing, or an estimate of it if it was stopped."""
        if not self._race:
            return final
        entrant = self._entrants.pop(trial)
        self._has_finisher |= trial.state == "complete"
        while final and len(entrant.standings) < len(self._scoring):
            self._climb(trial, entrant)
        counts = final or (trial.state == "pruned" and entrant.latest and not judge.shortfall(entrant.latest))
        return self._race.remember(entrant.standings if counts else [], final)

    def _climb(self, trial: Candidate, entrant: _Entrant) -> None:
        rung = len(entrant.standings)
        entrant.latest = scores = score(trial, self._scoring[rung][trial.draws])
        violations = worst_violations(self._study, scores, self._references[rung])
        entrant.standings.append(Standing(search_values(self._study, scores.ranking), np.array(violations)))
