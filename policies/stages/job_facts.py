"""Where the attributes of a `Job` come from, and which of them some code may see."""

import math
from typing import Any, NamedTuple

from policies.stages.columns import HiddenError, Knowledge, column, kind_in, known_kind
from sim_engine.core.jobs import end_of, run_time
from sim_engine.core.state import FINISHED, RUNNING, Batch, Listener, View
from sim_engine.native import Ints, compiled, inlined
from sim_engine.native.objects.handles import Getter
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload


class Sight(NamedTuple):
    """What some code may see of the jobs that it is given."""

    has_time: bool = True  # `wait`, `now` and `start`
    has_ended: bool = False  # `end`, `runtime` and the other outcomes
    sees_log: bool = False  # every column at any time, as an oracle or an effect may

    @property
    def knowledge(self) -> Knowledge:
        return Knowledge.LOG if self.sees_log else Knowledge.OUTCOME if self.has_ended else Knowledge.REQUEST

    @property
    def shown(self) -> int:
        """How many of the `FACTS` it covers."""
        return len(_TIMELESS) + len(_OF_TIME) * self.has_time + len(_OF_ENDED) * self.has_ended

    def getter(self, name: str) -> Any:
        """The kernel for an attribute that the engine knows, or None for a column."""
        if name in _OF_TIME and not self.has_time:
            raise HiddenError(
                f"job.{name} is not known here: wait, now and start need changes_with_time=True, and an estimate has "
                "none of them. It is made when the job arrives, at job.submit."
            )
        return _TIMELESS.get(name) or _OF_TIME.get(name) or (_OF_ENDED.get(name) if self.has_ended else None)


class JobSource(Listener):
    """The columns that some compiled code reads, one after another."""

    cells: Ints
    jobs: int
    listed: Batch  # scratch for `list_facts`


@inlined
def _number(view: View, source: JobSource, job: int, _: int) -> int:
    return job


@inlined
def _submit(view: View, source: JobSource, job: int, _: int) -> float:
    return view.submit[job] - view.origin


@inlined
def _size(view: View, source: JobSource, job: int, _: int) -> int:
    return view.size[job]


@inlined
def _limit(view: View, source: JobSource, job: int, _: int) -> float:
    return view.limit[job]


@inlined
def _estimate(view: View, source: JobSource, job: int, _: int) -> float:
    return view.estimate[job]


@inlined
def _user(view: View, source: JobSource, job: int, _: int) -> int:
    return view.user[job]


@inlined
def _random(view: View, source: JobSource, job: int, _: int) -> float:
    return uniform(view.policy_stream, job)


@inlined
def machine_size(view: View, source: JobSource, job: int, _: int) -> int:
    return view.machine_size


@inlined
def _wait_so_far(view: View, source: JobSource, job: int, until: float) -> float:
    return until - view.submit[job] - (view.ran_before[job] if view.disruptions else 0.0)


@inlined
def _wait_in_queue(view: View, source: JobSource, job: int, _: int) -> float:
    return _wait_so_far(view, source, job, view.now)


@inlined
def _wait(view: View, source: JobSource, job: int, _: int) -> float:
    return _wait_so_far(view, source, job, view.start[job] if RUNNING <= view.status[job] <= FINISHED else view.now)


@inlined
def now(view: View, source: JobSource, job: int, _: int) -> float:
    return view.now - view.origin


@inlined
def _start(view: View, source: JobSource, job: int, _: int) -> float:
    return view.start[job] - view.origin if RUNNING <= view.status[job] <= FINISHED else math.nan


@inlined
def _end(view: View, source: JobSource, job: int, _: int) -> float:
    return end_of(view, job) - view.origin


@inlined
def _runtime(view: View, source: JobSource, job: int, _: int) -> float:
    return run_time(view, job)


@inlined
def _cell(view: View, source: JobSource, job: int, place: int) -> int:
    return source.cells[place * source.jobs + job]


_TIMELESS = {"number": _number, "submit": _submit, "size": _size, "limit": _limit, "estimate": _estimate}
_TIMELESS |= {"user": _user, "random": _random, "machine_size": machine_size}
_OF_TIME = {"wait": _wait, "now": now, "start": _start}
_OF_ENDED = {"end": _end, "runtime": _runtime}


class NeedsLogError(Exception):
    """The code reads a column of the user's own, so it can be compiled only when a log says what that holds."""


class ColumnReads:
    """The columns that some compiled code reads, which are found as it is compiled."""

    def __init__(self, workload: Workload | None) -> None:
        self.workload = workload  # only while compiling
        self.knowledge: dict[str, Knowledge] = {}  # per column: the least with which it is read
        self.own_kinds: dict[str, type] = {}

    def getter(self, sight: Sight, only_waiting: bool, name: str) -> Getter:
        if kernel := sight.getter(name):
            return Getter(_wait_in_queue if only_waiting and kernel is _wait else kernel)
        if (kind := known_kind(name, sight.knowledge)) is None:
            if self.workload is None:
                raise NeedsLogError
            column(self.workload, name, sight.knowledge)
            kind = self.own_kinds[name] = kind_in(self.workload, name)
        self.knowledge[name] = min(sight.knowledge, self.knowledge.get(name, Knowledge.LOG))
        return Getter(_cell, list(self.knowledge).index(name), kind)

    def suits(self, workload: Workload) -> bool:
        return all(kind_in(workload, name) is kind for name, kind in self.own_kinds.items())


FACTS = (*_TIMELESS, *_OF_TIME, *_OF_ENDED)
_WIDTH = len(FACTS)


@compiled
def list_facts(view: View, source: JobSource, batch: Batch) -> None:
    """For Python, put the `FACTS` of the first `batch.stop` jobs into `batch.key`, a row for each."""
    for at in range(batch.stop):
        job, facts, row = batch.job[at], batch.key, at * _WIDTH
        facts[row], facts[row + 1], facts[row + 2] = job, _submit(view, source, job, 0), view.size[job]
        facts[row + 3], facts[row + 4], facts[row + 5] = view.limit[job], view.estimate[job], view.user[job]
        facts[row + 6], facts[row + 7] = _random(view, source, job, 0), view.machine_size
        facts[row + 8], facts[row + 9] = _wait(view, source, job, 0), now(view, source, job, 0)
        facts[row + 10], facts[row + 11] = _start(view, source, job, 0), _end(view, source, job, 0)
        facts[row + 12] = _runtime(view, source, job, 0)
