"""The nodes' health, and how they leave service: for repair after a failure, or by migration after an alarm."""

import math

import numpy as np

from sim_engine.core.hooks import MOVED, OUTAGE, notify
from sim_engine.core.releases import add_release, drop_release
from sim_engine.core.state import RUNNING, State, View
from sim_engine.effects.nodes import ABSENT, FREE, SHARED, Nodes, counter_of, list_free, set_owner
from sim_engine.effects.reporting import ReportingEffect
from sim_engine.effects.resilience.activities import COMPUTING, MOVING, Activities
from sim_engine.effects.resilience.calendar import Calendar
from sim_engine.effects.resilience.phases import begin, timer_at
from sim_engine.ledgers.layout import Planner
from sim_engine.ledgers.planner import change_capacity
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Block, Floats, Ints, call_python, cast, compiled, inlined
from sim_engine.workloads.workload import Workload

# A node's condition. A spare takes over the number of the node that it stands in for.
UP = 0
BROKEN = 1  # it has failed, and a job that lives on a replica still holds it
DOWN = 2
REPLACED = 3  # a spare stands in for it during its repair
DRAINED = 4  # a spare stands in for it because of an alarm

CALENDAR = 0  # as the subject of a timer; a node's is its number plus 1


class Health(Block):
    """What a scheduler knows of the nodes."""

    failed_at: Floats  # per node: its last failure
    suspect_from: Floats  # per node: an alarm says that it fails between these two times
    suspect_until: Floats
    suspects: Ints  # the first `suspect_count` are the nodes with an alarm that may still stand
    suspect_count: int
    failures: int  # so far
    precision: float  # of the alarms
    spares: int  # that are idle


class Outages(Block):
    """Each change of `State.down`."""

    time: Floats
    down: Ints
    count: int


class FailureEffect(ReportingEffect):
    calendar: Calendar
    health: Health
    outages: Outages
    nodes: Nodes
    jobs: Activities
    usual_repair: float  # what a scheduler expects
    saves_on_alarm: bool

    condition: Ints  # per node
    back_at: Floats  # per node: the true end of its repair
    expected: Floats  # per node: when the scheduler expects it back
    due: Floats  # per node: its timer
    twin: Ints  # per node of a replicated job: the node with the other copy, or a mark of `failures.py`
    leaver: Ints  # per node: a job that is migrating away, and can be struck until `leaves_at`
    leaves_at: Floats
    broken: Ints  # the first `broken_count` are the nodes that are BROKEN
    broken_count: int
    nodes_down: int

    replicas: Ints  # per job
    partner: Ints  # per job: one that runs on the same processors, or -1; empty if jobs are never paired
    struck: Ints  # scratch: jobs to restart on spares
    struck_count: int
    migrations: Ints  # per job

    watched_from: float
    failure_instants: int  # since `watched_from`
    most_up: int  # the most processors that were in service since `watched_from`

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        first, last = schedule.period
        count = self.outages.count
        edges = np.clip(np.append(self.outages.time[:count], last), first, last)
        down = float(self.outages.down[:count] @ np.diff(edges))
        return {
            "down_time": down,
            "idle_time": self.jobs.metrics(workload, schedule)["idle_time"] - down,
            "node_failures": self.calendar.failures_between(first, last),
            "migrations": int(self.migrations[workload.counted].sum()),
        }


@compiled
def _plan_return(failures: FailureEffect, state: State, node: int, sign: int) -> None:
    """Enter a node's expected return in the scheduler's plans, or remove it if the sign is -1."""
    nodes, time = failures.nodes, failures.expected[node]
    cores = nodes.cores[nodes.kind[node]]
    if sign > 0:
        add_release(state.releases, time, cores)
    else:
        drop_release(state.releases, time, cores)
    if state.ledger.plans:
        planner = cast(state.ledger, Planner)
        amount = cores if nodes.owner[node] == SHARED else 1
        change_capacity(planner, counter_of(nodes, planner, node), state.now, time, -sign * amount)
    state.disruptions += 1


@compiled
def _book_outage(failures: FailureEffect, state: State, node: int, sign: int) -> None:
    nodes, outages = failures.nodes, failures.outages
    _plan_return(failures, state, node, sign)
    state.free -= sign * nodes.cores[nodes.kind[node]]
    state.down += sign * nodes.cores[nodes.kind[node]]
    failures.nodes_down += sign
    if nodes.owner[node] != SHARED:
        set_owner(nodes, node, ABSENT if sign > 0 else FREE)
    if outages.count == len(outages.time):
        call_python(outages, "grow")
    outages.time[outages.count], outages.down[outages.count] = state.now, state.down
    outages.count += 1
    notify(state, OUTAGE, failures.nodes_down)


@inlined
def await_node(failures: FailureEffect, state: State, node: int, time: float) -> None:
    failures.due[node] = timer_at(failures, state, time, node + 1)


@compiled
def take_out(failures: FailureEffect, state: State, node: int) -> None:
    """A failed node that no job holds goes for repair, unless that is over already."""
    back_at = failures.back_at[node]
    if back_at <= state.now:
        failures.health.spares += failures.condition[node] == DRAINED
        failures.condition[node] = UP
    elif failures.condition[node] == DRAINED or failures.health.spares > 0:
        failures.health.spares -= failures.condition[node] != DRAINED
        failures.condition[node] = REPLACED
        await_node(failures, state, node, back_at)
    else:
        expected = failures.health.failed_at[node] + failures.usual_repair
        failures.expected[node] = expected if expected > state.now else state.now + max(failures.usual_repair, 1.0)
        failures.condition[node] = DOWN
        _book_outage(failures, state, node, 1)
        await_node(failures, state, node, min(back_at, failures.expected[node]))


@compiled
def check_repair(failures: FailureEffect, state: State, node: int) -> None:
    """Handle a node's timer. The node is back, or it is late and is expected after as long again as it has been out."""
    condition, back_at = failures.condition[node], failures.back_at[node]
    if condition == DOWN and back_at <= state.now:
        failures.condition[node] = UP
        _book_outage(failures, state, node, -1)
    elif condition == DOWN:
        if failures.expected[node] <= state.now:
            _plan_return(failures, state, node, -1)
            failures.expected[node] = state.now + max(state.now - failures.health.failed_at[node], 1.0)
            _plan_return(failures, state, node, 1)
        await_node(failures, state, node, min(back_at, failures.expected[node]))
    elif condition == REPLACED and back_at > state.now:
        await_node(failures, state, node, back_at)
    elif condition == REPLACED or condition == DRAINED:
        failures.condition[node] = UP
        failures.health.spares += 1


@inlined
def is_suspect(failures: FailureEffect, view: View, node: int) -> bool:
    return failures.health.suspect_until[node] >= view.now


@inlined
def can_move(failures: FailureEffect, view: View, job: int) -> bool:
    """A job cannot move while it reads or writes, nor if it has replicas."""
    return view.status[job] == RUNNING and failures.jobs.activity[job] == COMPUTING and failures.replicas[job] == 0


@compiled
def _healthy_node(failures: FailureEffect, view: View, kind: int) -> int:
    nodes = failures.nodes
    list_free(nodes, kind, failures.health.suspect_count + 1)
    for at in range(nodes.offered.stop):
        if not is_suspect(failures, view, nodes.offered.job[at]):
            return nodes.offered.job[at]
    return -1


@compiled
def migrate(failures: FailureEffect, view: View, job: int, seconds: float) -> None:
    """Swap the job's suspect nodes for idle ones of their type, or else for spares, as far as there are any.

    The job halts meanwhile, and a node that fails before it has left still strikes it.
    """
    state, nodes, health = cast(view, State), failures.nodes, failures.health
    if not can_move(failures, view, job):
        raise ValueError("migrate needs a job that computes and has no replicas")
    before, node, moved = -1, nodes.head[job], False
    while node >= 0:
        kept = node
        if is_suspect(failures, view, node):
            other = _healthy_node(failures, view, nodes.kind[node])
            if other >= 0:
                set_owner(nodes, other, job)
                set_owner(nodes, node, FREE)
                nodes.next[other], kept = nodes.next[node], other
                if before < 0:
                    nodes.head[job] = other
                else:
                    nodes.next[before] = other
            elif health.spares > 0:
                failures.condition[node], health.spares = DRAINED, health.spares - 1
                await_node(failures, state, node, health.suspect_until[node])
                health.suspect_until[node] = -math.inf
            if other >= 0 or failures.condition[node] == DRAINED:
                failures.leaver[node], failures.leaves_at[node], moved = job, state.now + seconds, True
        before, node = kept, nodes.next[kept]
    failures.migrations[job] += moved
    if moved:
        notify(state, MOVED, job)
    if moved and seconds > 0:
        begin(failures.jobs, state, job, MOVING, seconds, False)
