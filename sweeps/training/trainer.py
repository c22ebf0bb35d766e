"""The training of all a study's agents, as a machine that hands out rollouts and takes their reports in any order.

No run depends on another's timing, and hyperparameter trial i knows exactly those up to i - K. So the weights depend
on neither the number of workers nor any interruption.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from policies.learning.design import untrained
from policies.learning.recipes import Recipe
from sweeps.search.samplers import make_sampler
from sweeps.study.schema import AgentEntry
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.checks import hyperparameter_search
from sweeps.training.rollouts import Rollout, RolloutReport
from sweeps.training.run import Checkpoint, Routine, Run


class Candidate(NamedTuple):
    """A run in its role: a trial of hyperparameters, or one of an agent's seeds with those that were chosen."""

    agent: str
    trial: int | None
    params: Mapping[str, Any]
    run: Run

    @property
    def label(self) -> str:
        return f"{self.agent}/{self.run.seed}" if self.trial is None else f"{self.agent} trial {self.trial}"


@dataclass(eq=False)
class _Active:
    routine: Routine
    asked: list[str] = field(default_factory=list)


class Trainer:
    """`ready` holds the rollouts to run. Give each report to `record`, then call `advance`, until `done`."""

    def __init__(self, plan: WorkloadPlan, stored: Callable[[str], Checkpoint | None] = lambda run_id: None) -> None:
        assert plan.study.agent_training
        self.plan, self._stored = plan, stored
        self.ready: deque[Any] = deque()
        self.runs: dict[str, Run] = {}
        self._by_agent: dict[str, list[Candidate]] = {entry.title: [] for entry in plan.study.agent_training.agents}
        self.tests: list[
            tuple[Candidate, int, int, RolloutReport]
        ] = []  # per workload and `jobs`: trained, untrained, random
        self._seeds = range(plan.study.seed, plan.study.seed + plan.study.agent_training.seeds)
        self._waiting: deque[Routine] = deque()
        self._active: list[_Active] = []
        self._reports: dict[str, RolloutReport] = {}
        self._courses: dict[Iterator[Run], Run | None] = dict.fromkeys(
            map(self._course, plan.study.agent_training.agents)
        )
        self._tested = False
        self._see_to_courses()

    @property
    def done(self) -> bool:
        return self._tested and not self._active and not self._waiting

    @property
    def candidates(self) -> list[Candidate]:
        """Those so far, agent by agent."""
        return [candidate for own in self._by_agent.values() for candidate in own]

    @property
    def finals(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.trial is None]

    @property
    def expected_updates(self) -> int:
        """In all runs, unless a search varies their number."""
        assert self.plan.study.agent_training
        return sum(
            entry.total_updates * (len(self._seeds) + self._trials(entry) - 1)
            for entry in self.plan.study.agent_training.agents
        )

    def record(self, rollout_id: str, report: RolloutReport) -> None:
        self._reports[rollout_id] = report

    def advance(self, most_runs: int) -> bool:
        """Take one step of one run, so that workers are not left idle meanwhile. Return whether there was one.

        Another run begins only when the workers would otherwise have nothing to do, and at most `most_runs` at once.
        """
        due = next((item for item in self._active if all(name in self._reports for name in item.asked)), None)
        if due is None and self._waiting and not self.ready and len(self._active) < most_runs:
            self._active.append(due := _Active(self._waiting.popleft()))
        if due is None:
            return False
        try:
            rollouts = (
                due.routine.send([self._reports.pop(name) for name in due.asked]) if due.asked else next(due.routine)
            )
        except StopIteration:
            self._active.remove(due)
            self._see_to_courses()
        else:
            due.asked = [rollout.id for rollout in rollouts]
            self.ready += rollouts
        return True

    def _see_to_courses(self) -> None:
        for course, awaited in list(self._courses.items()):
            if awaited is None or awaited.finished:
                self._courses[course] = next((run for run in course if not run.finished), None)
        if not any(self._courses.values()) and not self._tested:
            self._tested = True
            self._waiting.append(self._test())

    def _run(self, recipe: Recipe, seed: int) -> Run:
        run = Run(self.plan, recipe, seed)
        if run.id not in self.runs:
            self.runs[run.id] = run
            if checkpoint := self._stored(run.id):
                run.restore(checkpoint)
            self._waiting.append(run.train())
        return self.runs[run.id]

    def _trials(self, entry: AgentEntry) -> int:
        space = hyperparameter_search(self.plan.study, entry)[1]
        return min(entry.trials, space.grid_size()) if entry.sampler == "grid" or not space.axes else entry.trials

    def _course(self, entry: AgentEntry) -> Iterator[Run]:
        """Start an agent's runs, yielding each one that has to finish before the next step."""
        candidates, params = self._by_agent[entry.title], {}
        if entry.space:
            sampler, total = make_sampler(*hyperparameter_search(self.plan.study, entry)), self._trials(entry)
            for told in range(total):
                while len(candidates) < min(total, told + entry.in_flight):
                    params = sampler.ask()
                    candidates.append(
                        Candidate(entry.title, len(candidates), params, self._run(entry.recipe(params), self._seeds[0]))
                    )
                yield candidates[told].run
                sampler.tell([-candidates[told].run.best_point["validation"]], [], pruned=False)
            params = dict(max(candidates, key=lambda candidate: candidate.run.best_point["validation"]).params)
        finals = [Candidate(entry.title, None, params, self._run(entry.recipe(params), seed)) for seed in self._seeds]
        candidates += finals
        yield from (candidate.run for candidate in finals)

    def _test(self) -> Routine:
        """Each agent on its own objective, beside its untrained self and random picks with its window and guard."""
        cases = [
            (candidate, number, jobs)
            for candidate in self.finals
            for number in range(len(self.plan.workloads))
            for jobs in (candidate.run.recipe.episode_jobs, 0)
        ]
        rollouts = []
        for candidate, number, jobs in cases:
            run, even = candidate.run, candidate.run.preferences(1)[0]
            players = (
                run.player(run.best, even),
                run.player(untrained(run.design, run.seed), even),
                run.player(None, even, epsilon=1.0),
            )
            period: Any = "held_out" if self.plan.study.periods.train < 1 else "validation"
            rollouts.append(
                Rollout(
                    f"{candidate.label}-{number}-{jobs}", number, period, jobs, run.seed, players, run.recipe.reward
                )
            )
        reports = yield rollouts
        self.tests = [(*case, report) for case, report in zip(cases, reports, strict=True)]
