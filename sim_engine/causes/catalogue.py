"""The numbers by which compiled code knows the causes of one run, and the `Cause` that each stands for."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sim_engine.causes.kinds import Cause, Kind
from sim_engine.causes.layout import FIRST_GATE, THROTTLE_WITHOUT_ROOM, Numbering
from sim_engine.machine.machine import Machine
from sim_engine.machine.node_types import NodeType
from sim_engine.machine.periods import Maintenance
from sim_engine.machine.resources import TYPED_GPUS
from sim_engine.native import Ints
from sim_engine.workloads.on_machine.limits import CounterLists, JobCounters

MOST_NAMED = 20  # a machine with more different drains, or maintenance periods, has one cause for all of them

_FIXED = (
    Kind.BEFORE_REPLAY,
    Kind.HELD,
    Kind.REQUEUE,
    Kind.DEPENDENCY,
    *[Kind.THROTTLE] * 2,
    Kind.PRIORITY,
    Kind.SCHEDULER,
)
_ROW_NUMBER = re.compile(r"#\d+$")  # a site's reservation has a row for each repeat


def _nodes_of(period: Maintenance) -> str:
    counted = (f"{count} {name}" for name, count in period.nodes.items())
    return ", ".join(filter(None, [period.hosts, *counted, f"{period.size} processors" if period.size else ""]))


def _causes_of_periods(machine: Machine) -> list[Cause]:
    """For each period, and then for failures. A period without a name is called by its nodes."""
    kinds = [Kind.MAINTENANCE if period.announced else Kind.DRAIN for period in machine.maintenance]
    nodes = [_nodes_of(period) for period in machine.maintenance]
    unnamed = {
        (kind, own) for kind, own, period in zip(kinds, nodes, machine.maintenance, strict=True) if not period.name
    }
    counts = Counter(kind for kind, _ in unnamed)
    causes = [Cause(Kind.RESERVATION, _ROW_NUMBER.sub("", name)) for name in machine.reservations]
    for kind, own, period in zip(kinds, nodes, machine.maintenance, strict=True):
        if period.name:
            causes.append(
                Cause(Kind.RESERVATION if own and period.announced else kind, _ROW_NUMBER.sub("", period.name))
            )
        else:
            causes.append(Cause(kind, own if counts[kind] <= MOST_NAMED else ""))
    return [*causes, Cause(Kind.FAILURE)]


def _limit(lists: CounterLists, counter: int) -> Cause:
    for source in reversed(lists.sources):
        counter += len(source.most)
        if counter >= len(lists.capacity):
            at = counter - len(lists.capacity)
            section, name, *rest = source.keys[source.section[at]] or ("machine", "")
            account, name = (name, "") if section == "accounts" else ("", name)
            section, user = rest or (section, "")
            return Cause(
                Kind.LIMIT, name, source.name, (), section, source.scope, account, user, float(source.most[at])
            )
    raise ValueError("this counter is no limit")


class Catalogue:
    """`masks` are the sets of node types that jobs may use, and `counters` are those of the run's limits."""

    def __init__(
        self,
        machine: Machine,
        types: dict[str, NodeType],
        resources: Sequence[str],
        masks: Ints,
        gates: Sequence[str],
        counters: JobCounters | None,
    ) -> None:
        self._types, self._resources, self._masks, self.counters = types, resources, masks, counters
        periods = _causes_of_periods(machine)
        numbers = {cause: FIRST_GATE + len(gates) + at for at, cause in enumerate(dict.fromkeys(periods))}
        self._listed = [*map(Cause, _FIXED), *(Cause(Kind.GATE, name) for name in gates), *numbers]
        first_pool = len(self._listed)
        self._listed += [Cause(Kind.RESOURCE, resource=name) for name in machine.pools]
        running = len(counters.running.capacity) if counters else 0
        licenses = sum(source.keys == [("pools",)] for source in counters.running.sources) if counters else 0
        first_limit = len(self._listed) + len(masks) * (len(resources) + 1)
        self.numbering = Numbering(
            of_period=np.array([numbers[cause] for cause in periods]),
            first_pool=first_pool,
            first_shortage=len(self._listed),
            first_limit=first_limit,
            first_license=running - licenses,
            first_submit_limit=first_limit + 2 * running,
        )
        submitted = len(counters.submitted.capacity) if counters and counters.submitted else 0
        self.size = first_limit + 2 * running + submitted
        self._known: dict[int, Cause] = {}

    def __getitem__(self, number: int) -> Cause:
        if number not in self._known:
            self._known[number] = self._cause(number)
        return self._known[number]

    def lacks_room(self, numbers: Ints) -> NDArray[np.bool_]:
        """For each number, whether it is that of a limit or a throttle which holds a job that has no room either."""
        first, stop = self.numbering.first_limit, self.numbering.first_submit_limit
        return (numbers == THROTTLE_WITHOUT_ROOM) | (
            (first <= numbers) & (numbers < stop) & ((numbers - first) % 2 == 1)
        )

    def _cause(self, number: int) -> Cause:
        numbering, counters = self.numbering, self.counters
        if number < len(self._listed):
            return self._listed[number]
        if counters and counters.submitted and number >= numbering.first_submit_limit:
            return _limit(counters.submitted, number - numbering.first_submit_limit)
        if counters and number >= numbering.first_limit:
            return _limit(counters.running, (number - numbering.first_limit) // 2)
        mask, resource = divmod(number - numbering.first_shortage, len(self._resources) + 1)
        names = tuple(name for at, name in enumerate(self._types) if self._masks[mask] >> at & 1 and name)
        if resource == len(self._resources):
            return Cause(Kind.FRAGMENTED, node_types=names)
        return Cause(Kind.RESOURCE, resource=self._with_gpu_type(self._resources[resource], names), node_types=names)

    def _with_gpu_type(self, resource: str, names: Sequence[str]) -> str:
        """GPUs are named by their type if the nodes have only one."""
        kinds = [self._types[name] for name in names]
        typed = {TYPED_GPUS + name.lower() for kind in kinds for name in kind.gpu_types}
        if resource == "gpus" and len(typed) == 1 and all(sum(kind.gpu_types.values()) == kind.gpus for kind in kinds):
            return typed.pop()
        return resource
