"""Long-lived workers that take tasks in batches, and are replaced when they die."""

import math
import time
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from orchestrator.errors import ClusterLostError
from orchestrator.execution.executor import timeout_message
from sweeps.evaluation.tasks import Outcome, Task

LONGEST_BATCH = 0.2  # seconds of work: long enough to hide a call's cost, short enough to lose little
SHORTEST_BATCH = 0.02
CALLS_PER_WORKER = 2  # one running and one waiting, so that a worker never waits for the driver
STRIKES = 2  # deaths of a worker that ran a task alone, after which the task is blamed
PATIENCE = 600.0  # seconds without any worker
KILLED = "it killed its worker each time it ran: a crash, or out of memory."


class WorkerLostError(Exception):
    """A call will never be answered."""


class OtherFilesError(Exception):
    """A worker's programs found other files than the driver has. It is given the driver's with its next call."""


class Transport(Protocol):
    """How workers are started and called."""

    def capacity(self) -> int: ...

    def start(self) -> Any: ...

    def stop(self, handle: Any) -> None: ...

    def call(self, handle: Any, tasks: Sequence[Task]) -> Hashable:
        """Send a batch. An empty one is answered as soon as the worker is ready."""

    def wait(self, calls: list[Any], timeout: float) -> list[Any]:
        """All the calls that have been answered, once there is one."""

    def answer(self, call: Any) -> tuple[list[Outcome], float]:
        """The outcomes and the seconds that they took. Raises WorkerLostError or OtherFilesError."""


@dataclass(eq=False)
class _Worker:
    handle: Any
    calls: dict[Hashable, Sequence[Task]] = field(default_factory=dict)
    ready: bool = False
    alone_since: float | None = None  # when it was given one suspect task and nothing else


class Pool:
    """When a worker dies, any task that it held may be the cause, so each is run again alone."""

    def __init__(self, transport: Transport, most_workers: int | None, timeout: float) -> None:
        self._transport = transport
        self._most_workers = most_workers
        self._timeout = timeout
        self._workers: list[_Worker] = []
        self._callee: dict[Hashable, _Worker] = {}
        self._suspects: deque[Task] = deque()
        self._strikes: Counter[str] = Counter()
        self._seconds_per_task = math.inf
        self._next_census = 0.0
        self._last_staffed = time.monotonic()
        self._failed_starts = 0

    @property
    def workers(self) -> int:
        return sum(worker.ready for worker in self._workers)

    @property
    def busy(self) -> bool:
        return bool(self._suspects) or any(worker.ready and worker.calls for worker in self._workers)

    def exchange(self, ready: deque[Task], wait: float) -> list[Outcome]:
        self._staff()
        self._dispatch(ready)
        outcomes: list[Outcome] = []
        for call in self._transport.wait(list(self._callee), wait):
            if (worker := self._callee.get(call)) is None:
                continue  # its worker was found dead a moment ago
            try:
                answers, seconds = self._transport.answer(call)
            except WorkerLostError as error:
                outcomes += self._bury(worker, error)
                continue
            except OtherFilesError:
                answers, seconds = [], 0.0
                (ready if worker.alone_since is None else self._suspects).extendleft(reversed(worker.calls[call]))
            del self._callee[call], worker.calls[call]
            worker.ready, worker.alone_since, self._failed_starts = True, None, 0
            if answers:
                latest = seconds / len(answers)
                self._seconds_per_task = min(0.8 * self._seconds_per_task + 0.2 * latest, 10 * latest)
            outcomes += answers
        self._dispatch(ready)
        return outcomes

    def _staff(self) -> None:
        """Keep one worker per CPU. Asking again and again is how nodes that join late get work."""
        now = time.monotonic()
        if now < self._next_census:
            return
        self._next_census = now + 1
        for _ in range(min(self._transport.capacity(), self._most_workers or 1 << 30) - len(self._workers)):
            self._workers.append(_Worker(self._transport.start()))
            self._send(self._workers[-1], ())
        if self.workers:
            self._last_staffed = now
        elif now - self._last_staffed > PATIENCE:
            raise ClusterLostError(f"Ray has had no free CPU for a worker for {PATIENCE:g} s. Check the cluster.")

    def _send(self, worker: _Worker, tasks: Sequence[Task]) -> None:
        call = self._transport.call(worker.handle, tasks)
        worker.calls[call], self._callee[call] = tasks, worker

    def _dispatch(self, ready: deque[Task]) -> None:
        if not (ready or self._suspects):
            return
        staff = [worker for worker in self._workers if worker.ready and worker.alone_since is None]
        per_second = 1 / max(self._seconds_per_task, 1e-6)
        fair_share = len(ready) // (len(staff) + 2)  # a little less than each worker's, so that they end together
        size = max(1, int(min(max(fair_share, SHORTEST_BATCH * per_second), LONGEST_BATCH * per_second, 1000)))
        # Where tasks are long and few, one that waited behind another would leave a worker idle.
        depth = CALLS_PER_WORKER if len(ready) >= len(staff) * size else 1
        for calls in range(depth):
            for worker in staff:
                if len(worker.calls) != calls or worker.alone_since is not None:
                    continue
                if self._suspects and not calls:
                    worker.alone_since = time.monotonic()
                    self._send(worker, [self._suspects.popleft()])
                elif ready and not self._suspects:
                    self._send(worker, [ready.popleft() for _ in range(min(size, len(ready)))])

    def _bury(self, worker: _Worker, error: WorkerLostError) -> list[Outcome]:
        self._transport.stop(worker.handle)
        self._workers.remove(worker)
        self._next_census = 0.0
        for call in worker.calls:
            del self._callee[call]
        self._failed_starts += not worker.ready
        if self._failed_starts > 5 + len(self._workers) and not self.workers:
            raise ClusterLostError(f"Ray's workers keep dying as they start: {error}")
        tasks = [task for batch in worker.calls.values() for task in batch]
        if worker.alone_since is not None:
            self._strikes[tasks[0].id] += 1
            if time.monotonic() - worker.alone_since >= self._timeout:
                return [Outcome(tasks[0].id, None, timeout_message(self._timeout))]
            if self._strikes[tasks[0].id] == STRIKES:
                return [Outcome(tasks[0].id, None, KILLED)]
        self._suspects += tasks
        return []
