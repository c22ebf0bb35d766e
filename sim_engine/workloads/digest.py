"""A hash of all that a replay reads of a workload."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.machine.resources import GRES
from sim_engine.workloads.columns import HELD, LOG_ROW, SHARE, STEP
from sim_engine.workloads.job_table import QUEUE_COLUMNS, RESUMED_AT, STARTED_AT, JobTable

_READ_BY_POLICIES = (
    "job_class",
    "account",
    "nice",
    "runtime_law",
    "array",
    "reference_wait",
    "node_share",
    "restartable",
    HELD,
    LOG_ROW,
    "background",
    *QUEUE_COLUMNS,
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
    "constraint",
    "task_cores",
    "any_nodes",
    "exclusive",
)
_READ_FOR_RECORDED_STATE = (RESUMED_AT, STARTED_AT, "eligible", "recorded_hosts")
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
        digest.update((keys := workload.machine.canonical()).encode())
        columns += [*_READ_BY_MACHINES, *workload.machine.pools, *workload.machine.limited_resources]
        if workload.machine.dependencies:
            columns += _READ_FOR_DEPENDENCIES
        columns += [prefix + name for name in workload.machine.pools for prefix in (SHARE, STEP)]
        columns += sorted(name for name in workload.column_names if name.startswith(GRES))
        billed = {name for partition in workload.machine.partitions.values() for name in partition.billing}
        columns += sorted({*billed, *workload.machine.resource_priority})
        columns += ["limit_unknown"] if "max_run_minutes" in keys else []
    if RESUMED_AT in workload.column_names:
        columns += _READ_FOR_RECORDED_STATE
    if workload.has_workflows:
        columns += _READ_FOR_WORKFLOWS
    for name in columns:
        if name in workload.jobs.column_names:
            digest.update(name.encode())
            for piece in range(0, len(workload), 1 << 16):
                digest.update(_as_list(workload.jobs[name].slice(piece, 1 << 16)))
    return digest.hexdigest()


def _as_list(column: pa.ChunkedArray) -> bytes:
    """The bytes of `repr(column.to_pylist())`, with only the distinct values passing through Python."""
    kind = column.type
    if pa.types.is_integer(kind):
        texts = column.cast(pa.string()).fill_null("None").combine_chunks()
    elif kind in (pa.string(), pa.float64(), pa.bool_()) and not column.null_count:
        coded = column.combine_chunks().dictionary_encode()
        distinct = coded.dictionary.to_numpy(zero_copy_only=False).tolist()
        texts = pa.array(list(map(repr, distinct)), pa.string()).take(coded.indices)
    else:
        return repr(column.to_pylist()).encode()
    return b"[%b]" % pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ", ")[0].as_buffer()
