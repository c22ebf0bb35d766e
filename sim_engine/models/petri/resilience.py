"""Failures, checkpoints on one or two levels, and replication, after TOPPER."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sim_engine.models.petri.jobs import COMPLETE, FAIL, ROLL_BACK, ClusterNet, Holding, NetJob, PowerUse, number_of
from sim_engine.models.petri.net import Arc, Place, Token, Transition
from sim_engine.models.petri.settings import NetCheckpoint, NetFailures, NetSettings
from sim_engine.reliability import daly_interval, young_interval
from sim_engine.streams import stream


class JobFailure(NamedTuple):
    """A failure that stops a job."""

    number: int
    severe: bool  # local checkpoints are lost too


def replicated_mtbf(pairs: int, node_mtbf: float) -> float:
    """The mean time until both nodes of some pair have failed."""
    dead = np.arange(pairs + 1)
    reached = np.cumprod(np.append(1, 1 - dead[:-1] / (2 * pairs - dead[:-1])))
    return float(node_mtbf * (reached / (2 * pairs - dead)).sum())


def interval_for(size: int, settings: NetSettings) -> float:
    checkpoint, failures, petri = settings.checkpoint, settings.failures, settings.petri
    if not checkpoint:
        return math.inf
    if not isinstance(checkpoint.interval, str):
        return checkpoint.interval
    assert failures
    mtbf = replicated_mtbf(size, failures.node_mtbf) if petri.replicate else failures.node_mtbf / size
    cost = (checkpoint.cost + (petri.global_every - 1) * petri.local_cost) / petri.global_every
    return float((young_interval if checkpoint.interval == "young" else daly_interval)(cost, mtbf))


def checkpointing(cluster: ClusterNet, checkpoint: NetCheckpoint) -> list[Transition]:
    petri = cluster.settings.petri

    def begin(now: float, job: NetJob) -> list[Token]:
        cost = petri.local_cost if job.written + 1 < petri.global_every else checkpoint.cost
        return [cluster.checkpointing(job._replace(left=job.left - job.due, since=now), cost)]

    def commit(now: float, job: NetJob, frequency: float) -> list[Token]:
        written = (job.written + 1) % petri.global_every
        job = job._replace(saved=job.left, safe=job.safe if written else job.left, written=written, due=job.interval)
        return [cluster.run(job._replace(writing=job.writing + now - job.since), now, frequency)]

    def resume(now: float, job: NetJob, frequency: float) -> list[Token]:
        return [cluster.run(job._replace(recovering=job.recovering + now - job.since), now, frequency)]

    frequency = Arc(cluster.frequency, read=True)
    return [
        Transition("checkpoint", [Arc(cluster.running)], begin, lambda job: not job.is_ending(), COMPLETE),
        Transition("commit", [Arc(cluster.checkpointing), frequency], commit, priority=COMPLETE),
        Transition("restart", [Arc(cluster.recovering), frequency], resume, priority=COMPLETE),
    ]


class NodeFailures:
    """Each node has a clock. Places only count nodes, so the one that fails is any of those that are up."""

    def __init__(self, cluster: ClusterNet, failures: NetFailures, part: str) -> None:
        self._cluster, self._failures, self._petri = cluster, failures, cluster.settings.petri
        self._scale = failures.node_mtbf / math.gamma(1 + 1 / failures.shape)
        self._lives, self._victims = (
            np.random.default_rng(stream(cluster.settings.seed, f"petri.{name}{part}")) for name in ("lives", "victims")
        )
        self._clocks, self._hit = Place("Clocks"), Place("Hit", Holding)
        self._job_failures = Place("JobFailures", JobFailure)

    def marking(self, begin: float) -> list[Token]:
        """Nodes begin in mid-life, so that young ones do not all fail at the start."""
        shape = self._failures.shape
        rests = self._scale * self._lives.gamma(1 / shape, size=self._cluster.size) ** (1 / shape)
        return [self._clocks(None, begin + rest) for rest in rests.tolist()]

    def _strike(self, now: float, _: None, free: int, busy: list[Holding]) -> Iterator[Token]:
        """Choose the node that fails. If it is busy, put its job in the place Hit."""
        place = int(self._victims.integers(free + sum(holding.nodes for holding in busy)))
        for holding in busy:
            if (place := place - holding.nodes) < 0:
                yield from (self._cluster.free(free), self._hit(holding))
                return
        yield from (self._cluster.free(free - 1), self._cluster.down(None, self._failures.repair))

    def _lose_node(self, now: float, holding: Holding, _: Holding, use: PowerUse) -> Iterator[Token]:
        cluster = self._cluster
        yield cluster.down(None, self._failures.repair)
        yield cluster.busy(holding._replace(nodes=holding.nodes - 1, spare=holding.spare - 2))
        yield cluster.budget(use.plus(-1, holding.dynamic))
        if self._victims.integers(holding.nodes) >= holding.spare:
            yield self._job_failures(JobFailure(holding.number, self._victims.random() < self._petri.severe))

    def _repair(self, now: float, _: None, free: int) -> list[Token]:
        life = self._scale * self._lives.weibull(self._failures.shape)
        return [self._cluster.free(free + 1), self._clocks(None, life)]

    def _failing_in(self, place: Place, stopped: Callable[[NetJob, float, float], NetJob]) -> Transition:
        cluster = self._cluster

        def fail(now: float, failure: JobFailure, job: NetJob, frequency: float, *held: Any) -> list[Token]:
            job = stopped(job, now, frequency)
            is_local = job.written > 0 and not failure.severe
            left = job.saved if is_local else job.safe
            job = job._replace(
                left=left,
                saved=left,
                written=job.written * is_local,
                restart=cluster.settings.restart(is_local),
                ran=job.ran + now - job.start,
                interruptions=job.interruptions + 1,
                lost=job.lost + left - job.left,
            )
            return [cluster.queue(job), *cluster.release(*held)]

        def struck(failure: JobFailure, *_: object) -> int:
            return failure.number

        arcs = [Arc(self._job_failures), Arc(place, struck, early=True), Arc(cluster.frequency, read=True)]
        arcs += [Arc(cluster.busy, struck), *cluster.leaving[1:]]
        return Transition(f"fail in {place.name}", arcs, fail, priority=ROLL_BACK)

    def transitions(self) -> list[Transition]:
        cluster = self._cluster
        struck = [Arc(self._clocks), Arc(cluster.free), Arc(cluster.busy, every=True, read=True)]
        hit = [Arc(self._hit), Arc(cluster.busy, number_of), Arc(cluster.budget)]
        return [
            Transition("strike", struck, self._strike, priority=FAIL),
            Transition("lose node", hit, self._lose_node, priority=ROLL_BACK),
            Transition("repair", [Arc(cluster.down), Arc(cluster.free)], self._repair, priority=FAIL),
            self._failing_in(cluster.running, cluster.progressed),
            self._failing_in(
                cluster.checkpointing, lambda job, now, _: job._replace(writing=job.writing + now - job.since)
            ),
            self._failing_in(
                cluster.recovering, lambda job, now, _: job._replace(recovering=job.recovering + now - job.since)
            ),
        ]
