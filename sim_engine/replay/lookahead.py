"""The look-ahead copy: a second state, filled from what a scheduler may know and run by the one loop.

    capture(copy, view)             once per decision: note which jobs run or wait
    expect(copy, ...)               optional: add a job that is to arrive
    rewind(copy, view)              once per try: go back to the view's present
    run_ahead(copy, until, steps)   as `advance`, beginning with a pass at that moment

The copy holds the queued and running jobs, numbered from 0 in arrival order. A running job ends at its planned end, and
a waiting one runs for its estimate. Processors, pools and limits on running jobs are carried. Nodes and their speeds,
downtime, effects, timers, cancellations and jobs that are held are not, so a real start must still go through `fits`.
"""

import math

import numpy as np

from sim_engine.core.batches import sort
from sim_engine.core.events import COMPLETION, push
from sim_engine.core.ledger import RESTORE, ask, copy_limits
from sim_engine.core.loop import DONE, advance
from sim_engine.core.queue import GAP, append
from sim_engine.core.releases import add_release, count_below
from sim_engine.core.state import FUTURE, RUNNING, Batch, Scorer, Selector, State, View
from sim_engine.ledgers.pools import PoolLedger, pool_ledger_fields
from sim_engine.ledgers.usage_counters import usage_counters
from sim_engine.native import ROOM, Ints, address_of, call_address, call_python, cast, floats, inlined, ints, shared
from sim_engine.replay.initial_state import blank_parts
from sim_engine.streams import uniform
from sim_engine.workloads.workload import Workload

_FIRST_SEED = 1 << 62  # the draws of the policy's stream that seed copies; jobs take theirs from 0 on


class CopyLedger(PoolLedger):
    stated: Ints  # `demand`, by the job numbers of the live run
    capacity: Ints  # per pool

    def shortage(self, state: State, job: int) -> str:
        return "a pool, a limit or a reservation leaves no room for it"

    def make_room(self, jobs: int) -> None:
        self.demand, self.until = ints(jobs * len(self.capacity)), floats(jobs)
        self.limits.row = ints(jobs)


class Lookahead(State):
    """The copy. Its log holds the live jobs, then the expected ones, and an infinite submit time as an end mark."""

    source: Batch  # `source.job[job]` is the job's number in the live run, for `job < source.stop`
    waiting: Ints  # the first `waiting_count` are the jobs that wait in the live run, in the order of its queue
    waiting_count: int
    expected: int  # jobs that are to arrive; their `source.job` is the job whose demands and limits they share
    captures: int
    loop: int  # the address of `advance`

    def prepare(self, workload: Workload) -> None:
        """Take on the pools and limits of the workload's machine."""
        if workload.machine is None:
            return
        requests = workload.requests
        counters, pools = requests.counters, len(requests.pool_capacity)
        self.has_limits = len(counters.by_size) > 0
        self.has_ledger = self.has_limits or pools > 0
        if self.has_ledger:
            limits = usage_counters(workload)
            limits.needs_timer = False
            fields = pool_ledger_fields(workload, limits) | {"reach": np.full(pools, math.inf)}  # sizes may change
            self.ledger = ledger = CopyLedger(**fields, stated=fields["demand"], capacity=requests.pool_capacity)
            ledger.make_room(len(self.status))

    def grow(self) -> None:
        super().grow()
        self.source.grow()
        self.queue.grow()
        if isinstance(self.ledger, CopyLedger):
            self.ledger.make_room(len(self.status))

    def name_of(self, job: int) -> str:
        return f"the look-ahead copy of job number {self.source.job[job]}"


class LookaheadSelector(Selector):
    """A selector that tries its decisions out on a copy."""

    copy: Lookahead

    def prepare(self, workload: Workload) -> None:
        self.copy.prepare(workload)

    def knows_every_job(self) -> bool:
        return False  # the copy keeps demands per job only on a described machine, where no jobs can be added anyway


def new_lookahead(selector: Selector, order: Scorer | None = None) -> Lookahead:
    """A copy that `selector` schedules. Without an `order`, its queue keeps the order that the live one has.

    Neither stage may keep anything per job, and on a machine with pools or limits the selector may hold only one
    reservation at a time. Call `prepare` before the run.
    """
    return Lookahead.zeros(
        ROOM,
        **blank_parts(ROOM),
        estimator=Scorer(),
        order=order or Scorer(),
        selector=selector,
        effects=(),
        source=Batch.zeros(ROOM),
        loop=address_of(advance),
    )


@shared
def capture(copy: Lookahead, view: View) -> int:
    """Number the live jobs, take a fresh random stream, and return how many jobs there are."""
    source, queue, count = copy.source, view.queue, view.running_count
    while len(copy.status) <= count + queue.count:
        call_python(copy, "grow")
    for at in range(count):
        source.job[at], source.key[at] = view.running[at], view.running[at]
    for slot in range(queue.first, queue.stop):
        if queue.size[slot] != GAP:
            source.job[count], source.key[count] = queue.job[slot], queue.job[slot]
            copy.waiting[count - view.running_count] = queue.job[slot]
            count += 1
    source.stop, copy.waiting_count, copy.expected = count, queue.count, 0
    sort(source)
    for at in range(queue.count):
        copy.waiting[at] = count_below(source.key, count, copy.waiting[at])
    copy.policy_stream = int(uniform(view.policy_stream, _FIRST_SEED + copy.captures) * 2.0**63)
    copy.captures += 1
    return count


@shared
def expect(copy: Lookahead, like: int, submit: float, size: int, user: int, estimate: float, work: float) -> None:
    """Let a job arrive after each later `rewind`, no earlier than the last one expected. It is cut at its estimate."""
    job = copy.source.stop + copy.expected
    if len(copy.status) <= job + 1:
        call_python(copy, "grow")
    copy.expected += 1
    copy.source.job[job], copy.ran_before[job] = like, 0.0
    copy.log_submit[job], copy.log_size[job], copy.log_user[job] = submit, size, user
    copy.log_limit[job], copy.work[job] = estimate, min(work, estimate)


@inlined
def _rewind_ledger(copy: Lookahead, view: View) -> None:
    ledger = cast(copy.ledger, CopyLedger)
    pools = len(ledger.capacity)
    ledger.holders.count = ledger.holders.cursor = 0
    ledger.shadow = math.inf
    for pool in range(pools):
        ledger.free[pool], ledger.passed[pool] = ledger.capacity[pool], 0
    for job in range(copy.arrived + copy.expected):
        live = copy.source.job[job]
        for pool in range(pools):
            ledger.demand[job * pools + pool] = ledger.stated[live * pools + pool]
        if copy.has_limits:
            copy_limits(view, live, ledger.limits, job)
        if copy.status[job] == RUNNING:
            ask(copy, RESTORE, job)


@shared
def rewind(copy: Lookahead, view: View) -> int:
    """Fill the copy from a view that has not changed since `capture`, and return how many live jobs there are."""
    queue, releases, count = copy.queue, copy.releases, copy.source.stop
    copy.disruptions += copy.arrived + 1  # more than other counts go back, so that EASY's version changes
    copy.now, copy.origin, copy.machine_size = view.now, view.origin, view.machine_size
    copy.free = view.free + view.down
    copy.arrived, copy.log_submit[count + copy.expected] = count, math.inf
    for job in range(count, count + copy.expected):
        copy.status[job] = FUTURE
    copy.running_count = copy.finished_count = copy.instants = copy.events.count = copy.interruptions.count = 0
    releases.count = releases.cursor = releases.passed = queue.first = queue.stop = queue.count = 0
    for job in range(count):
        live = copy.source.job[job]
        copy.status[job], copy.size[job], copy.user[job] = view.status[live], view.size[live], view.user[live]
        copy.submit[job], copy.limit[job] = view.submit[live], view.limit[live]
        copy.estimate[job] = copy.work[job] = view.estimate[live]
        copy.ran_before[job] = view.ran_before[live]
        if view.status[live] == RUNNING:
            end = copy.end[job] = copy.planned_end[job] = view.planned_end[live]
            copy.start[job], copy.rate[job] = view.start[live], 1.0
            copy.running[copy.running_count], copy.place[job] = job, copy.running_count
            copy.running_count += 1
            add_release(releases, end, view.size[live])
            push(copy.events, end, COMPLETION, job)
    for at in range(copy.waiting_count):
        append(copy, copy.waiting[at], at - copy.waiting_count)  # below 0, the key of an arrival that has no order
    queue.stale, copy.in_pass = copy.order.function != 0, queue.count > 0
    if copy.has_ledger:
        _rewind_ledger(copy, view)
    return count


@inlined
def run_ahead(copy: Lookahead, until: float, steps: int) -> int:
    """Run the copy as `advance` would, beginning with a pass at the view's present."""
    stop = call_address(copy.loop, copy, until, steps)
    return DONE if copy.finished_count == copy.arrived and copy.log_submit[copy.arrived] == math.inf else stop
