"""A job as the author of a stage sees it."""

import functools
from typing import Any, Self

from policies.stages.columns import HiddenError, column, known_kind
from policies.stages.job_facts import FACTS, JobSource, Sight, list_facts
from sim_engine.core.state import Batch, View
from sim_engine.native import Floats, floats, ints
from sim_engine.workloads.workload import Workload

_WHOLE = ("number", "size", "user", "machine_size")


@functools.total_ordering
class Job:
    """What a stage may know of a job. Times are seconds since the first submit of the replay.

    Besides these attributes, it has one for each column that a job states on submission: `gpus`, `memory`, `nodes`,
    `partition`, `qos`, `account`, `license_NAME` and others, and the log's own columns.

    Attributes:
        number: 0 for the first job to arrive, and so on.
        submit: When the job was submitted, or released if the log shows a hold.
        size: The number of processors that it needs.
        limit: The time that the user asked for.
        estimate: The run time that the scheduler plans with. It is the limit, unless an estimate stage changes it.
        user: The user's number, from 0 by first appearance in the whole log, or -1 if the user is unknown.
        random: A number in [0, 1) that depends only on the job and the seed.
        machine_size: The number of processors of the machine.
        wait: The time that the job has spent in the queue so far.
        now: The current time.
        start: When it started, or NaN while it waits.

    Example:
        >>> import schedlab
        >>> @schedlab.order
        ... def most_gpus(job: schedlab.Job) -> float:
        ...     return -job.gpus
    """

    number: int
    submit: float
    size: int
    limit: float
    estimate: float
    user: int
    random: float
    machine_size: int
    wait: float
    now: float
    start: float

    # Most jobs of a long queue are never looked at, so their attributes are filled in on first use.
    _facts: "Floats | None" = None
    _row = 0
    _sight = Sight()
    _workload: Workload | None = None

    def __init__(self, *values: Any, **attributes: Any) -> None:
        vars(self).update(zip(FACTS, values, strict=False), **attributes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._facts is not None:
            self._unpack()
            return getattr(self, name)
        return column_for(self._workload, self._sight, name).item(self.number)

    def _unpack(self) -> None:
        if self._facts is not None:
            own = vars(self)
            own.update(zip(FACTS[: self._sight.shown], self._facts[self._row].tolist(), strict=False), _facts=None)
            for name in _WHOLE:
                own[name] = int(own[name])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.number == other.number

    def __lt__(self, other: Self) -> bool:
        return self.number < other.number

    def __hash__(self) -> int:
        return self.number

    def __repr__(self) -> str:
        self._unpack()
        return f"Job({', '.join(f'{name}={value}' for name, value in vars(self).items() if name[0] != '_')})"


def column_for(workload: Workload | None, sight: Sight, name: str) -> Any:
    """The values of a column for code in Python, which asks for it while it runs."""
    sight.getter(name)
    if workload is None:
        known_kind(name, sight.knowledge)
        raise HiddenError(f"job.{name} is not known for a forecast job, or after jobs have been added to a replay.")
    return column(workload, name, sight.knowledge).values


def describe(view: View, source: JobSource, numbers: Any, sight: Sight, workload: Workload | None) -> list[Job]:
    """Jobs for code in Python. They stay as they are now, if that code keeps them."""
    listed, count = source.listed, len(numbers)
    if len(listed.job) < count:
        listed = source.listed = Batch(job=ints(2 * count), key=floats(2 * count * len(FACTS)))
    listed.job[:count], listed.stop = numbers, count
    list_facts(view, source, listed)
    facts, jobs = listed.key[: count * len(FACTS)].reshape(count, len(FACTS)).copy(), []
    for row in range(count):
        job = object.__new__(Job)
        job._facts, job._row, job._sight, job._workload = facts, row, sight, workload
        jobs.append(job)
    return jobs
