"""Who may use the file system when transfers ask for more than its bandwidth. After Zhou and others (Cluster 2015)."""

from collections.abc import Callable, Mapping
from typing import Any

from policies.registry import Role, register_stage
from policies.resilience.subsets import Items, choose, new_items, offer
from sim_engine.combinations.rules import Needs, Unused
from sim_engine.core.batches import add_job, sort
from sim_engine.core.state import Batch, Sharer, View
from sim_engine.effects.resilience.activities import Activities
from sim_engine.effects.resilience.transfers import TOLERANCE, Transfers, fill
from sim_engine.native import ROOM, address_of, compiled, inlined

_STEPS = 4096  # per transfer, into which `max-util` divides the bandwidth, unless one node's demand is a larger step


class Arbiter(Sharer):
    ranked: Batch  # places in the list of transfers
    items: Items
    unit: float  # one node's demand

    def connect(self, effects: Mapping[str, Any]) -> None:
        jobs: Activities = effects["activities"]
        jobs.files.sharer, self.unit = self, jobs.files.node_demand


@inlined
def _begin_ranking(stage: Arbiter, transfers: Transfers) -> Batch:
    stage.ranked.stop = 0
    for at in range(transfers.count):
        add_job(stage.ranked, at, 0.0)
    return stage.ranked


@compiled
def _admit(ranked: Batch, transfers: Transfers) -> None:
    """In order of rank, each transfer that still fits gets its whole demand. The others wait."""
    sort(ranked)
    room = transfers.bandwidth * (1 + TOLERANCE)
    for rank in range(ranked.stop):
        at = ranked.job[rank]
        transfers.share[at] = transfers.demand[at] <= room
        room -= transfers.demand[at] * transfers.share[at]


@compiled
def _fair(stage: Arbiter, view: View, transfers: Transfers) -> int:
    fill(transfers)
    return 0


@compiled
def _in_proportion(stage: Arbiter, view: View, transfers: Transfers) -> int:
    """Slow all transfers whose share is not 0 by the same factor."""
    wanted = 0.0
    for at in range(transfers.count):
        wanted += transfers.demand[at] * (transfers.share[at] > 0)
    for at in range(transfers.count if wanted > transfers.bandwidth * (1 + TOLERANCE) else 0):
        transfers.share[at] = (transfers.share[at] > 0) * transfers.bandwidth / wanted
    return 0


@compiled
def _first_come(stage: Arbiter, view: View, transfers: Transfers) -> int:
    _admit(_begin_ranking(stage, transfers), transfers)
    return 0


@compiled
def _most_delayed_transfer(stage: Arbiter, view: View, transfers: Transfers) -> int:
    """Rank each transfer by its time so far over the time that it would have needed alone. A new one counts as 1."""
    ranked = _begin_ranking(stage, transfers)
    for at in range(transfers.count):
        elapsed = view.now - transfers.asked_at[at]
        ranked.key[at] = (transfers.length[at] - transfers.left[at]) / elapsed if elapsed > 0 else 1.0
    _admit(ranked, transfers)
    return 0


@compiled
def _most_delayed_job(stage: Arbiter, view: View, transfers: Transfers) -> int:
    ranked = _begin_ranking(stage, transfers)
    for at in range(transfers.count):
        ranked.key[at] = -transfers.delay[at] / transfers.age[at] if transfers.age[at] > 0 else 0.0
    _admit(ranked, transfers)
    return 0


@compiled
def _most_processors(stage: Arbiter, view: View, transfers: Transfers) -> int:
    items, unit = stage.items, max(stage.unit, transfers.bandwidth / _STEPS / transfers.count)
    items.count, capacity = 0, int(transfers.bandwidth / unit * (1 + TOLERANCE / 2))
    for at in range(transfers.count):
        weight = transfers.demand[at] / unit * (1 - TOLERANCE / 4)
        offer(items, at, min(int(weight) + 1, capacity), view.size[transfers.job[at]] + TOLERANCE)
    choose(items, capacity)
    ranked = _begin_ranking(stage, transfers)
    for at in range(transfers.count):
        ranked.key[at] = -items.chosen[at]
    _admit(ranked, transfers)
    return 0


@compiled
def _sum_of_ends(ranked: Batch, transfers: Transfers, extra: int, waits: bool) -> float:
    """The sum of the end times, if the transfer `extra` joins the admitted ones or `waits` until it fits.

    `ranked` lists all transfers by what they have left, which is the order in which they end.
    """
    wanted = time = done = total = 0.0
    for at in range(transfers.count):
        wanted += transfers.demand[at] * (transfers.share[at] > 0 or (at == extra and not waits))
    for rank in range(ranked.stop):
        at = ranked.job[rank]
        if transfers.share[at] > 0 or (at == extra and not waits):
            time += (transfers.left[at] - done) * max(1.0, wanted / transfers.bandwidth)
            done, wanted, total = transfers.left[at], wanted - transfers.demand[at], total + time
            if waits and wanted + transfers.demand[extra] <= transfers.bandwidth * (1 + TOLERANCE):
                total, waits, extra = total + time + transfers.left[extra], False, -1
    return total


@compiled
def _adaptive(stage: Arbiter, view: View, transfers: Transfers) -> int:
    ranked = _begin_ranking(stage, transfers)
    _admit(ranked, transfers)
    for at in range(transfers.count):
        ranked.key[at] = transfers.left[at]
    sort(ranked)
    for at in range(transfers.count):
        if transfers.share[at] == 0:
            gain = _sum_of_ends(ranked, transfers, at, True) - _sum_of_ends(ranked, transfers, at, False)
            transfers.share[at] = gain > TOLERANCE * transfers.left[at]
    return _in_proportion(stage, view, transfers)


_RULES = (
    Needs("io", "it divides the file system's bandwidth", "Turn it on, as with --set io.bandwidth=250G."),
    Unused("no job does I/O or writes checkpoints", given="io", unless="file transfers"),
)


def _register(name: str, summary: str, function: Callable[..., Any]) -> None:
    @register_stage(Role.SHARE, name, summary, rules=_RULES)
    def build() -> Arbiter:
        return Arbiter(function=address_of(function), ranked=Batch.zeros(ROOM), items=new_items())


_register("fair", "Every transfer goes on, with its demand or an equal share, whichever is less.", _fair)
_register("proportional", "Every transfer goes on, slowed by the same factor.", _in_proportion)
_register("fcfs", "Admit the transfers that fit, oldest first; the others wait.", _first_come)
_register("max-util", "Admit the transfers that fit and keep most processors going.", _most_processors)
_register("min-inst-slowdown", "Admit the transfers that fit, most delayed first.", _most_delayed_transfer)
_register("min-aggr-slowdown", "Admit the transfers that fit, of the most delayed jobs first.", _most_delayed_job)
_register("adaptive", "As fcfs, then admit more where sharing lowers the mean time until transfers end.", _adaptive)
