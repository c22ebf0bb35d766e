"""Who may preempt whom at a site, by QOS or by partition."""

import typing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.machine.limits import Partition, PreemptMode, Qos
from sim_engine.machine.machine import Machine
from sim_engine.native import Floats, Ints

MODES = typing.get_args(PreemptMode)


class PreemptionRules(NamedTuple):
    """Per QOS or partition, with a last entry for the jobs that have none."""

    may_preempt: NDArray[np.bool_]  # by preemptor, then by victim
    depth: Ints  # the length of the longest chain of preemptors above it
    priority: Ints  # those with the lowest are preempted first
    mode: Ints  # a place in MODES
    grace: Floats
    exempt: Floats


def preemption_rules(machine: Machine) -> PreemptionRules:
    """Slurm refuses QOS that preempt each other in a circle. Here the step that would close one is dropped."""
    sections: list[Qos] | list[Partition]
    common, by_qos = machine.preemption, machine.preemption.by == "qos"
    sections = list(machine.qos.values()) if by_qos else list(machine.partitions.values())
    may_preempt = np.zeros((len(sections) + 1,) * 2, bool)
    if by_qos:
        priority = np.array([qos.priority for qos in machine.qos.values()] + [0])
        places, reaches = {name: at for at, name in enumerate(machine.qos)}, np.eye(len(may_preempt), dtype=bool)
        for at, qos in enumerate(machine.qos.values()):
            for victim in (places[name] for name in qos.preempts if name in places):
                if not reaches[victim, at]:
                    may_preempt[at, victim] = True
                    reaches[reaches[:, at]] |= reaches[victim]
    else:
        priority = np.array([partition.tier for partition in machine.partitions.values()] + [0])
        may_preempt[:-1, :-1] = priority[:-1, None] > priority[:-1]
    depth = np.zeros(len(may_preempt), np.int64)
    while ((deeper := (may_preempt * (depth[:, None] + 1)).max(axis=0)) != depth).any():
        depth = deeper
    exempt = [own.exempt if isinstance(own, Qos) and own.exempt is not None else common.exempt for own in sections]
    return PreemptionRules(
        may_preempt,
        depth,
        priority,
        mode=np.array([MODES.index(own.preempt_mode or common.mode) for own in sections] + [0]),
        grace=np.array([own.grace for own in sections] + [0.0]),
        exempt=np.array([*exempt, 0.0]),
    )
