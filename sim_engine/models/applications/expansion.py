"""A mix's jobs, expanded, proved free of deadlock and placed."""

import functools
import math

import numpy as np

from sim_engine.base.documents import BadKeyError, at_key
from sim_engine.base.errors import InputError
from sim_engine.interconnect.placement import group_size, place_jobs
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.interconnect.topologies import build_topology
from sim_engine.models.applications.execution import Prepared, advance, build_ranks
from sim_engine.models.applications.rank import COMPUTE, FIRST_COLLECTIVE, World
from sim_engine.models.applications.rounds import deadlock, expand
from sim_engine.models.applications.settings import MAX_CYCLES, Mix
from sim_engine.models.applications.skeletons import ResolvedJob, in_job, resolve_jobs
from sim_engine.models.flits.initial_state import build_fabric
from sim_engine.models.flits.run import WORK
from sim_engine.models.flits.state import NONE
from sim_engine.streams import stream


def _check_for_deadlock(job: Prepared, servers: int) -> None:
    """A circular wait does not depend on timing, so running one round with all ranks on one node reveals it."""
    program = job.program
    ranks = build_ranks([job._replace(rounds=1, background=False, node_of=0 * job.node_of)], [1] * servers, 1 << 62)
    fabric = build_fabric(NetworkSettings(topology="mesh:k=2,n=1"), 0)
    while advance(fabric, ranks, WORK):
        pass

    def reason(rank: int) -> str:
        message = ranks.blocked_on[rank]
        tag = program.tag[message]
        what = " in a collective" if tag <= FIRST_COLLECTIVE else f" with tag {tag}" if tag > 0 else ""
        return f"rank {rank} waits for rank {program.source[message]}{what}"

    if stuck := np.flatnonzero(ranks.blocked_on != NONE).tolist():
        raise deadlock(map(reason, stuck), len(stuck), stuck)


def _expanded(mix: Mix, name: str, entry: ResolvedJob, seed: int) -> Prepared:
    """Expand a job's skeleton into operations. Until the job is placed, its nodes count from 0."""
    job, skeleton, arguments, ranks, _ = entry
    rounds, scale = job.rounds or skeleton.rounds, job.scale or mix.scale or skeleton.scale
    if "rounds" in skeleton.parameters:
        arguments, rounds = arguments | {"rounds": rounds}, 1
    names = {skeleton.parameters[key].name: value for key, value in arguments.items()}
    per_group = group_size(mix.shape) * job.ranks_per_node
    world = World(ranks, per_group, len(mix.servers), scale, mix.cycle_ns, stream(seed, f"job {name}"))
    program = expand(functools.partial(skeleton.function, **names), skeleton.file, world)
    start, computes = job.start * 1e9 / mix.cycle_ns, program.operations & 3 == COMPUTE
    longest = np.add.reduceat((program.operations >> 2) * computes, program.starts[:-1], dtype=float).max()
    if start + rounds * longest > MAX_CYCLES:
        raise InputError(f"it would run for more than {MAX_CYCLES:,} cycles. Times are seconds.")
    placement = "listed" if job.nodes else job.placement or mix.placement
    node_of = np.arange(ranks) // job.ranks_per_node
    return Prepared(name, program, rounds, scale, round(start), job.background, placement, node_of)


def prepare(mix: Mix, seed: int) -> list[Prepared]:
    """Expand and place the jobs. See `MixJob.heavy` for which of them the placement `hybrid` scatters."""
    jobs = []
    for name, entry in resolve_jobs(mix).items():
        with in_job(name):
            jobs.append(_expanded(mix, name, entry, seed))
            _check_for_deadlock(jobs[-1], len(mix.servers))
    flits = sum(job.rounds * np.maximum(1, np.ceil(job.program.size / mix.flit_bytes)).sum() for job in jobs)
    if flits > mix.max_flits:
        problem = f"they send {flits:.3g} flits, and max_flits is {mix.max_flits:.3g}."
        raise BadKeyError(("jobs",), f"{problem} Lower scale or rounds, or raise flit_bytes or max_flits.")
    sizes = {job.name: int(job.node_of[-1]) + 1 for job in jobs}
    sent = {job.name: job.rounds * job.program.size.sum(dtype=float) / sizes[job.name] for job in jobs}
    nodes = {name: np.array(job.nodes) for name, job in mix.jobs.items() if job.nodes}
    rest, heavy = [job for job in jobs if job.name not in nodes], []
    for job in rest:
        stated = mix.jobs[job.name].heavy
        is_above_mean = len(sent) * sent[job.name] >= math.fsum(sent.values())
        heavy.append((job.background or is_above_mean) if stated is None else stated)
    taken = [*mix.servers, *(node for some in nodes.values() for node in some)]
    with at_key("jobs"):
        wanted, placements = [sizes[job.name] for job in rest], [job.placement for job in rest]
        placed = place_jobs(build_topology(mix.topology), wanted, placements, seed, heavy, taken)
    nodes |= {job.name: some for job, some in zip(rest, placed, strict=True)}
    return [job._replace(node_of=nodes[job.name][job.node_of]) for job in jobs]
