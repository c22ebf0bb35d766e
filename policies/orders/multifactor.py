"""Orders that weigh several factors: Slurm's multifactor priority, and a simpler score to tune."""

import math
from typing import Annotated, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field

from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.rules import unused_at_zero
from policies.slurm.fair_share import Associations, ShareTree, associations_of, classic, fair_tree, new_share_tree
from policies.stages.job import Job
from policies.stages.scoring import order
from sim_engine.base.documents import Number, Seconds, Whole
from sim_engine.base.units import DAY, MINUTE
from sim_engine.combinations.features import PARTITIONS, QOS, feature
from sim_engine.combinations.rules import Needs, Trait, Unused
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.core.usage import Usage, update_usage
from sim_engine.native import Floats, address_of, compiled, floats
from sim_engine.workloads.workload import Workload

_TIER = 2.0**32  # above every priority

_trees: WeakKeyDictionary[Workload, Associations] = WeakKeyDictionary()

Weight = Annotated[Whole, Field(ge=0)]
RealWeight = Annotated[Number, Field(ge=0)]


class PrioritySettings(NamedTuple):
    age: Annotated[Weight, "The weight of min(1, time since the job became eligible / `max_age`)."] = 0
    size: Annotated[Weight, "The weight of the mean of the job's shares of the nodes and of the processors."] = 0
    fairshare: Annotated[Weight, "The weight of the user's [fair-share factor](../models/slurm.md#priority)."] = 0
    partition: Annotated[Weight, "The weight of the partition's priority divided by the highest one."] = 0
    qos: Annotated[Weight, "The weight of the QOS's priority divided by the highest one."] = 0
    cpus: Annotated[RealWeight, "The weight of the job's share of its partition's processors."] = 0
    memory: Annotated[RealWeight, "The weight of the job's share of its partition's memory."] = 0
    nodes: Annotated[RealWeight, "The weight of the job's share of its partition's nodes."] = 0
    gpus: Annotated[RealWeight, "The weight of the job's share of its partition's GPUs."] = 0
    raw_partition: Annotated[bool, "Do not divide a partition's priority by the highest one."] = False
    raw_qos: Annotated[bool, "Do not divide a QOS's priority by the highest one."] = False
    raw_resources: Annotated[bool, "Weigh a job's amounts of resources, and not its shares of the partition's."] = False
    max_age: Annotated[Duration, "The wait at which the age factor reaches 1."] = 7 * DAY
    favor_small: Annotated[bool, "Use 1 - the size factor."] = False
    small_relative_to_time: Annotated[bool, "The size factor is the larger share over the limit in minutes."] = False
    half_life: Annotated[Duration, "The half-life of the usage that fair share counts; 0 forgets nothing."] = 7 * DAY
    calc_period: Annotated[Seconds, "How often age and fair share are updated; 0 for at every pass."] = 5 * MINUTE
    fair_tree: Annotated[bool, "Use Fair Tree instead of the classic formula."] = True
    dampening: Annotated[Whole, Field(ge=1), "The dampening factor d of the classic formula."] = 1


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

    _settings: PrioritySettings

    def prepare(self, workload: Workload) -> None:
        if workload.machine:
            self.fixed, self.tier = map(workload.requests.per_route, (self._fixed_terms, _tiers))
        else:
            self.fixed, self.tier = self._fixed_terms(workload), floats(len(workload))
        if self.fairshare:
            if workload not in _trees:
                _trees[workload] = associations_of(workload)
            self.tree = new_share_tree(_trees[workload])
            self.usage.payer, self.usage.amount = _trees[workload].payer, floats(len(self.tree.used))

    def _fixed_terms(self, workload: Workload) -> Floats:
        settings, machine = self._settings, workload.machine
        fixed: Floats = settings.size * _size_factor(workload, settings.favor_small, settings.small_relative_to_time)
        if machine:
            partitions, requests = machine.partitions.values(), workload.requests
            fixed += settings.partition * _normalized([own.priority for own in partitions])[requests.partition]
            fixed += settings.qos * _normalized([own.priority for own in machine.qos.values()])[requests.qos]
        if "nice" in workload.jobs.column_names:
            fixed -= workload.jobs["nice"].fill_null(0).to_numpy()
        return fixed


def _tiers(workload: Workload) -> Floats:
    assert workload.machine
    tiers = [partition.tier for partition in workload.machine.partitions.values()]
    return _TIER * np.array([*tiers, 0])[workload.requests.partition]


def _normalized(priorities: list[int]) -> Floats:
    """Each priority divided by the highest, with a last entry for jobs that have none."""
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


_PAYERS = feature(
    "the column 'user' or 'account'",
    lambda workload: workload.user_number.max() >= 0 or "account" in workload.jobs.column_names,
)
_RULES = (
    Needs(_PAYERS, "fair share charges usage to them", "Set its weight to 0.", key="fairshare"),
    Trait("ranking without estimates"),
    unused_at_zero("age", "max_age"),
    unused_at_zero("size", "favor_small", "small_relative_to_time"),
    unused_at_zero("fairshare", "half_life", "fair_tree", "dampening"),
    Unused("the machine has no partitions", unless=PARTITIONS, keys="partition"),
    Unused("the machine has no QOS", unless=QOS, keys="qos"),
)


@register_stage(Role.ORDER, "multifactor", rules=_RULES)
def _new_multifactor(settings: PrioritySettings) -> Multifactor:
    """Slurm's priority: the partition's tier, then a weighted sum of age, size, fair share, partition and QOS."""
    compiled_fields = ("age", "fairshare", "max_age", "calc_period", "fair_tree", "dampening")
    stage = Multifactor.zeros(
        0,
        function=address_of(_score),
        changes_with_time=bool(settings.age or settings.fairshare),
        **{name: getattr(settings, name) for name in compiled_fields},
        usage=Usage.zeros(0, half_life=settings.half_life or math.inf, until=-1.0),
        tree=ShareTree.zeros(0, children=Batch.zeros(0), visits=Batch.zeros(0)),
    )
    stage._settings = settings
    return stage


# The terms are logarithms, so the same weights mean the same on any machine and in any unit.
@order
def weighted(
    job: Job,
    wait: Annotated[float, "The exponent w."] = 1.0,
    estimate: Annotated[float, "The exponent e. Below 0, it favours short jobs."] = 0.0,
    size: Annotated[float, "The exponent s. Above 0, it favours wide jobs."] = 0.0,
    starvation: Annotated[Duration, "The wait after which a job goes ahead of all that have waited less."] = math.inf,
) -> float:
    """Highest (1 + wait)^w * estimate^e * size^s first; after waiting `starvation`, ahead of all, oldest first."""
    if job.wait >= starvation:
        return -math.inf
    return -(wait * math.log(1 + job.wait) + estimate * math.log(job.estimate) + size * math.log(job.size))
