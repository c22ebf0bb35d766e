"""Moving a running job off the nodes that an alarm names. Policies choose the jobs."""

import math

from sim_engine.core.hooks import MOVED, notify
from sim_engine.core.state import RUNNING, State, View
from sim_engine.effects.nodes import FREE, list_free, set_owner
from sim_engine.effects.resilience.activities import COMPUTING, MOVING
from sim_engine.effects.resilience.outages import DRAINED, FailureEffect, await_node
from sim_engine.effects.resilience.phases import begin
from sim_engine.native import cast, compiled, inlined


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
