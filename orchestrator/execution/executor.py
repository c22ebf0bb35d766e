"""The interface of what runs tasks, the loop that feeds it, and an executor that uses this process."""

import faulthandler
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol

from orchestrator.interrupts import TaskAbandoned
from sweeps.evaluation.tasks import AnyWork, Evaluator, Outcome, Work, WorkSource
from sweeps.study.plan import Plan

_GRACE = 5.0  # seconds between a timeout and the end of a process that does not heed it


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many workers can take tasks now."""

    @property
    def busy(self) -> bool:
        """Whether some task that it took has no outcome yet."""

    def exchange(self, ready: deque[AnyWork], wait: float) -> list[Outcome[Any]]:
        """Take the tasks that there is room for, and return new outcomes, waiting up to `wait` seconds for one."""


def drive(
    source: WorkSource[AnyWork], executor: Executor, must_stop: Callable[[], object], drain_seconds: float = 0.0
) -> Iterator[list[Outcome[Any]]]:
    """Run a source's tasks until it is done or `must_stop`, then wait up to `drain_seconds` for those under way.

    The outcomes of each exchange, possibly none, are yielded before the source records them, to be stored first.
    """

    def exchange(ready: deque[AnyWork], wait: float) -> Iterator[list[Outcome[Any]]]:
        yield (outcomes := executor.exchange(ready, wait))
        for outcome in outcomes:
            source.record(outcome)

    while not must_stop():
        more_is_due = source.advance(executor.workers)
        if source.done:
            return
        yield from exchange(source.ready, 0.0 if more_is_due else 0.1)
    deadline = time.monotonic() + drain_seconds
    while executor.busy and time.monotonic() < deadline:
        yield from exchange(deque(), 0.1)


class _TimeIsUp(BaseException):
    """Not an Exception, so that a policy's own handlers let it pass."""


def _time_is_up(*_: Any) -> NoReturn:
    raise _TimeIsUp


def timeout_message(seconds: float) -> str:
    return f"it did not finish within {seconds:g} s (limits.timeout)."


def run_in_time(evaluator: Evaluator, task: Work, timeout: float, or_exit: bool) -> Outcome[Any]:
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

    def exchange(self, ready: deque[AnyWork], wait: float) -> list[Outcome[Any]]:
        try:
            return [run_in_time(self._evaluator, ready.popleft(), self._timeout, or_exit=False)] if ready else []
        except TaskAbandoned:
            return []
