"""Slowdowns that have been seen: a table per mix, with a row per job."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from sim_engine.native import Ints


class Observed(NamedTuple):
    mix: str
    job: str
    nodes: Ints  # of each rank
    pattern: str
    flits: float  # that a rank sends in a round
    fraction: float  # of its time alone that it communicates for
    slowdown: float  # against alone on the same nodes; NaN for a job that was not timed
    taper: float = 1.0  # see `Calibration.network`
    round_alone: float = math.nan  # cycles of communication


_SCHEMA = pa.schema(
    dict.fromkeys(Observed._fields, pa.float64())
    | dict.fromkeys(("mix", "job", "pattern"), pa.string())
    | {"nodes": pa.list_(pa.int64())}
)


def table_of(jobs: Sequence[Observed]) -> pa.Table:
    return pa.Table.from_pylist([job._asdict() for job in jobs], _SCHEMA)
