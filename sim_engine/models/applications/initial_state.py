"""The state of a run, from jobs that are expanded and placed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sim_engine.core.state import Events
from sim_engine.models.applications.execution import ANSWER, REQUEST, Ranks
from sim_engine.models.applications.operations import FROM_STORAGE, POST, TO_STORAGE, WAIT
from sim_engine.models.applications.rounds import JobRound
from sim_engine.models.flits.state import NONE
from sim_engine.native import Ints


class Prepared(NamedTuple):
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
        repeats = np.zeros(count, bool)  # nobody misses a rank that sends nothing, or a job that stays off the network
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
    return Ranks(
        timers=Events(time=columns["round_began"][order], code=order, count=rank),
        unfinished=rank,
        cursor=columns["first"].copy(),
        blocked_on=np.full(rank, NONE),
        waited=np.zeros(2 * rank),
        **{
            name: np.zeros(rank)
            for name in ("round", "blocked_since", "finished", "delivered", "latency", "max_latency")
        },
        **{name: np.zeros(message) for name in ("posted", "arrivals")},
        **columns,
    )
