"""What the driver and the store need of a study's course. `Campaign` is the usual one, and a kind may have its own."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from sim_engine.native import Floats
from sweeps.evaluation.candidates import Candidate
from sweeps.evaluation.tasks import Outcome, Task, WorkSource
from sweeps.study.plan import Plan


class Course(WorkSource[Task], Protocol):
    outcomes: dict[str, Outcome[Floats]]  # by task id

    @property
    def baselines(self) -> list[Candidate]: ...

    @property
    def trials(self) -> list[Candidate]: ...

    @property
    def plan(self) -> Plan: ...

    @property
    def progress(self) -> tuple[int, int, str]:
        """How many steps are done, how many there are as far as is known, and what they are, such as "trials"."""

    @property
    def most_in_flight(self) -> int | None:
        """If the study's keys limit how many simulations can be in flight, that number."""

    def failure(self, outcome: Outcome[Floats]) -> tuple[Candidate, str]:
        """For a failed simulation that has not been recorded yet: who waits for it, and the error to show."""

    def simulations_of(self, candidate: Candidate) -> Iterator[tuple[int, Outcome[Floats]]]:
        """The outcomes of a candidate that has finished, each with the number of its scenario."""

    def files(self) -> Mapping[str, str]:
        """Further texts for the finished study's folder, by name."""
