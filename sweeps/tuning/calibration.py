"""Making a replay of today's settings match the log as closely as possible, and measuring the match."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

import policies
from sim_engine import InputError, Machine, Workload, read_machine, simulate
from sim_engine.base.units import format_duration
from sim_engine.machine.periods import Maintenance
from sim_engine.native import Floats
from sim_engine.workloads.arrays import has_limit, numbers, with_column
from sim_engine.workloads.holds import without_holds
from sim_engine.workloads.on_machine.calendar import on_the_logs_clock
from sim_engine.workloads.pooling import pooled
from sim_engine.workloads.time_limits import with_inherited_limits
from sweeps.tuning.evidence import Downtime, RecordedSchedule
from sweeps.tuning.match import GPU_JOBS, NEGLIGIBLE, TOLERANCE, GroupMatch, Match, Members, groups_of, ranked

GUESSES = ("slurm", "easy", "wfp", "sjf", "first-fit")

_CLOSE_ENOUGH = 0.1  # for the quick model of shared nodes to stand in for the exact one
_LEAST_KNOWN = 0.5
_FEWEST_WAITS = 30  # in the held-out period
_MOST_OVERFULL = 0.05
_MOST_REFUSED = 0.05

NamedPolicy = tuple[str, Mapping[str, Any]]


class Step(NamedTuple):
    name: str
    finding: str
    match: Match  # over the whole log, with this step and all before it


@dataclass(frozen=True)
class CalibratedReplay:
    workload: Workload
    policy: NamedPolicy
    train: float
    refused: dict[str, float]  # the share of the work that the machine sets aside: of "the log", and of each group
    steps: list[Step] = field(default_factory=list)
    waits: tuple[Floats, Floats] | None = None  # recorded and replayed, per job
    groups: list[GroupMatch] = field(default_factory=list)

    @property
    def held_out(self) -> Match | None:
        return self.waits and Match.of(*(waits[_is_held_out(self.workload, self.train)] for waits in self.waits))

    @property
    def doubts(self) -> list[str]:
        """Why advice from this replay is unreliable."""
        doubts = [
            f"{share:.0%} of the work of {name} cannot run on the machine as described"
            for name, share in self.refused.items()
            if share > _MOST_REFUSED
        ]
        known = np.count_nonzero(self.waits[0][_is_held_out(self.workload, self.train)] >= 0) if self.waits else 0
        if known < _FEWEST_WAITS:
            doubts.append("the log records too few waits to check the replay against")
        if (held_out := self.held_out) is None:
            return doubts
        doubts += [
            f"the replay's {name} wait is off by {error:+.0%} {period}"
            for period, match in (("over the whole log", self.steps[-1].match), ("in the held-out period", held_out))
            for name, error in zip(("mean", "90th-percentile"), match.errors, strict=True)
            if abs(error) > TOLERANCE
        ]
        return doubts + [group.doubt for group in self.groups if group.doubt]


def calibrate(
    log: Workload, machine: Machine | None, policy: NamedPolicy | None, train: float, knows_weights: bool = True
) -> CalibratedReplay:
    """`log` is not yet on the machine. A missing policy is chosen on the training period alone.

    Unless it `knows_weights`, the site may favour accounts in a way that the replay lacks, so each is checked too.
    """
    placed = _as_run(log, machine or Machine())
    refused = _refused(log, placed)
    exact, held = _from_release(placed, "by the log's eligible times")
    if exact.submit[0] == exact.submit[-1]:
        raise InputError(f"all jobs of {log.name} come at once, so no period can be held out. Give a longer log.")
    is_checked = np.mean(numbers(exact, "recorded_wait") >= 0) >= _LEAST_KNOWN
    found = [("as logged", "", exact), *(_findings(exact, "eligible" in log.jobs.column_names) if is_checked else ())]
    exact, remarks = found[-1][2], [held]
    quick = pooled(exact)
    if policy is None and is_checked:
        early = quick.split(train)[0]
        policy = min(GUESSES, key=lambda name: Match.of(*_waits(early, (name, {}))).distance), {}
        guess = f"today's policy is assumed to be {policy[0]}"
        remarks.append(f"{guess}, which fits the training period best among {', '.join(GUESSES)}")
    policy = policy or (GUESSES[0], {})

    model, last = quick, _waits(quick, policy)
    if quick is not exact:
        in_full = _waits(exact, policy)
        if group := _changed_by_pooling(exact, train, *in_full, last[1]):
            model, last = exact, in_full
            why = f"pools would change the waits of {group}"
            remarks.append(f"each shared node is modelled, which is slow, since {why}")
        else:
            remarks.append("shared nodes count as pools of cores, memory and GPUs, which is quicker and fits as well")
    if not is_checked:
        return CalibratedReplay(model, policy, train, refused)

    found[0] = found[0][0], "; ".join(filter(None, remarks)), found[0][2]
    waits = [*(_waits(own if model is exact else pooled(own), policy) for _, _, own in found[:-1]), last]
    steps = [Step(name, finding, Match.of(*own)) for (name, finding, _), own in zip(found, waits, strict=True)]
    groups, later = [], _is_held_out(exact, train)
    for name, members in groups_of(exact, accounts=not knows_weights):
        whole, held_out = (Match.of(last[0][own], last[1][own]) for own in (members, members & later))
        groups.append(GroupMatch(name, int(members.sum()), whole, held_out))
    return CalibratedReplay(model, policy, train, refused, steps, last, groups)


def _is_held_out(workload: Workload, train: float) -> Members:
    return workload.submit >= workload.time_at(train)


def _waits(workload: Workload, policy: NamedPolicy) -> tuple[Floats, Floats]:
    """The recorded and the replayed waits. Jobs run as long as they really did, even past their limit."""
    result = simulate(workload, policies.make(*policy), overrun=True)
    return numbers(workload, "recorded_wait"), result.jobs["wait"].to_numpy()


def _changed_by_pooling(workload: Workload, train: float, recorded: Floats, exact: Floats, quick: Floats) -> str:
    """The name of a group whose waits match the recorded ones worse when shared nodes are pooled, if there is one."""
    later = _is_held_out(workload, train)
    for name, members in (*groups_of(workload), ("all jobs", np.ones(len(workload), bool))):
        for own in (members, members & later):
            with_pools, without = (Match.of(recorded[own], waits[own]).distance for waits in (quick, exact))
            if Match.of(exact[own], quick[own]).distance > _CLOSE_ENOUGH and not with_pools <= without:
                return name
    return ""


def _as_run(log: Workload, machine: Machine) -> Workload:
    """Put the log on the machine. No partition refuses a job that names it, since the log shows that the job ran.

    Jobs that request no time first get the limits that the site has set, which those of other jobs do not widen.
    """
    if "partition" in log.jobs.column_names and machine.partitions:
        requests = replace(log, machine=machine).requests
        log = with_inherited_limits(log, requests.max_time)
        keys = machine.model_dump(exclude_defaults=True)
        for place, (name, partition) in enumerate(machine.partitions.items()):
            if (named := requests.named_partition == place).any():
                keys["partitions"][name] |= {"min_size": None, "max_size": None}
                if partition.max_time:
                    longest = log.limit[named & has_limit(log)].max(initial=partition.max_time)
                    keys["partitions"][name]["max_time"] = float(longest)
        machine = read_machine(keys)
    return log.on(machine)


def _refused(log: Workload, placed: Workload) -> dict[str, float]:
    """The share of each group's work that the machine sets aside. A group that is lost whole has no waits to check."""

    def work(workload: Workload) -> dict[str, float]:
        each, codes = workload.size * workload.runtime, workload.texts("partition")[1]
        totals = {"the log": each.sum(), GPU_JOBS: each[workload.amounts("gpus") > 0].sum()}
        by_code = np.bincount(codes, each)
        return totals | {f"partition {name}": by_code[code] for name, code in ranked(workload, "partition", False)}

    before, after = work(log), work(placed)
    return {name: float(1 - after.get(name, 0) / before[name]) for name in ("the log", *dict(groups_of(log)))}


def _findings(workload: Workload, states_release: bool) -> Iterator[tuple[str, str, Workload]]:
    """What the recorded schedule reveals. Each finding is a name, a sentence, and the workload with all so far."""
    machine = workload.machine or Machine()
    recorded = RecordedSchedule(workload)
    if (share := recorded.overfull(workload.machine_size)) > _MOST_OVERFULL:
        finding = f"the recorded starts overfill the machine {share:.0%} of the time, so nothing is inferred from them"
        yield "no inference", finding, workload
        return
    if downtimes := recorded.downtimes():
        machine = _with_downtimes(machine, workload, downtimes)
        workload = replace(workload, machine=machine)
        total, drained = sum(end - start for start, end, _ in downtimes), sum(span.announced for span in downtimes)
        finding = f"the log shows {len(downtimes):,} periods of downtime, {format_duration(total)} in all"
        yield "downtime", f"{finding}, and the machine was drained before {drained:,} of them", workload

    if machine.nodes or machine.reservations or any(map(machine.taken_by, machine.maintenance)):
        return  # a count of processors says too little of such a machine
    if (usable := recorded.usable_size(workload.machine_size)) < workload.machine_size:
        finding = f"{usable:,} of {workload.machine_size:,} processors were usable"
        workload = workload.on(machine.model_copy(update={"size": usable}))
        yield "usable size", finding, workload
    has_limits = workload.machine and len(workload.requests.counters.by_size)
    if not (states_release or machine.pools or machine.dependencies or has_limits):  # else those may explain a wait
        recorded, release = RecordedSchedule(workload), workload.submit.copy()
        release[recorded.known] = recorded.releases(workload.machine_size, downtimes)
        held = with_column(workload, "eligible", release)
        workload, finding = _from_release(held, "judging by their waiting while enough processors were idle")
        if finding:
            yield "held jobs", finding, workload


def _with_downtimes(machine: Machine, workload: Workload, downtimes: list[Downtime]) -> Machine:
    """The origin is the start of the machine's first maintenance period, and moves if a downtime lies before that."""
    origin = machine.origin or 0.0
    periods = []
    for start, end, announced in downtimes:
        period = Maintenance(start=0, duration=end - start, announced=announced)
        periods.append(period.model_copy(update={"start": float(start - origin)}))  # unchecked, as it may be negative
    machine = machine.model_copy(update={"origin": origin, "maintenance": (*machine.maintenance, *periods)})
    return on_the_logs_clock(machine, workload) if downtimes[0].start < origin else machine


def _from_release(workload: Workload, evidence: str) -> tuple[Workload, str]:
    """Count waits from each job's release, since no setting shortens a hold. Also return a sentence on any holds."""
    released = workload.released
    if (held := released.held) is None:
        return workload, ""
    wait = numbers(released, "recorded_wait")
    finding = f"{np.count_nonzero(held > NEGLIGIBLE):,} jobs were held"
    if (wait > 0).any():
        finding += f", for {held[wait > 0].sum() / wait[wait > 0].sum():.0%} of all waiting"
    return without_holds(workload), f"{finding}, {evidence}"
