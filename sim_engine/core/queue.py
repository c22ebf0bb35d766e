"""The indexed queue. A job keeps its slot while others start, so a selector can walk the slots as it starts jobs."""

import math

from sim_engine.core.batches import precedes, score, sort
from sim_engine.core.state import QUEUED, Queue, State, View
from sim_engine.native import call_python, compiled, inlined, shared

GAP = 1 << 62  # the size of an empty slot, which therefore never fits
GROUP_SHIFT = 5
GROUP = 1 << GROUP_SHIFT


@inlined
def _put(view: View, slot: int, job: int, key: float) -> None:
    queue, size, estimate, group = view.queue, view.size[job], view.estimate[job], slot >> GROUP_SHIFT
    queue.job[slot], queue.key[slot], queue.size[slot], queue.estimate[slot] = job, key, size, estimate
    queue.least_size[group] = min(queue.least_size[group], size)
    queue.least_estimate[group] = min(queue.least_estimate[group], estimate)
    queue.loose[group] = 1
    view.place[job] = slot


@compiled
def _close_gaps(view: View, first: int) -> None:
    """Pack the jobs into the slots from `first` on."""
    queue, target = view.queue, first
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP:
            if slot != target:
                _put(view, target, queue.job[slot], queue.key[slot])
            target += 1
    queue.first, queue.stop = first, target


@compiled
def open_gaps(view: View) -> None:
    """Leave a gap after every third job, so that inserting one in a long queue moves few others."""
    queue = view.queue
    _close_gaps(view, 0)
    stop = queue.count + (queue.count - 1) // 3
    if stop > len(queue.job):
        call_python(queue, "grow")
    for slot in range(stop - 1, -1, -1):
        source = slot - (slot + 1) // 4
        _put(view, slot, queue.job[source], queue.key[source])
        if slot % 4 == 3:
            queue.size[slot], queue.estimate[slot] = GAP, math.inf
    queue.stop = stop


@shared
def _insert(view: View, job: int, key: float) -> None:
    """Put a job before the last one, shifting its neighbours towards the nearest gap."""
    queue = view.queue
    low, high = queue.first, queue.stop - 1
    while low < high:  # gaps keep their last key and job, so the whole range is sorted
        middle = (low + high) >> 1
        if precedes(queue.key[middle], queue.job[middle], key, job):
            low = middle + 1
        else:
            high = middle
    right, left = low, low - 1
    while right < queue.stop and queue.size[right] != GAP:
        if left >= 0 and (left < queue.first or queue.size[left] == GAP):
            for slot in range(left, low - 1):
                _put(view, slot, queue.job[slot + 1], queue.key[slot + 1])
            _put(view, low - 1, job, key)
            queue.first = min(queue.first, left)
            return
        right, left = right + 1, left - 1
    for slot in range(right, low, -1):
        _put(view, slot, queue.job[slot - 1], queue.key[slot - 1])
    _put(view, low, job, key)
    queue.stop = max(queue.stop, right + 1)


@inlined
def enqueue_at(state: State, job: int, key: float) -> None:
    """Add a job with this key. Others may change slots."""
    queue = state.queue
    if queue.stop > 2 * queue.count + 4:
        _close_gaps(state, 0)
    if queue.stop == len(queue.job):
        call_python(queue, "grow")
    last = queue.stop - 1
    if queue.count == 0 or queue.stale or precedes(queue.key[last], queue.job[last], key, job):
        _put(state, queue.stop, job, key)
        queue.stop += 1
    else:
        _insert(state, job, key)
    queue.count += 1


@inlined
def enqueue(state: State, job: int) -> None:
    """Add a job where the order puts it. Others may change slots."""
    queue, order, key = state.queue, state.order, 0.0
    if order.changes_with_time and state.now >= order.valid_until:
        queue.stale = True
    elif order.function:
        state.single.job[0] = job
        score(order, state, state.single)
        key = state.single.key[0]
    enqueue_at(state, job, key)


@inlined
def set_estimate(view: View, job: int, estimate: float) -> None:
    """Change a waiting job's estimate, but not its key."""
    view.estimate[job] = estimate
    _put(view, view.place[job], job, view.queue.key[view.place[job]])


@inlined
def append(view: View, job: int, key: float) -> None:
    """Add a job that belongs behind all others, to a queue that has a slot to spare."""
    _put(view, view.queue.stop, job, key)
    view.queue.stop += 1
    view.queue.count += 1


@inlined
def dequeue(view: View, job: int) -> None:
    """Remove a job. Unless the queue is then empty, its first and last slots hold jobs."""
    queue, slot = view.queue, view.place[job]
    queue.size[slot], queue.estimate[slot] = GAP, math.inf
    queue.loose[slot >> GROUP_SHIFT] = 1
    queue.count -= 1
    if queue.count == 0:
        queue.first = queue.stop = 0
        return
    while queue.size[queue.first] == GAP:
        queue.first += 1
    while queue.size[queue.stop - 1] == GAP:
        queue.stop -= 1


@shared
def _resort(view: View) -> None:
    queue = view.queue
    if queue.stop - queue.first > queue.count:
        _close_gaps(view, queue.first)
    if view.order.function:
        score(view.order, view, queue)
    for at in range(len(view.displaced)):
        if view.status[view.displaced[at]] == QUEUED and view.ran_before[view.displaced[at]] == 0:
            queue.key[view.place[view.displaced[at]]] = -math.inf
    moved = sort(queue)
    queue.reorders += moved < queue.stop
    for slot in range(moved, queue.stop):
        if view.place[queue.job[slot]] != slot:
            _put(view, slot, queue.job[slot], queue.key[slot])
    queue.stale = queue.outdated = False


@inlined
def order_queue(view: View) -> None:
    """Bring the queue's order up to date. A selector calls this before it relies on the order, and only then."""
    if view.queue.stale:
        _resort(view)


@inlined
def reorder_after_starts(view: View) -> None:
    """As `order_queue`, in the middle of a pass, for an order that has heard of starts. Jobs may change slots."""
    if view.queue.outdated and view.free:
        _resort(view)


@inlined
def _tighten(queue: Queue, group: int) -> None:
    size, estimate = GAP, math.inf
    for slot in range(max(group << GROUP_SHIFT, queue.first), min((group + 1) << GROUP_SHIFT, queue.stop)):
        size, estimate = min(size, queue.size[slot]), min(estimate, queue.estimate[slot])
    queue.least_size[group], queue.least_estimate[group], queue.loose[group] = size, estimate, 0


@inlined
def _matches(size: int, end: float, free: int, deadline: float, spare: int) -> bool:
    return (size <= free) & ((size <= spare) | (end <= deadline))


@shared
def _find_by_group(view: View, slot: int, free: int, deadline: float, spare: int) -> int:
    queue, now = view.queue, view.now
    for group in range(slot >> GROUP_SHIFT, ((queue.stop - 1) >> GROUP_SHIFT) + 1):
        if _matches(queue.least_size[group], now + queue.least_estimate[group], free, deadline, spare):
            for at in range(max(slot, group << GROUP_SHIFT), min((group + 1) << GROUP_SHIFT, queue.stop)):
                if _matches(queue.size[at], now + queue.estimate[at], free, deadline, spare):
                    return at
            if queue.loose[group]:
                _tighten(queue, group)
    return -1


@inlined
def find_within(view: View, slot: int, free: int, deadline: float, spare: int) -> int:
    """The first slot from `slot` on, or -1, whose job fits in `free`, and ends by `deadline` or fits in `spare`."""
    queue, now = view.queue, view.now
    slot = max(slot, queue.first)
    if free == 0:
        return -1
    if queue.stop - slot > GROUP:
        return _find_by_group(view, slot, free, deadline, spare)
    for at in range(slot, queue.stop):
        if _matches(queue.size[at], now + queue.estimate[at], free, deadline, spare):
            return at
    return -1


@inlined
def find_small(view: View, slot: int) -> int:
    """The first slot from `slot` on, or -1, whose job has free processors."""
    return find_within(view, slot, view.free, math.inf, GAP)
