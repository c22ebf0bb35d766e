"""What runs tasks, and the simplest thing that does."""

import faulthandler
import signal
import threading
from collections import deque
from typing import Any, NoReturn, Protocol

from orchestrator.interrupts import TaskAbandoned
from sweeps.evaluation.tasks import Evaluator, Outcome, Task
from sweeps.study.plan import Plan

_GRACE = 5.0  # seconds between a timeout and the end of a process that does not heed it


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many can take tasks now."""

    @property
    def busy(self) -> bool:
        """Whether some task that it took has no outcome yet."""

    def exchange(self, ready: deque[Task], wait: float) -> list[Outcome]:
        """Take the tasks that there is room for, and return new outcomes, waiting up to `wait` seconds for one."""


class _TimeIsUp(BaseException):
    """Not an Exception, so that a policy's own handlers let it pass."""


def _time_is_up(*_: Any) -> NoReturn:
    raise _TimeIsUp


def timeout_message(seconds: float) -> str:
    return f"it did not finish within {seconds:g} s (limits.timeout)."


def run_in_time(evaluator: Evaluator, task: Task, timeout: float, or_exit: bool) -> Outcome:
    """Run a task, failing it after `timeout` seconds.

    A compiled endless loop never returns to Python to see the alarm. With `or_exit`, it ends the process instead.
    """
    if threading.current_thread() is not threading.main_thread():
        return evaluator.run(task)
    previous = signal.signal(signal.SIGALRM, _time_is_up)
    if or_exit:
        faulthandler.dump_traceback_later(timeout + _GRACE, exit=True, file=2)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, timeout)
            return evaluator.run(task)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _TimeIsUp:
        return Outcome(task.id, None, timeout_message(timeout))
    finally:
        signal.signal(signal.SIGALRM, previous)
        if or_exit:
            faulthandler.cancel_dump_traceback_later()


class InProcess:
    """Runs each task at once in this process, where breakpoints and profilers work."""

    workers = 1
    busy = False

    def __init__(self, plan: Plan) -> None:
        self._evaluator = Evaluator(plan)
        self._evaluator.warm_up()
        self._timeout = plan.study.limits.timeout

    def exchange(self, ready: deque[Task], wait: float) -> list[Outcome]:
        try:
            return [run_in_time(self._evaluator, ready.popleft(), self._timeout, or_exit=False)] if ready else []
        except TaskAbandoned:
            return []
