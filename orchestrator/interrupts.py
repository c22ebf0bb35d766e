"""Ending a command on a signal while it is inside a simulation, even one that never returns.

Python runs signal handlers only between its own instructions, so they never run while compiled code loops. A policy can
also catch what a handler raises. So a watchdog thread also listens for signals. That thread can run because compiled
code releases the GIL.
"""

import os
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

from orchestrator.errors import FAILED

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)

_GRACE = 1.5  # seconds for which one call may ignore a signal
_TASK, _COMPILED = "Evaluator.run", "Kernel.__call__"  # by name, since importing them would slow every command
_SHOW_CURSOR = "\x1b[?25h\n"  # a progress bar hides it

_savers: list[Callable[[], None]] = []


class TaskAbandoned(BaseException):
    """This is not an Exception, so that a policy's `except Exception` does not catch it."""


def _outermost(frame: FrameType | None, *names: str) -> FrameType | None:
    stack = traceback.walk_stack(frame) if frame else ()
    return next(reversed([item for item, _ in stack if item.f_code.co_qualname in names]), None)


def abandon_task(frame: FrameType | None) -> None:
    """Leave the task that this process is running, if there is one. A signal handler calls this."""
    if _outermost(frame, _TASK):
        raise TaskAbandoned


@contextmanager
def saving_if_stuck(save: Callable[[], None]) -> Iterator[None]:
    """Have the watchdog call `save`, from its own thread, before it ends the process."""
    _savers.append(save)
    try:
        yield
    finally:
        _savers.remove(save)


@contextmanager
def watchdog() -> Iterator[None]:
    """End the process if a simulation goes on in spite of a signal to stop, or of its timeout."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    previous = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=(reader, threading.get_ident()), daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        os.close(writer)


def _watch(pipe: int, thread: int) -> None:
    """The watchdog's loop. The pipe receives the number of each signal, and is closed when the command ends."""

    def current_call() -> FrameType | None:
        return _outermost(sys._current_frames().get(thread), _TASK, _COMPILED)

    stop, timed_out, earlier_call = 0, False, None
    while True:
        if select.select([pipe], [], [], _GRACE if stop or timed_out else None)[0]:
            if not (numbers := os.read(pipe, 256)):
                break
            if stop and earlier_call and earlier_call is current_call() and signal.SIGINT in numbers:
                _end(stop)
            stop = stop or next((number for number in numbers if number in STOP_SIGNALS), 0)
            timed_out = signal.SIGALRM in numbers and signal.getitimer(signal.ITIMER_REAL)[0] == 0
        elif earlier_call and earlier_call is current_call():
            _end(stop)
        else:
            timed_out = False
        earlier_call = current_call()
    os.close(pipe)


def _end(number: int) -> NoReturn:
    """Save the results and exit. `number` is the signal's number, or 0 for a timeout."""
    message = (
        f"stopped by {signal.Signals(number).name} inside a simulation that did not return."
        if number
        else "a simulation ran past limits.timeout and cannot be stopped in this process. Fix the policy, or use "
        "--workers 1 or more, so that the simulation is recorded as failed and the study goes on."
    )
    with suppress(OSError):
        for save in _savers:
            save()
            message += " The results so far are saved, and the same command resumes the study."
    with suppress(OSError):
        os.write(2, f"{_SHOW_CURSOR if os.isatty(2) else ''}Error: {message}\n".encode())
    os._exit(128 + number if number else FAILED)
