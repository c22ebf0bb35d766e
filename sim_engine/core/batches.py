"""Scoring and sorting batches of jobs, in place."""

from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import call_python, call_stage, compiled, inlined, shared


@inlined
def precedes(key: float, job: int, other_key: float, other_job: int) -> bool:
    """The lower key goes first; a tie goes to the earlier job."""
    return key < other_key or (key == other_key and job < other_job)


@compiled
def add_job(batch: Batch, job: int, key: float) -> None:
    if batch.stop == len(batch.job):
        call_python(batch, "grow")
    batch.job[batch.stop], batch.key[batch.stop] = job, key
    batch.stop += 1


@inlined
def score(order: Scorer, view: View, batch: Batch) -> None:
    call_stage(order, view, batch)
    for at in range(batch.first, batch.stop):
        if batch.key[at] != batch.key[at]:
            call_python(view, "refuse_key", batch.job[at])


@compiled
def _sift(batch: Batch, hole: int, count: int) -> None:
    keys, jobs, base = batch.key, batch.job, batch.first
    key, job = keys[base + hole], jobs[base + hole]
    while 2 * hole + 1 < count:
        child = base + 2 * hole + 1
        if child + 1 < base + count and precedes(keys[child], jobs[child], keys[child + 1], jobs[child + 1]):
            child += 1
        if precedes(keys[child], jobs[child], key, job):
            break
        keys[base + hole], jobs[base + hole] = keys[child], jobs[child]
        hole = child - base
    keys[base + hole], jobs[base + hole] = key, job


@compiled
def _heapsort(batch: Batch) -> None:
    keys, jobs, first, count = batch.key, batch.job, batch.first, batch.stop - batch.first
    for hole in range(count // 2 - 1, -1, -1):
        _sift(batch, hole, count)
    for last in range(batch.stop - 1, first, -1):
        keys[first], keys[last] = keys[last], keys[first]
        jobs[first], jobs[last] = jobs[last], jobs[first]
        _sift(batch, 0, last - first)


@shared
def sort(batch: Batch) -> int:
    """Sort by (key, job), and return the first place that may have changed.

    Keys drift slowly, so insertion sort is nearly always linear; where it is not, heapsort takes over.
    """
    keys, jobs, first = batch.key, batch.job, batch.first
    changed = batch.stop
    moves_left = 24 * (batch.stop - first)
    for at in range(first + 1, batch.stop):
        key, job, hole = keys[at], jobs[at], at
        while hole > first and precedes(key, job, keys[hole - 1], jobs[hole - 1]):
            keys[hole], jobs[hole] = keys[hole - 1], jobs[hole - 1]
            hole -= 1
        if hole < at:
            keys[hole], jobs[hole] = key, job
            changed = min(changed, hole)
            moves_left -= at - hole
            if moves_left < 0:
                _heapsort(batch)
                return first
    return changed
