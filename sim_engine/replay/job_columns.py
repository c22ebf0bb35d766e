"""The columns that a result's tables of jobs take from the log and the machine."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine.core.state import State
from sim_engine.native import Ints
from sim_engine.workloads.columns import HELD, KNOWN, LOG_ROW, set_columns
from sim_engine.workloads.workload import Workload


class Partitions(NamedTuple):
    """Where the jobs of a finished run ran, background jobs included."""

    workload: Workload  # as it was when the run began
    route: Ints | None  # per job, if some list several partitions

    @classmethod
    def of(cls, workload: Workload, state: State) -> "Partitions | None":
        """None unless the machine describes its partitions."""
        if not (workload.machine and workload.machine.partitions):
            return None
        ledger: Any = state.ledger
        workload = ledger._workload if state.has_ledger else workload
        return cls(workload, ledger.routes.in_row[: len(workload)] if workload.requests.routes else None)

    def names(self, rows: Any) -> pa.Array:
        requests = self.workload.requests
        places = requests.partition
        if requests.routes and self.route is not None:
            places = requests.routes.requests.partition[requests.routes.row[self.route]]
        names = [*requests.machine.partitions, ""]
        return pa.array(names, pa.string()).take(places[rows] % len(names))


def request_columns(workload: Workload, partitions: pa.Array | None) -> dict[str, Any]:
    """Partition, account, QOS and GPUs, as far as the log or the machine has them."""
    machine, log = workload.machine, workload.jobs
    columns = {} if partitions is None else {"partition": partitions}
    for name in ("partition", "account", "qos", "gpus"):
        if name in workload.column_names:
            columns.setdefault(name, log[name])
    if machine and ("gpus" in machine.pools or any(kind.gpus for kind in machine.nodes.values())):
        columns.setdefault("gpus", np.zeros(len(log)))
    return columns


def with_logged_columns(jobs: pa.Table, log: pa.Table) -> pa.Table:
    """Add the log's other columns. One of the user's own that has a name of the schedule's becomes `logged_NAME`."""
    taken, columns = set(jobs.column_names), {}
    for name in log.column_names:
        if name not in (HELD, LOG_ROW) and not (name in taken and name in KNOWN):
            columns[f"logged_{name}" if name in taken else name] = log[name].combine_chunks()
    return set_columns(jobs, columns)
