"""The course of a study, as a `WorkSource` that hands out simulations. It does no input or output.

Trial i is asked, and raced, knowing exactly the trials up to i - K. So the outcome of a study depends on neither the
number of workers nor their timing, and resuming it is running it again with some outcomes already known.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sim_engine.native import Floats
from sweeps.evaluation.candidates import Candidate, TrainedAgent
from sweeps.evaluation.dispatch import Dispatcher, score
from sweeps.evaluation.finals import Finals
from sweeps.evaluation.judging import Judge
from sweeps.evaluation.points import Scoring
from sweeps.evaluation.rungs import Rungs
from sweeps.evaluation.tasks import Outcome
from sweeps.search.past import SearchPast
from sweeps.search.samplers import OrderedSearch
from sweeps.study.plan import Plan, digest_of
from sweeps.study.start import own_settings

_PERIODS = ("train", "held_out", "replicas")  # in the order of a candidate's rows


class Campaign:
    """Scores the baselines, searches on the training period, and then hands the trials over to the `Finals`."""

    def __init__(
        self,
        plan: Plan,
        known: Iterable[Outcome[Floats]] = (),
        has_tables: Callable[[str], bool] = lambda task_id: False,
        agents: Iterable[TrainedAgent] = (),
        past: SearchPast | None = None,
    ) -> None:
        study = plan.study
        self.plan, self._first_baselines = plan, past.first_baselines if past else None
        self._dispatcher = Dispatcher(plan, known, has_tables)
        self.outcomes, self.ready = self._dispatcher.outcomes, self._dispatcher.ready
        self.trials: list[Candidate] = []
        self.scored = 0  # trials that have finished the training period, whether or not the sampler knows
        signs = [1.0] if study.objective_weights else [item.sign for item in study.objectives]
        self.search = OrderedSearch(study.search, plan.space, study.seed, signs, past, start=own_settings(study))

        self._scoring = {draws: Scoring(plan, plan.in_period("train", draws)) for draws in (True, False)}
        self._keep_tables = plan.keeps_tables(False) or (plan.keeps_all_tables and not plan.in_period("held_out"))
        self._row_order = [(_PERIODS.index(item.period), number) for number, item in enumerate(plan.scenarios)]
        self._rungs = Rungs(plan)
        self._judge: Judge | None = None
        self._finals: Finals | None = None

        self.baselines = [self._candidate(study.label(entry), None, entry, {}) for entry in study.baselines]
        for agent in agents:
            self.baselines.append(self._candidate(agent.entry["label"], None, agent.entry, {}))
            self.baselines[-1].trained = agent
        for baseline in self.baselines:
            self._run_on(baseline)

    @property
    def done(self) -> bool:
        return self._finals is not None and not self._dispatcher.pending

    @property
    def progress(self) -> tuple[int, int, str]:
        if self._finals and self._finals.total:
            return self._finals.finished, self._finals.total, "final simulations"
        return self.scored, self.search.total, "trials"

    @property
    def most_in_flight(self) -> int | None:
        return self.plan.simulations_in_flight if self.search.total > len(self.trials) else None

    def files(self) -> Mapping[str, str]:
        return {}

    def record(self, outcome: Outcome[Floats]) -> None:
        self._dispatcher.record(outcome)

    def failure(self, outcome: Outcome[Floats]) -> tuple[Candidate, str]:
        return self._dispatcher.failure(outcome)

    def simulations_of(self, candidate: Candidate) -> Iterator[tuple[int, Outcome[Floats]]]:
        numbers = sorted(candidate.outcomes, key=self._row_order.__getitem__)
        return ((number, candidate.outcomes[number]) for number in numbers)

    def advance(self, workers: int = 8) -> bool:
        """Take enough steps to give each worker a batch, and no more, so that none is left idle meanwhile."""
        return all(self.step() for _ in range(max(16, 8 * workers)))

    def step(self) -> bool:
        """Ask or tell one trial. Return False if neither is possible until more outcomes are recorded."""
        search = self.search
        if search.can_ask:
            self._ask()
            return True
        if self._judge is None:  # constraints may be relative to baselines, so no trial is told before those are scored
            if any(baseline.state == "running" for baseline in self.baselines):
                return False
            self._judge = Judge(self.plan, self.baselines, self._first_baselines)
            self._rungs.compare_with(self._judge.references)
        if search.told < search.asked and self.trials[search.told].state != "running":
            self._tell(self.trials[search.told], self._judge)
            return True
        if search.done and self._finals is None:
            for trial in self.trials:  # again, since later trials may have run more
                self._judge.check_equal_work(trial)
            self._finals = Finals(self.plan, self._dispatcher, self.trials, self.baselines)
        return False

    def _candidate(
        self, label: str, trial: int | None, entry: Mapping[str, Any] | None, params: Mapping[str, Any]
    ) -> Candidate:
        settings, weights = self.plan.study.candidate(entry, params)
        digest = digest_of(settings) if entry is None else self.plan.baseline_digest(entry, settings)
        return Candidate(label, trial, params, settings, digest, weights, self.plan.draws(settings))

    def _ask(self) -> None:
        number = len(self.trials)
        self.trials.append(trial := self._candidate(f"trial {number}", number, None, self.search.ask()))
        self._rungs.enter(trial)
        self._run_on(trial)

    def _run_on(self, candidate: Candidate) -> None:
        """Run it up to its next rung, or else to the end of the training period."""
        scoring = self._rungs.next_for(candidate) or self._scoring[candidate.draws]
        self._dispatcher.run(candidate, scoring.scenarios, self._keep_tables, lambda own: self._arrive(own, scoring))

    def _arrive(self, candidate: Candidate, scoring: Scoring) -> None:
        candidate.error = self._dispatcher.first_error(candidate, scoring.scenarios)
        if candidate.error:
            candidate.state = "failed"
        elif scoring is self._scoring[candidate.draws]:
            candidate.state, candidate.scores["train"] = "complete", score(candidate, scoring)
        elif self._rungs.stops(candidate):
            candidate.state = "pruned"
        else:
            self._run_on(candidate)
            return
        self.scored += candidate.trial is not None

    def _tell(self, trial: Candidate, judge: Judge) -> None:
        """A trial that left work out is told as pruned, without scores, because its good ones would mislead."""
        final = judge.standing(trial)
        judge.check_equal_work(trial)
        standing = self._rungs.leave(trial, None if trial.shortfall else final, judge)
        values, violations = standing or (None, [])
        self.search.tell(values, violations, pruned=trial.state == "pruned" or trial.shortfall > 0)
