"""The one way in for logs."""

import os
from dataclasses import replace

from sim_engine.workloads.catalogue import CATALOGUE, locate
from sim_engine.workloads.rows import to_workload
from sim_engine.workloads.swf import read_swf
from sim_engine.workloads.workload import Workload, check_machine_size


def read_workload(log: str | os.PathLike[str], machine_size: int | None = None) -> Workload:
    """Read a log, given by path or catalogue name. `machine_size` overrides the size that the log states."""
    if machine_size is not None:
        check_machine_size(machine_size)
    path = locate(log)
    workload = to_workload(read_swf(path), os.path.basename(log), machine_size)
    synthetic = any(entry.synthetic and entry.file == path.name for entry in CATALOGUE.values())
    return replace(workload, synthetic=True) if synthetic else workload
