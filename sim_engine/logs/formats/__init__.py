"""One file per format of log: how to know it, read it and, for some, write it."""

from collections.abc import Collection

from sim_engine.workloads.columns import ALWAYS
from sim_engine.workloads.workload import Workload


def left_out(workload: Workload, format: str, held: Collection[str]) -> list[str]:
    """A note on what the format loses, if anything. `held` names the optional columns that it keeps."""
    lost = [name for name in workload.jobs.column_names if name not in (*ALWAYS, *held)]
    if workload.set_aside:
        lost.append("the count of rows set aside")
    if workload.warmup_jobs or workload.cooldown_jobs:
        lost.append("which jobs only warm up or cool down")
    return [f"{format} cannot hold {', '.join(lost)}; Parquet can"] if lost else []
