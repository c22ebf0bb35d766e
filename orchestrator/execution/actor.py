"""What runs inside a Ray actor."""

import fcntl
import os
import resource
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from orchestrator.execution.executor import run_in_time
from orchestrator.provenance import code_digest
from sim_engine import InputError
from sim_engine.folders import cache_folder
from sweeps.study.plan import Plan, digest_of
from sweeps.tasks import Evaluator, Outcome, Task


class SimulationActor:
    def __init__(self, plan: Plan, drivers_code: str) -> None:
        self._plan, self._drivers_code = plan, drivers_code
        self._evaluator: Evaluator | None = None

    def run(self, tasks: Sequence[Task]) -> tuple[list[Outcome], float]:
        # Prepared here, since an exception in a constructor reaches the driver only as a dead actor.
        self._evaluator = evaluator = self._evaluator or self._prepare()
        began, timeout = time.perf_counter(), self._plan.study.limits.timeout
        return [run_in_time(evaluator, task, timeout, or_exit=True) for task in tasks], time.perf_counter() - began

    def _prepare(self) -> Evaluator:
        if code_digest() != self._drivers_code:
            raise InputError(
                f"{os.uname().nodename} has other schedlab code than the driver. Install the same on both."
            )
        evaluator = Evaluator(self._plan)
        _warm_up_once_per_node(evaluator, digest_of([self._drivers_code, self._plan.fingerprint, str(cache_folder())]))
        if self._plan.study.limits.memory:
            _limit_memory(self._plan.study.limits.memory)
        return evaluator


def _warm_up_once_per_node(evaluator: Evaluator, key: str) -> None:
    """The first actor on a node fills the disk cache while the others wait; then they all load it at once."""
    path = Path(os.environ.get("SCHEDLAB_NODE_FOLDER") or tempfile.gettempdir(), f"schedlab-{os.getuid()}.warm")
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if marker.read(len(key)) != key:
            evaluator.warm_up()
            marker.seek(0)
            marker.write(key)
    evaluator.warm_up()


def _limit_memory(more: int) -> None:
    """Let the process allocate `more` bytes beyond what it holds now; past that, Python raises MemoryError."""
    status = Path("/proc/self/status")
    if status.exists():
        held = int(status.read_text().partition("VmData:")[2].split()[0]) << 10
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (held + more if hard < 0 else min(held + more, hard), hard))
