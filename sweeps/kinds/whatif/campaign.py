"""The course of a what-if study. Today and the scenarios are its baselines, and the probes of searches its trials."""

import json
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sim_engine import PolicyError
from sim_engine.native import Floats
from sweeps.evaluation.candidates import Candidate
from sweeps.evaluation.points import Scores
from sweeps.evaluation.tasks import Outcome, Task
from sweeps.kinds.whatif.bounded import copies_of_scenario, copies_of_today
from sweeps.kinds.whatif.capacity.goal import STOPPED, Reading
from sweeps.kinds.whatif.run import WhatIfPlan
from sweeps.kinds.whatif.schema import TODAY, settings_of
from sweeps.scenarios.change import Change
from sweeps.stored.folder import FINDINGS
from sweeps.study.plan import digest_of

FINDINGS_VERSION = 1

Routine = Generator[Sequence[tuple[Candidate, int]], None, None]
"""A strand of the study. It yields candidates with copies, and goes on once all those replays have outcomes."""


class WhatIfCampaign:
    """What a strand does next depends only on its own outcomes, so neither their order nor the workers matter."""

    most_in_flight = None

    def __init__(
        self,
        plan: WhatIfPlan,
        known: Iterable[Outcome[Floats]] = (),
        has_tables: Callable[[str], bool] = lambda task_id: False,
        agents: Iterable[object] = (),
    ) -> None:
        self.plan, self._has_tables = plan, has_tables
        self.outcomes = {outcome.task_id: outcome for outcome in known}
        self.ready: deque[Task] = deque()
        self._waiting: dict[str, tuple[Candidate, list[Routine]]] = {}  # by task id
        self._pending: dict[Routine, int] = {}
        self._due: deque[Routine] = deque()
        self._copies: dict[Candidate, list[int]] = {}
        self._budget: dict[str, Any] = {}
        self._most_copies = len(plan.scenarios)
        self._named = [self._candidate(name, settings_of(change)) for name, change in plan.study.changes.items()]
        self._today = self._candidate(TODAY, settings_of(Change()))
        self._searches = plan.searches()
        self._probes: list[list[Candidate]] = [[] for _ in self._searches]
        self._found: list[list[Candidate]] = [[] for _ in self._searches]
        self._records: list[Any] = [None for _ in self._searches]
        self._due.append(self._begin())

    @property
    def baselines(self) -> list[Candidate]:
        return [self._today, *self._named, *(item for own in self._found for item in own)]

    @property
    def trials(self) -> list[Candidate]:
        return [probe for own in self._probes for probe in own]

    @property
    def done(self) -> bool:
        return not (self._due or self._waiting)

    @property
    def progress(self) -> tuple[int, int, str]:
        named, probes, copies = self.baselines, self.trials, self._most_copies
        total = sum(copies if item.state == "running" else len(self._copies[item]) for item in named) + len(probes)
        begun = sum(map(len, self._copies.values()))
        return max(begun - sum(self._pending.values()), 0), total, "simulations"

    def failure(self, outcome: Outcome[Floats]) -> tuple[Candidate, str]:
        return self._waiting[outcome.task_id][0], str(outcome.error)

    def simulations_of(self, candidate: Candidate) -> Iterator[tuple[int, Outcome[Floats]]]:
        return ((copy, self.outcomes[self.plan.task_id(candidate.digest, copy)]) for copy in self._copies[candidate])

    def files(self) -> Mapping[str, str]:
        found = [{"key": search.key, "record": own} for search, own in zip(self._searches, self._records, strict=True)]
        return {FINDINGS: json.dumps({"version": FINDINGS_VERSION, "searches": found}, indent=1) + "\n"}

    def record(self, outcome: Outcome[Floats]) -> None:
        self.outcomes[outcome.task_id] = outcome._replace(tables=None)
        for routine in self._waiting.pop(outcome.task_id)[1]:
            self._pending[routine] -= 1
            if not self._pending[routine]:
                self._due.append(routine)

    def advance(self, workers: int = 1) -> bool:
        while self._due:
            routine = self._due.popleft()
            if (replays := next(routine, None)) is not None:
                self._pending[routine] = sum(self._ask(routine, *replay) for replay in replays)
                if not self._pending[routine]:
                    self._due.append(routine)
        if self.done:
            self._number_and_label()
        return False

    def _ask(self, routine: Routine, candidate: Candidate, copy: int) -> bool:
        """Hand out a replay unless its outcome is known, and return whether the strand must wait for it."""
        self._copies[candidate].append(copy)
        task_id, keeps_tables = self.plan.task_id(candidate.digest, copy), "goal" not in candidate.settings
        if task_id not in self._waiting:
            if (known := self.outcomes.get(task_id)) and (known.error or not keeps_tables or self._has_tables(task_id)):
                return False
            budget = {} if candidate.digest == self._today.digest else self._budget
            self.ready.append(Task(task_id, {**candidate.settings, **budget}, copy, keeps_tables))
            self._waiting[task_id] = candidate, []
        self._waiting[task_id][1].append(routine)
        return True

    def _candidate(self, label: str, settings: Mapping[str, Any]) -> Candidate:
        candidate = Candidate(label, None, {}, settings, digest_of(settings), None, draws=True)
        self._copies[candidate] = []
        return candidate

    def _score(self, candidate: Candidate) -> dict[str, float]:
        """Set the candidate's state and its means over the replays so far, and return those."""
        outcomes = [outcome for _, outcome in self.simulations_of(candidate)]
        candidate.error = next((outcome.error for outcome in outcomes if outcome.error), None)
        if candidate.error:
            candidate.state, candidate.scores = "failed", {}
            return {}
        with warnings.catch_warnings(action="ignore"):  # of metrics that have no value in any replay
            means = np.nanmean(np.array([outcome.values for outcome in outcomes]), axis=0)
        candidate.scores["train"] = Scores.at_one_point(means, means)
        scores = dict(zip(self.plan.study.metrics, means.tolist(), strict=True))
        candidate.state = "complete" if np.isnan(scores["stopped_at"]) else "pruned"
        return scores

    def _begin(self) -> Routine:
        """Today's replay of the log comes first, since its effort sets the budget of all others."""
        yield [(self._today, 0)]
        scores = self._checked_today()
        self._budget = {"today": {name: scores[name] for name in ("effort", "longest_queue")}}
        if not self.plan.study.copies:
            self._most_copies = copies_of_today(scores["effort"], self._most_copies)
        self._due += [*map(self._replay, self._named), *map(self._search, range(len(self._searches)))]
        self._today.state = "running"
        yield [(self._today, copy) for copy in range(1, self._most_copies)]
        self._checked_today()

    def _checked_today(self) -> dict[str, float]:
        scores = self._score(self._today)
        if self._today.error:
            raise PolicyError(f"today's replay failed, so there is nothing to compare with: {self._today.error}")
        return scores

    def _replay(self, scenario: Candidate) -> Routine:
        """A scenario that fails or is stopped on the log itself is not tried on the copies."""
        yield [(scenario, 0)]
        scores = self._score(scenario)
        if scenario.state == "complete":
            scenario.state = "running"
            copies = copies_of_scenario(scores["effort"], self._budget["today"]["effort"], self._most_copies)
            yield [(scenario, copy) for copy in range(1, copies)]
            self._score(scenario)

    def _search(self, number: int) -> Routine:
        rounds = self._searches[number].run()
        try:
            probes = next(rounds)
            while True:
                settings = [settings_of(own.change) | {"goal": own.goal.model_dump(mode="json")} for own in probes]
                candidates = [self._candidate(f"a probe of {self._searches[number].key}", own) for own in settings]
                self._probes[number] += candidates
                yield [(candidate, probe.replica) for candidate, probe in zip(candidates, probes, strict=True)]
                probes = rounds.send([*map(self._reading, candidates)])
        except StopIteration as end:
            finding = end.value
        self._records[number], known = finding.record, {item.digest: item.label for item in (self._today, *self._named)}
        for label, change in finding.rows.items():
            if known.get(digest_of(settings_of(change))) != label:
                self._found[number].append(self._candidate(label, settings_of(change)))
        self._due += map(self._replay, self._found[number])

    def _reading(self, probe: Candidate) -> Reading | None:
        scores = self._score(probe)
        if probe.state != "complete":
            return None if probe.error else STOPPED
        return Reading._make(scores[f"reading_{name}"] for name in Reading._fields)

    def _number_and_label(self) -> None:
        """This waits until the end, when the order in which the searches advanced makes no difference."""
        for number, probe in enumerate(self.trials):
            probe.trial = number
        taken: set[str] = set()
        for item in self.baselines:
            labels = (item.label, *(f"{item.label} {number}" for number in range(2, len(taken) + 2)))
            item.label = next(label for label in labels if label not in taken)
            taken.add(item.label)
