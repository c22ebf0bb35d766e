"""What an `Observer` returns. Times are seconds on the log's clock.

Rows are of two kinds. `Causes.job` has the rows of `Result.jobs`, which leaves out the background jobs. All other rows
are those of `Simulation.workload`, which has every job that takes part, in the order in which they arrive.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.causes.kinds import Cause
from sim_engine.native import Floats, Ints


class Obstacle(NamedTuple):
    """What is in a waiting job's way at one instant.

    Attributes:
        jobs: The rows of up to 20 jobs, the most important first: the running jobs that hold most of the limit or the
            resource, the predecessors that have not ended, or the waiting jobs that it is kept behind.
        job_count: How many such jobs there are in all.
        needed: What the job needs of the resource, or would take of the limit. For `FRAGMENTED` it is a number of
            nodes, or of cores if the job accepts any number of nodes. NaN if the cause has no amount.
        free: What is free of that, or what the limit has left.
        ahead: How many jobs stand before it in the queue that may use one of its types of node, and that no limit
            holds.
        is_first: Whether it is in the queue, no limit holds it, and none of those jobs is in its partition. Slurm
            gives the reason `Resources` only to such a job, and `Priority` to the others.
        period: The place in `Machine.periods` of the reservation, maintenance or drain, or -1.
    """

    jobs: tuple[int, ...] = ()
    job_count: int = 0
    needed: float = np.nan
    free: float = np.nan
    ahead: int = 0
    is_first: bool = False
    period: int = -1


class Span(NamedTuple):
    """A time in which a job waited for one cause. The obstacle is the one at its start."""

    start: float
    end: float
    cause: Cause
    obstacle: Obstacle


class Waiting(NamedTuple):
    """The jobs that wait at one instant, after its scheduling pass. Background jobs are among them."""

    time: float
    job: Ints  # rows of `Simulation.workload`
    causes: list[Cause]  # for each of `job`
    is_first: NDArray[np.bool_]  # for each of `job`, as in `Obstacle`
    started: Ints  # the rows of the jobs that have started at this instant


class OverTime(NamedTuple):
    """The waiting of the measured jobs, per bin of time and cause. Divide by a bin's length for the mean queue."""

    seconds: Floats
    weighted: Floats  # the same, with each job's seconds multiplied by its weight


class Idle(NamedTuple):
    """What the nodes' resources did. `seconds.sum(axis=3)` is the capacity times the length of each bin."""

    node_types: tuple[str, ...]  # a machine without `nodes` has the one type ""
    resources: tuple[str, ...]  # such as `cores`, `memory` (bytes) and `gpus`
    capacity: Floats  # per type and resource, of all the type's nodes together
    seconds: Floats  # per bin, type, resource and `Use`: the amount times the seconds


@dataclass(frozen=True)
class Causes:
    """Every second of waiting so far, by cause.

    Attributes:
        causes: The causes that occur, each once.
        job, cause, seconds: One entry for each job and each cause for which it waited, sorted by job. `job` is a row of
            `Result.jobs`, and `cause` a place in `causes`. At the end of a replay, a job's seconds sum to its `wait`.
        also_no_room: For each of those entries, the part of its seconds in which a job at a limit or a throttle had no
            room either, so that lifting the limit would not have let it start.
        edges: The edges of the bins of time, from the replay's beginning to where it stands.
        over_time: The waiting in each bin. What jobs waited before the replay's beginning is in none.
        idle: What stood idle in each bin, and why.
        timelines: For each watched row of `Simulation.workload`, its spans in order of time.
    """

    causes: tuple[Cause, ...]
    job: Ints
    cause: Ints
    seconds: Floats
    also_no_room: Floats
    edges: Floats
    over_time: OverTime
    idle: Idle
    timelines: Mapping[int, list[Span]]

    def totals(self, weights: Floats | None = None) -> dict[Cause, float]:
        """The seconds of each cause, largest first. `weights` has a factor for each row of `Result.jobs`."""
        seconds = self.seconds if weights is None else self.seconds * weights[self.job]
        sums = np.bincount(self.cause, seconds, len(self.causes))
        return {self.causes[at]: float(sums[at]) for at in np.argsort(-sums, kind="stable") if sums[at] > 0}

    def of_job(self, row: int) -> dict[Cause, float]:
        """The seconds of each cause for one row of `Result.jobs`."""
        own = range(*np.searchsorted(self.job, [row, row + 1]))
        return {self.causes[self.cause[at]]: float(self.seconds[at]) for at in own}
