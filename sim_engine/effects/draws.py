"""Synthetic properties of jobs. They follow from a job's id, so it keeps them in every segment and at every load."""

import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sim_engine.native import Floats, Ints
from sim_engine.streams import stream
from sim_engine.workloads.workload import Workload


def draws_for(numbers: Ints, seed: int, name: str) -> Floats:
    """As `streams.uniform`, for many indices of a named stream."""
    bits = np.uint64(stream(seed, name)) + (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def hashed(names: Sequence[str]) -> Ints:
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.int64)


def numbers_of(workload: Workload, column: str = "job_id") -> Ints:
    """A number for each job's value in a column, which no other row affects."""
    if pa.types.is_integer((values := workload.jobs[column]).type):
        return (values.fill_null(-1) if values.null_count else values).to_numpy().astype(np.int64)
    names, codes = workload.texts(column)
    return hashed(names)[codes]


def job_draws(workload: Workload, seed: int, name: str) -> Floats:
    """Per job, a uniform draw from [0, 1)."""
    return draws_for(numbers_of(workload), seed, name)


def job_normals(workload: Workload, seed: int, prefix: str) -> Floats:
    """Per job, a standard normal draw from two streams whose names begin with `prefix`."""
    radius, angle = (job_draws(workload, seed, prefix + part) for part in ("radius", "angle"))
    return np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
