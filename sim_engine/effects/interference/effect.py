"""The compiled effect `interference`. It follows the nodes that jobs hold, slows them, and adds up their delays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim_engine.core.effects import set_pace
from sim_engine.core.hooks import MOVED, RESIZED, STARTED, STOPPED
from sim_engine.core.state import RUNNING, State
from sim_engine.effects.contention.effect import Contending
from sim_engine.effects.draws import draws_for
from sim_engine.effects.interference.model import leave, new_loads, round_time
from sim_engine.effects.interference.neighbors import KINDS, REFERENCES, Neighbors, join, slowdown_at
from sim_engine.effects.interference.settings import Interference
from sim_engine.effects.interference.traffic import new_traffic
from sim_engine.effects.nodes import Nodes
from sim_engine.effects.reporting import ReportingEffect, Tally, job_tally
from sim_engine.effects.section import EffectContext
from sim_engine.interconnect.placement import group_size
from sim_engine.interconnect.topologies import build_topology
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Floats, Ints, address_of, compiled, floats, ints
from sim_engine.workloads.workload import Workload

_ROUNDING = 1e-9


class Interfering(ReportingEffect):
    neighbors: Neighbors  # the part that policies may keep
    partner: Ints  # per job: one whose processors it may run on, or -1; empty if jobs are never paired
    paired_size: Ints

    # Per job
    since: Floats
    alone: Floats  # its slowdown now, if the network were otherwise empty
    ran: Floats  # seconds, over all attempts
    delay: Floats  # the seconds that it would not have needed under the reference placement
    neighbor_delay: Floats  # the seconds that it would not have needed alone on the same nodes
    earlier_delay: Floats  # before this attempt
    groups: Ints  # that it last ran on; 0 if it never started
    overran: Ints

    def _slowdowns(self, part: Floats) -> Floats:
        return np.divide(self.ran, self.ran - part, np.ones(len(part)), where=self.ran > 0)

    def columns(self) -> dict[str, NDArray[Any]]:
        return {
            "interference_slowdown": self._slowdowns(self.delay),
            "neighbor_slowdown": self._slowdowns(self.neighbor_delay),
            "groups": self.groups,
            "heavy": self.neighbors.heavy.astype(bool),
        }

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        slowdown, crowding, groups, heavy = (column[workload.counted] for column in self.columns().values())
        return {
            "mean_interference_slowdown": float(slowdown.mean()),
            "p99_interference_slowdown": float(np.percentile(slowdown, 99)),
            "max_interference_slowdown": float(slowdown.max()),
            "heavy_interference_slowdown": float(slowdown[heavy].mean()) if heavy.any() else np.nan,
            "light_interference_slowdown": np.nan if heavy.all() else float(slowdown[~heavy].mean()),
            "mean_neighbor_slowdown": float(crowding.mean()),
            "interference_delay": float(self.delay[workload.counted] @ workload.size[workload.counted]),
            "mean_groups": float(groups[groups > 0].mean()) if groups.any() else np.nan,
            "jobs_overrun": int(self.overran[workload.counted].sum()),
        }

    def tally(self, metric: str, workload: Workload) -> Tally | None:
        return job_tally(workload, self.delay, times_size=True) if metric == "interference_delay" else None


@compiled
def _account(effect: Interfering, now: float, job: int) -> None:
    seconds, slowdown = now - effect.since[job], effect.neighbors.slowdown[job]
    if slowdown:
        effect.ran[job] += seconds
        effect.delay[job] += seconds * (1 - 1 / slowdown)
        effect.neighbor_delay[job] += seconds * (1 - effect.alone[job] / slowdown)
    effect.since[job] = now


@compiled
def _slow_down(effect: Interfering, state: State, job: int, slowdown: float) -> None:
    if slowdown != effect.neighbors.slowdown[job] and state.status[job] == RUNNING:
        _account(effect, state.now, job)
        effect.neighbors.slowdown[job] = slowdown
        set_pace(effect, state, job, 1 / slowdown)


@compiled
def _mark(neighbors: Neighbors, job: int, most: int) -> int:
    node, count = neighbors.nodes.head[job], 0
    while node >= 0 and count < most:
        neighbors.marked[node], node = 1, neighbors.nodes.next[node]
        count += 1
    return count


@compiled
def _place(effect: Interfering, state: State, job: int) -> None:
    neighbors, loads = effect.neighbors, effect.neighbors.loads
    count = _mark(neighbors, job, len(neighbors.marked))
    if len(effect.partner) and effect.partner[job] >= 0:
        count += _mark(neighbors, effect.partner[job], effect.paired_size[job] - count)
    communicates = join(neighbors, job, count)
    ranks, effect.groups[job] = loads.traffic.ranks, 1
    for rank in range(1, count):
        effect.groups[job] += neighbors.group_of[ranks[rank]] != neighbors.group_of[ranks[rank - 1]]
    effect.alone[job] = slowdown_at(neighbors, job, loads.alone[job]) if communicates else 1.0
    if loads.first[job] == loads.stop[job]:
        _slow_down(effect, state, job, effect.alone[job])


@compiled
def _stop(effect: Interfering, state: State, job: int) -> None:
    delay, beyond = effect.delay[job] - effect.earlier_delay[job], state.now - state.start[job] - state.limit[job]
    slack = _ROUNDING * state.limit[job]
    effect.overran[job] = delay > slack and (slack < beyond <= delay + slack or state.progress.unfinished[job] > 0)
    effect.earlier_delay[job], effect.neighbors.slowdown[job] = effect.delay[job], 0.0


@compiled
def _interfere(effect: Interfering, state: State, event: int, job: int) -> int:
    if event != STARTED and event != STOPPED and event != RESIZED and event != MOVED:
        return 0
    neighbors, loads = effect.neighbors, effect.neighbors.loads
    used_pipes = loads.stop[job] > loads.first[job]
    _account(effect, state.now, job)
    leave(loads, job)
    if event == STOPPED:
        _stop(effect, state, job)
    elif state.status[job] == RUNNING:
        _place(effect, state, job)
    for place in range(loads.present_count if used_pipes or loads.stop[job] > loads.first[job] else 0):
        other = loads.present[place]
        _slow_down(effect, state, other, slowdown_at(neighbors, other, round_time(loads, other, 1.0, 0.0)))
    return 0


def new_interference(keys: Interference, context: EffectContext) -> Interfering:
    workload, seed, _, built = context
    network, traits, nodes, jobs = keys.network(workload), keys.traits(workload, seed), built["nodes"], len(workload)
    assert isinstance(nodes, Nodes)
    topology, numbers = build_topology(network.topology), np.arange(len(nodes.owner))
    flits = np.where(traits.heavy, keys.heavy_flits, keys.light_flits)
    draw = draws_for(numbers, seed, "reference nodes")
    monitor = contending.monitor if isinstance(contending := built.get("contention"), Contending) else None
    coefficients = keys.coefficients(network.routing)
    neighbors = Neighbors.zeros(
        jobs,
        loads=new_loads(network, new_traffic(network), coefficients, keys.overhead, traits.pattern, flits),
        nodes=nodes,
        router_of=topology.router_of[numbers],
        group_of=numbers // group_size(network.shape),
        reference=REFERENCES.index(keys.reference),
        reference_use=keys.reference_use,
        draw=draw,
        sorted_draws=np.sort(draw),
        marked=ints(len(numbers)),
        heavy=traits.heavy,
        fraction=traits.fraction,
        known=floats(KINDS * len(numbers)),
    )
    return Interfering.zeros(
        jobs,
        function=address_of(_interfere),
        neighbors=neighbors,
        partner=monitor.partner if monitor else ints(0),
        paired_size=monitor.size if monitor else ints(0),
    )
