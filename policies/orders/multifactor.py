"""Slurm's multifactor priority."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from policies.parameters import Parameter
from policies.registry import STAGES, StageKind, register
from policies.slurm.associations import Associations, associations_of
from policies.slurm.fair_share import ShareTree, classic, fair_tree, new_share_tree
from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY, MINUTE
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.core.usage import Usage, update_usage
from sim_engine.native import Floats, address_of, compiled, floats, ints
from sim_engine.workloads.workload import Workload

_TIER = 2.0**32  # above every priority
_NOBODY = Associations([], 0, ints(1), floats(1), ints(0))

_trees: WeakKeyDictionary[Workload, Associations] = WeakKeyDictionary()


class Multifactor(Scorer):
    age: float  # weights
    fairshare: float
    max_age: float
    calc_period: float
    fair_tree: bool
    dampening: float

    fixed: Floats  # per route: the terms that never change
    tier: Floats  # per route
    usage: Usage
    tree: ShareTree

    _values: dict[str, Any]

    def prepare(self, workload: Workload) -> None:
        self.fixed, self.tier = (
            workload.requests.per_route(terms) if workload.machine else terms(workload)
            for terms in (self._fixed_terms, _tiers)
        )
        if self.fairshare:
            if workload.user_number.max() < 0 and "account" not in workload.jobs.column_names:
                raise InputError(
                    f"fair share needs the column 'user', which {workload.name} lacks. Set its weight to 0."
                )
            if workload not in _trees:
                _trees[workload] = associations_of(workload)
            self.tree = new_share_tree(_trees[workload])
            self.usage.payer, self.usage.amount = _trees[workload].payer, floats(len(self.tree.used))

    def _fixed_terms(self, workload: Workload) -> Floats:
        values, machine = self._values, workload.machine
        fixed: Floats = values["size"] * _size_factor(workload, values["favor_small"], values["small_relative_to_time"])
        if machine:
            partitions, requests = machine.partitions.values(), workload.requests
            fixed += values["partition"] * _normalized([own.priority for own in partitions])[requests.partition]
            fixed += values["qos"] * _normalized([own.priority for own in machine.qos.values()])[requests.qos]
        if "nice" in workload.jobs.column_names:
            fixed -= workload.jobs["nice"].fill_null(0).to_numpy()
        return fixed


def _tiers(workload: Workload) -> Floats:
    if not workload.machine:
        return floats(len(workload))
    return (
        _TIER * np.array([*(own.tier for own in workload.machine.partitions.values()), 0])[workload.requests.partition]
    )


def _normalized(priorities: list[int]) -> Floats:
    """Over the highest, with a last entry for jobs that have none."""
    return np.array([*priorities, 0]) / max([*priorities, 1])


def _size_factor(workload: Workload, favor_small: bool, relative_to_time: bool) -> Floats:
    processors = nodes = workload.size / workload.machine_size
    if workload.machine and workload.machine.nodes:
        nodes = workload.requests.shapes.nodes / workload.requests.counts.sum()
    if "node_share" in workload.jobs.column_names:  # its shared nodes are pooled
        nodes = workload.amounts("node_share")
    if relative_to_time:
        share = np.maximum(processors, nodes) / np.ceil(workload.limit / MINUTE)
    else:
        share = (processors + nodes) / 2
    return 1 - share if favor_small else share


@compiled
def _score(stage: Multifactor, view: View, batch: Batch) -> int:
    time = view.now
    if stage.calc_period > 0:
        periods = math.floor(view.now / stage.calc_period)
        time, stage.valid_until = periods * stage.calc_period, (periods + 1) * stage.calc_period
    if stage.fairshare and time > stage.usage.until:
        update_usage(stage.usage, view, time)
        if stage.fair_tree:
            fair_tree(stage.tree, stage.usage)
        else:
            classic(stage.tree, stage.usage, stage.dampening)
    scored = view.ledger.scored_route
    for at in range(batch.first, batch.stop):
        job = batch.job[at]
        route = scored if scored else job
        waited = max(time - (view.eligible[job] if view.has_dependencies else view.submit[job]), 0.0)
        priority = stage.fixed[route] + stage.age * (waited / stage.max_age if waited < stage.max_age else 1.0)
        if stage.fairshare:
            priority += stage.fairshare * stage.tree.factor[stage.usage.payer[job]]
        batch.key[at] = -(stage.tier[route] + min(max(np.floor(priority + 1e-6), 1.0), _TIER - 1))
    return 0


def _build(**values: Any) -> Multifactor:
    if values["calc_period"] == math.inf:
        raise InputError("the multifactor order's calc_period must be finite; 0 keeps priorities always up to date.")
    stage = Multifactor(
        function=address_of(_score),
        changes_with_time=bool(values["age"] or values["fairshare"]),
        **{name: values[name] for name in ("age", "fairshare", "max_age", "calc_period", "fair_tree", "dampening")},
        fixed=floats(0),
        tier=floats(0),
        usage=Usage(payer=ints(0), amount=floats(0), half_life=values["half_life"] or math.inf, until=-1.0),
        tree=new_share_tree(_NOBODY),
    )
    stage._values = values
    return stage


def _weight(name: str, factor: str) -> Parameter:
    return Parameter(name, "int", 0, minimum=0, meaning=f"The weight of {factor}.")


_PARAMETERS = (
    _weight("age", "min(1, time since the job became eligible / `max_age`)"),
    _weight("size", "the mean of the job's shares of the nodes and of the processors"),
    _weight("fairshare", "its user's [fair-share factor](../slurm.md#priority)"),
    _weight("partition", "its partition's priority over the highest"),
    _weight("qos", "its QOS's priority over the highest"),
    Parameter("max_age", "duration", 7 * DAY, meaning="The wait at which the age factor reaches 1."),
    Parameter("favor_small", "bool", False, meaning="Use 1 - the size factor."),
    Parameter(
        "small_relative_to_time",
        "bool",
        False,
        meaning="The size factor is the larger of the two shares, over the limit in minutes.",
    ),
    Parameter("half_life", "duration", 7 * DAY, meaning="Of the usage that fair share counts; 0 forgets nothing."),
    Parameter(
        "calc_period",
        "duration",
        5 * MINUTE,
        meaning="Age and fair share are as of the last multiple of this; 0 for always fresh.",
    ),
    Parameter("fair_tree", "bool", True, meaning="Fair Tree, or else the classic formula."),
    Parameter("dampening", "int", 1, minimum=1, meaning="The d of the classic formula."),
)

register(
    STAGES["order"],
    StageKind(
        "multifactor",
        "Slurm's priority: the partition's tier, then a weighted sum of age, size, fair share, partition and QOS.",
        _PARAMETERS,
        _build,
        __file__,
    ),
)
