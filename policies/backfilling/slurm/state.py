"""What the two schedulers keep, and how it is prepared for a workload."""

import math
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from policies.backfilling.slurm.allowances import EXEMPT, NO_LIMIT, Allowance, new_allowance
from policies.backfilling.slurm.preempting import Preempting, preempting_of
from policies.backfilling.slurm.settings import SchedulerSettings
from policies.backfilling.slurm.tries import Tries, key_at, tries_of
from policies.slurm.priority_keys import priority_in
from sim_engine.core.plan import BackfillPlan
from sim_engine.core.state import Selector, View
from sim_engine.native import Block, Floats, Ints, inlined, ints
from sim_engine.workloads.arrays import groups, numbers
from sim_engine.workloads.workload import Workload


class TimeTable(Block):
    """The times at which a cycle's reservations begin or end. Slurm keeps an entry for each, and one to start with."""

    size: int  # the most entries
    time: Floats  # ascending
    count: int


class SlurmSelector(Selector):
    interval: float
    queue_depth: int
    max_job_test: int
    max_job_start: int
    min_age_reserve: float
    min_priority_reserve: float
    stops_at_limits: bool
    tests_per_pause: float  # infinite if a cycle takes no time or goes on after each pause
    pauses_per_interval: float

    plan: BackfillPlan
    tries: Tries
    table: TimeTable
    preempting: Preempting
    types: Ints  # per route: the mask of its partition's node types
    all_types: int
    never_reserves: Ints  # per route, or empty: 1 if its QOS says so
    names_reservation: Ints  # per route, or empty

    passes: int
    array_in_main: Allowance  # of tasks that do not start
    array_in_cycle: Allowance
    partition_in_main: Allowance  # of jobs that are tried
    user_tests: Allowance
    partition_tests: Allowance
    user_partition_tests: Allowance
    association_tests: Allowance
    partition_reservations: Allowance
    job_reservations: Allowance
    skips_jobs: bool  # a cycle may pass over some jobs without testing them

    known_version: int  # the count of events that the last cycle saw, if it started nothing; else -1
    next_cycle: float  # the time of the last wake-up that was set for a cycle after an event
    cycle_after_priorities: float  # likewise, for a cycle after the priorities change

    _settings: SchedulerSettings

    def prepare(self, workload: Workload) -> None:
        settings, has_arrays = self._settings, "array" in workload.column_names
        self.preempting = preempting_of(workload)
        self.plan.screens = not self.preempting.is_on  # preemption frees processors that the screen does not know of
        self.tries = tries_of(workload, is_listed=self.preempting.is_on)
        self.types = _per_route(workload, _types)
        self.all_types = np.bitwise_or.reduce(self.types)
        if workload.machine:
            self.never_reserves = _per_route(workload, _no_reserve)
            self.names_reservation = _per_route(workload, _names_reservation)

        def allowance(most: int, owners: Callable[[Workload], Ints]) -> Allowance:
            return new_allowance(most, _per_route(workload, owners)) if most else NO_LIMIT

        self.array_in_main = allowance(has_arrays, _arrays)
        self.array_in_cycle = allowance(has_arrays and max(settings.bf_max_job_array_resv, 1), _arrays)
        self.partition_in_main = allowance(settings.partition_job_depth, _partitions)
        self.user_tests = allowance(0 if settings.bf_max_job_assoc else settings.bf_max_job_user, _users)
        self.partition_tests = allowance(settings.bf_max_job_part, _partitions)
        self.user_partition_tests = allowance(settings.bf_max_job_user_part, _users_in_partitions)
        self.association_tests = allowance(settings.bf_max_job_assoc, _associations)
        self.partition_reservations = allowance(settings.bf_job_part_count_reserve, _partitions)
        if settings.bf_one_resv_per_job and self.tries.has_routes:
            self.job_reservations = new_allowance(1, self.tries.job)
        tests = self.user_tests, self.partition_tests, self.user_partition_tests, self.association_tests
        self.skips_jobs = self.tries.is_listed or any(len(own.owner) for own in (self.array_in_cycle, *tests))


_known: WeakKeyDictionary[Workload, dict[str, Ints]] = WeakKeyDictionary()


def _per_route(workload: Workload, per_job: Callable[[Workload], Ints]) -> Ints:
    known = _known.setdefault(workload, {})
    if per_job.__name__ not in known:
        values = workload.requests.per_route(per_job) if workload.machine else per_job(workload)
        known[per_job.__name__] = values.astype(np.int64, copy=False)
    return known[per_job.__name__]


def _types(workload: Workload) -> Ints:
    return workload.requests.partition_types if workload.machine else np.ones(len(workload), np.int64)


def _no_reserve(workload: Workload) -> Ints:
    assert workload.machine
    return np.array([qos.no_reserve for qos in workload.machine.qos.values()] + [False])[workload.requests.qos]


def _names_reservation(workload: Workload) -> Ints:
    return workload.requests.names_reservation.astype(np.int64)


def _partitions(workload: Workload) -> Ints:
    return workload.requests.partition + 1 if workload.machine else ints(len(workload))


def _users(workload: Workload) -> Ints:
    return workload.log_user_number


def _among(values: Ints | Floats, *others: Ints) -> Ints:
    """A number for each combination, or EXEMPT where the first value is unknown."""
    return np.where(values >= 0, groups(values, *others), EXEMPT)


def _arrays(workload: Workload) -> Ints:
    return _among(numbers(workload, "array"), _partitions(workload))


def _users_in_partitions(workload: Workload) -> Ints:
    return _among(workload.user_number, _partitions(workload))


def _associations(workload: Workload) -> Ints:
    return _among(workload.user_number, workload.texts("account")[1])


@inlined
def is_marked(marks: Ints, route: int) -> bool:
    return len(marks) > 0 and marks[route] == 1


@inlined
def holds_others_back(stage: SlurmSelector, view: View, place: int, job: int) -> bool:
    """Whether a job that cannot start has waited long enough, and has enough priority, to delay those behind it."""
    if stage.min_priority_reserve and priority_in(key_at(stage.tries, view, place)) < stage.min_priority_reserve:
        return False
    return view.now - (view.eligible[job] if view.has_dependencies else view.submit[job]) >= stage.min_age_reserve


def cycle_limits(settings: SchedulerSettings) -> dict[str, float]:
    """The fields that say how many jobs a cycle has time for."""
    if settings.test_time == 0:
        return {"max_job_test": settings.bf_max_job_test, "tests_per_pause": math.inf}
    work, pause = settings.bf_yield_interval, settings.bf_yield_sleep
    seconds = (settings.bf_max_time or settings.bf_interval or math.inf) / (1 + pause / work)
    is_never_cut = settings.bf_continue or pause == 0 or settings.bf_interval == 0
    return {
        "max_job_test": int(min(settings.bf_max_job_test, max(1, seconds / settings.test_time))),
        "tests_per_pause": math.inf if is_never_cut else max(1, work / settings.test_time),
        "pauses_per_interval": settings.bf_interval / (pause or 1),
    }
