"""Orders that weigh several factors: Slurm's multifactor priority, and a simpler score to tune."""

import math
from typing import Annotated, NamedTuple
from weakref import WeakKeyDictionary

from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.rules import unused_at_zero
from policies.slurm.fair_share import Associations, ShareTree, associations_of, classic, fair_tree, new_share_tree
from policies.slurm.priority_keys import key_of
from policies.slurm.priority_terms import PrioritySettings, charges, fixed_terms, tiers
from policies.stages.job import Job
from policies.stages.scoring import order
from sim_engine.combinations.features import PARTITIONS, QOS, feature
from sim_engine.combinations.rules import Needs, Trait, Unused
from sim_engine.core.arrivals import ages_from
from sim_engine.core.ledger import ROUTE_OF, ask
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.core.usage import Usage, update_usage
from sim_engine.native import Floats, address_of, compiled, floats, inlined
from sim_engine.workloads.workload import Workload


class _Accounting(NamedTuple):
    associations: Associations
    charge: Floats  # per route; empty on a plain machine


_accountings: WeakKeyDictionary[Workload, _Accounting] = WeakKeyDictionary()


class Multifactor(Scorer):
    age: float  # weights
    fairshare: float
    max_age: float
    calc_period: float
    fair_tree: bool
    dampening: float

    fixed: Floats  # per route: the terms that never change
    tier: Floats  # per route
    route_charge: Floats  # per route, or empty if a job is charged the same in all of its partitions
    usage: Usage
    earlier_usage: Floats  # per association, until it has been entered
    earlier_time: float
    tree: ShareTree

    _settings: PrioritySettings

    def prepare(self, workload: Workload) -> None:
        machine, settings = workload.machine, self._settings
        if machine:
            self.fixed = workload.requests.per_route(lambda jobs: fixed_terms(jobs, settings))
            self.tier = workload.requests.per_route(tiers)
        else:
            self.fixed, self.tier = fixed_terms(workload, settings), tiers(workload)
        if not self.fairshare:
            return
        if workload not in _accountings:
            charge = workload.requests.per_route(charges) if machine else floats(0)
            _accountings[workload] = _Accounting(associations_of(workload), charge)
        associations, charge = _accountings[workload]
        self.tree = new_share_tree(associations)
        self.usage.payer, self.usage.amount = associations.payer, floats(len(self.tree.used))
        self.usage.charge = charge[: len(workload)].copy()
        if machine and workload.requests.routes and (charge != charge[workload.requests.routes.job]).any():
            self.route_charge = charge
        self.earlier_usage = associations.earlier_usage
        measured_at = machine.usage_time if machine else None
        self.earlier_time = workload.logged_submit.min() if measured_at is None else measured_at


@inlined
def _follow_routes(stage: Multifactor, view: View) -> None:
    """A job is charged by the partition in which it has started."""
    usage = stage.usage
    for at in range(view.running_count):
        usage.charge[view.running[at]] = stage.route_charge[ask(view, ROUTE_OF, view.running[at])]
    for at in range(usage.finished, view.finished_count):
        usage.charge[view.finished[at]] = stage.route_charge[ask(view, ROUTE_OF, view.finished[at])]


@compiled
def _update_fair_share(stage: Multifactor, view: View, time: float) -> None:
    usage = stage.usage
    is_first = usage.until < 0
    if len(stage.route_charge):
        _follow_routes(stage, view)
    update_usage(usage, view, time)
    if is_first:
        kept = 0.5 ** (max(time - stage.earlier_time, 0.0) / usage.half_life)
        for payer in range(len(stage.earlier_usage)):
            usage.amount[payer] += kept * stage.earlier_usage[payer]
    if stage.fair_tree:
        fair_tree(stage.tree, usage)
    else:
        classic(stage.tree, usage, stage.dampening)


@compiled
def _score(stage: Multifactor, view: View, batch: Batch) -> int:
    time = view.now
    if stage.calc_period > 0:
        periods = math.floor(view.now / stage.calc_period)
        time, stage.valid_until = periods * stage.calc_period, (periods + 1) * stage.calc_period
    if stage.fairshare and time > stage.usage.until:
        _update_fair_share(stage, view, time)
    scored = view.ledger.scored_route
    for at in range(batch.first, batch.stop):
        job = batch.job[at]
        route = scored if scored else job
        waited = max(time - ages_from(view, job), 0.0)
        priority = stage.fixed[route] + stage.age * (waited / stage.max_age if waited < stage.max_age else 1.0)
        if stage.fairshare:
            priority += stage.fairshare * stage.tree.factor[stage.usage.payer[job]]
        batch.key[at] = key_of(stage.tier[route], priority)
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
    unused_at_zero("partition", "raw_partition"),
    unused_at_zero("qos", "raw_qos"),
    Unused("the machine has no partitions", unless=PARTITIONS, keys="partition"),
    Unused("the machine has no QOS", unless=QOS, keys="qos"),
)


@register_stage(Role.ORDER, "multifactor", rules=_RULES)
def _new_multifactor(settings: PrioritySettings) -> Multifactor:
    """Slurm's priority: the tier, then a weighted sum of age, size, fair share, partition, QOS and TRES."""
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
