"""Child processes that do not outlive their use. Only processes that were started here are ever signalled."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

_PR_SET_PDEATHSIG = 1


@contextmanager
def child_process(
    command: Sequence[str], environment: Mapping[str, str], grace: float = 10.0, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command in a process group of its own, and end the whole group on leaving.

    On Linux the child also gets SIGTERM if this process is killed outright.
    """
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    child = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        process_group=0,
        preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))) if prctl else None,
        **options,
    )
    try:
        yield child
    finally:
        deadline = time.monotonic() + grace
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
        while child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Turn the first signal that asks for an end into SystemExit, so that clean-up runs, undisturbed by others."""
    numbers = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)

    def leave(number: int, frame: Any) -> NoReturn:
        for other in numbers:
            signal.signal(other, lambda *_: None)
        sys.exit(0 if number == signal.SIGINT else 128 + number)

    previous = {number: signal.signal(number, leave) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
