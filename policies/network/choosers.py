"""The compiled choosers of nodes: by the topology alone, or by the least predicted interference.

The second may also hold a job back, if waiting costs less than the harm of starting.
"""

import math

import numpy as np

from sim_engine.core.events import wake_at
from sim_engine.core.state import Batch, View
from sim_engine.effects.interference.neighbors import Neighbors, foresee
from sim_engine.effects.nodes import list_free
from sim_engine.interconnect.placement import CONTIGUOUS, RANDOM_GROUP, RANDOM_NODE, Units, order_nodes
from sim_engine.native import Floats, Ints, Stage, address_of, compiled, floats, inlined

_GAIN = 1e-9  # of a job's node-seconds; a candidate that gains less is no better


class Chooser(Stage):
    neighbors: Neighbors
    units: Units
    method: int


@inlined
def _arrange(stage: Chooser, view: View, job: int, free: Batch, need: int, method: int, turn: int) -> None:
    """Put the chosen nodes first. Each `turn` draws from its own stream, which differs from that of a random order."""
    stage.units.stream = view.policy_stream ^ (turn + 1)
    order_nodes(stage.units, free, method, need, stage.neighbors.heavy[job] == 1, job)


@compiled
def _choose_by_method(stage: Chooser, view: View, job: int, free: Batch) -> int:
    _arrange(stage, view, job, free, stage.neighbors.nodes.wanted, stage.method, 0)
    return 0


def _units(neighbors: Neighbors) -> Units:
    per_router, per_group = (np.count_nonzero(unit == unit[0]) for unit in (neighbors.router_of, neighbors.group_of))
    return Units(nodes=len(neighbors.router_of), per_router=per_router, per_group=per_group)


def new_chooser(neighbors: Neighbors, method: int) -> Chooser:
    return Chooser(function=address_of(_choose_by_method), neighbors=neighbors, units=_units(neighbors), method=method)


class LeastHarmChooser(Chooser):
    """`method` and `turn` are those of the best candidate of the last search."""

    weight: float  # of the neighbours' loss
    scatter: float  # the head start of random nodes, as a share of the job's node-seconds
    draws: int
    trial: Batch  # scratch
    turn: int
    harm: float  # node-seconds

    # The inputs of the last search, so that it is not repeated
    job: int
    time: float
    need: int
    free: int


class Holder(Stage):
    aware: LeastHarmChooser
    wait: float
    patience: float

    # Per job
    need: Ints  # nodes, on a machine whose ledger counts them
    deadline: Floats  # for its holds; infinite until the first
    decided: Floats  # when a hold was last considered
    until: Floats  # the end of its last hold


@compiled
def _search(stage: LeastHarmChooser, view: View, job: int, free: Batch, need: int) -> None:
    """Try the contiguous nodes, and then `draws` times random groups, routers and nodes. The first of equals wins."""
    if stage.job == job and stage.time == view.now and stage.need == need and stage.free == free.stop:
        return
    stage.job, stage.time, stage.need, stage.free, best = job, view.now, need, free.stop, math.inf
    neighbors, trial, area = stage.neighbors, stage.trial, need * view.estimate[job]
    has_choice = 1 < need < free.stop and neighbors.fraction[job] > 0
    for candidate in range(1 + RANDOM_GROUP * stage.draws * has_choice):
        turn, later = divmod(max(candidate - 1, 0), RANDOM_GROUP)
        method = RANDOM_GROUP - later if candidate else CONTIGUOUS
        trial.stop = free.stop
        for at in range(free.stop):
            trial.job[at] = free.job[at]
        _arrange(stage, view, job, trial, need, method, turn)
        foresee(neighbors, view, job, trial, need)
        harm = area * (neighbors.own - 1) + stage.weight * neighbors.lost
        score = harm - stage.scatter * area * (method == RANDOM_NODE)
        if score < best - _GAIN * area:
            best, stage.harm, stage.method, stage.turn = score, harm, method, turn


@compiled
def _choose_least_harm(stage: LeastHarmChooser, view: View, job: int, free: Batch) -> int:
    need = stage.neighbors.nodes.wanted
    if stage.neighbors.slowdown[job]:  # it runs, and grows
        stage.job, stage.method = -1, CONTIGUOUS
    else:
        _search(stage, view, job, free, need)
    _arrange(stage, view, job, free, need, stage.method, stage.turn)
    return 0


@compiled
def _decide_hold(stage: Holder, view: View, job: int) -> None:
    """Hold the job until the next planned end, if the least harm of a start now exceeds the cost of that wait."""
    nodes, releases = stage.aware.neighbors.nodes, view.releases
    need = stage.need[job] if view.ledger.counts_nodes else view.size[job]
    until, deadline = releases.time[0], min(stage.deadline[job], view.now + stage.patience)
    before, stage.until[job] = stage.until[job], view.now
    if releases.count == 0 or need < 2 or not view.now < until <= deadline:
        return
    list_free(nodes, 0, len(nodes.owner))
    if nodes.offered.stop >= need:  # else a policy only asks what would fit if others made room
        _search(stage.aware, view, job, nodes.offered, need)
        if stage.aware.harm > need * (stage.wait * (until - view.now) + _GAIN * view.estimate[job]):
            stage.until[job], stage.deadline[job] = until, deadline
            if until != before:
                wake_at(view, until)


@compiled
def _hold(stage: Holder, view: View, job: int, begin: float) -> int:
    """One decision lasts for the instant, so that a policy can act on what it was told."""
    if stage.decided[job] != view.now and begin == view.now and view.size[job] <= view.free:
        stage.decided[job] = view.now
        _decide_hold(stage, view, job)
    stage.aware.neighbors.nodes.held_until = stage.until[job] if stage.decided[job] == view.now else begin
    return 0


def new_aware(neighbors: Neighbors, weight: float, scatter: float, draws: int) -> LeastHarmChooser:
    return LeastHarmChooser(
        function=address_of(_choose_least_harm),
        neighbors=neighbors,
        units=_units(neighbors),
        weight=weight,
        scatter=scatter,
        draws=draws,
        trial=Batch.zeros(len(neighbors.router_of)),
        job=-1,
    )


def new_holder(aware: LeastHarmChooser, wait: float, patience: float, need: Ints) -> Holder:
    return Holder(
        function=address_of(_hold),
        aware=aware,
        wait=wait,
        patience=patience,
        need=need,
        deadline=np.full(len(need), math.inf),
        decided=np.full(len(need), -math.inf),
        until=floats(len(need)),
    )
