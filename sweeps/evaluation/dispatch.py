"""Handing out the simulations that candidates need. One that is known already, or shared, does not run again."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sim_engine.native import Floats
from sweeps.evaluation.candidates import Candidate
from sweeps.evaluation.points import Scores, Scoring
from sweeps.evaluation.tasks import Outcome, Task
from sweeps.study.plan import Plan


@dataclass(slots=True)
class _Request:
    candidate: Candidate
    then: Callable[[Candidate], None]
    pending: int = 0


class Dispatcher:
    def __init__(self, plan: Plan, known: Iterable[Outcome[Floats]], has_tables: Callable[[str], bool]) -> None:
        self._plan, self._has_tables = plan, has_tables
        self.outcomes = {outcome.task_id: outcome for outcome in known}
        self.ready: deque[Task] = deque()
        self._waiting: dict[str, list[tuple[_Request, int]]] = {}  # by task id, each with its scenario

    @property
    def pending(self) -> int:
        """The simulations that have been asked for, and have no outcome yet."""
        return len(self._waiting)

    def run(
        self, candidate: Candidate, scenarios: Iterable[int], keep_tables: bool, then: Callable[[Candidate], None]
    ) -> None:
        """Get the candidate the outcomes that it lacks of these scenarios, and call `then` once it has all."""
        request = _Request(candidate, then)
        for scenario in scenarios:
            if scenario in candidate.outcomes:
                continue
            task_id = self._plan.task_id(candidate.digest, scenario)
            known = self.outcomes.get(task_id)
            if known is not None and (not keep_tables or known.error or self._has_tables(task_id)):
                candidate.outcomes[scenario] = known
                continue
            if task_id not in self._waiting:
                self.ready.append(Task(task_id, candidate.settings, scenario, keep_tables, candidate.weights))
            self._waiting.setdefault(task_id, []).append((request, scenario))
            request.pending += 1
        if not request.pending:
            then(candidate)

    def record(self, outcome: Outcome[Floats]) -> None:
        self.outcomes[outcome.task_id] = outcome = outcome._replace(tables=None) if outcome.tables else outcome
        for request, scenario in self._waiting.pop(outcome.task_id):
            request.candidate.outcomes[scenario] = outcome
            request.pending -= 1
            if not request.pending:
                request.then(request.candidate)

    def failure(self, outcome: Outcome[Floats]) -> tuple[Candidate, str]:
        """Who waits for a simulation that has failed, and the error with its place."""
        request, scenario = self._waiting[outcome.task_id][0]
        return request.candidate, self._placed(str(outcome.error), scenario)

    def first_error(self, candidate: Candidate, scenarios: Sequence[int]) -> str | None:
        errors = ((candidate.outcomes[scenario].error, scenario) for scenario in scenarios)
        return next((self._placed(error, scenario) for error, scenario in errors if error), None)

    def _placed(self, error: str, number: int) -> str:
        if not (scenario := self._plan.scenarios[number]).replica:
            return error
        kind = "search" if scenario.period == "train" else "verdict"
        return f"on {kind} replica {scenario.replica} of {self._plan.keys_of(number)['workload']}, {error}"


def score(candidate: Candidate, scoring: Scoring) -> Scores:
    """The scores of a candidate whose simulations of those scenarios have all succeeded."""
    return scoring(np.array([candidate.outcomes[scenario].values for scenario in scoring.scenarios]))
