"""Workloads with the columns that only some logs have."""

import pyarrow as pa

from sim_engine.workloads.arrays import with_column


def having(workload, **columns):
    for name, values in columns.items():
        workload = with_column(workload, name, pa.array(values))
    return workload
