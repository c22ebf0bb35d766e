"""What a user's backfill can do in a scheduling pass. Jobs are numbers here, and times are on the log's clock."""

import math

from policies.stages.resources import CORES, NODES, Resources, check_absent, place_of
from policies.stages.scope import Scope
from sim_engine.base.errors import PolicyError
from sim_engine.core import jobs, plan
from sim_engine.core.batches import add_job
from sim_engine.core.hooks import announce
from sim_engine.core.ledger import HIDE, SHOW, tell, within_limits
from sim_engine.core.plan import BackfillPlan
from sim_engine.core.queue import GAP, order_queue
from sim_engine.core.state import QUEUED, RUNNING, Batch, State, View
from sim_engine.core.timelines import least
from sim_engine.ledgers.layout import FIRST_POOL, Planner
from sim_engine.ledgers.pools import PoolLedger
from sim_engine.native import Ints, allocating, call_python, cast, compiled, inlined, ints


class PassScope(Scope):
    plan: BackfillPlan
    reserved: Batch  # the jobs that have got a reservation in this pass, keyed by its start; infinite once it is gone
    entry_of: Ints  # per job: its last place in `reserved`
    resources: Resources

    def make_room(self, state: State) -> None:
        self.entry_of = ints(len(state.status))

    def refuse_reservation(self, state: State, job: int) -> None:
        if not self.plan.holds_many:
            raise PolicyError(
                "the backfill reserves by a call that schedlab has not found. Write cluster.reserve(job)."
            )
        raise PolicyError(
            f"the policy reserved for {state.name_of(job)} at time {state.now:.15g}, but it does not wait."
        )

    def refuse_delay(self, state: State, job: int) -> None:
        raise PolicyError(
            f"the policy started {state.name_of(job)} at time {state.now:.15g}, but that would delay a reservation. "
            "Ask cluster.fits first, or release the reservation."
        )


@inlined
def _check(view: View, job: int) -> None:
    if not 0 <= job < view.arrived:
        call_python(view, "refuse_start", job)


@inlined
def _held(scope: PassScope, job: int) -> float:
    """The start of the job's reservation, or infinity."""
    if scope.reserved.stop == 0:
        return math.inf
    at = scope.entry_of[job]
    return scope.reserved.key[at] if at < scope.reserved.stop and scope.reserved.job[at] == job else math.inf


@allocating
def waiting(view: View) -> list[int]:
    view.queue.stale |= view.queue.outdated
    order_queue(view)
    queue = view.queue
    return [queue.job[at] for at in range(queue.first, queue.stop) if queue.size[at] != GAP]


@allocating
def running(view: View) -> list[int]:
    return [view.running[at] for at in range(view.running_count)]


@compiled
def fits(scope: PassScope, view: View, job: int) -> bool:
    _check(view, job)
    if view.status[job] != QUEUED:
        return False
    if _held(scope, job) < math.inf:
        return _held(scope, job) == view.now and jobs.fits(view, job)
    return plan.fits_plan(scope.plan, view, job)


@compiled
def delays(scope: PassScope, view: View, job: int) -> bool:
    _check(view, job)
    if scope.plan.count == 0 or view.status[job] != QUEUED or _held(scope, job) < math.inf or fits(scope, view, job):
        return False
    reserved, would_fit = scope.reserved, False
    for is_hidden in (True, False):
        tell(view, HIDE if is_hidden else SHOW, 0)
        for at in range(reserved.stop if view.is_gated else 0):
            if reserved.key[at] < math.inf:
                announce(view, reserved.job[at], math.inf if is_hidden else reserved.key[at])
        would_fit |= is_hidden and jobs.fits(view, job)
    return would_fit


@compiled
def reserve(scope: PassScope, view: View, job: int) -> float:
    _check(view, job)
    if view.status[job] != QUEUED or not scope.plan.holds_many:
        call_python(scope, "refuse_reservation", view, job)
    if _held(scope, job) < math.inf or not within_limits(view, job):
        return _held(scope, job)
    if scope.reserved.stop == 0:
        plan.begin_plan(scope.plan, view)
        if len(scope.entry_of) < len(view.status):
            call_python(scope, "make_room", view)
    scope.entry_of[job] = scope.reserved.stop
    add_job(scope.reserved, job, plan.reserve(scope.plan, view, job))
    return _held(scope, job)


@compiled
def release(scope: PassScope, view: View, job: int) -> None:
    _check(view, job)
    if _held(scope, job) < math.inf:
        plan.release(scope.plan, view, job, _held(scope, job))
        scope.reserved.key[scope.entry_of[job]] = math.inf


@compiled
def earliest(scope: PassScope, view: View, job: int) -> float:
    _check(view, job)
    if _held(scope, job) < math.inf:
        return _held(scope, job)
    if not (scope.plan.in_profile and view.status[job] == QUEUED):
        return jobs.earliest(view, job)
    begin = plan.reserve(scope.plan, view, job)
    plan.release(scope.plan, view, job, begin)
    return begin


@compiled
def planned_end(view: View, job: int) -> float:
    _check(view, job)
    return view.planned_end[job] if view.status[job] == RUNNING else view.now + view.estimate[job]


@compiled
def start(scope: PassScope, view: View, job: int) -> None:
    if scope.plan.count and not fits(scope, view, job) and (_held(scope, job) < math.inf or delays(scope, view, job)):
        call_python(scope, "refuse_delay", view, job)
    if scope.reserved.stop == 0 or not fits(scope, view, job):
        jobs.start(view, job)
    elif _held(scope, job) < math.inf:
        scope.reserved.key[scope.entry_of[job]] = math.inf
        plan.start_reserved(scope.plan, view, job)
    else:
        plan.start_in_plan(scope.plan, view, job)


@inlined
def end_pass(scope: PassScope, view: View) -> None:
    if scope.reserved.stop:
        plan.clear_plan(scope.plan, view)
        scope.reserved.stop = 0


@compiled
def _free_on_nodes(resources: Resources, planner: Planner, now: float, place: int) -> float:
    hardware, lines, types, free = planner.hardware, planner.lines, len(resources.shared), 0.0
    for kind in range(types):
        if not resources.shared[kind]:
            free += max(0, least(lines, hardware.counter[kind], now, now)) * resources.per_node[place * types + kind]
        for node in range(hardware.count[kind] * resources.shared[kind]):
            counter = hardware.counter[kind] + node * hardware.resources
            if place == NODES:
                free += least(lines, counter, now, now) == hardware.capacity[kind * hardware.resources]
            else:
                free += max(0, least(lines, counter + resources.of_node[place], now, now)) * resources.unit[place]
    return free


@compiled
def free_of(scope: PassScope, view: View, name: int) -> float:
    resources, place = scope.resources, place_of(scope.resources, name)
    if place < 0:
        check_absent(resources, name)
        return 0.0
    pool, planner = resources.pool[place], cast(view.ledger, Planner)
    if pool >= 0 and view.ledger.plans:
        return max(0, least(planner.lines, FIRST_POOL + pool, view.now, view.now)) * resources.unit[place]
    if pool >= 0:
        return cast(view.ledger, PoolLedger).free[pool] * resources.unit[place]
    if view.ledger.counts_nodes:
        return _free_on_nodes(resources, planner, view.now, place)
    return view.free * (1.0 if place == CORES else resources.per_node[place])


@compiled
def total_of(scope: PassScope, name: int) -> float:
    place = place_of(scope.resources, name)
    if place < 0:
        check_absent(scope.resources, name)
        return 0.0
    return scope.resources.total[place]
