"""A mix's jobs with their skeletons, parameters and sizes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.errors import InputError
from sim_engine.base.files import DataFile
from sim_engine.models.applications.matrices import measured
from sim_engine.models.applications.rounds import DeadlockError
from sim_engine.models.applications.settings import MAX_RANKS, Mix, MixJob
from sim_engine.models.applications.skeletons import Skeleton, arguments_of, pinned, shipped_name, skeleton_of


class ResolvedJob(NamedTuple):
    job: MixJob
    skeleton: Skeleton
    arguments: dict[str, Any]
    ranks: int
    files: list[DataFile]  # holding them lets the job's references find them

    @property
    def nodes(self) -> int:
        return -(-self.ranks // self.job.ranks_per_node)


def _own_ranks(job: MixJob, skeleton: Skeleton, arguments: dict[str, Any]) -> int:
    """The number of ranks that follows from the job's own keys, or 0 if none does."""
    ranks = job.ranks or len(job.nodes or ()) * job.ranks_per_node
    if shipped_name(job) == "matrix":
        count = len(measured(arguments["sizes"], arguments["counts"]).count)
        if ranks not in (0, count):
            raise BadKeyError(("ranks" if job.ranks else "nodes",), f"the matrix has {count:,} ranks, not {ranks:,}.")
        return count
    if not ranks and not skeleton.file and arguments.get("grid"):
        ranks = math.prod(map(int, arguments["grid"].split("x")))
    if ranks > MAX_RANKS:
        raise InputError(f"it has more than {MAX_RANKS:,} ranks. Choose a smaller one.")
    return ranks


@contextmanager
def in_job(name: str) -> Iterator[None]:
    try:
        with below_key("jobs", name), at_key():
            yield
    except BadKeyError as error:
        if isinstance(error.__cause__, DeadlockError):
            raise DeadlockError(error.key, error.problem, error.__cause__.ranks) from None
        raise


def resolve_jobs(mix: Mix) -> dict[str, ResolvedJob]:
    """Find each job's skeleton, arguments and size, without running it. Jobs without a size share the free nodes."""
    entries = {}
    for name, job in mix.jobs.items():
        with in_job(name):
            job, files = pinned(job)
            skeleton = skeleton_of(job)
            arguments = arguments_of(job, skeleton)
            entries[name] = ResolvedJob(job, skeleton, arguments, _own_ranks(job, skeleton, arguments), files)
    unsized = sorted((name for name in entries if not entries[name].ranks), key=lambda n: entries[n].skeleton.ranks)
    room, need = mix.shape.nodes - len(mix.servers), sum(entry.nodes or 1 for entry in entries.values())
    if need > room:
        problem = f"they need {need:,} nodes, and {mix.topology} has {room:,} for them."
        raise BadKeyError(("jobs",), f"{problem} Choose smaller jobs or a larger topology.")
    for at, name in enumerate(unsized):
        entry, share = entries[name], (room - sum(entry.nodes for entry in entries.values())) // (len(unsized) - at)
        entries[name] = entry._replace(ranks=min(share * entry.job.ranks_per_node, entry.skeleton.ranks))
    return entries
