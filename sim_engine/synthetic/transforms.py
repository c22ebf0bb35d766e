"""Seeded additions to a log: demands that it does not record, run-time laws, on-demand jobs and classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from sim_engine.base.documents import (
    BadKeyError,
    Quantity,
    Seconds,
    Section,
    Share,
    Whole,
    listed,
    lower_case,
    validate,
)
from sim_engine.base.errors import excerpt
from sim_engine.base.units import WEEK
from sim_engine.machine.resources import MAX_AMOUNT, MAX_MACHINE_SIZE
from sim_engine.streams import stream
from sim_engine.synthetic.estimates import Estimates, with_estimates
from sim_engine.workloads.arrays import applications, groups, places_in, requested_limit, with_column
from sim_engine.workloads.classes import classify, either
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.distributions import RuntimeDistribution, Weight
from sim_engine.workloads.job_table import ON_DEMAND
from sim_engine.workloads.time_limits import NO_LIMIT, explained
from sim_engine.workloads.workload import Workload


def _ends(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (1, 2) or values[0] > values[-1]:
        raise ValueError(f"it is {list(values)}; give one amount, or the lowest and the highest, as [1, 4].")
    if values[-1] > MAX_AMOUNT:
        raise ValueError(f"{values[-1]:g} is too much; the most is {MAX_AMOUNT:.3g}.")
    return values[0], values[-1]


Range = Annotated[tuple[Quantity, ...], listed, AfterValidator(_ends)]
Per = Annotated[Literal["job", "node", "processor"], lower_case]
By = Annotated[Literal["job", "application", "user"], lower_case]


class Demand(Section):
    amount: Range
    """One amount, or `[lowest, highest]` for a uniform draw. It may stand alone in place of these keys."""
    share: Share = 1.0
    """The share of jobs that ask for `amount`. With `by: job` it is exact, and raising it only adds jobs."""
    others: Range = (0.0, 0.0)
    """The amount or range of the other jobs."""
    log: bool = False
    """Draw `amount` log-uniformly."""
    per: Per = "job"
    """Whether the amounts are per job, node or processor. The column holds each job's total."""
    node_size: Whole = Field(default=1, ge=1, le=MAX_MACHINE_SIZE)
    """Processors per node, where the log does not give a job's `nodes`."""
    by: By = "job"
    """Which jobs share one draw. An application is one user's jobs of one size and limit."""
    noise: Share = 0.0
    """The relative standard deviation of each job's amount around that draw, kept within the range."""
    replace: bool = False
    """Replace a column that the log has, which is otherwise an error."""

    shorthand = "amount"

    @model_validator(mode="after")
    def _log_needs_a_low_end(self) -> Self:
        if self.log and not self.amount[0]:
            raise ValueError("with 'log' the amount cannot start at 0; give a lowest amount, as [1G, 5T].")
        return self


class NodeDemand(Demand):
    per: Per = "node"


class PowerDemand(NodeDemand):
    by: By = "application"
    noise: Share = 0.03


class OnDemand(Section):
    share: Share
    """The share of the qualifying jobs to choose; jobs with a class never qualify. It may stand alone."""
    max_size: Whole | None = Field(default=None, ge=1)
    """Only jobs up to this size qualify; without it, any size."""
    max_limit: Seconds | None = None
    """Only jobs up to this limit qualify; without it, any limit."""
    by: By = "job"
    """Whether jobs are chosen one by one, or all those of an application or a user together."""

    shorthand = "share"


class Users(Section):
    count: Whole = Field(ge=2, le=1_000_000)
    """How many users. It may stand alone in place of these keys."""
    gap: Seconds = WEEK
    """Jobs of one size and limit get the same user while the gaps between them are no longer than this."""
    replace: bool = False
    """Replace the users that the log has, which is otherwise an error."""

    shorthand = "count"


class JobKind(RuntimeDistribution):
    weight: Weight = 1.0
    """How likely this kind is, relative to the others."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value.model_dump(exclude_defaults=True) if isinstance(value, RuntimeDistribution) else value


class Runtimes(Section):
    kinds: Annotated[tuple[JobKind, ...], listed, Field(min_length=1, max_length=100)]
    """Kinds of job, each with its [distribution](../models/speculation.md#distributions). The list may stand alone."""
    by: By = "job"
    """Which jobs share one kind. Each job still draws its own run time."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        whole = isinstance(value, Runtimes) or (
            isinstance(value, Mapping) and any(str(key).lower() in cls.model_fields for key in value)
        )
        return value if whole else {"kinds": value}


def _buffer(share: float, lowest: str) -> dict[str, Any]:
    return {"burst_buffer": {"share": share, "amount": [lowest, "285T"], "log": True}}


def _buffer_and_ssd(share: float) -> dict[str, Any]:
    return _buffer(0.75, "5T") | {"ssd": {"share": share, "amount": ["129G", "256G"], "others": [0, "128G"]}}


# After BBSched's workloads. The highest request for buffer and the distributions are assumed.
BBSCHED = {
    "S1": _buffer(0.5, "5T"),
    "S2": _buffer(0.75, "5T"),
    "S3": _buffer(0.5, "20T"),
    "S4": _buffer(0.75, "20T"),
    "S5": _buffer_and_ssd(0.2),
    "S6": _buffer_and_ssd(0.5),
    "S7": _buffer_and_ssd(0.8),
}


def _bbsched_name(name: str) -> str:
    if name.upper() not in BBSCHED:
        raise ValueError(f"there is no workload {excerpt(name)}; give one of S1 to S7.")
    return name.upper()


class Additions(Section):
    bbsched: Annotated[str, AfterValidator(_bbsched_name)] | None = None
    """`S1` to `S7`: the `burst_buffer`, and from S5 on the `ssd`, of a [workload after
    BBSched's](../models/windows.md#workloads-s1-to-s7)."""
    burst_buffer: Demand | None = None
    """A demand for burst buffer, in bytes."""
    ssd: NodeDemand | None = None
    """A demand for the nodes' SSDs, in bytes."""
    gpus: NodeDemand | None = None
    """A demand for GPUs."""
    power: PowerDemand | None = None
    """The power that jobs draw, in watts."""
    users: Users | None = None
    """Make up users. This is done before the other additions."""
    runtimes: Runtimes | None = None
    """Replace every run time by a draw from a distribution, and every limit by its longest value."""
    estimates: Estimates | None = None
    """Replace every time limit by a multiple of the job's run time."""
    on_demand: OnDemand | None = None
    """Give some jobs the `job_class` `on-demand`."""
    classes: bool = False
    """Give each job without a `job_class` its [class](../models/synthetic-workloads.md#classes-of-job), after the other
    additions. This does not mark the workload as synthetic."""
    seed: Whole = Field(default=0, ge=0)
    """The seed of all additions. Each has its own random streams, so adding one never changes another's draws."""

    @model_validator(mode="after")
    def _one_source_each(self) -> Self:
        for name in BBSCHED.get(self.bbsched or "", ()):
            if getattr(self, name):
                raise BadKeyError((name,), f"bbsched {self.bbsched} sets this already. Drop one of the two keys.")
        return self


def add_demands(workload: Workload, additions: Additions | Mapping[str, Any]) -> Workload:
    """Add synthetic demands, users, run times or classes of job to a workload.

    Args:
        workload: The jobs to add to.
        additions: The keys that a study gives under `add`. Adding a key never changes the draws of another.

    Example:
        >>> import schedlab
        >>> log = schedlab.add_demands(schedlab.generate_workload(jobs=100), {"gpus": {"amount": 1, "share": 0.25}})
        >>> sum(gpus > 0 for gpus in log.jobs["gpus"].to_pylist())
        25
    """
    additions = validate(Additions, additions)
    named = validate(Additions, BBSCHED.get(additions.bbsched or "", {}))
    made_up = []
    if additions.users:
        workload = _with_users(workload, additions.users, additions.seed)
        made_up.append(f"user ({workload.user_number.max() + 1:,} users)")
    if additions.runtimes:
        workload = _with_runtimes(workload, additions.runtimes, additions.seed)
        made_up.append("every run time and limit")
    if additions.estimates:
        workload = with_estimates(workload, additions.estimates, _random(additions.seed, "estimates", "multiples"))
        made_up.append(f"every limit, as up to {additions.estimates.factor:g} times the run time")
    for name in ("burst_buffer", "ssd", "gpus", "power"):
        if getattr(named, name) and workload.amounts(name).any():
            problem = f"{workload.name} has the column '{name}' already. Give that key instead, with 'replace: true'."
            raise BadKeyError(("bbsched",), problem)
        if demand := getattr(additions, name) or getattr(named, name):
            amounts = _demand(workload, name, demand, additions.seed)
            workload = with_column(workload, name, amounts)
            made_up.append(f"{name} ({np.count_nonzero(amounts):,} jobs)")
    if additions.on_demand:
        chosen = _on_demand(workload, additions.on_demand, additions.seed)
        workload = _with_class(workload, chosen, ON_DEMAND)
        made_up.append(f"the job_class {ON_DEMAND} ({np.count_nonzero(chosen):,} jobs)")
    if made_up:
        warning = f"synthetic, made up with seed {additions.seed} for {len(workload):,} jobs: {', '.join(made_up)}"
        warning += f", after BBSched's {additions.bbsched}" if additions.bbsched else ""
        workload = replace(workload, synthetic=True, warnings=(*workload.warnings, warning))
    if additions.classes:
        found = classify(workload)
        lacks = [f"no job is classed as {name}, which needs {either(needs)}" for name, needs in found.missing.items()]
        workload = _with_class(workload, _unclassed(workload), found.names)
        workload = replace(workload, warnings=(*workload.warnings, *lacks))
    return workload


def _random(seed: int, name: str, purpose: str) -> np.random.Generator:
    return np.random.default_rng(stream(seed, f"add.{name}.{purpose}"))


def _with_users(workload: Workload, rule: Users, seed: int) -> Workload:
    """Give each series of like requests to one user, the k-th with weight 1 / k, ignoring run times and later jobs."""
    if workload.has_users and not rule.replace:
        raise BadKeyError(("users",), f"{workload.name} has users already. Drop the key, or give 'replace: true'.")
    request = groups(workload.size, requested_limit(workload))
    order = np.argsort(request, kind="stable")
    opens = (np.diff(request[order], prepend=-1) > 0) | (np.diff(workload.submit[order], prepend=0) > rule.gap)
    opener = np.empty(len(order), np.int64)
    opener[order] = order[opens][np.cumsum(opens) - 1]
    weights = np.cumsum(1 / np.arange(1, rule.count + 1))
    draws = _random(seed, "users", "campaigns").random(len(order))[opener]
    workload = with_column(workload, "user", 1 + np.searchsorted(weights, draws * weights[-1]))
    named = [name for name in workload.jobs.column_names if name == "user_name"]
    return replace(workload, jobs=workload.jobs.drop_columns(named), among_users=True, log_users=None)


def _with_runtimes(workload: Workload, rule: Runtimes, seed: int) -> Workload:
    group, weights = _groups(workload, "runtimes", rule.by), np.array([kind.weight for kind in rule.kinds])
    chosen = _random(seed, "runtimes", "kinds").choice(len(weights), group.max() + 1, p=weights / weights.sum())[group]
    runtime = _random(seed, "runtimes", "draws").random(len(workload))
    for number, kind in enumerate(rule.kinds):
        runtime[chosen == number] = kind.quantiles(runtime[chosen == number])
    columns = {
        "runtime": runtime,
        "limit": np.array([kind.longest for kind in rule.kinds])[chosen],
        "runtime_law": pa.array([kind.text for kind in rule.kinds]).take(chosen),
    }
    if "energy" in workload.jobs.column_names:  # a job draws the same power as before
        columns["energy"] = workload.amounts("energy") * runtime / workload.runtime
    outdated = [name for name in ("limit_unknown", "recorded_wait") if name in workload.jobs.column_names]
    warnings = tuple(warning for warning in workload.warnings if NO_LIMIT not in warning)
    jobs = set_columns(workload.jobs, columns).drop_columns(outdated)
    return explained(replace(workload, jobs=jobs, warnings=warnings))


def _demand(workload: Workload, name: str, demand: Demand, seed: int) -> NDArray[np.float64]:
    if workload.amounts(name).any() and not demand.replace:
        raise BadKeyError((name,), f"{workload.name} has this column already. Drop the key, or give 'replace: true'.")
    group = _groups(workload, name, demand.by)
    chosen = _choose(group, np.ones(len(group), bool), demand.share, _random(seed, name, "jobs"))
    place = _random(seed, name, "amounts").random(group.max() + 1)[group]
    noise = 1 + demand.noise * _random(seed, name, "noise").standard_normal(len(group))

    def draw(ends: tuple[float, ...], log: bool) -> NDArray[np.float64]:
        low, high = ends
        whole = name == "gpus" and low % 1 == high % 1 == 0
        top = high + whole  # rounding down then gives `high` its turn
        amount = noise * (low * (top / low) ** place if log else low + (top - low) * place)
        return np.clip(np.floor(amount) if whole else amount, low, high)

    nodes = workload.amounts("nodes")
    nodes = np.where(nodes > 0, nodes, np.ceil(workload.size / demand.node_size))
    units = {"job": 1.0, "node": nodes, "processor": workload.size}[demand.per]
    total = units * np.where(chosen, draw(demand.amount, demand.log), draw(demand.others, False))
    return total if name == "power" else np.ceil(total * (1 - 2.0**-52))  # 0.07 * 100 must not become 8


def _on_demand(workload: Workload, rule: OnDemand, seed: int) -> NDArray[np.bool_]:
    qualifies = _unclassed(workload)
    if not qualifies.any():
        raise BadKeyError(("on_demand",), f"every job of {workload.name} has a job_class already. Drop the key.")
    for key, values in {"max_size": workload.size, "max_limit": workload.limit}.items():
        if (most := getattr(rule, key)) is not None:
            least = values[qualifies].min()
            if least > most:
                problem = f"at {most:.15g} no job of {workload.name} qualifies. Give at least {least:.15g}."
                raise BadKeyError(("on_demand", key), problem)
            qualifies &= values <= most
    return _choose(_groups(workload, "on_demand", rule.by), qualifies, rule.share, _random(seed, "on_demand", "jobs"))


def _groups(workload: Workload, name: str, by: str) -> NDArray[np.int64]:
    if by == "user" and not workload.has_users:
        raise BadKeyError((name, "by"), f"{workload.name} has no column 'user'. Choose by job or by application.")
    if by == "user":
        return workload.user_number + 1
    return applications(workload) if by == "application" else np.arange(len(workload))


def _choose(
    group: NDArray[np.int64], qualifies: NDArray[np.bool_], share: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Whole groups in random order, each if it fits in the share; then the smallest other, if that comes nearer."""
    order = random.permutation(group.max() + 1)
    counts = np.bincount(group[qualifies], minlength=len(order))[order]
    wanted = round(share * int(counts.sum()))
    taken = np.cumsum(counts) <= wanted
    short = wanted - int(counts[taken].sum())
    for place in np.flatnonzero(~taken & (counts <= short)).tolist():
        if counts[place] <= short:
            taken[place] = True
            short -= int(counts[place])
    smallest = np.where(taken, np.inf, counts).argmin()
    taken[smallest] |= counts[smallest] < 2 * short
    return np.isin(group, order[taken]) & qualifies


def _unclassed(workload: Workload) -> NDArray[np.bool_]:
    return places_in(workload, "job_class", [""]) == 0


def _with_class(workload: Workload, where: NDArray[np.bool_], names: str | pa.Array) -> Workload:
    known, index = workload.texts("job_class")
    return with_column(workload, "job_class", pc.if_else(where, names, pa.array(known, pa.string()).take(index)))
