"""Levels of use that an owner never passed, although further jobs of that owner waited while there was room."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sim_engine import Machine, Workload, read_machine
from sim_engine.base.units import HOUR, MINUTE
from sim_engine.native import Floats, Ints
from sweeps.checking.match import Members
from sweeps.checking.schedule import ObservedSchedule
from sweeps.report.table import printable

LEAST_BLOCKED = 10 * MINUTE  # the wait at a plateau from which a job counts
FEWEST_BLOCKED = 10  # jobs
LEAST_SHARE = 0.25  # of the waiting beside room among the jobs that the plateau covers
LEAST_COMMON_SHARE = 0.03  # if several users were stopped at the same level, which chance rarely does

_KEYS = {"jobs": "max_running", "processors": "max_in_use", "GPUs": "max_resources"}
_SECTIONS = {"partition": "partitions", "qos": "qos"}  # a machine's key for each column
_MOST_SECTIONS = 50  # of each kind: those whose jobs waited longest beside room


class Scope(NamedTuple):
    """The jobs that a cap would count, and what it would count of them."""

    column: str  # "partition" or "qos", or nothing for all jobs
    section: str
    per_user: bool
    resource: str


class _Usage:
    """What each owner has in use: `level[i]` for `lengths[i]` seconds, in the order of owners and time."""

    def __init__(self, schedule: ObservedSchedule, members: Members, scope: Scope) -> None:
        workload, self._steps = schedule.workload, len(schedule.time)
        self._owner = workload.user_number if scope.per_user else np.zeros(len(workload), np.int64)
        self.amounts = _amounts(workload, scope.resource)
        self.members = members & (self._owner >= 0) & (self.amounts > 0)
        jobs = np.flatnonzero(self.members & schedule.known)
        both = [self._key(jobs, steps[jobs]) for steps in (schedule.first, schedule.stop)]
        self._keys, place = np.unique(np.concatenate([[-1], *both]), return_inverse=True)
        self.level = (
            np.bincount(place, np.concatenate([[0], self.amounts[jobs], -self.amounts[jobs]])).cumsum().round(6)
        )
        self.lengths = np.diff(schedule.time[self._keys % self._steps], append=0) * (self.level > 0)

    def _key(self, job: Ints, step: Ints) -> Ints:
        return self._owner[job] * self._steps + step

    def at(self, job: Ints, step: Ints) -> Floats:
        """What the owners of these jobs have in use at these steps."""
        return self.level[np.searchsorted(self._keys, self._key(job, step), "right") - 1]

    def peak(self, seconds: float) -> float:
        """The highest level that was reached for this long in all, so that brief overlaps do not count."""
        order = np.argsort(-self.level, kind="stable")
        return float(
            self.level[order[min(int(np.searchsorted(self.lengths[order].cumsum(), seconds)), len(order) - 1)]]
        )


@dataclass(frozen=True, eq=False)
class Plateau:
    scope: Scope
    level: float
    blocked: Ints  # the jobs that waited at it while there was room
    seconds: float  # how long they did, in all

    def __str__(self) -> str:
        column, section, per_user, resource = self.scope
        where = f" in {'QOS' if column == 'qos' else column} {printable(section)}" if column else ""
        return f"{self.level:,.10g} running {resource}{' per user' if per_user else ''}{where}"

    @property
    def key(self) -> list[str]:
        """The parts of the machine's key that would set it as a cap."""
        column, section, per_user, resource = self.scope
        parents = [_SECTIONS[column], section] if column else []
        return [*parents, ("user_" if per_user else "") + _KEYS[resource], *(["gpus"] if resource == "GPUs" else [])]

    def is_missing(self, replay: ObservedSchedule, real: ObservedSchedule) -> bool:
        """Whether a replay passes this level far more often than the real schedule, which may do so briefly."""
        return self._passes(replay) >= FEWEST_BLOCKED + 2 * self._passes(real)

    def _passes(self, schedule: ObservedSchedule) -> int:
        """How many jobs take their owner above this level."""
        usage = _Usage(schedule, _members(schedule.workload, self.scope), self.scope)
        jobs = np.flatnonzero(usage.members & (schedule.start < schedule.end))
        return int(np.count_nonzero(usage.at(jobs, schedule.first[jobs]) > self.level))

    def as_cap(self, machine: Machine, workload: Workload) -> Machine:
        """The machine with this cap. If it has no partitions or QOS yet, it gets all those that the log names."""
        keys: dict[str, Any] = machine.model_dump(exclude_defaults=True)
        if (column := self.scope.column) and _SECTIONS[column] not in keys:
            keys[_SECTIONS[column]] = {
                name: {} for text in workload.texts(column)[0] for name in text.split(",") if name
            }
        holder, (*parents, last) = keys, self.key
        for name in parents:
            holder = holder.setdefault(name, {})
        holder[last] = int(self.level) if self.level.is_integer() else self.level
        return read_machine(keys)


def plateaus(schedule: ObservedSchedule) -> list[Plateau]:
    """The plateaus of a schedule. The one that explains the most waiting comes first."""
    looks, room = schedule.looks, schedule.had_room
    job, step, seconds = looks.job[room], looks.step[room], looks.seconds[room]
    brief, found = min(HOUR, schedule.lengths.sum() / 100), []
    for scope in _scopes(schedule.workload, job, seconds):
        usage = _Usage(schedule, _members(schedule.workload, scope), scope)
        if not (own := usage.members[job]).any():
            continue
        level = max(usage.peak(brief), float(usage.amounts[usage.members].max()))  # a cap must set no job aside
        is_blocked = usage.at(job[own], step[own]) + usage.amounts[job[own]] > level
        waited = np.bincount(job[own], seconds[own] * is_blocked)
        blocked = np.flatnonzero(waited >= LEAST_BLOCKED)
        is_common = scope.per_user and len(np.unique(schedule.workload.user_number[blocked])) > 1
        least = (LEAST_COMMON_SHARE if is_common else LEAST_SHARE) * seconds[own].sum()
        if len(blocked) >= FEWEST_BLOCKED and waited.sum() >= least:
            found.append(Plateau(scope, level, blocked, float(waited.sum())))
    return sorted(found, key=lambda plateau: -plateau.seconds)


def _scopes(workload: Workload, job: Ints, seconds: Floats) -> Iterator[Scope]:
    sections = [("", "")]
    for column, key in _SECTIONS.items():
        names, codes = workload.texts(column)
        described, waited = getattr(workload.machine, key, None), np.bincount(codes[job], seconds, len(names))
        longest = (names[at] for at in np.argsort(-waited, kind="stable")[:_MOST_SECTIONS] if waited[at])
        usable = (name for name in longest if (name in described if described else name and "," not in name))
        sections += [(column, name) for name in usable if len(names) > 1]
    resources = [name for name in _KEYS if name != "GPUs" or workload.amounts("gpus").any()]
    for (column, section), per_user, resource in itertools.product(sections, (True, False), resources):
        if workload.has_users if per_user else column:
            yield Scope(column, section, per_user, resource)


def _members(workload: Workload, scope: Scope) -> Members:
    if not scope.column:
        return np.ones(len(workload), bool)
    names, codes = workload.texts(scope.column)
    return np.asarray(codes == names.index(scope.section))


def _amounts(workload: Workload, resource: str) -> Floats:
    return np.ones(len(workload)) if resource == "jobs" else workload.amounts("gpus" if resource == "GPUs" else "size")
