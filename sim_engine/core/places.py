"""Limits on how many jobs may have a place, such as that of a submitted job. Places go to the earliest jobs that ask.

A job that is refused waits in a heap of the counter that is full, so a place that comes free wakes only the jobs that
could use it. Of a group of jobs that share all their counters, only the earliest waits there, and the others wait
behind it. The heaps are skew heaps, linked through the jobs, since a job is in at most one.
"""

from sim_engine.native import Block, Ints, compiled, inlined
from sim_engine.workloads.on_machine.limits import AMOUNTS, SECTIONS

NOBODY = -1

# The values of `Places.standing`, besides 0
WANTS = 1
HOLDS = 2


class Places(Block):
    """The arrays are empty if there is no such limit."""

    group: Ints  # per job; `first` and `counter` list the group's counters, as in `CounterLists`
    first: Ints
    counter: Ints
    left: Ints  # per counter

    standing: Ints  # per job
    is_listed: Ints  # per job: whether it is in a heap. One that has stopped waiting is dropped when its turn comes.
    woken_by: Ints  # per job: the counter from whose heap it has come, or 0
    one: Ints  # per job: its children in a heap
    other: Ints

    blocked: Ints  # per counter: the top of its heap
    leader: Ints  # per group: the job that waits for it in a counter's heap
    behind: Ints  # per group: the top of the heap of its other jobs
    woken: int  # the top of the heap of the jobs that are to be tried


@compiled
def _merge(places: Places, top: int, job: int) -> int:
    """Join two heaps, and return the top of the result."""
    root = last = NOBODY
    while top != NOBODY or job != NOBODY:
        if top == NOBODY or (job != NOBODY and job < top):
            top, job = job, top
        if last == NOBODY:
            root = top
        else:
            places.one[last] = top
        if job == NOBODY:
            break
        last, top = top, places.other[top]
        places.other[last] = places.one[last]
    return root


@inlined
def _without_top(places: Places, top: int) -> int:
    rest = _merge(places, places.one[top], places.other[top])
    places.one[top] = places.other[top] = NOBODY
    return rest


@inlined
def _wake(places: Places, job: int, counter: int) -> None:
    places.woken, places.woken_by[job] = _merge(places, places.woken, job), counter


@compiled
def _wake_next(places: Places, counter: int) -> None:
    job = places.blocked[counter]
    if job != NOBODY and places.left[counter] > 0:
        places.blocked[counter] = _without_top(places, job)
        _wake(places, job, counter)


@inlined
def ask_for_place(places: Places, job: int) -> None:
    """Let a job wait for a place. `next_placed` says when it has one."""
    places.standing[job] = WANTS
    if not places.is_listed[job]:
        places.is_listed[job] = 1
        _wake(places, job, 0)


@compiled
def take_place(places: Places, job: int) -> None:
    """Give a job its place, even if there is none left."""
    at = places.group[job] * SECTIONS
    for entry in range(places.first[at], places.first[at + SECTIONS]):
        places.left[places.counter[entry]] -= 1
    places.standing[job] = HOLDS


@compiled
def give_up_place(places: Places, job: int) -> None:
    """The job neither has nor wants a place from now on. Call `next_placed` afterwards."""
    at = places.group[job] * SECTIONS
    for entry in range(places.first[at], places.first[at + SECTIONS] if places.standing[job] == HOLDS else 0):
        places.left[places.counter[entry]] += 1
        _wake_next(places, places.counter[entry])
    places.standing[job] = 0


@inlined
def _block(places: Places, job: int, group: int) -> bool:
    """If one of the job's counters is full, let the job wait for it and return True."""
    for entry in range(places.first[group * SECTIONS], places.first[group * SECTIONS + AMOUNTS]):
        counter = places.counter[entry]
        if places.left[counter] <= 0:
            if NOBODY < places.leader[group] < job:
                places.behind[group] = _merge(places, places.behind[group], job)
            else:
                places.leader[group], places.blocked[counter] = job, _merge(places, places.blocked[counter], job)
            return True
    return False


@compiled
def next_placed(places: Places) -> int:
    """Give a place to the earliest job that can have one, and return that job, or NOBODY."""
    while places.woken != NOBODY:
        job = places.woken
        group, counter, places.woken = places.group[job], places.woken_by[job], _without_top(places, job)
        if places.leader[group] == job:
            places.leader[group] = NOBODY
        wants = places.standing[job] == WANTS
        places.is_listed[job] = wants and _block(places, job, group)
        is_placed = wants and not places.is_listed[job]
        if is_placed:
            take_place(places, job)
        following = places.behind[group]
        if following != NOBODY and places.leader[group] == NOBODY:
            places.behind[group] = _without_top(places, following)
            _wake(places, following, 0)
        _wake_next(places, counter)
        if is_placed:
            return job
    return NOBODY
