"""Long-lived workers that take tasks in batches, and are replaced when they die."""

import math
import time
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from orchestrator.errors import ClusterLostError
from orchestrator.execution.executor import timeout_message
from sweeps.evaluation.tasks import AnyWork, Outcome, Work

LONGEST_BATCH = 0.2  # seconds of work: long enough to hide a call's cost, short enough to lose little
SHORTEST_BATCH = 0.02
CALLS_PER_WORKER = 2  # one running and one waiting, so that a worker never waits for the driver
MAX_CRASHES = 2  # deaths of a worker that ran a task alone, after which the task has failed
MAX_IDLE_SECONDS = 600.0  # without any worker, after which the cluster is given up
FEWEST_EXTRA, MOST_EXTRA = 8, 256  # bounds on the limit of workers that wait for a cluster to grow
KILLED = "it killed its worker each time it ran: a crash, or out of memory."


class WorkerLostError(Exception):
    """A call will never be answered."""


class OtherFilesError(Exception):
    """A worker's programs found other files than the driver has. The next call sends it the driver's."""


class Transport(Protocol):
    """How workers are started and called."""

    def capacity(self) -> int: ...

    def start(self) -> Any: ...

    def stop(self, handle: Any) -> None: ...

    def call(self, handle: Any, tasks: Sequence[Work]) -> Hashable:
        """Send a batch. An empty one is answered as soon as the worker is ready."""

    def wait(self, calls: list[Any], timeout: float) -> list[Any]:
        """All the calls that have been answered, once there is one."""

    def answer(self, call: Any) -> tuple[list[Outcome[Any]], float]:
        """The outcomes and the seconds that they took. Raises WorkerLostError or OtherFilesError."""


@dataclass(eq=False)
class _Worker:
    handle: Any
    calls: dict[Hashable, Sequence[Work]] = field(default_factory=dict)
    ready: bool = False
    alone_since: float | None = None  # when it was given one suspect task and nothing else


class Pool:
    """When a worker dies, any task that it held may be the cause, so each is run again alone.

    With `may_grow`, waiting tasks make the pool start more workers than there are CPUs, and Ray's autoscaler adds nodes
    for them. That demand ends with the driver, however it ends. One made with Ray's `request_resources` would outlive
    a killed driver, and replace the requests of the cluster's other users.
    """

    def __init__(self, transport: Transport, most_workers: int | None, timeout: float, may_grow: bool = False) -> None:
        self._may_grow = may_grow
        self._transport = transport
        self._most_workers = most_workers
        self._timeout = timeout
        self._workers: list[_Worker] = []
        self._worker_of: dict[Hashable, _Worker] = {}
        self._suspects: deque[Work] = deque()  # tasks that a worker held when it died
        self._crashes: Counter[str] = Counter()
        self._seconds_per_task = math.inf
        self._next_count = 0.0
        self._last_had_workers = time.monotonic()
        self._failed_starts = 0

    @property
    def workers(self) -> int:
        return sum(worker.ready for worker in self._workers)

    @property
    def busy(self) -> bool:
        return bool(self._suspects) or any(worker.ready and worker.calls for worker in self._workers)

    def exchange(self, ready: deque[AnyWork], wait: float) -> list[Outcome[Any]]:
        self._start_workers(len(ready))
        self._dispatch(ready)
        outcomes: list[Outcome[Any]] = []
        for call in self._transport.wait(list(self._worker_of), wait):
            if (worker := self._worker_of.get(call)) is None:
                continue  # its worker was found dead a moment ago
            try:
                answers, seconds = self._transport.answer(call)
            except WorkerLostError as error:
                outcomes += self._on_worker_lost(worker, error)
                continue
            except OtherFilesError:
                answers, seconds = [], 0.0
                queue: deque[Any] = ready if worker.alone_since is None else self._suspects
                queue.extendleft(reversed(worker.calls[call]))
            del self._worker_of[call], worker.calls[call]
            worker.ready, worker.alone_since, self._failed_starts = True, None, 0
            if answers:
                latest = seconds / len(answers)
                self._seconds_per_task = min(0.8 * self._seconds_per_task + 0.2 * latest, 10 * latest)
            outcomes += answers
        self._dispatch(ready)
        return outcomes

    def _wanted(self, waiting: int) -> int:
        """One worker per CPU. A cluster that may grow is asked for one per batch of work, up to twice its size."""
        cpus = self._transport.capacity()
        if not self._may_grow or (cpus and self._seconds_per_task == math.inf):
            return cpus
        batches = int(waiting * min(1.0, self._seconds_per_task / LONGEST_BATCH))
        at_work = sum(worker.ready and bool(worker.calls) for worker in self._workers)
        return max(1, cpus, min(at_work + batches, cpus + min(max(cpus, FEWEST_EXTRA), MOST_EXTRA)))

    def _start_workers(self, waiting: int) -> None:
        """The CPUs are counted every second, so that nodes that join late get work."""
        now = time.monotonic()
        if now < self._next_count:
            return
        self._next_count = now + 1
        for _ in range(min(self._wanted(waiting), self._most_workers or 1 << 30) - len(self._workers)):
            self._workers.append(_Worker(self._transport.start()))
            self._send(self._workers[-1], ())
        if self.workers:
            self._last_had_workers = now
        elif now - self._last_had_workers > MAX_IDLE_SECONDS:
            raise ClusterLostError(f"Ray has had no free CPU for {MAX_IDLE_SECONDS:g} s. Check the cluster.")

    def _send(self, worker: _Worker, tasks: Sequence[Work]) -> None:
        call = self._transport.call(worker.handle, tasks)
        worker.calls[call], self._worker_of[call] = tasks, worker

    def _dispatch(self, ready: deque[AnyWork]) -> None:
        if not (ready or self._suspects):
            return
        available = [worker for worker in self._workers if worker.ready and worker.alone_since is None]
        per_second = 1 / max(self._seconds_per_task, 1e-6)
        fair_share = len(ready) // (len(available) + 2)  # a little less than each worker's, so that they end together
        size = max(1, int(min(max(fair_share, SHORTEST_BATCH * per_second), LONGEST_BATCH * per_second, 1000)))
        # Where tasks are long and few, one that waited behind another would leave a worker idle.
        depth = CALLS_PER_WORKER if len(ready) >= len(available) * size else 1
        for calls in range(depth):
            for worker in available:
                if len(worker.calls) != calls or worker.alone_since is not None:
                    continue
                if self._suspects and not calls:
                    worker.alone_since = time.monotonic()
                    self._send(worker, [self._suspects.popleft()])
                elif ready and not self._suspects:
                    self._send(worker, [ready.popleft() for _ in range(min(size, len(ready)))])

    def _on_worker_lost(self, worker: _Worker, error: WorkerLostError) -> list[Outcome[Any]]:
        self._transport.stop(worker.handle)
        self._workers.remove(worker)
        self._next_count = 0.0
        for call in worker.calls:
            del self._worker_of[call]
        self._failed_starts += not worker.ready
        if self._failed_starts > 5 + len(self._workers) and not self.workers:
            raise ClusterLostError(f"Ray's workers keep dying as they start: {error}")
        tasks = [task for batch in worker.calls.values() for task in batch]
        if worker.alone_since is not None:
            self._crashes[tasks[0].id] += 1
            if time.monotonic() - worker.alone_since >= self._timeout:
                return [Outcome(tasks[0].id, None, timeout_message(self._timeout))]
            if self._crashes[tasks[0].id] == MAX_CRASHES:
                return [Outcome(tasks[0].id, None, KILLED)]
        self._suspects += tasks
        return []
