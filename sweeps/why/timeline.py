"""A job's timeline in words, as data and as a figure's input."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sim_engine import Workload
from sim_engine.base.units import format_duration
from sim_engine.causes.kinds import Kind
from sim_engine.machine.limits import SUBMITTED
from sweeps.questions.labels import UNEXPLAINED, Label, label_of
from sweeps.questions.names import Names, counted
from sweeps.questions.words import date_of, listed, moment
from sweeps.report.table import Cell, Table, printable
from sweeps.why.following import Stretch

_MOST_NAMED = 3  # of the jobs in the way


class Phase(NamedTuple):
    """Stretches that are told as one. `longest` is the longest of those that have the phase's label."""

    start: float
    end: float
    label: Label
    longest: Stretch
    seconds: float
    is_mixed: bool = False


def iso_date(log: Workload, time: float | None) -> str | None:
    date = None if time is None or not math.isfinite(time) else date_of(log, round(time))
    return date.isoformat() if date else None


class Timeline:
    """`owner` is the job's row of the log, as a mapping."""

    def __init__(self, stretches: Sequence[Stretch], owner: dict[str, Any], log: Workload, names: Names) -> None:
        self._owner, self._log, self._names = owner, log, names
        self.phases: list[Phase] = []
        totals: dict[Label, float] = {}
        for own in stretches:
            label = label_of(own.cause, names) if own.cause else UNEXPLAINED
            totals[label] = totals.get(label, 0) + own.seconds
            last = self.phases[-1] if self.phases else None
            if last and last.label == label and last.end == own.start:
                self.phases[-1] = _joined([last, Phase(own.start, own.end, label, own, own.seconds)])
            else:
                self.phases.append(Phase(own.start, own.end, label, own, own.seconds))
        self.totals = dict(sorted(totals.items(), key=lambda item: -item[1]))
        self.wait = sum(totals.values())

    def causes(self) -> list[dict[str, Any]]:
        return [own.content() | {"seconds": time, "share": time / self.wait} for own, time in self.totals.items()]

    def content(self) -> list[dict[str, Any]]:
        def span(phase: Phase) -> dict[str, Any]:
            times, obstacle = {"start": phase.start, "end": phase.end}, phase.longest.obstacle
            return {
                **times,
                **{f"{key}_date": iso_date(self._log, time) for key, time in times.items()},
                "seconds": phase.seconds,
                "cause": phase.label.name,
                "kind": phase.label.kind,
                "in_the_way": self.in_the_way(phase.longest),
                "needed": obstacle.needed,
                "free": obstacle.free,
                "jobs_ahead": obstacle.ahead,
                "job_count": obstacle.job_count,
                "jobs": [self._other(job) for job in _rows(phase.longest)],
            }

        return [span(phase) for phase in self.phases]

    def longest_of(self, label: Label) -> Stretch:
        return max((own for own in self.phases if own.label == label), key=lambda own: own.seconds).longest

    def table(self, most: int) -> Table:
        """If there are over `most` phases, the short ones are joined, under the cause that takes most of their time."""
        phases = self.phases
        if len(phases) > most:
            long = {own.start for own in sorted(phases, key=lambda own: -own.seconds)[: most // 2]}
            runs: list[list[Phase]] = []
            for own in phases:
                if runs and own.start not in long and runs[-1][-1].start not in long:
                    runs[-1].append(own)
                else:
                    runs.append([own])
            phases = [_joined(run) for run in runs]
        rows: list[list[str | Cell]] = [
            [
                self.when(own.start),
                Cell(own.seconds, format_duration(round(own.seconds, 1))),
                ("mostly: " if own.is_mixed else "") + own.label.name,
                self.in_the_way(own.longest),
            ]
            for own in phases
        ]
        return Table(["from", "lasted", "cause", "what was in its way"], rows)

    def when(self, time: float) -> str:
        if date := date_of(self._log, round(time)):
            return date.strftime("%Y-%m-%d %H:%M")
        return f"+{format_duration(round(time - self.phases[0].start))}"

    def _other(self, job: dict[str, Any]) -> dict[str, Any]:
        names = self._names
        user, account = (_text(job.get(column)) for column in (names.user_column, names.account_column))
        is_known = bool(user) and (self._log.has_users or names.user_column == "user_name")
        return {
            "job_id": str(job["job_id"]),
            "user": names.user(user) if is_known else None,
            "account": names.account(account) if account else None,
            "same_user": is_known and user == _text(self._owner.get(names.user_column)),
            "size": job["size"],
            "gpus": job.get("gpus") or 0,
        }

    def _jobs_words(self, stretch: Stretch) -> str:
        jobs, owners = [self._other(job) for job in _rows(stretch)[:_MOST_NAMED]], dict[str, list[str]]()
        for job in jobs:
            owner = " of the same user" if job["same_user"] else f" of user {job['user']}" if job["user"] else ""
            owners.setdefault(owner, []).append(printable(job["job_id"]))
        parts = [f"{'jobs' if len(ids) > 1 else 'job'} {listed(ids)}{owner}" for owner, ids in owners.items()]
        more = stretch.obstacle.job_count - len(jobs)
        return listed([*parts, *([f"{more:,} more"] if more > 0 else [])]) if parts else ""

    def in_the_way(self, stretch: Stretch) -> str:
        """Sentences on the obstacle at the start of a stretch. There are none where the cause says it all."""
        cause, obstacle, names, jobs = stretch.cause, stretch.obstacle, self._names, self._jobs_words(stretch)
        if cause is None:
            free = "" if math.isnan(obstacle.free) else f", with {names.amount('cores', obstacle.free)} free"
            started = counted(obstacle.job_count, "other jobs") if obstacle.job_count else "no job at all"
            return f"The model would have started it{free}. The real scheduler started {started} in this time."
        ahead = f" {counted(obstacle.ahead, 'jobs')} stood before it in the queue." if obstacle.ahead else ""
        if cause.kind == Kind.RESOURCE:
            needed, free = names.amount(cause.resource, obstacle.needed), names.number(cause.resource, obstacle.free)
            where = " on the nodes that it may use" if len(cause.node_types) < len(names.machine.nodes) else ""
            where = where if cause.node_types else ""
            holders = f" The rest was held by {jobs}." if jobs else ""
            return f"It needed {needed}, with {free} free{where}.{holders}{ahead}"
        if cause.kind == Kind.FRAGMENTED:
            unit = "cores" if self._owner.get("any_nodes") and self._owner.get("task_cores") else "nodes"
            room = "" if math.isnan(obstacle.free) else f" of the {counted(obstacle.needed, unit)} that it needed"
            opening = f"There was room on {obstacle.free:,.0f}{room}." if room else "No suitable nodes had room."
            return opening + (f" Its nodes were shared among {jobs}." if jobs else "") + ahead
        if cause.kind == Kind.LIMIT and cause.resource not in ("jobs", SUBMITTED):
            needed, free = names.amount(cause.resource, obstacle.needed), names.number(cause.resource, obstacle.free)
            return f"It needed {needed}, and the limit left {free}." + (f" The rest went to {jobs}." if jobs else "")
        if stretch.period:
            nodes = f" ({printable(cause.name)})" if cause.name and cause.kind != Kind.RESERVATION else ""
            begin, end = (moment(self._log, time) for time in stretch.period)
            return f"Nodes{nodes} were out of general use from {begin} to {end}."
        patterns = {
            Kind.LIMIT: "The limit was taken up by {}.",
            Kind.THROTTLE: "The throttle was taken up by {}.",
            Kind.DEPENDENCY: "It waited for {}.",
            Kind.PRIORITY: "It had room, but stood behind {}.",
        }
        return patterns[cause.kind].format(jobs) if jobs and cause.kind in patterns else ""


def _text(value: object) -> str:
    return "" if value is None or value == -1 else str(value)


def _rows(stretch: Stretch) -> list[dict[str, Any]]:
    return [] if stretch.others is None else stretch.others.to_pylist()


def _joined(phases: Sequence[Phase]) -> Phase:
    totals: dict[Label, float] = {}
    for own in phases:
        totals[own.label] = totals.get(own.label, 0) + own.seconds
    label = max(totals, key=totals.__getitem__)
    longest = max((own.longest for own in phases if own.label == label), key=lambda own: own.seconds)
    return Phase(phases[0].start, phases[-1].end, label, longest, sum(totals.values()), len(totals) > 1)
