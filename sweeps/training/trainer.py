"""The training of all a study's agents, as a `WorkSource` that hands out rollouts.

No run depends on another's timing, and hyperparameters are searched by an `OrderedSearch`. The weights therefore depend
on neither the number of workers nor any interruption.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from policies.learning.learners.learner import untrained
from sweeps.evaluation.tasks import Outcome
from sweeps.search.samplers import OrderedSearch
from sweeps.study.schema import AgentEntry
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.checks import hyperparameter_search
from sweeps.training.rollouts import Rollout, RolloutReport
from sweeps.training.run import Checkpoint, Routine, TrainingRun


class AgentRun(NamedTuple):
    """A trial of an agent's hyperparameters, or one of its seeds with the hyperparameters that were chosen."""

    agent: str
    trial: int | None
    params: Mapping[str, Any]
    run: TrainingRun

    @property
    def label(self) -> str:
        return f"{self.agent}/{self.run.seed}" if self.trial is None else f"{self.agent} trial {self.trial}"


class Trainer:
    """`stored` finds a run's checkpoint by its id. `on_step` is called with a run whenever that has taken a step."""

    def __init__(
        self,
        plan: WorkloadPlan,
        stored: Callable[[str], Checkpoint | None] = lambda run_id: None,
        on_step: Callable[[AgentRun], None] = lambda item: None,
    ) -> None:
        training = plan.study.agent_training
        assert training
        self.plan, self._stored, self._on_step = plan, stored, on_step
        self.ready: deque[Rollout] = deque()
        self.runs: dict[str, TrainingRun] = {}
        self.expected_updates = 0  # in all runs, unless a search varies their number
        self.tests: list[tuple[AgentRun, Rollout, RolloutReport]] = []
        self._by_agent: dict[str, list[AgentRun]] = {entry.title: [] for entry in training.agents}
        self._seeds = range(plan.study.seed, plan.study.seed + training.seeds)
        self._unstarted: deque[Routine] = deque()
        self._active: dict[Routine, list[str]] = {}  # each with the ids of the rollouts that it waits for
        self._owners: dict[Routine, AgentRun] = {}
        self._reports: dict[str, RolloutReport] = {}
        self._unfinished = [self._train(entry) for entry in training.agents]
        self._start_next_runs()

    @property
    def done(self) -> bool:
        return bool(self.tests)

    @property
    def updates(self) -> int:
        return sum(run.updates for run in self.runs.values())

    @property
    def agent_runs(self) -> list[AgentRun]:
        return [item for own in self._by_agent.values() for item in own]

    @property
    def finals(self) -> list[AgentRun]:
        return [item for item in self.agent_runs if item.trial is None]

    def record(self, outcome: Outcome[RolloutReport]) -> None:
        assert outcome.values
        self._reports[outcome.task_id] = outcome.values

    def advance(self, workers: int) -> bool:
        """Take one step of one run. Another run begins only if the workers would otherwise have nothing to do."""
        due = next((key for key, ids in self._active.items() if all(name in self._reports for name in ids)), None)
        if due is None and self._unstarted and not self.ready and len(self._active) < 2 + workers // 2:
            due = self._unstarted.popleft()
        if due is None:
            return False
        try:
            asked = self._active.setdefault(due, [])
            rollouts = due.send([self._reports.pop(name) for name in asked]) if asked else next(due)
        except StopIteration:
            del self._active[due]
            self._start_next_runs()
        else:
            self._active[due] = [rollout.id for rollout in rollouts]
            self.ready += rollouts
        if due in self._owners:
            self._on_step(self._owners[due])
        return True

    def _start_next_runs(self) -> None:
        """Resume `_train` for each agent. Once all agents are trained, test them."""
        self._unfinished = [agent for agent in self._unfinished if next(agent, False)]
        if not self._unfinished and not self.done:
            self._unstarted.append(self._test())

    def _add(self, entry: AgentEntry, trial: int | None, params: Mapping[str, Any], seed: int) -> AgentRun:
        """Runs with the same recipe and seed are trained once."""
        run = TrainingRun(self.plan, entry.recipe(params), seed)
        item = AgentRun(entry.title, trial, params, self.runs.setdefault(run.id, run))
        self._by_agent[entry.title].append(item)
        if item.run is run:
            if checkpoint := self._stored(run.id):
                run.restore(checkpoint)
            if not run.finished:
                self._unstarted.append(routine := run.train())
                self._owners[routine] = item
        return item

    def _train(self, entry: AgentEntry) -> Iterator[bool]:
        """Start an agent's runs, and yield True for as long as one must finish before the next step."""
        trials: list[AgentRun] = []
        self.expected_updates += entry.total_updates * len(self._seeds)
        if entry.space:
            study, space = hyperparameter_search(self.plan.study, entry)
            search = OrderedSearch(study.search, space, study.seed, objectives=1)
            self.expected_updates += entry.total_updates * (search.total - 1)  # the best trial serves the first seed
            while not search.done:
                while search.can_ask:
                    trials.append(self._add(entry, len(trials), search.ask(), self._seeds[0]))
                while not (run := trials[search.told].run).finished:
                    yield True
                search.tell([-run.best_point["validation"]], [], pruned=False)
        best = max(trials, key=lambda trial: trial.run.best_point["validation"]).params if trials else {}
        finals = [self._add(entry, None, best, seed).run for seed in self._seeds]
        while not all(run.finished for run in finals):
            yield True

    def _test(self) -> Routine:
        """Score each agent on its own reward, beside its untrained network and random actions, in that order."""
        cases: list[tuple[AgentRun, Rollout]] = []
        period: Any = "held_out" if self.plan.study.periods.train < 1 else "validation"
        for item in self.finals:
            run, even = item.run, item.run.preferences(1)[0]
            networks = [run.policy(vector, even) for vector in (run.best, untrained(run.design, run.seed))]
            policies = (*networks, run.policy(None, even, epsilon=1.0))
            for workload, jobs in itertools.product(range(len(self.plan.workloads)), (run.recipe.episode_jobs, 0)):
                name = f"{item.label}-{workload}-{jobs}"
                rollout = Rollout(name, workload, period, jobs, run.seed, policies, run.recipe.reward)
                cases.append((item, rollout._replace(tail=run.tail if jobs else 0.0)))
        reports = yield [rollout for _, rollout in cases]
        self.tests = [(*case, report) for case, report in zip(cases, reports, strict=True)]
