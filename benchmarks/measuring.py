"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

SCHEDLAB = [sys.executable, "-m", "orchestrator"]


def show(name: str, value: float, unit: str, at_least: float | None = None, at_most: float | None = None) -> None:
    """Print one figure, with its target if it has one."""
    verdict = ""
    if at_least is not None:
        verdict = f"at least {at_least:,}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"at most {at_most:,}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{name:58}{f'{value:,.0f}' if value >= 100 else f'{value:.3g}':>12} {unit:14}{verdict}", flush=True)


def best_time(action: Callable[[], Any], repeats: int) -> float:
    """The shortest of several runs, which is the one least disturbed by other work."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


class Usage(NamedTuple):
    seconds: float
    gigabytes: float  # peak resident memory


def run_process(command: Sequence[Any], **options: Any) -> Usage:
    began = time.perf_counter()
    options = {"stdout": subprocess.DEVNULL} | options
    with subprocess.Popen([str(part) for part in command], **options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return Usage(time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)
