"""What the parts of the power effect share: the machine's constants, and what it draws at present."""

from sim_engine.core.state import View
from sim_engine.native import Block, Floats, Ints, inlined

# Subjects of timers. That of a job's boot is BOOTED + job.
CAP_CHANGES, FALLS_ASLEEP, BOOTED = range(3)


class PowerModel(Block):
    """What any scheduler knows. Watts are those of one node."""

    node_count: int
    node_watts: float
    idle_watts: float
    max_watts: float
    off_watts: float
    boot_watts: float
    boot_time: float
    static_share: float
    cpu_bound: float
    nodes: Floats  # per job, at the size in the log
    size: Ints
    pairs: bool  # a job that shares processors holds fewer than it may take over, and claims power for all of them

    frequency: float  # of every running job
    least_frequency: float  # the lowest that a throttle may set
    capped_frequency: float  # the lowest that a throttle sets in order to meet the cap


class Consumption(Block):
    """What jobs really draw. A scheduler can measure this only for a running job."""

    watts: Floats  # per job: on each node, at full frequency
    drawn: Floats  # per job: on all its nodes together, now
    held: Floats  # per job: the nodes that it holds now
    busy_watts: float
    busy_nodes: float
    down_nodes: float


@inlined
def nodes_for(model: PowerModel, view: View, job: int) -> float:
    size = view.size[job]
    return model.nodes[job] if size == model.size[job] else model.nodes[job] * size / model.size[job]


@inlined
def above_idle(model: PowerModel, watts: float, frequency: float) -> float:
    """What a node that draws `watts` at full frequency draws above idle at `frequency`."""
    return max(0.0, watts - model.idle_watts) * (1 - (1 - model.static_share) * (1 - frequency**3))


@inlined
def slowdown(model: PowerModel, frequency: float) -> float:
    return 1 + model.cpu_bound * (1 / frequency - 1)


@inlined
def claim_of(model: PowerModel, view: View, job: int, watts: float, frequency: float) -> float:
    """The most that a job adds to the idle machine, whether it runs or boots."""
    nodes = model.nodes[job] if model.pairs else nodes_for(model, view, job)
    return nodes * max(above_idle(model, watts, frequency), model.boot_watts - model.idle_watts)
