"""The columns of a log that a stage may read, and their values.

A stage sees what a job states when it is submitted. It sees what came of the job only once the job has ended, and never
what describes the logged schedule. A column of schedlab's own is hidden unless it is listed here.
"""

from enum import IntEnum
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from policies.stages.outcomes import copied_outcome, is_named_like_outcome
from sim_engine.base.errors import InputError, suggest
from sim_engine.machine.resources import GRES, LICENSE
from sim_engine.native import Ints
from sim_engine.native.objects.texts import text_word
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import HELD, INHERITED, KNOWN, LOG_ROW, blank
from sim_engine.workloads.workload import Workload


class Knowledge(IntEnum):
    """How much of a job some code may know."""

    REQUEST = 0
    OUTCOME = 1  # also what came of it
    LOG = 2  # every column


# A job that says nothing of these asks for none, so they can be read on any log.
OPTIONAL: dict[str, type] = {
    **dict.fromkeys(("gpus", "ssd", "burst_buffer", "pooled_memory"), float),
    **dict.fromkeys(("gpu_type", "constraint", "reservation", "partitions", "depends_on", "workflow"), str),
    "restartable": str,
    **dict.fromkeys(("nice", "array", "array_throttle", "task_cores"), int),
    **dict.fromkeys(("exclusive", "any_nodes", "limit_unknown"), bool),
}
STATED: dict[str, type] = {
    **OPTIONAL,
    **dict.fromkeys(("job_id", "user_name", "account", "partition", "qos", "job_class", "cluster"), str),
    **dict.fromkeys(("comm_pattern", "comm_class"), str),
    **dict.fromkeys(("memory", "comm_fraction", "think_time"), float),
    **dict.fromkeys(("nodes", "group", "executable", "queue"), int),
}
OUTCOMES: dict[str, type] = {"runtime": float, "state": str, "energy": float, "power": float}
_BOOKKEEPING = (HELD, LOG_ROW, INHERITED, "reference_wait", "checked_row", "runtime_law", "failures")

_ORACLE = 'To use it all the same, give the stage a name="oracle-...", which marks its results.'
_LATER = "A class sees it in its method on_end."


class HiddenError(InputError, AttributeError):
    """Some code has asked for an attribute that it cannot have."""


class Column(NamedTuple):
    values: NDArray[Any]
    words: Ints  # for compiled code
    secret: str  # what makes it an outcome; empty if it is none


_columns: WeakKeyDictionary[Workload, dict[Any, Any]] = WeakKeyDictionary()


def known_kind(name: str, knowledge: Knowledge) -> type | None:
    """The type of a column that schedlab knows, or None for one of the user's own. It refuses a hidden one."""
    if name in STATED or name.startswith((LICENSE, GRES)):
        return STATED.get(name, float)
    if name == "end" or (name in OUTCOMES and name != "power" and knowledge < Knowledge.OUTCOME):
        instead = "Use job.estimate or job.limit. " if name in ("runtime", "end") else ""
        oracle = "" if name == "end" else f" {_ORACLE}"
        raise HiddenError(
            f"job.{name} is hidden, since no scheduler knows it before the job ends. {instead}{_LATER}{oracle}"
        )
    if name not in OUTCOMES and name in (*KNOWN, *_BOOKKEEPING) and knowledge < Knowledge.LOG:
        raise HiddenError(f"job.{name} is hidden, since it tells what became of the job in the log. {_ORACLE}")
    return OUTCOMES.get(name)


def kind_in(workload: Workload, name: str) -> type:
    """The type of a column that is not among those that `known_kind` knows."""
    kind = workload.jobs[name].type if name in workload.column_names else pa.float64()
    return float if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind) else str


def column(workload: Workload, name: str, knowledge: Knowledge) -> Column:
    """A column for some code that reads it. A HiddenError says why it cannot."""
    kind, known = known_kind(name, knowledge), _columns.setdefault(workload, {})
    if name not in known:
        known[name] = _new_column(workload, name, kind or kind_in(workload, name))
    found: Column = known[name]
    if found.secret and knowledge < Knowledge.OUTCOME:
        raise HiddenError(f"job.{name} is hidden until the job ends, since {found.secret}. {_LATER} {_ORACLE}")
    return found


def cells(workload: Workload, names: tuple[str, ...]) -> Ints:
    """The words of these columns, one after another."""
    known = _columns.setdefault(workload, {})
    if names not in known:
        known[names] = np.concatenate([column(workload, name, Knowledge.LOG).words for name in names])
        known[names].flags.writeable = False  # so that copies of a replay share it
    words: Ints = known[names]
    return words


def is_optional(name: str) -> bool:
    return name in OPTIONAL or name.startswith((LICENSE, GRES))


def _new_column(workload: Workload, name: str, kind: type) -> Column:
    machine = workload.machine
    is_resource = bool(machine and (name in machine.pools or name in workload.requests.resources))
    is_given = is_resource or name == "nodes" or (name == "partition" and machine and machine.partitions)
    if not (name in workload.column_names or is_optional(name) or is_given):
        raise HiddenError(_lacks(workload, name))
    if kind is str:
        names, codes = _texts(workload, name)
        values, words = np.array(names, object)[codes], np.array(list(map(text_word, names)))[codes]
    else:
        values = _numbers(workload, name).astype(kind)
        words = values.view(np.int64) if kind is float else values.astype(np.int64)
    is_stated = is_resource or name in STATED or is_optional(name)
    return Column(values, words, "" if is_stated else _secret(workload, name, values))


def _texts(workload: Workload, name: str) -> tuple[list[str], Ints]:
    if name == "partition" and workload.machine and workload.machine.partitions:
        return [*workload.machine.partitions, ""], workload.requests.partition
    try:
        return workload.texts(name)
    except pa.ArrowException:
        raise HiddenError(f"the column '{name}' of {workload.name} holds neither numbers nor texts.") from None


def _numbers(workload: Workload, name: str) -> NDArray[Any]:
    if name == "runtime":
        return workload.replayed_runtime
    if name == "nodes" and workload.machine and workload.machine.nodes:
        return workload.requests.shapes.nodes
    values = numbers(workload, name, blank(name))
    values = np.where(np.isnan(values), blank(name), values)
    return np.where(values > 0, values, workload.size) if name == "nodes" else values


def _secret(workload: Workload, name: str, values: NDArray[Any]) -> str:
    if name == "power":
        return "it is measured while the job runs, and the machine has no pool of power that jobs ask for"
    if name in OUTCOMES or is_named_like_outcome(name):
        return "its name says that it is an outcome; if it is known on submission, map it to another name"
    copied = values.dtype != object and copied_outcome(workload, values)
    return f"in {workload.name} it gives away the {copied}" if copied else ""


def _lacks(workload: Workload, name: str) -> str:
    lack = f"job.{name} needs the column '{name}', which {workload.name} lacks."
    if name in STATED or name in OUTCOMES:
        return f"{lack} Use a log that has it, or name its heading with --map {name}=HEADING."
    own = [other for other in workload.jobs.column_names if other not in (*KNOWN, *_BOOKKEEPING)]
    usual = ("number", "submit", "size", "limit", "estimate", "user", "random", "machine_size", "wait", "now")
    hint = suggest(name, [*usual, *own, *STATED])
    return f"{lack} {hint} A log's own column is read with --map {name}=HEADING."
