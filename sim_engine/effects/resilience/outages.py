"""The state of failures and repairs, and taking a node out of service."""

import numpy as np

from sim_engine.core.hooks import OUTAGE, notify
from sim_engine.core.releases import add_release, drop_release
from sim_engine.core.state import State
from sim_engine.effects.nodes import ABSENT, FREE, SHARED, Nodes, counter_of, set_owner
from sim_engine.effects.reporting import ReportingEffect
from sim_engine.effects.resilience.activities import Activities
from sim_engine.effects.resilience.calendar import Calendar
from sim_engine.effects.resilience.phases import timer_at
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

    strikes: int  # instants with failures since `watched_from`,
    watched_from: float
    most_up: int  # and the most processors that were in service meanwhile

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        first, last = schedule.period
        count = self.outages.count
        edges = np.clip(np.append(self.outages.time[:count], last), first, last)
        down = float(self.outages.down[:count] @ np.diff(edges))
        return {
            "down_time": down,
            "idle_time": self.jobs.metrics(workload, schedule)["idle_time"] - down,
            "node_failures": self.calendar.failures_between(first, last),
            "migrations": int(self.migrations[workload.measured].sum()),
        }


@compiled
def _plan_return(failures: FailureEffect, state: State, node: int, sign: int) -> None:
    """Enter a node's expected return in the scheduler's plans, or with the sign -1 strike it."""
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
def _count_down(failures: FailureEffect, state: State, node: int, sign: int) -> None:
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
        _count_down(failures, state, node, 1)
        await_node(failures, state, node, min(back_at, failures.expected[node]))


@compiled
def review(failures: FailureEffect, state: State, node: int) -> None:
    """A node's timer is due: it is back, or it is late and is now expected after as long again."""
    condition, back_at = failures.condition[node], failures.back_at[node]
    if condition == DOWN and back_at <= state.now:
        failures.condition[node] = UP
        _count_down(failures, state, node, -1)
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
