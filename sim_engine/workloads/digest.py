"""A hash of all that a replay reads of a workload."""

import hashlib

import numpy as np

from sim_engine.workloads.columns import HELD, LOG_ROW, SHARE, STEP
from sim_engine.workloads.job_table import JobTable

_READ_BY_POLICIES = (
    "job_class",
    "account",
    "nice",
    "runtime_law",
    "array",
    "reference_wait",
    "node_share",
    HELD,
    LOG_ROW,
)
_READ_BY_MACHINES = (
    "nodes",
    "memory",
    "gpus",
    "ssd",
    "partition",
    "qos",
    "reservation",
    "user_name",
    "user",
    "gpu_type",
    "partitions",
)
_READ_FOR_DEPENDENCIES = ("job_id", "depends_on", "think_time")
_READ_FOR_WORKFLOWS = ("workflow", "expected_rank", "failures", "serial", "communication", "parallelism")


def workload_digest(workload: JobTable) -> str:
    digest = hashlib.sha256(repr((int(workload.machine_size), workload.warmup_jobs, workload.cooldown_jobs)).encode())
    for column in (workload.submit, workload.runtime, workload.limit, workload.size, workload.user_number):
        digest.update(np.ascontiguousarray(column).data)
    if (uncut := workload.flags("limit_unknown") & (workload.runtime > workload.limit)).any():
        digest.update(uncut.tobytes())
    for column in workload.refused.columns if workload.refused else ():
        digest.update(column.to_numpy().tobytes())
    columns = list(_READ_BY_POLICIES)
    if workload.machine:
        digest.update(workload.machine.canonical().encode())
        columns += [*_READ_BY_MACHINES, *workload.machine.pools, *workload.machine.limited_resources]
        if workload.machine.dependencies:
            columns += _READ_FOR_DEPENDENCIES
        columns += [prefix + name for name in workload.machine.pools for prefix in (SHARE, STEP)]
    if workload.has_workflows:
        columns += _READ_FOR_WORKFLOWS
    for name in columns:
        if name in workload.jobs.column_names:
            digest.update(name.encode())
            for piece in range(0, len(workload), 1 << 16):
                digest.update(repr(workload.jobs[name].slice(piece, 1 << 16).to_pylist()).encode())
    return digest.hexdigest()
