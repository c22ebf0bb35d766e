"""Which nodes each running job holds. A run tracks this only if one of its effects needs it.

Nodes are numbered from 0, type after type. On a machine without `nodes`, each processor is one.
"""

from typing import NoReturn

import numpy as np

from sim_engine.base.errors import InputError, PolicyError
from sim_engine.core.hooks import PERMIT, RESIZED, STARTED, STOPPED
from sim_engine.core.state import Batch, Effect, State, View
from sim_engine.effects.section import EffectContext
from sim_engine.ledgers.layout import Planner
from sim_engine.native import Ints, Stage, address_of, call_python, call_stage, cast, compiled, inlined, ints
from sim_engine.workloads.nodes import node_count
from sim_engine.workloads.workload import Workload

MAX_NODES = 2_000_000
FREE, ABSENT, SHARED = -1, -2, -3  # as a node's owner

_GROUP_SHIFT = 5


class Nodes(Effect):
    """Which job holds each node. A scheduler may read all of it."""

    first: Ints  # per type, and one more: its first node
    cores: Ints  # per type
    kind: Ints  # per node: its type
    owner: Ints  # per node: a job, or one of the marks above
    next: Ints  # per node: another of its job's, or -1
    idle: Ints  # per group of nodes: how many are FREE
    head: Ints  # per job: one of its whole nodes, or -1
    held: Ints  # per job: how many it has
    chooser: Stage  # `function(stage, view, job, batch)` puts first the free nodes that it prefers; absent: the lowest
    offered: Batch
    wanted: int  # how many of them the job gets
    holder: Stage  # `function(stage, view, job, begin)` sets `held_until`; absent: no job waits for better nodes
    held_until: float

    def close(self, state: State) -> None:
        """These stages may refer back to the nodes, and such a cycle would keep a run's arrays in a worker."""
        self.chooser = self.holder = Stage()

    def refuse_shortage(self, state: State, job: int) -> NoReturn:
        raise PolicyError(f"{state.name_of(job)} started at time {state.now:.15g} on more nodes than were free.")


def check_node_count(workload: Workload) -> None:
    if node_count(workload) > MAX_NODES:
        raise InputError(f"the effect tracks up to {MAX_NODES:,} nodes. Describe the machine's nodes and their cores.")


def nodes_of_run(context: EffectContext) -> Nodes:
    workload = context.workload
    types = workload.requests.types.values() if workload.machine else ()
    rows = [(kind.count, kind.cores, kind.shared) for kind in types] or [(workload.machine_size, 1, False)]
    counts, cores, shared = np.array(rows).T
    owner = np.repeat(np.where(shared, SHARED, FREE), counts)
    return Nodes(
        function=address_of(_follow),
        first=np.append(0, np.cumsum(counts)),
        cores=cores,
        kind=np.repeat(np.arange(len(counts)), counts),
        owner=owner,
        next=ints(len(owner)),
        idle=np.bincount(np.arange(len(owner)) >> _GROUP_SHIFT, owner == FREE),
        head=np.full(len(workload), -1),
        held=ints(len(workload)),
        chooser=Stage(),
        holder=Stage(),
        offered=Batch.zeros(len(owner)),
    )


@inlined
def set_owner(nodes: Nodes, node: int, owner: int) -> None:
    nodes.idle[node >> _GROUP_SHIFT] += (owner == FREE) - (nodes.owner[node] == FREE)
    nodes.owner[node] = owner


@compiled
def list_free(nodes: Nodes, kind: int, most: int) -> None:
    """Put the first free nodes of a type into `offered`."""
    offered, node, stop, count = nodes.offered, nodes.first[kind], nodes.first[kind + 1], 0
    while node < stop and count < most:
        if nodes.idle[node >> _GROUP_SHIFT] == 0:
            node = (node >> _GROUP_SHIFT) + 1 << _GROUP_SHIFT
        else:
            offered.job[count] = node
            count += nodes.owner[node] == FREE
            node += 1
    offered.stop = count


@compiled
def _take(nodes: Nodes, state: State, job: int, kind: int, count: int) -> None:
    list_free(nodes, kind, len(nodes.owner) if nodes.chooser.function else count)
    if nodes.offered.stop < count:
        call_python(nodes, "refuse_shortage", state, job)
    if nodes.chooser.function and nodes.offered.stop > count:
        nodes.wanted = count
        call_stage(nodes.chooser, state, job, nodes.offered)
    for at in range(count):
        node = nodes.offered.job[at]
        set_owner(nodes, node, job)
        nodes.next[node], nodes.head[job] = nodes.head[job], node
    nodes.held[job] += count


@inlined
def _give_back(nodes: Nodes, job: int, count: int) -> None:
    for _ in range(count):
        set_owner(nodes, nodes.head[job], FREE)
        nodes.head[job] = nodes.next[nodes.head[job]]
    nodes.held[job] -= count


@compiled
def _take_claims(nodes: Nodes, state: State, job: int) -> None:
    planner = cast(state.ledger, Planner)
    hardware, claims = planner.hardware, planner.claims
    for at in range(claims.first[job], claims.stop[job]):
        counter = claims.counter[at]
        for kind in range(len(nodes.cores) if counter < hardware.first_shared else 0):
            if hardware.counter[kind] == counter:
                _take(nodes, state, job, kind, claims.nodes[at])


@inlined
def counter_of(nodes: Nodes, planner: Planner, node: int) -> int:
    """The planner's counter of a whole node's type, or of a shared node's cores."""
    kind, counter = nodes.kind[node], planner.hardware.counter[nodes.kind[node]]
    is_shared = counter >= planner.hardware.first_shared
    return counter + is_shared * (node - nodes.first[kind]) * planner.hardware.resources


@compiled
def job_on(nodes: Nodes, view: View, node: int, after: int) -> int:
    """The lowest job above `after` that runs on a node, or -1 if there is none."""
    if nodes.owner[node] != SHARED:
        return nodes.owner[node] if nodes.owner[node] > after else -1
    planner, found = cast(view.ledger, Planner), -1
    counter = counter_of(nodes, planner, node)
    for place in range(view.running_count):
        job = view.running[place]
        for at in range(planner.claims.first[job], planner.claims.stop[job]):
            if planner.claims.counter[at] == counter and job > after and (found < 0 or job < found):
                found = job
    return found


@compiled
def _follow(nodes: Nodes, state: State, event: int, job: int) -> int:
    if event == PERMIT and nodes.holder.function:
        call_stage(nodes.holder, state, job, state.proposed_start)
        state.proposed_start = max(state.proposed_start, nodes.held_until)
    elif event == STOPPED:
        _give_back(nodes, job, nodes.held[job])
    elif event == STARTED and state.ledger.plans:
        _take_claims(nodes, state, job)
    elif event == STARTED or event == RESIZED:
        if state.size[job] > nodes.held[job]:
            _take(nodes, state, job, 0, state.size[job] - nodes.held[job])
        else:
            _give_back(nodes, job, nodes.held[job] - state.size[job])
    return 0
