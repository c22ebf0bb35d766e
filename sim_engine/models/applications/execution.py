"""Ranks that run their operations inside the simulation.

A rank waits for all its sends before its round ends, so at most one copy of a message is under way. Counting a
message's arrivals therefore tells a rank in any round whether the copy that it waits for has come.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sim_engine.core.events import pop, push
from sim_engine.core.state import Events
from sim_engine.models.applications.rank import COMPUTE, FROM_STORAGE, POST, TO_STORAGE, WAIT
from sim_engine.models.applications.rounds import JobRound
from sim_engine.models.flits.fabric import is_idle, post, step
from sim_engine.models.flits.state import NONE, Fabric
from sim_engine.native import Block, Floats, Ints, compiled

ANSWER, REQUEST = 1, 2


class Ranks(Block):
    """The ranks of all jobs in a run. A background job keeps running, but only its first `rounds` are measured."""

    timers: Events  # of the ranks that are not blocked
    unfinished: int
    flits_posted: int
    busy_cycles: int  # in which the network was not idle
    operations: Ints
    # By rank.
    first: Ints
    cursor: Ints
    round: Ints
    rounds: Ints
    repeats: Ints
    round_began: Ints
    blocked_on: Ints
    blocked_since: Ints
    finished: Ints
    waited: Ints  # two each: cycles spent blocked on ranks, and on storage
    delivered: Ints  # this and the next two cover the messages that it sent or asked for, and that used the network
    latency: Floats
    max_latency: Ints
    # By message.
    owner: Ints
    receiver: Ints  # the other rank that may wait for it, or else the owner
    source: Ints  # nodes
    target: Ints
    flits: Ints
    storage: Ints  # 1 for an I/O node's answer, 2 for the request that comes before it, else 0
    posted: Ints
    arrivals: Ints


class Prepared(NamedTuple):
    """A job whose skeleton has been expanded into operations."""

    name: str
    program: JobRound
    rounds: int  # of the program
    scale: float
    start: int
    background: bool
    placement: str
    node_of: Ints  # by rank

    @property
    def owner(self) -> Ints:
        """By message, the rank that sent it or asked for it."""
        return np.where(self.program.tag == FROM_STORAGE, self.program.target, self.program.source)


def build_ranks(jobs: Sequence[Prepared], servers: Sequence[int], flit_bytes: int) -> Ranks:
    parts: list[dict[str, Any]] = []
    rank = message = operation = 0
    for job in jobs:
        program, count, nodes = job.program, len(job.node_of), np.append(job.node_of, servers).astype(np.int64)
        out, back, kind = program.tag == TO_STORAGE, program.tag == FROM_STORAGE, program.operations & 3
        source, target = nodes[program.source + count * back], nodes[program.target + count * out]
        repeats = np.zeros(count, bool)  # a rank repeats only if it sends, and its job uses the network
        repeats[job.owner] = job.background and (source != target).any()
        parts.append(
            {
                "operations": program.operations + (message << 2) * ((kind == POST) | (kind == WAIT)),
                "first": operation + program.starts[:-1],
                "rounds": np.full(count, job.rounds),
                "repeats": repeats,
                "round_began": np.full(count, job.start),
                "owner": rank + job.owner,
                "receiver": rank + np.where(out, program.source, program.target),
                "source": source,
                "target": target,
                "flits": np.maximum(1, -(-program.size // flit_bytes)),
                "storage": REQUEST * out + ANSWER * back,
            }
        )
        rank, message, operation = rank + count, message + len(out), operation + len(kind)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.argsort(columns["round_began"], kind="stable")  # which makes a heap
    return Ranks.zeros(
        rank,
        timers=Events(time=columns["round_began"][order], code=order, count=rank),
        unfinished=rank,
        cursor=columns["first"].copy(),
        blocked_on=np.full(rank, NONE),
        waited=np.zeros(2 * rank),
        **{name: np.zeros(message) for name in ("posted", "arrivals")},
        **columns,
    )


@compiled
def _wake(ranks: Ranks, rank: int, cycle: int) -> None:
    push(ranks.timers, float(cycle), 0, rank)


@compiled
def _arrive(ranks: Ranks, message: int, now: int) -> None:
    ranks.arrivals[message] += 1
    for rank in (ranks.owner[message], ranks.receiver[message]):
        if ranks.blocked_on[rank] == message:
            ranks.blocked_on[rank] = NONE
            if ranks.round[rank] < ranks.rounds[rank]:
                ranks.waited[2 * rank + ranks.storage[message]] += now - ranks.blocked_since[rank]
            _wake(ranks, rank, now)


@compiled
def _post(fabric: Fabric, ranks: Ranks, message: int) -> None:
    """Between ranks on one node, a message arrives at once."""
    if ranks.source[message] == ranks.target[message]:
        _arrive(ranks, message, fabric.now)
    else:
        ranks.posted[message] = fabric.now
        ranks.flits_posted += ranks.flits[message]
        post(fabric, ranks.source[message], ranks.target[message], ranks.flits[message], fabric.now, message)


@compiled
def _resume(fabric: Fabric, ranks: Ranks, rank: int) -> None:
    """Run a rank until it blocks, computes or ends a round."""
    now = fabric.now
    while True:
        operation = ranks.operations[ranks.cursor[rank]]
        kind, value = operation & 3, operation >> 2
        ranks.cursor[rank] += 1
        fabric.work += 1
        if kind == POST:
            _post(fabric, ranks, value)
        elif kind == WAIT:
            if ranks.arrivals[value] <= ranks.round[rank]:
                ranks.blocked_on[rank], ranks.blocked_since[rank] = value, now
                return
        elif kind == COMPUTE:
            _wake(ranks, rank, now + value)
            return
        else:
            break
    ranks.cursor[rank] = ranks.first[rank]
    ranks.round[rank] += 1
    if ranks.round[rank] == ranks.rounds[rank]:
        ranks.finished[rank] = now
        ranks.unfinished -= 1
    if ranks.round[rank] < ranks.rounds[rank]:
        _wake(ranks, rank, now)
    elif ranks.repeats[rank]:  # at most one round a cycle, or time could stand still
        ranks.round_began[rank] = max(now, ranks.round_began[rank] + 1)
        _wake(ranks, rank, ranks.round_began[rank])


@compiled
def advance(fabric: Fabric, ranks: Ranks, work: int) -> bool:
    """Simulate about `work` steps. Returns False if all ranks have finished, or if nothing more can happen."""
    limit, timers = fabric.work + work, ranks.timers
    while ranks.unfinished and fabric.work < limit:
        if timers.count and timers.time[0] <= fabric.now:
            rank = timers.code[0]
            pop(timers)
            _resume(fabric, ranks, rank)
        elif not is_idle(fabric):
            step(fabric)
            ranks.busy_cycles += 1
            for at in range(fabric.delivered_count):
                message = fabric.delivered[at]
                rank, latency = ranks.owner[message], fabric.now - ranks.posted[message]
                if ranks.arrivals[message] < ranks.rounds[rank]:
                    ranks.delivered[rank] += 1
                    ranks.latency[rank] += latency
                    ranks.max_latency[rank] = max(ranks.max_latency[rank], latency)
                _arrive(ranks, message, fabric.now)
                if ranks.storage[message] == REQUEST:
                    _post(fabric, ranks, message + 1)
        elif timers.count:
            fabric.now = int(timers.time[0])
        else:
            return False
    return ranks.unfinished > 0
