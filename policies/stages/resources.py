"""A machine's resources by name, for code that asks how much of one there is."""

import numpy as np

from policies.stages.columns import is_optional
from sim_engine.base.errors import PolicyError, suggest
from sim_engine.machine.node_types import NodeType
from sim_engine.machine.resources import BESIDE_CORES
from sim_engine.native import Block, Floats, Ints, call_python, inlined
from sim_engine.native.objects.texts import text_at, text_word
from sim_engine.workloads.on_machine.amounts import units
from sim_engine.workloads.workload import Workload

NODES, CORES = 0, 1  # the places of these two among the names


class Resources(Block):
    # Per resource
    names: Ints  # as words
    pool: Ints  # its place among the pools, or -1
    of_node: Ints  # its place among the resources that a planner counts on each node, or -1
    unit: Floats  # the amount for which a ledger counts 1
    total: Floats
    per_node: Floats  # per resource and type of node

    # Per type of node
    first: Ints  # its first node; there is one more, for the number of all nodes
    shared: Ints
    speed: Floats
    type_names: Ints  # as words

    absent: Ints  # the words of the resources that code has asked about, and of which the machine has none

    def note_absent(self, word: int) -> None:
        """Any machine may be asked about GPUs and the like. Another name is a mistake."""
        name, known = text_at(word), map(text_at, self.names.tolist())
        if not (is_optional(name) or name in BESIDE_CORES):
            raise PolicyError(f"the machine has no resource '{name}'. {suggest(name, known)}")
        self.absent = np.append(self.absent, word)


def resources_of(workload: Workload) -> Resources:
    machine = workload.machine
    types = workload.requests.types if machine else {"": NodeType(count=workload.machine_size)}
    counted, pools = (workload.requests.resources, machine.pools) if machine else ({"cores": 1.0}, {})
    counts = np.array([kind.count for kind in types.values()])
    on_nodes = [[1.0] * len(types), *([kind.amount_of(name) for kind in types.values()] for name in counted)]
    sizes = [1.0, 1.0, *(most / units(most, most) for most in [*counted.values(), *pools.values()][1:])]
    return Resources(
        names=list(map(text_word, ["nodes", *counted, *pools])),
        pool=[-1] * len(on_nodes) + list(range(len(pools))),
        of_node=[-1, *range(len(counted))] + [-1] * len(pools),
        unit=sizes,
        total=[*(np.array(on_nodes) @ counts), *pools.values()],
        per_node=np.append(on_nodes, np.zeros(len(pools) * len(types))),
        first=np.append(0, counts.cumsum()),
        shared=[kind.shared for kind in types.values()],
        speed=[kind.speed for kind in types.values()],
        type_names=list(map(text_word, types)),
        absent=(),
    )


@inlined
def place_of(resources: Resources, name: int) -> int:
    """The place of the resource whose name has this word, or -1."""
    for place in range(len(resources.names)):
        if resources.names[place] == name:
            return place
    return -1


@inlined
def check_absent(resources: Resources, name: int) -> None:
    """Refuse the name of a resource that the machine lacks, unless it may count as 0."""
    for at in range(len(resources.absent)):
        if resources.absent[at] == name:
            return
    call_python(resources, "note_absent", name)
