"""All that a scheduler sees of contention, and how it puts two jobs on the same processors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sim_engine.core.resizing import resize, start_with
from sim_engine.core.state import View
from sim_engine.native import ROOM, Block, Floats, Ints, compiled, floats, ints

RESOURCES = 3  # memory, I/O and network
ALONE = -1  # as a partner


class CoRuns(Block):
    """A row for each side of each co-run that has ended, after those of the user's measurements."""

    application: Ints
    partner: Ints  # the other's application
    slowdown: Floats  # as measured
    bound: Floats  # that the scheduler had expected; 0 if it did not make the pair
    count: int


class Monitor(Block):
    application: Ints  # per job
    coruns: CoRuns
    stops: Ints  # per application: attempts that have ended
    pressure: Floats  # per application and resource: the mean pressure of those attempts

    # Per job, while it is one of a pair
    partner: Ints
    size: Ints  # the processors that it runs on, whoever holds them
    expected: Floats  # the scheduler's prediction of its slowdown; 0 if it made none
    bound: Floats


def new_monitor(application: Ints, applications: int, known: Sequence[ArrayLike] = ((), (), ())) -> Monitor:
    """`known` are the first three columns of the co-runs that have been measured before the run."""
    jobs, (own, partner, slowdown) = len(application), (np.pad(column, (0, ROOM)) for column in known)
    return Monitor.zeros(
        jobs,
        application=application,
        coruns=CoRuns.zeros(len(own), application=own, partner=partner, slowdown=slowdown, count=len(own) - ROOM),
        stops=ints(applications),
        pressure=floats(applications * RESOURCES),
        partner=np.full(jobs, ALONE),
    )


@compiled
def hand_over(monitor: Monitor, view: View, job: int) -> None:
    """Give a pair's common processors to the job that is planned to end later, so that planned releases are right."""
    other = monitor.partner[job]
    if view.planned_end[job] > view.planned_end[other] and view.size[job] < monitor.size[job]:
        resize(view, other, max(0, monitor.size[other] - monitor.size[job]))
        resize(view, job, monitor.size[job])


@compiled
def join(monitor: Monitor, view: View, guest: int, host: int) -> None:
    """Start a waiting job on the processors of one that runs alone, and on free ones if it is the larger."""
    monitor.partner[guest], monitor.partner[host] = host, guest
    monitor.size[guest], monitor.size[host] = view.size[guest], view.size[host]
    start_with(view, guest, max(0, view.size[guest] - view.size[host]))
    hand_over(monitor, view, guest)
