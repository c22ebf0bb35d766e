"""Which stored failures are worth another try."""

import re

from orchestrator.execution.pool import KILLED
from sweeps.evaluation.tasks import memory_message
from sweeps.study.schema.study import TaskLimits

_TIMED_OUT = re.compile(r"it did not finish within (\S+) s \(limits\.timeout\)\.")
_OUT_OF_MEMORY = re.compile(r"it ran out of memory \(limits\.memory is ([\d,]+) bytes\)\.")


def met_a_smaller_limit(error: str | None, limits: TaskLimits) -> bool:
    if found := _TIMED_OUT.fullmatch(error or ""):
        return float(found[1]) < float(f"{limits.timeout:g}")
    found = _OUT_OF_MEMORY.fullmatch(error or "")
    return bool(found and (limits.memory is None or int(found[1].replace(",", "")) < limits.memory))


def may_be_a_system_fault(error: str | None) -> bool:
    """A worker may have been killed from outside, or another process may have used up the memory."""
    return error in (KILLED, memory_message(None))
