"""What the benchmarks share."""

import gc
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")

SCHEDLAB = [sys.executable, "-m", "orchestrator"]
CONF = Path(__file__).parents[1] / "conf"
QUICKSTART = CONF / "quickstart.yaml"
TIMED_SEARCH = Path(__file__).parent / "timed_search.yaml"

_GIGABYTES_PER_UNIT = (1 if sys.platform == "darwin" else 1024) / 1e9  # of ru_maxrss
_BETWEEN = """
import resource, subprocess, sys, time
answer, *command = sys.argv[1:]
began = time.perf_counter()
status = subprocess.call(command)
with open(answer, "w") as file:
    print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=file)
sys.exit(status != 0)
"""


def show(name: str, value: float, unit: str, at_least: float | None = None, at_most: float | None = None) -> None:
    """Print one figure, with its target if it has one."""
    verdict = ""
    if at_least is not None:
        verdict = f"at least {at_least:,}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"at most {at_most:,}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{name:58}{f'{value:,.0f}' if value >= 100 else f'{value:.3g}':>12} {unit:14}{verdict}", flush=True)


def best_time(action: Callable[[], Any], repeats: int, clock: Callable[[], float] = time.perf_counter) -> float:
    """The shortest of several runs, which is the one least disturbed by other work."""
    return min(timeit.repeat(action, gc.enable, clock, repeat=repeats, number=1))


def cpu_time(action: Callable[[], Any], repeats: int = 1) -> float:
    return best_time(action, repeats, time.process_time)


def with_cpu_time(action: Callable[..., Value], *arguments: Any) -> tuple[float, Value]:
    """The CPU time of one call, and what it returns."""
    began = time.process_time()
    value = action(*arguments)
    return time.process_time() - began, value


class Usage(NamedTuple):
    seconds: float
    gigabytes: float  # peak resident memory


def peak_gigabytes() -> float:
    """Of this process, which `run_process` should have started."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _GIGABYTES_PER_UNIT


def run_process(command: Sequence[Any], **options: Any) -> Usage:
    """A process's peak memory counts that of the one that started it, so a small one in between does that."""
    with tempfile.NamedTemporaryFile("r") as answer:
        between = [sys.executable, "-I", "-S", "-c", _BETWEEN, answer.name, *map(str, command)]
        options = {"stdout": subprocess.DEVNULL} | options
        if subprocess.run(between, **options).returncode:
            raise RuntimeError(f"{command} failed")
        seconds, peak = map(float, answer.read().split())
    return Usage(seconds, peak * _GIGABYTES_PER_UNIT)
