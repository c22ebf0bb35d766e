"""Slurm's two schedulers: a quick one at every event, and backfill cycles at intervals."""

import math

import numpy as np

from policies.backfilling.easy import Easy, backfill_job, easy_fields, next_harmless, note_shadow, reserve
from policies.backfilling.greedy import worth_a_pass
from policies.backfilling.profile import change, reset
from policies.parameters import Parameter
from policies.registry import STAGES, StageKind, register
from sim_engine.core.allocation import ints
from sim_engine.core.events import wake_at
from sim_engine.core.hooks import announce
from sim_engine.core.jobs import earliest, fits, start
from sim_engine.core.ledger import CLEAR, EVERY_TYPE, ask, within_limits
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import GAP, find_small
from sim_engine.core.state import View
from sim_engine.errors import InputError
from sim_engine.native import Ints, address_of, compiled, inlined
from sim_engine.units import DAY
from sim_engine.workloads.workload import Workload


class Slurm(Easy):
    """`depth` is the most jobs that a cycle tests."""

    interval: float
    window: float
    max_job_user: int
    queue_depth: int

    types: Ints  # per job: the mask of its partition's node types
    all_types: int
    tested: Ints  # per user, after one for the unknown: jobs tested in this cycle
    known_changes: int  # those that the last cycle knew of, if it started nothing; else -1
    next_cycle: float  # wake-ups that are set
    cycle_after_priorities: float

    def prepare(self, workload: Workload) -> None:
        self.types = workload.requests.partition_types if workload.machine else np.ones(len(workload), np.int64)
        self.all_types = np.bitwise_or.reduce(self.types)
        self.tested = ints(workload.log_user_number.max() + 2 if self.max_job_user else 0)

    def knows_every_job(self) -> bool:
        return True


@compiled
def _start_in_order(stage: Slurm, view: View, depth: int) -> None:
    """A job that cannot start closes its partition's nodes to the jobs after it."""
    queue, usable = view.queue, stage.all_types
    for slot in range(queue.first, queue.stop):
        job = queue.job[slot]
        if queue.size[slot] == GAP or not within_limits(view, job):
            continue
        if stage.types[job] & usable and fits(view, job):
            start(view, job)
        else:
            usable &= ~stage.types[job]
            if usable and view.has_ledger:
                view.ledger.usable_types = usable
        depth -= 1
        if depth == 0 or usable == 0:
            break
    if view.has_ledger:
        view.ledger.usable_types = EVERY_TYPE


@inlined
def _reach(stage: Slurm, view: View) -> int:
    """A slot that the cycle will not get to."""
    queue = view.queue
    if queue.count <= stage.depth or view.has_limits or stage.max_job_user:
        return queue.stop
    slot, left = queue.first, stage.depth
    while left:
        left -= queue.size[slot] != GAP
        slot += 1
    return slot


@inlined
def _takes_a_turn(stage: Slurm, view: View, job: int) -> bool:
    if not within_limits(view, job):
        return False
    if stage.max_job_user and view.user[job] >= 0:
        stage.tested[view.user[job] + 1] += 1
        return stage.tested[view.user[job] + 1] <= stage.max_job_user
    return True


@inlined
def _reserve_within_window(stage: Slurm, view: View, job: int) -> None:
    if view.has_ledger and earliest(view, job) > view.now + stage.window:
        return
    begin = reserve(stage, view, job)
    if begin > view.now + stage.window:
        change(stage.profile, begin, begin + view.estimate[job], view.size[job])
        announce(view, job, math.inf)
    elif stage.shadow == math.inf:
        note_shadow(stage, view, job, begin)


@compiled
def _cycle(stage: Slurm, view: View) -> None:
    """Start or reserve each job in turn. Room only shrinks, so stop once none is left that could start now."""
    queue, reach, left = view.queue, _reach(stage, view), stage.depth
    stage.uses_profile, stage.shadow, stage.spare = not view.has_ledger, math.inf, GAP
    if stage.uses_profile:
        reset(stage.profile, view)
    for user in range(len(stage.tested)):
        stage.tested[user] = 0
    slot = queue.first
    hope = next_harmless(stage, view, slot)
    while 0 <= hope < reach and left:
        job = queue.job[slot]
        if queue.size[slot] != GAP and _takes_a_turn(stage, view, job):
            left -= 1
            if slot == hope:
                backfill_job(stage, view, job)
            else:
                _reserve_within_window(stage, view, job)
        slot += 1
        hope = next_harmless(stage, view, max(hope, slot))
    if view.has_ledger:
        ask(view, CLEAR, 0)


@inlined
def _first_cycle_from(stage: Slurm, time: float) -> float:
    count = np.rint(time / stage.interval)
    return (count + (count * stage.interval < time)) * stage.interval


@compiled
def _slurm(stage: Slurm, view: View) -> int:
    if not worth_a_pass(view):
        return PASS_OVER
    waiting = view.queue.count
    is_cycle = stage.interval == 0 or _first_cycle_from(stage, view.now) == view.now
    changes = view.arrived + view.finished_count + view.timers + view.upsets + view.queue.reorders
    if changes != stage.known_changes or not is_cycle:
        _start_in_order(stage, view, waiting if is_cycle else stage.queue_depth)
        if is_cycle and stage.depth and find_small(view, 0) >= 0:
            _cycle(stage, view)
        stage.known_changes = changes if is_cycle and view.queue.count == waiting else -1
    if stage.interval == 0 or find_small(view, 0) < 0:
        return PASS_OVER

    if not is_cycle or view.queue.count < waiting:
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


def _build(bf_interval: float, bf_window: float, bf_max_job_test: int, bf_max_job_user: int, queue_depth: int) -> Slurm:
    if not (bf_interval == 0 or 1 <= bf_interval < math.inf):
        raise InputError(f"bf_interval is {bf_interval:g}; give a second or more, or 0 for a cycle at every event.")
    return Slurm(
        function=address_of(_slurm),
        **easy_fields(bf_max_job_test),
        interval=bf_interval,
        window=bf_window,
        max_job_user=bf_max_job_user,
        queue_depth=queue_depth,
        types=ints(0),
        tested=ints(0),
    )


_PARAMETERS = (
    Parameter(
        "bf_interval",
        "duration",
        30.0,
        meaning="A cycle runs at the next multiple of this after any event, start or change of order; 0 for at once.",
    ),
    Parameter("bf_window", "duration", DAY, meaning="A job that cannot start within this gets no reservation."),
    Parameter(
        "bf_max_job_test",
        "int",
        500,
        minimum=0,
        meaning="The jobs that a cycle starts or reserves, in order; 0 switches backfilling off.",
    ),
    Parameter("bf_max_job_user", "int", 0, minimum=0, meaning="The jobs of one user that a cycle tries; 0 for all."),
    Parameter("queue_depth", "int", 100, minimum=1, meaning="The jobs that are tried in order at each event."),
)

register(
    STAGES["backfill"],
    StageKind(
        "slurm",
        "Start jobs in order at each event; every `bf_interval`, plan `bf_max_job_test` jobs `bf_window` ahead.",
        _PARAMETERS,
        _build,
        __file__,
    ),
)
