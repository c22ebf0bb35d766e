"""The part of the cluster's net that every job passes through: arrive, start, finish."""

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sim_engine.models.petri.net import Arc, Place, Token, Transition
from sim_engine.models.petri.settings import NetSettings

# Priorities. At one instant, as in a replay: completions, then failures and repairs, then arrivals, then starts.
COMPLETE, ROLL_BACK, FAIL, ARRIVE, START, GOVERN = range(6, 0, -1)

_ROUNDING = 1e-6  # seconds of work

number_of = attrgetter("number")


class NetJob(NamedTuple):
    """Work is in seconds at full speed, and counts down."""

    number: int
    nodes: int  # replicas included
    dynamic: float  # the watts per node that vary with frequency
    interval: float
    left: float
    saved: float  # what was left at the last checkpoint,
    safe: float  # and at the last global one
    due: float = math.inf  # work before the next checkpoint
    written: int = 0  # checkpoints since the last global one
    restart: float = 0  # with which the next attempt begins
    urgent: bool = False  # it has stood aside for power once, and will not again
    start: float = math.nan  # of this attempt
    since: float = math.nan  # in this place; in Done, its end
    ran: float = 0  # on the machine, in earlier attempts
    interruptions: int = 0
    lost: float = 0
    writing: float = 0
    recovering: float = 0

    def is_ending(self) -> bool:
        return self.left <= self.due + _ROUNDING


class Holding(NamedTuple):
    """The live nodes of a job on the machine."""

    number: int
    nodes: int
    dynamic: float
    spare: int  # those whose replica is alive


class PowerUse(NamedTuple):
    """What draws on the power budget."""

    nodes: int = 0
    dynamic: float = 0  # watts at full frequency

    def plus(self, nodes: int, dynamic: float) -> "PowerUse":
        return PowerUse(self.nodes + nodes, self.dynamic + nodes * dynamic) if self.nodes + nodes else PowerUse()


class ClusterNet:
    """The places, and what the parts of the net share."""

    def __init__(self, size: int, settings: NetSettings) -> None:
        self.size, self.settings = size, settings
        names = ("Future", "Queue", "Aside", "Running", "Checkpointing", "Recovering", "Done")
        self.future, self.queue, self.aside, self.running, self.checkpointing, self.recovering, self.done = (
            Place(name, NetJob, number_of) for name in names
        )
        self.free, self.busy = Place("FreeNodes", int), Place("BusyNodes", Holding, number_of)
        self.down = Place("DownNodes")
        self.budget, self.frequency = Place("PowerBudget", PowerUse), Place("Frequency", float)

        petri, power = settings.petri, settings.power
        count = petri.levels if petri.capping == "dvfs" else 1
        self.levels: list[float] = np.linspace(petri.frequency, petri.min_frequency, count).tolist()
        self._idle = power.idle_watts if power else 0
        self._above_idle = settings.static_watts - self._idle
        self._cap = power.cap * (1 + 1e-12) if power and power.cap is not None else math.inf

    def watts(self, use: PowerUse, frequency: float) -> float:
        return self.size * self._idle + use.nodes * self._above_idle + use.dynamic * frequency**3

    def is_within_cap(self, use: PowerUse, frequency: float) -> bool:
        return self.watts(use, frequency) <= self._cap

    def has_power(self, job: NetJob, use: PowerUse) -> bool:
        return self.is_within_cap(use.plus(job.nodes, job.dynamic), self.levels[-1])

    def _stretch(self, frequency: float) -> float:
        return 1 + self.settings.petri.cpu_bound * (1 / frequency - 1)

    def run(self, job: NetJob, now: float, frequency: float) -> Token:
        """The token that puts a job in Running, until its end or its next checkpoint."""
        return self.running(job._replace(since=now), min(job.left, job.due) * self._stretch(frequency))

    def progressed(self, job: NetJob, now: float, frequency: float) -> NetJob:
        """A job that is taken from Running before its time."""
        work = min((now - job.since) / self._stretch(frequency), job.left, job.due)
        return job._replace(left=job.left - work, due=job.due - work)

    def starting(self, name: str, arc: Arc, priority: float = START) -> Transition:
        def start(now: float, job: NetJob, free: int, use: PowerUse, frequency: float) -> Iterator[Token]:
            yield self.free(free - job.nodes)
            yield self.busy(Holding(job.number, job.nodes, job.dynamic, job.nodes * self.settings.petri.replicate))
            yield self.budget(use.plus(job.nodes, job.dynamic))
            job = job._replace(start=now, since=now, due=job.interval)
            yield self.recovering(job, job.restart) if job.restart else self.run(job, now, frequency)

        arcs = [arc, Arc(self.free), Arc(self.budget), Arc(self.frequency, read=True)]
        return Transition(
            name, arcs, start, lambda job, free, use, _: job.nodes <= free and self.has_power(job, use), priority
        )

    @property
    def leaving(self) -> list[Arc]:
        """The arcs, after that of the job, whose colours `release` takes."""
        return [Arc(self.busy, match=number_of), Arc(self.free), Arc(self.budget)]

    def release(self, holding: Holding, free: int, use: PowerUse) -> list[Token]:
        return [self.free(free + holding.nodes), self.budget(use.plus(-holding.nodes, holding.dynamic))]

    def transitions(self) -> list[Transition]:
        def finish(now: float, job: NetJob, holding: Holding, free: int, use: PowerUse) -> list[Token]:
            return [self.done(job._replace(since=now)), *self.release(holding, free, use)]

        return [
            Transition("arrive", [Arc(self.future)], lambda now, job: [self.queue(job)], priority=ARRIVE),
            self.starting("start", Arc(self.queue)),
            Transition("finish", [Arc(self.running), *self.leaving], finish, lambda job, *_: job.is_ending(), COMPLETE),
        ]

    def marking(self) -> list[Token]:
        return [self.free(self.size), self.budget(PowerUse()), self.frequency(self.levels[0])]
