"""One file per format of log: how to know it, read it and, for some, write it."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.workloads.columns import ALWAYS
from sim_engine.workloads.workload import Workload


def codes(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Numbers from 1 by first appearance, and -1 for an empty text or a negative number."""
    known = pc.not_equal(column, "") if pa.types.is_string(column.type) else pc.greater_equal(column, 0)
    places = pc.index_in(column, column.filter(known).unique()).fill_null(-2)
    return places.to_numpy().astype(np.int64) + 1


def left_out(workload: Workload, format: str, held: Collection[str]) -> list[str]:
    """A note on what the format loses, if anything. `held` names the optional columns that it keeps."""
    lost = [name for name in workload.jobs.column_names if name not in (*ALWAYS, *held)]
    if workload.set_aside:
        lost.append("the count of rows set aside")
    if workload.warmup_jobs or workload.cooldown_jobs:
        lost.append("which jobs only warm up or cool down")
    return [f"{format} cannot hold {', '.join(lost)}; Parquet can"] if lost else []
