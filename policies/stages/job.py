"""A job as the author of a stage sees it."""

from typing import NamedTuple

from sim_engine.core.state import View
from sim_engine.native import inlined
from sim_engine.streams import uniform


class Job(NamedTuple):
    """What a stage may know of a job. Times are seconds since the first submit of the replay.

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

    Example:
        >>> import schedlab
        >>> @schedlab.order
        ... def widest(job: schedlab.Job) -> float:
        ...     return -job.size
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


class TimelessJob(NamedTuple):
    """A `Job` without what changes with time, so that a stage which promises not to look at it cannot."""

    number: int
    submit: float
    size: int
    limit: float
    estimate: float
    user: int
    random: float
    machine_size: int


@inlined
def describe_timeless(view: View, job: int) -> TimelessJob:
    return TimelessJob(
        job,
        view.submit[job] - view.origin,
        view.size[job],
        view.limit[job],
        view.estimate[job],
        view.user[job],
        uniform(view.policy_stream, job),
        view.machine_size,
    )


@inlined
def describe(view: View, job: int, queued_until: float) -> Job:
    wait = queued_until - view.submit[job] - (view.ran_before[job] if view.disruptions else 0.0)
    number, submit, size, limit, estimate, user, random, machine_size = describe_timeless(view, job)
    return Job(number, submit, size, limit, estimate, user, random, machine_size, wait, view.now - view.origin)


@inlined
def describe_waiting(view: View, job: int) -> Job:
    return describe(view, job, view.now)
