"""Jobs that run as chains of pieces, each of which waits for the one before it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine import InputError, Machine, Workload
from sim_engine.base.units import format_duration
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import LOG_ROW, set_columns
from sweeps.scenarios.waits import PIECE, SOURCE

MOST_PIECES = 5_000_000  # that a scenario may add


class Chains(NamedTuple):
    """An entry for each job. All pieces of a job but the last have `longest` as their run time and their limit."""

    pieces: Ints
    longest: Floats
    last_runtime: Floats
    last_limit: Floats


def chains_of(runtime: Floats, allowed: Floats, limit: Floats, longest: Floats, restart: float) -> Chains:
    """Cut the jobs so that no piece asks for more than `longest`.

    Args:
        runtime: How long each job runs.
        allowed: How much of that the pieces must have room for. The last piece overruns its limit by the rest.
        limit: The time that each job asks for in all.
        longest: The longest limit that is accepted.
        restart: The run time that each piece after the first needs besides.

    Example:
        >>> chains = chains_of(*np.array([[150.0], [150], [240], [60]]), restart=0)
        >>> chains.pieces.tolist(), chains.last_runtime.tolist(), chains.last_limit.tolist()
        ([3], [30.0], [60.0])
    """
    is_split = allowed > longest * (1 + 1e-9)
    if is_split.any() and (least := longest[is_split].min()) <= restart:
        problem = (
            f"some pieces may run for only {format_duration(least)}, and a restart takes {format_duration(restart)}"
        )
        raise InputError(f"{problem}. Shorten refused.restart, or loosen the limit.")
    step = np.where(is_split, longest - restart, 1)
    more = np.where(is_split, np.ceil((allowed - np.minimum(longest, allowed)) / step - 1e-9).clip(1), 0)
    if more.sum() > MOST_PIECES:
        raise InputError(
            f"the jobs would be split into over {MOST_PIECES:,} pieces, some of only "
            f"{format_duration(longest[is_split].min())}. Check the limit and its unit, or set 'refused: reject'."
        )
    last_limit, last_runtime = np.minimum(limit - more * step, longest), runtime - more * step
    last_runtime = np.where(runtime <= allowed, np.minimum(last_runtime, last_limit), last_runtime)
    return Chains(1 + more.astype(np.int64), longest, last_runtime, last_limit)


def in_pieces(log: Workload, chains: Chains) -> Workload:
    """The pieces of a job follow each other in the table, with its id and its submit time.

    A dependency means the latest earlier row with an id. So each piece names its own id to wait for the piece before
    it, and the job's successors wait for its last piece.
    """
    job = np.repeat(np.arange(len(log)), chains.pieces)
    ends = np.concatenate([[0], chains.pieces.cumsum()])
    piece = np.arange(len(job)) - ends[job]
    is_last, is_later = piece == chains.pieces[job] - 1, piece > 0
    table = log.jobs.take(job) if is_later.any() else log.jobs
    columns = {
        "runtime": np.where(is_last, chains.last_runtime[job], chains.longest[job]),
        "limit": np.where(is_last, chains.last_limit[job], chains.longest[job]),
        PIECE: piece,
    }
    if not is_later.any():
        return replace(log, jobs=set_columns(table, columns))
    machine = log.machine or Machine()
    ids = table["job_id"].cast(pa.string()).fill_null("").combine_chunks()
    if pc.any(is_odd := pc.match_substring_regex(ids, r"^$|[\s\pZ\pC]")).as_py():  # no dependency can name these
        numbered = pc.binary_join_element_wise(ids, table[SOURCE].combine_chunks().cast(pa.string()), "#")
        ids = columns["job_id"] = pc.if_else(is_odd, pc.replace_substring_regex(numbered, r"[\s\pZ\pC]", "_"), ids)
    is_obeyed = machine.dependencies and "depends_on" in log.column_names
    stated = table["depends_on"].cast(pa.string()).fill_null("").combine_chunks() if is_obeyed else ""
    columns["depends_on"] = pc.if_else(is_later, ids, stated)
    if "think_time" in log.column_names:
        columns["think_time"] = np.where(is_later, 0.0, log.amounts("think_time")[job])
    if LOG_ROW in log.column_names:
        columns[LOG_ROW] = np.argsort(np.argsort(numbers(log, LOG_ROW)[job], kind="stable"))
    return replace(
        log,
        jobs=set_columns(table, columns),
        machine=machine.model_copy(update={"dependencies": True}),
        warmup_jobs=int(ends[log.measured.start]),
        cooldown_jobs=int(len(job) - ends[log.measured.stop]),
    )
