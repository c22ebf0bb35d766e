"""Slurm's two schedulers: a quick one at every event, and backfill cycles at intervals."""

import math

import numpy as np

from policies.backfilling.greedy import worth_a_pass
from policies.backfilling.slurm.allowances import NO_LIMIT, Allowance
from policies.backfilling.slurm.cycle import run_cycle, tests_in_time
from policies.backfilling.slurm.main_scheduler import start_in_order
from policies.backfilling.slurm.preempting import preempting_of
from policies.backfilling.slurm.settings import SchedulerSettings
from policies.backfilling.slurm.state import SlurmSelector, TimeTable, cycle_limits
from policies.backfilling.slurm.tries import lay_out, new_tries
from policies.registry import Role, register_stage
from sim_engine.base.errors import InputError
from sim_engine.core.events import wake_at
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.plan import new_plan
from sim_engine.core.queue import GAP, find_small, order_queue
from sim_engine.core.state import View
from sim_engine.native import address_of, compiled, floats, inlined


@inlined
def _first_cycle_from(stage: SlurmSelector, time: float) -> float:
    count = np.rint(time / stage.interval)
    return (count + (count * stage.interval < time)) * stage.interval


@inlined
def _some_job_may_start(stage: SlurmSelector, view: View) -> bool:
    return view.queue.count > 0 if stage.preempting.is_on else find_small(view, 0) >= 0


@compiled
def _slurm(stage: SlurmSelector, view: View) -> int:
    if not (stage.preempting.is_on or worth_a_pass(view)):
        return PASS_OVER
    order_queue(view)
    is_cycle = stage.interval == 0 or _first_cycle_from(stage, view.now) == view.now
    version = view.arrived + view.finished_count + view.timers + view.disruptions + view.queue.reorders
    is_settled = is_cycle
    if version != stage.known_version or not is_cycle or stage.preempting.is_on:
        running, disruptions, tests = view.running_count, view.disruptions, stage.max_job_test
        lay_out(stage.tries, view)
        start_in_order(stage, view, GAP if is_cycle else stage.queue_depth)
        if is_cycle and stage.max_job_test and _some_job_may_start(stage, view):
            tests = tests_in_time(stage, view)
            run_cycle(stage, view, tests)
        is_settled &= view.running_count == running and view.disruptions == disruptions and tests == stage.max_job_test
        stage.known_version = version if is_settled else -1
    if stage.interval == 0 or not _some_job_may_start(stage, view):
        return PASS_OVER

    if not is_settled:
        due = _first_cycle_from(stage, view.now + is_cycle * stage.interval / 2)
        if due != stage.next_cycle:
            stage.next_cycle = due
            wake_at(view, due)
    elif view.order.changes_with_time and view.order.valid_until > view.now:
        due = _first_cycle_from(stage, view.order.valid_until)
        if due != stage.cycle_after_priorities:
            stage.cycle_after_priorities = due
            wake_at(view, due)
    return PASS_OVER


def _check(settings: SchedulerSettings) -> None:
    if not 1 <= settings.bf_resolution < math.inf:
        problem = f"bf_resolution is {settings.bf_resolution:g}; it must be at least 1 second."
        raise InputError(f"{problem} Slurm's default is 60.")
    if not (settings.bf_interval == 0 or 1 <= settings.bf_interval < math.inf):
        problem = f"bf_interval is {settings.bf_interval:g}; it must be at least 1 second"
        raise InputError(f"{problem}, or 0 for a cycle at every event.")
    if not 0 < settings.bf_yield_interval < math.inf or math.inf in (settings.bf_yield_sleep, settings.test_time):
        raise InputError("bf_yield_interval must be above 0, and it, bf_yield_sleep and test_time must be finite.")


@register_stage(Role.BACKFILL, "slurm")
def _build(settings: SchedulerSettings) -> SlurmSelector:
    """Start jobs in order at each event. Every `bf_interval`, plan `bf_max_job_test` jobs up to `bf_window` ahead."""
    _check(settings)
    allowances = (name for name, kind in SlurmSelector.__annotations__.items() if kind is Allowance)
    stage = SlurmSelector.zeros(
        0,
        function=address_of(_slurm),
        books_many=settings.bf_max_job_test > 1,  # a cycle makes no more reservations than it tests jobs
        books_whole_nodes=True,
        booking_resolution=settings.bf_resolution,
        booking_window=settings.bf_window,
        ignores_licenses=not settings.bf_licenses,
        interval=settings.bf_interval,
        queue_depth=settings.queue_depth,
        max_job_start=settings.bf_max_job_start or GAP,
        min_age_reserve=settings.bf_min_age_reserve,
        min_priority_reserve=settings.bf_min_prio_reserve,
        stops_at_limits=settings.assoc_limit_stop,
        plan=new_plan(holds_many=True, screens=True),
        tries=new_tries(),
        table=TimeTable(size=settings.bf_node_space_size or settings.bf_max_job_test, time=floats()),
        preempting=preempting_of(None),
        **cycle_limits(settings),
        **dict.fromkeys(allowances, NO_LIMIT),
    )
    stage._settings = settings
    return stage
