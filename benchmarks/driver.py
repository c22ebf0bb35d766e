"""How many simulations the driver can store, with 256 simulated workers that answer at once.

The campaign, sampler, pool and store are the real ones. Only Ray is replaced: tasks and outcomes are pickled as
they would be, and each call costs the CPU time that a call to a real actor is measured to cost the driver.
"""

import itertools
import pickle
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import TIMED_SEARCH, peak_gigabytes, run_process, show
from orchestrator.driver import run_study
from orchestrator.execution.pool import Pool
from sim_engine.effects.registry import METRICS
from sweeps.evaluation.tasks import Outcome, Work
from sweeps.loading import load_plan

WORKERS = 256
SIMULATIONS = 100_000
TASK_SECONDS = 0.01  # what the workers claim, which decides the size of batches


class InstantWorkers:
    def __init__(self, call_seconds: float) -> None:
        self._call_seconds = call_seconds
        self._answers: dict[int, bytes] = {}
        self._numbers = itertools.count()
        self._random = np.random.default_rng(0)
        self.times: list[float] = []  # when each simulation was answered

    def capacity(self) -> int:
        return WORKERS

    def start(self) -> None:
        return None

    def stop(self, handle: Any) -> None:
        raise AssertionError("no simulated worker dies")

    def call(self, handle: Any, tasks: Sequence[Work]) -> int:
        busy_until = time.perf_counter() + self._call_seconds
        number, rows = next(self._numbers), self._random.random((len(tasks), len(METRICS))) + 1
        received = pickle.loads(pickle.dumps(tasks))
        self._answers[number] = pickle.dumps([Outcome(task.id, row) for task, row in zip(received, rows, strict=True)])
        while time.perf_counter() < busy_until:
            pass
        return number

    def wait(self, calls: list[Any], timeout: float) -> list[Any]:
        return calls

    def answer(self, call: int) -> tuple[list[Outcome], float]:
        outcomes = pickle.loads(self._answers.pop(call))
        self.times += [time.perf_counter()] * len(outcomes)
        return outcomes, TASK_SECONDS * len(outcomes)


def _seconds_per_call() -> float:
    """The driver's CPU time, on all its threads, for one call to a real actor."""
    from orchestrator.execution.on_ray import RayTransport, local_ray

    with local_ray(1):
        transport = RayTransport(load_plan(TIMED_SEARCH))
        actor = transport.start()
        transport.answer(transport.call(actor, ()))
        began = time.process_time()
        for _ in range(20):
            calls = [transport.call(actor, ()) for _ in range(100)]
            while calls:
                for call in transport.wait(calls, 1):
                    transport.answer(call)
                    calls.remove(call)
        return (time.process_time() - began) / 2000


def _measure(backend: str, windows: int, call_seconds: float) -> None:
    changes = {"search.backend": backend, "search.trials": SIMULATIONS // windows, "search.in_flight": 1024}
    span = np.ptp(load_plan(TIMED_SEARCH).workloads[0].submit) * 0.6
    plan = load_plan(TIMED_SEARCH, changes | {"periods.window": float(span / windows)})
    workers = InstantWorkers(call_seconds)
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        run_study(plan, Path(scratch), lambda: nullcontext(Pool(workers, None, 3600)))
        rate = len(workers.times) / (time.perf_counter() - began)
    halves = np.diff(np.quantile(workers.times, [0.1, 0.55, 1]))  # the first tenth is sampled at random, which is quick
    show(
        f"NSGA-II of {backend}, {windows} simulations per trial",
        rate,
        "simulations/s",
        at_least=5000 if windows == 10 else None,
    )
    show("  time for the later half against the earlier", halves[1] / halves[0], "times")
    show("  peak memory", peak_gigabytes(), "GB", at_most=1.5)


def main() -> None:
    call_seconds = _seconds_per_call()
    show("the driver's CPU time per call to a Ray actor", 1000 * call_seconds, "ms")
    for windows, backend in itertools.product((10, 2), ("optuna", "rustuna")):
        run_process([sys.executable, "-m", __name__, backend, windows, call_seconds], stdout=None)


if __name__ == "__main__":
    _measure(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
