"""The distinct requests of a log, without its names and its one-off amounts."""

import numpy as np
import pyarrow as pa

from sim_engine.machine.resources import IN_BYTES, LICENSE
from sim_engine.native import Floats, Ints
from sim_engine.synthetic.fitting.histograms import COMMON
from sim_engine.workloads.arrays import demand_names, groups, numbers, requested_limit
from sim_engine.workloads.classes import CLASSES
from sim_engine.workloads.job_table import ON_DEMAND
from sim_engine.workloads.workload import Workload

_STEPS_PER_OCTAVE = 8
_OUR_NAMES = ("", ON_DEMAND, *CLASSES)


def distinct_requests(workload: Workload) -> tuple[pa.Table, Ints]:
    """A table of the requests, in which a limit of 0 is none, and each job's row in it."""
    present = workload.jobs.column_names
    users = workload.user_number if workload.has_users else np.full(len(workload), -1)
    columns = {
        "size": workload.size,
        "limit": _coarse(requested_limit(workload)),
        "user": np.where(users < 0, -1, users + 1),
    }
    columns |= {name: numbers(workload, name).astype(np.int64) for name in ("nodes", "queue") if name in present}
    for name in demand_names(workload):
        amounts = workload.amounts(name)
        columns[name] = _coarse(amounts) if name in (*IN_BYTES, "power") else amounts
    texts = {name: workload.texts(name) for name in ("account", "partition", "qos", "job_class") if name in present}

    request = groups(*columns.values(), *(index for _, index in texts.values()))
    _, example = np.unique(request, return_index=True)
    licenses = [name for name in columns if name.startswith(LICENSE)]
    renamed = {name: f"{LICENSE}{number}" for number, name in enumerate(licenses, 1)}
    table = {renamed.get(name, name): values[example] for name, values in columns.items()}
    for column, (names, index) in texts.items():
        kept = _OUR_NAMES if column == "job_class" else ("",)
        new = [name if name in kept else f"{column}-{number}" for number, name in enumerate(names, 1)]
        table[column] = pa.array(new, pa.string()).take(index[example])
    return pa.table(table), request


def _coarse(amounts: Floats) -> Floats:
    """Amounts that few jobs share, rounded to a grid within the range of the log."""
    values, index, counts = np.unique(amounts, return_inverse=True, return_counts=True)
    rare = (counts < COMMON) & (values > 0)
    grid = np.exp2(np.rint(_STEPS_PER_OCTAVE * np.log2(values[rare])) / _STEPS_PER_OCTAVE)
    values[rare] = np.minimum(grid if (values % 1).any() else np.rint(grid), values[-1])
    return values[index]
