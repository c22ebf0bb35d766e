"""What a failure or an alarm does to the jobs on its node."""

import math

from sim_engine.core.hooks import BEGIN, QUIET, STARTED, STOPPED, TIMER
from sim_engine.core.jobs import work_left
from sim_engine.core.queue import GAP
from sim_engine.core.state import RUNNING, State
from sim_engine.effects.nodes import job_on
from sim_engine.effects.resilience.activities import COMPUTING, MOVING, abandon, restart, roll_back
from sim_engine.effects.resilience.calendar import ALARM, WIDE_FAILURE
from sim_engine.effects.resilience.outages import BROKEN, CALENDAR, DRAINED, UP, FailureEffect, check_repair, take_out
from sim_engine.effects.resilience.phases import SLACK, save, settle, timer_at
from sim_engine.native import call_python, compiled, inlined

ALONE, DEAD = -1, -2  # as a node's twin: it holds the only copy of its process, or none


@inlined
def _pair_nodes(failures: FailureEffect, job: int) -> None:
    """Pair each of a job's first `replicas` nodes with one of the next `replicas`, which keeps copies far apart."""
    nodes, replicas, twin = failures.nodes, failures.replicas[job], failures.twin
    node = other = nodes.head[job]
    for at in range(nodes.held[job]):
        twin[node] = ALONE
        if replicas <= at < 2 * replicas:
            twin[node], twin[other], other = other, node, nodes.next[other]
        node = nodes.next[node]


@inlined
def _survives(failures: FailureEffect, job: int, node: int) -> bool:
    if failures.replicas[job] == 0 or failures.twin[node] == ALONE:
        return False
    if failures.twin[node] != DEAD:
        failures.twin[failures.twin[node]] = ALONE
    failures.twin[node] = DEAD
    return True


@compiled
def _strike(failures: FailureEffect, state: State, job: int, is_wide: bool, on_spare: bool) -> None:
    """Interrupt a job, and any that runs on its processors. The one that holds fewer goes first."""
    partner = failures.partner[job] if len(failures.partner) else -1
    first, second = (partner, job) if partner >= 0 and state.size[partner] < state.size[job] else (job, partner)
    for victim in (first, second):
        if victim >= 0 and state.status[victim] == RUNNING:
            roll_back(failures.jobs, state, victim, is_wide)
            if on_spare and failures.struck_count < len(failures.struck):
                failures.struck[failures.struck_count] = victim
                failures.struck_count += 1


@compiled
def _fail(failures: FailureEffect, state: State, node: int, back_at: float, is_wide: bool) -> None:
    health, condition = failures.health, failures.condition[node]
    failures.back_at[node], health.suspect_until[node] = max(failures.back_at[node], back_at), -math.inf
    if condition not in (UP, DRAINED, BROKEN):
        return  # it is being repaired, which may now take longer
    health.failed_at[node] = state.now
    health.failures += 1
    on_spare = condition == DRAINED or health.spares > 0
    if failures.leaves_at[node] > state.now and failures.jobs.activity[failures.leaver[node]] == MOVING:
        _strike(failures, state, failures.leaver[node], is_wide, True)
    job = job_on(failures.nodes, state, node, -1) if condition != DRAINED else -1
    if job >= 0 and _survives(failures, job, node):
        if condition != BROKEN:
            failures.condition[node], failures.broken[failures.broken_count] = BROKEN, node
            failures.broken_count += 1
        return
    while job >= 0:
        _strike(failures, state, job, is_wide, on_spare)
        job = job_on(failures.nodes, state, node, job)
    take_out(failures, state, node)


@compiled
def _raise_alarm(failures: FailureEffect, state: State, node: int, since: float, until: float) -> None:
    health, jobs = failures.health, failures.jobs
    if failures.condition[node] != UP:
        return
    if health.suspect_until[node] < state.now:
        health.suspect_from[node] = since
    health.suspect_until[node] = max(health.suspect_until[node], until)
    kept = 0
    for at in range(health.suspect_count):
        health.suspects[kept] = health.suspects[at]
        kept += health.suspects[at] != node and health.suspect_until[health.suspects[at]] >= state.now
    health.suspects[kept], health.suspect_count = node, kept + 1

    job = job_on(failures.nodes, state, node, -1) if failures.saves_on_alarm else -1
    while job >= 0:
        is_worth_it = health.precision * (state.now - jobs.saved_at[job]) > jobs.shared.cost[job]
        if is_worth_it and jobs.activity[job] == COMPUTING and work_left(state, job) > SLACK:
            save(jobs, state, job)
            settle(jobs, state)
        job = job_on(failures.nodes, state, node, job)


@compiled
def _abandon_oversized(failures: FailureEffect, state: State) -> None:
    """Give up on the jobs for which too few nodes have been in service throughout a long run of failures."""
    queue = state.queue
    failures.failure_instants += 1
    if failures.failure_instants < failures.jobs.give_up:
        return
    slot = queue.first
    while slot < queue.stop:
        job, size = queue.job[slot], queue.size[slot]
        if size != GAP and size > failures.most_up and state.submit[job] <= failures.watched_from:
            abandon(failures.jobs, state, job)
        slot += 1
    failures.failure_instants, failures.watched_from, failures.most_up = 0, state.now, 0


@compiled
def _handle_incidents(failures: FailureEffect, state: State) -> bool:
    """Handle the incidents that are due, and return whether there were any."""
    calendar, any_due, any_failed = failures.calendar, False, False
    failures.struck_count = 0
    while True:
        if calendar.next == len(calendar.time) and calendar.known_until <= state.now:
            call_python(calendar, "extend")
            continue
        at = calendar.next
        if at == len(calendar.time) or calendar.time[at] > state.now:
            break
        calendar.next, any_due = at + 1, True
        if calendar.kind[at] == ALARM:
            _raise_alarm(failures, state, calendar.node[at], calendar.since[at], calendar.until[at])
        else:
            if not any_failed:
                failures.most_up = max(failures.most_up, state.machine_size - state.down)
            any_failed = True
            _fail(failures, state, calendar.node[at], calendar.until[at], calendar.kind[at] == WIDE_FAILURE)
    for at in range(failures.struck_count):
        restart(state, failures.struck[at])
    if any_failed:
        _abandon_oversized(failures, state)
    is_known = calendar.next < len(calendar.time)
    timer_at(failures, state, calendar.time[calendar.next] if is_known else calendar.known_until, CALENDAR)
    return any_due


@inlined
def _take_out_released(failures: FailureEffect, state: State) -> None:
    for at in range(failures.broken_count - 1, -1, -1):
        node = failures.broken[at]
        if failures.nodes.owner[node] < 0:
            failures.broken_count -= 1
            failures.broken[at] = failures.broken[failures.broken_count]
            take_out(failures, state, node)


@compiled
def follow(failures: FailureEffect, state: State, event: int, subject: int) -> int:
    if event == STARTED and failures.replicas[subject]:
        _pair_nodes(failures, subject)
    elif event == STOPPED:
        _take_out_released(failures, state)
    elif event == BEGIN or (event == TIMER and subject == CALENDAR):
        return 0 if _handle_incidents(failures, state) else QUIET
    elif event == TIMER:
        if failures.due[subject - 1] != state.now:
            return QUIET
        check_repair(failures, state, subject - 1)
    return 0
