"""The columns that a workload may have, whatever its log's format."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from sim_engine.machine.resources import IN_BYTES

ALWAYS = ("job_id", "submit", "runtime", "size", "limit", "user")
TYPES = dict.fromkeys(("submit", "runtime", "limit"), pa.float64()) | dict.fromkeys(("size", "user"), pa.int64())
TEXTS = (
    "user_name",
    "account",
    "partition",
    "qos",
    "state",
    "reservation",
    "job_class",
    "restartable",  # yes or no: whether it may be stopped and started again
    "depends_on",
    "comm_pattern",
    "comm_class",
    "gpu_type",
    "partitions",
    "cluster",
    "constraint",  # the features that its nodes must have, in Slurm's syntax
    "background",  # why the job takes part in a replay but not in its results; empty for an ordinary job
    "recorded_hosts",  # the nodes on which it really ran
    "recorded_reason",
    "other_options",  # the names of the scheduling options that it used and that no replay models, with commas
)
SHARE, STEP = "speedup_share_", "speedup_step_"  # prefixes of the name of a pool in which tasks are moldable
HELD, LOG_ROW = "held_for", "log_row"  # of a released log: the seconds that a job was held, and its row before
PIECE_OF = "piece_of"  # a number that the pieces of a split job share
NEVER_STARTED = "never_started"  # as a `background`
INHERITED = "limit_inherited"  # whether a job's limit is that of its partition or QOS
COMM_PATTERNS = ("uniform", "many-to-many", "stencil", "ring", "bisection")  # the values of `comm_pattern`
COMM_CLASSES = ("light", "heavy")  # the values of `comm_class`
SWF_CODES = ("group", "executable", "queue")
WHOLES = ("size", "user", "nodes", "nice", "array", "array_throttle", "task_cores", *SWF_CODES)
FLAGS = ("any_nodes", "exclusive", "runtime_guessed")  # they hold truth values
KNOWN = (
    *ALWAYS,
    "recorded_wait",
    "eligible",
    "limit_unknown",
    *TEXTS,
    "think_time",
    "nodes",
    "gpus",
    *IN_BYTES,
    "power",
    "energy",
    "nice",
    "comm_fraction",
    "array",
    "array_throttle",  # the most tasks of its array that may run at once
    "task_cores",  # if not 0, its nodes may get unequal numbers of cores, in multiples of this
    "any_nodes",  # whether it accepts another number of nodes than `nodes`
    "exclusive",  # whether it shares no node
    "cancelled_after",  # the seconds from its submit until it was cancelled in the queue
    "runtime_guessed",  # whether the log does not show how long it would have run
    "recorded_priority",
    "started_at",  # when a job of a recorded state had started
    "resumed_at",  # the time of that state
    "recorded_lost",  # the seconds that it really ran before its last preemption
    *SWF_CODES,
)

_MINUS_ONE = (
    *TYPES,
    "recorded_wait",
    "recorded_priority",
    "eligible",
    "cancelled_after",
    "started_at",
    "resumed_at",
    "nodes",
    "comm_fraction",
    "array",
    *SWF_CODES,
)


def blank(name: str) -> Any:
    """What stands for "unknown" or "none" in a column."""
    return "" if name in TEXTS else -1 if name in _MINUS_ONE else 0


def set_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The table with these columns, each in the place of the one of its name, or else at the end."""
    for name, values in columns.items():
        place = table.schema.get_field_index(name)
        table = table.set_column(place, name, [values]) if place >= 0 else table.append_column(name, [values])
    return table
