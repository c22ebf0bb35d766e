"""Keeping the time that jobs wait for each cause, at a cost that does not grow with the size of their cohort.

A cohort sums its own time by cause. A job copies those sums as it joins, and is credited with their gain as it leaves.
"""

from sim_engine.causes.idleness import HELD_UP, add_demand
from sim_engine.causes.layout import (
    DEPENDENCY,
    HELD,
    IN_QUEUE,
    ON_HOLD,
    REQUEUE,
    REQUEUED,
    STANCES,
    Entries,
    Observation,
)
from sim_engine.causes.occupancy import use_shape
from sim_engine.causes.picture import END, NOTHING
from sim_engine.core.state import State
from sim_engine.native import call_python, compiled, inlined


@compiled
def _append(entries: Entries, last: int, cause: int, seconds: float) -> int:
    """Return a new entry, which follows `last` unless that is END."""
    entry = entries.vacant
    if entry != END:
        entries.vacant = entries.following[entry]
    else:
        if entries.used == len(entries.cause):
            call_python(entries, "grow")
        entry, entries.used = entries.used, entries.used + 1
    entries.cause[entry], entries.seconds[entry], entries.following[entry] = cause, seconds, END
    if last != END:
        entries.following[last] = entry
    return entry


@inlined
def _discard(entries: Entries, entry: int) -> None:
    while entry != END:
        following = entries.following[entry]
        entries.following[entry], entries.vacant = entries.vacant, entry
        entry = following


@compiled
def settle(seen: Observation, cohort: int) -> None:
    """Add the time up to now to the cohort's present cause."""
    cohorts = seen.cohorts
    seconds, cause, cohorts.since[cohort] = seen.now - cohorts.since[cohort], cohorts.cause[cohort], seen.now
    if seconds == 0:
        return
    if cohorts.entry[cohort] == END:
        last, entry = END, cohorts.first_entry[cohort]
        while entry != END and seen.entries.cause[entry] != cause:
            last, entry = entry, seen.entries.following[entry]
        cohorts.entry[cohort] = _append(seen.entries, last, cause, 0.0) if entry == END else entry
        if cohorts.first_entry[cohort] == END:
            cohorts.first_entry[cohort] = cohorts.entry[cohort]
    seen.entries.seconds[cohorts.entry[cohort]] += seconds
    seen.in_bin[cause] += seconds * cohorts.measured[cohort]
    seen.weighted_in_bin[cause] += seconds * cohorts.weight[cohort]


@compiled
def change_cause(seen: Observation, cohort: int, cause: int, shape: int, use: int, short: int) -> None:
    cohorts = seen.cohorts
    settle(seen, cohort)
    add_demand(seen, cohort, -cohorts.members[cohort])
    seen.has_news |= cohorts.watched[cohort] > 0 and cause != cohorts.cause[cohort]
    cohorts.cause[cohort], cohorts.entry[cohort] = cause, END
    cohorts.shape[cohort], cohorts.use[cohort], cohorts.short[cohort] = shape, use, short
    add_demand(seen, cohort, cohorts.members[cohort])


@inlined
def _use_shapes(seen: Observation, cohort: int, job: int, sign: int) -> None:
    route = job if seen.occupancy.counts_nodes and seen.cohorts.template[cohort] % STANCES == IN_QUEUE else END
    while route != END:
        use_shape(seen.occupancy, seen.shapes, seen.jobs.shape[route], sign)
        route = seen.jobs.next_route[route]


@inlined
def _is_apart(seen: Observation, template: int) -> bool:
    """Whether each job is a cohort of its own, because effects judge jobs one by one."""
    return len(seen.gates) > 0 and template % STANCES == IN_QUEUE


@compiled
def _found(seen: Observation, job: int, template: int, estimate: float, size: int) -> int:
    cohorts, jobs, stance, cohort = seen.cohorts, seen.jobs, template % STANCES, seen.cohorts.vacant
    if cohort != END:
        cohorts.vacant = cohorts.sibling[cohort]
    else:
        if cohorts.used == len(cohorts.template):
            call_python(cohorts, "grow")
        cohort, cohorts.used = cohorts.used, cohorts.used + 1
    cohorts.template[cohort], cohorts.estimate[cohort], cohorts.size[cohort] = template, estimate, size
    if not _is_apart(seen, template):
        cohorts.sibling[cohort], jobs.first_cohort[template] = jobs.first_cohort[template], cohort
    cohorts.member[cohort] = cohorts.first_entry[cohort] = cohorts.entry[cohort] = END
    cohorts.cause[cohort] = HELD if stance == ON_HOLD else REQUEUE if stance == REQUEUED else DEPENDENCY
    cohorts.shape[cohort], cohorts.use[cohort], cohorts.short[cohort] = jobs.shape[job], HELD_UP, NOTHING
    cohorts.since[cohort], cohorts.weight[cohort] = seen.now, 0.0
    cohorts.active[cohorts.active_count], cohorts.place[cohort] = cohort, cohorts.active_count
    cohorts.active_count += 1
    _use_shapes(seen, cohort, job, 1)
    if stance == IN_QUEUE and seen.minds_estimates:
        length = estimate / seen.calendar.slowest[len(seen.calendar.nodes)]
        if length > seen.calendar.longest:
            seen.calendar.longest, seen.calendar.is_stale = 2 * length, True
    return cohort


@inlined
def _dissolve(seen: Observation, cohort: int, job: int) -> None:
    cohorts, first, template = seen.cohorts, seen.jobs.first_cohort, seen.cohorts.template[cohort]
    _use_shapes(seen, cohort, job, -1)
    _discard(seen.entries, cohorts.first_entry[cohort])
    if first[template] == cohort:
        first[template] = cohorts.sibling[cohort]
    elif not _is_apart(seen, template):
        before = first[template]
        while cohorts.sibling[before] != cohort:
            before = cohorts.sibling[before]
        cohorts.sibling[before] = cohorts.sibling[cohort]
    cohorts.sibling[cohort], cohorts.vacant = cohorts.vacant, cohort
    cohorts.active_count -= 1
    last = cohorts.active[cohorts.active_count]
    cohorts.active[cohorts.place[cohort]], cohorts.place[last] = last, cohorts.place[cohort]


@inlined
def _count_member(seen: Observation, cohort: int, job: int, sign: int) -> None:
    cohorts, jobs = seen.cohorts, seen.jobs
    cohorts.members[cohort] += sign
    cohorts.measured[cohort] += sign * jobs.is_measured[job]
    cohorts.weight[cohort] = cohorts.weight[cohort] + sign * jobs.weight[job] if cohorts.measured[cohort] else 0.0
    cohorts.watched[cohort] += sign * jobs.is_watched[job]
    seen.has_news |= jobs.is_watched[job] == 1
    add_demand(seen, cohort, sign)


@compiled
def _copy_sums(seen: Observation, cohort: int, job: int) -> None:
    entries, entry, last = seen.entries, seen.cohorts.first_entry[cohort], END
    while entry != END:
        last = _append(entries, last, entries.cause[entry], entries.seconds[entry])
        if seen.jobs.first_entry[job] == END:
            seen.jobs.first_entry[job] = last
        entry = entries.following[entry]


@compiled
def _credit(seen: Observation, cohort: int, job: int) -> None:
    """The job's copy lists the causes in the same order as the cohort, which may have added some."""
    entries, waited = seen.entries, seen.waited
    entry, copy = seen.cohorts.first_entry[cohort], seen.jobs.first_entry[job]
    while entry != END:
        seconds = entries.seconds[entry] - (entries.seconds[copy] if copy != END else 0.0)
        if seconds > 0:
            if waited.count == len(waited.job):
                call_python(waited, "grow")
            at, waited.count = waited.count, waited.count + 1
            waited.job[at], waited.cause[at], waited.seconds[at] = job, entries.cause[entry], seconds
        entry, copy = entries.following[entry], entries.following[copy] if copy != END else END
    _discard(entries, seen.jobs.first_entry[job])
    seen.jobs.first_entry[job] = END


@compiled
def join(seen: Observation, state: State, job: int, stance: int) -> None:
    cohorts, jobs, template = seen.cohorts, seen.jobs, seen.jobs.likeness[job] * STANCES + stance
    estimate = state.estimate[job] if stance == IN_QUEUE and seen.minds_estimates else 0.0
    size = 1 if seen.occupancy.counts_nodes else state.size[job] if stance == IN_QUEUE else state.log_size[job]
    cohort = jobs.first_cohort[template]
    while cohort != END and (cohorts.estimate[cohort] != estimate or cohorts.size[cohort] != size):
        cohort = cohorts.sibling[cohort]
    if cohort == END:
        cohort = _found(seen, job, template, estimate, size)
    settle(seen, cohort)
    _copy_sums(seen, cohort, job)
    jobs.cohort[job], jobs.before[job], jobs.after[job] = cohort, END, cohorts.member[cohort]
    if jobs.after[job] != END:
        jobs.before[jobs.after[job]] = job
    cohorts.member[cohort] = job
    _count_member(seen, cohort, job, 1)


@compiled
def leave(seen: Observation, job: int) -> None:
    """Take a job out of its cohort, if it is in one."""
    cohorts, jobs, cohort = seen.cohorts, seen.jobs, seen.jobs.cohort[job]
    if cohort == END:
        return
    settle(seen, cohort)
    _credit(seen, cohort, job)
    _count_member(seen, cohort, job, -1)
    before, after, jobs.cohort[job] = jobs.before[job], jobs.after[job], END
    if after != END:
        jobs.before[after] = before
    if before != END:
        jobs.after[before] = after
    else:
        cohorts.member[cohort] = after
    if cohorts.members[cohort] == 0:
        _dissolve(seen, cohort, job)


@compiled
def settle_all(seen: Observation, credits_jobs: bool) -> None:
    """Bring the sums of the present bin up to now and, with `credits_jobs`, those of the waiting jobs too."""
    for at in range(seen.cohorts.active_count):
        cohort = seen.cohorts.active[at]
        settle(seen, cohort)
        job = seen.cohorts.member[cohort] if credits_jobs else END
        while job != END:
            _credit(seen, cohort, job)
            _copy_sums(seen, cohort, job)
            job = seen.jobs.after[job]
