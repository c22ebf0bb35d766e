"""Making a replay of today's settings as like the log as the log allows, and measuring how like it is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

import policies
from sim_engine import InputError, Machine, Workload, read_machine, simulate
from sim_engine.machine.calendar import on_the_logs_clock
from sim_engine.machine.model import Maintenance
from sim_engine.machine.pooling import pooled
from sim_engine.native import Floats
from sim_engine.units import MINUTE, format_duration
from sweeps.tuning.evidence import Downtime, RecordedSchedule

TOLERANCE = 0.25
NEGLIGIBLE = MINUTE  # a difference in wait that a scheduler's own delays explain
GUESSES = ("slurm", "easy", "wfp", "sjf", "first-fit")

_CLOSE_ENOUGH = 0.1  # for the quick model of shared nodes to stand in for the exact one
_LEAST_KNOWN = 0.5
_MOST_OVERFULL = 0.05
_MOST_REFUSED = 0.05

NamedPolicy = tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Match:
    """Waits from the moment that each job was free to start."""

    recorded_mean: float
    replayed_mean: float
    recorded_p90: float
    replayed_p90: float

    @classmethod
    def of(cls, recorded: Floats, replayed: Floats) -> "Match":
        known = recorded >= 0
        if not known.any():
            return cls(*[math.nan] * 4)
        both = recorded[known], replayed[known]
        return cls(*(float(waits.mean()) for waits in both), *(float(np.quantile(waits, 0.9)) for waits in both))

    @property
    def errors(self) -> tuple[float, float]:
        """Of the mean and the 90th percentile, as shares of the recorded value."""
        pairs = (self.recorded_mean, self.replayed_mean), (self.recorded_p90, self.replayed_p90)
        mean, p90 = (
            0.0 if abs(ours - theirs) <= NEGLIGIBLE else (ours - theirs) / max(theirs, 1) for theirs, ours in pairs
        )
        return mean, p90

    @property
    def distance(self) -> float:
        return max(abs(math.log(max(1 + error, 1e-9))) for error in self.errors)


class Step(NamedTuple):
    name: str
    finding: str
    match: Match  # over the whole log, with this step and all before it


@dataclass(frozen=True)
class CalibratedReplay:
    workload: Workload
    policy: NamedPolicy
    train: float
    refused: float  # the share of the work that the machine sets aside
    steps: list[Step] = field(default_factory=list)
    waits: tuple[Floats, Floats] | None = None  # recorded and replayed, per job

    @property
    def held_out(self) -> Match | None:
        later = self.workload.submit >= self.workload.time_at(self.train)
        return self.waits and Match.of(*(waits[later] for waits in self.waits))

    @property
    def doubts(self) -> list[str]:
        """Why advice from this replay is unreliable."""
        doubts = []
        if self.refused > _MOST_REFUSED:
            doubts.append(f"{self.refused:.0%} of the log's work cannot run on the machine as described")
        if (held_out := self.held_out) is None or math.isnan(held_out.recorded_mean):
            return [*doubts, "the log records too few waits to check the replay against"]
        return doubts + [
            f"the replay's {name} wait is off by {error:+.0%} {period}"
            for period, match in (("over the whole log", self.steps[-1].match), ("in the held-out period", held_out))
            for name, error in zip(("mean", "90th-percentile"), match.errors, strict=True)
            if abs(error) > TOLERANCE
        ]


def calibrate(log: Workload, machine: Machine | None, policy: NamedPolicy | None, train: float) -> CalibratedReplay:
    """`log` is not yet on the machine. Choices among models, such as of a missing policy, see training alone."""
    exact = _as_run(log, machine or Machine())
    refused = float(1 - (exact.size @ exact.runtime) / (log.size @ log.runtime))
    if exact.submit[0] == exact.submit[-1]:
        raise InputError(f"all jobs of {log.name} come at once, so no period can be held out. Give a longer log.")
    if (
        "recorded_wait" not in log.jobs.column_names
        or np.mean(exact.jobs["recorded_wait"].to_numpy() >= 0) < _LEAST_KNOWN
    ):
        return CalibratedReplay(pooled(exact), policy or (GUESSES[0], {}), train, refused)

    def distance(workload: Workload, policy: NamedPolicy) -> float:
        return Match.of(*_waits(workload.split(train)[0], policy)).distance

    found = [("as logged", "", exact), *_findings(exact)]
    models = [(name, finding, pooled(workload)) for name, finding, workload in found]
    exact, quick = found[-1][2], models[-1][2]
    remarks = ["shared nodes count as pools of cores, memory and GPUs"] * (quick is not exact)
    if policy is None:
        policy = min(GUESSES, key=lambda name: distance(quick, (name, {}))), {}
        remarks.append(f"today's policy is taken as {policy[0]}, the closest in training of {', '.join(GUESSES)}")
    models[0] = models[0][0], "; ".join(remarks), models[0][2]
    if quick is not exact and (gap := distance(quick, policy)) > _CLOSE_ENOUGH and distance(exact, policy) < gap - 0.02:
        models.append(("single nodes", "each shared node is modelled after all, which is closer but slower", exact))

    waits = [_waits(workload, policy) for _, _, workload in models]
    steps = [Step(name, finding, Match.of(*own)) for (name, finding, _), own in zip(models, waits, strict=True)]
    return CalibratedReplay(models[-1][2], policy, train, refused, steps, waits[-1])


def _waits(workload: Workload, policy: NamedPolicy) -> tuple[Floats, Floats]:
    """Recorded and replayed. Jobs run as long as they really did, also where that is past their limit."""
    result = simulate(workload, policies.make(*policy), overrun=True)
    return workload.jobs["recorded_wait"].to_numpy(), result.jobs["wait"].to_numpy()


def _as_run(log: Workload, machine: Machine) -> Workload:
    """On the machine. Its partitions do not refuse a job that names them, since the log shows that it ran."""
    if "partition" in log.jobs.column_names and machine.partitions:
        times = {name: partition.max_time for name, partition in machine.partitions.items()}
        keys = machine.model_dump(exclude_defaults=True)
        names, codes = log.texts("partition")
        for code, name in enumerate(names):
            if name in times:
                longest = float(log.limit[codes == code].max())
                keys["partitions"][name] |= {"min_size": None, "max_size": None}
                keys["partitions"][name] |= {"max_time": max(longest, times[name] or 0)} if times[name] else {}
        machine = read_machine(keys)
    return log.on(machine)


def _findings(workload: Workload) -> Iterator[tuple[str, str, Workload]]:
    """Each with a name, a sentence, and the workload that has it and all before it."""
    machine = workload.machine or Machine()
    states_release = "eligible" in workload.jobs.column_names
    if states_release:
        workload, finding = _released(workload, workload.jobs["eligible"].to_numpy(), "by the log's eligible times")
        if finding:
            yield "held jobs", finding, workload

    recorded = RecordedSchedule(workload)
    if (share := recorded.overfull(workload.machine_size)) > _MOST_OVERFULL:
        finding = f"the recorded starts overfill the machine {share:.0%} of the time, so nothing is inferred from them"
        yield "no inference", finding, workload
        return
    if downtimes := recorded.downtimes():
        machine = _with_downtimes(machine, workload, downtimes)
        workload = replace(workload, machine=machine)
        total, drained = sum(end - start for start, end, _ in downtimes), sum(span.announced for span in downtimes)
        yield (
            "downtime",
            f"{len(downtimes):,} downtimes of {format_duration(total)} in all, {drained:,} of them announced",
            workload,
        )

    if machine.nodes or machine.reservations or any(window.size for window in machine.maintenance):
        return  # a count of processors says too little of such a machine
    if (usable := recorded.usable_size(workload.machine_size)) < workload.machine_size:
        finding = f"{usable:,} of {workload.machine_size:,} processors were usable"
        workload = workload.on(machine.model_copy(update={"size": usable}))
        yield "usable size", finding, workload
    has_limits = workload.machine and len(workload.requests.counters.by_size)
    if not (states_release or machine.pools or machine.dependencies or has_limits):  # else those may explain a wait
        recorded, release = RecordedSchedule(workload), workload.submit.copy()
        release[recorded.known] = recorded.releases(workload.machine_size, downtimes)
        workload, finding = _released(workload, release, "going by the idle processors that they passed up")
        if finding:
            yield "held jobs", finding, workload


def _with_downtimes(machine: Machine, workload: Workload, downtimes: list[Downtime]) -> Machine:
    """The origin is the start of the machine's first window, and moves if a downtime lies before that."""
    origin = machine.origin or 0.0
    windows = [
        Maintenance(start=0, duration=end - start, announced=announced).model_copy(
            update={"start": float(start - origin)}
        )
        for start, end, announced in downtimes
    ]
    machine = machine.model_copy(update={"origin": origin, "maintenance": (*machine.maintenance, *windows)})
    return on_the_logs_clock(machine, workload) if downtimes[0].start < origin else machine


def _released(workload: Workload, release: Floats, evidence: str) -> tuple[Workload, str]:
    """Each job submitted when it became free to start, and a sentence on that unless none was held."""
    wait = workload.jobs["recorded_wait"].to_numpy()
    held = np.clip(release - workload.submit, 0, np.maximum(wait, 0))
    if not held.any():
        return workload, ""
    jobs = workload.jobs
    for name, values in (("submit", workload.submit + held), ("recorded_wait", wait - held)):
        jobs = jobs.set_column(jobs.column_names.index(name), name, [values])
    share = held.sum() / wait[wait > 0].sum()
    finding = f"{np.count_nonzero(held > NEGLIGIBLE):,} jobs were held, for {share:.0%} of all waiting, {evidence}"
    return replace(workload, jobs=jobs.take(np.argsort(workload.submit + held, kind="stable"))), finding
