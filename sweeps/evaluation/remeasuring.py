"""Replaying a study's stored simulations for the metrics that it has gained since they ran."""

from collections import deque
from collections.abc import Callable

from sim_engine.native import Floats
from sweeps.evaluation.course import Course
from sweeps.evaluation.tasks import Outcome, Task


class Remeasuring:
    """A `WorkSource` for the simulations of a course that has ended. All its tasks can run at once."""

    def __init__(self, course: Course, has_tables: Callable[[str], bool]) -> None:
        plan, self.outcomes = course.plan, course.outcomes
        self._places = {plan.study.metric_index[name] for name in plan.own_metrics}
        tasks = {
            outcome.task_id: Task(outcome.task_id, item.settings, scenario, has_tables(outcome.task_id), item.weights)
            for item in ([*course.baselines, *course.trials] if self._places else ())
            for scenario, outcome in course.simulations_of(item)
            if not outcome.error and self._places.intersection(outcome.unmeasured)
        }
        self.ready = deque(tasks.values())
        self.total, self.recorded = len(tasks), 0

    @property
    def done(self) -> bool:
        return self.recorded == self.total

    def advance(self, workers: int) -> bool:
        return False

    def completed(self, outcome: Outcome[Floats]) -> Outcome[Floats]:
        """The stored outcome with the values that it lacked. The others stay, so that the search cannot change."""
        stored = self.outcomes[outcome.task_id]
        assert stored.values is not None
        assert outcome.values is not None
        values, places = stored.values.copy(), list(stored.unmeasured)
        values[places] = outcome.values[places]
        return outcome._replace(values=values)

    def record(self, outcome: Outcome[Floats]) -> None:
        self.outcomes[outcome.task_id] = self.completed(outcome)._replace(tables=None)
        self.recorded += 1
