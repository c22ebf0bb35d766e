"""Running a study inside somebody else's program, which must find its process as it left it."""

import logging
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import StoppedError
from orchestrator.interrupts import STOP_SIGNALS
from orchestrator.offline import FOR_MLFLOW, OFFLINE, set_defaults
from orchestrator.processes import setting_variables
from policies.plugins import keeping_parts, with_own_places
from sim_engine import SchedlabError

_KEYWORDS = {"--out": "out=", "--trials": "trials=", "--trace": "trace=", "--agent": "agents=", "--address": "address="}
_KEYWORDS |= {"--workers ": "workers=", "--fail-fast": "fail_fast", "--set ": "the key ", "same command": "same call"}
_OPTION = re.compile("|".join(["`[^`]*`", *_KEYWORDS]))  # a quoted command stays as it is

_one_at_a_time = threading.RLock()  # the registries of parts, the environment and Ray belong to the whole process


@contextmanager
def as_guest() -> Iterator[None]:
    """Go offline inside the block. A signal that has stopped the study is passed on once the results are saved."""
    try:
        with _one_at_a_time, setting_variables(OFFLINE), _keeping_signals(), _keeping_messages(), keeping_parts():
            set_defaults(FOR_MLFLOW)
            yield
    except StoppedError as error:
        try:
            signal.raise_signal(error.number)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(str(error)) from None
        raise


@contextmanager
def in_pythons_words() -> Iterator[None]:
    """Let errors name keywords in place of the command's options, and the user's cells in place of their copy."""
    try:
        yield
    except SchedlabError as error:
        message = _OPTION.sub(lambda found: _KEYWORDS.get(found[0], found[0]), with_own_places(str(error)))
        error.args = (message,)
        raise


@contextmanager
def _keeping_signals() -> Iterator[None]:
    """Ray takes over SIGTERM and the hook for exceptions, and a simulation's timeout takes the alarm clock."""
    is_main = threading.current_thread() is threading.main_thread()  # no other thread can change a handler
    handlers, hook = {number: signal.getsignal(number) for number in STOP_SIGNALS if is_main}, sys.excepthook
    (left, interval), began = signal.getitimer(signal.ITIMER_REAL), time.monotonic()
    try:
        yield
    finally:
        sys.excepthook = hook
        for number, handler in handlers.items():
            if handler is not None:
                signal.signal(number, handler)
        if is_main and left and not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, max(left - (time.monotonic() - began), 1e-3), interval)


@contextmanager
def _keeping_messages() -> Iterator[None]:
    logger = logging.getLogger("optuna")
    level = logger.level if "optuna" in sys.modules else logging.INFO  # which Optuna sets when it is imported
    try:
        with warnings.catch_warnings():
            yield
    finally:
        logger.setLevel(level)
