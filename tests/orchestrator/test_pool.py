"""How the pool shares out work. test_on_ray.py and test_on_a_cluster.py run it on Ray."""

import itertools
import threading
import time
from collections import deque
from types import SimpleNamespace

import pytest

from benchmarks.driver import WORKERS, InstantWorkers
from orchestrator.errors import ClusterLostError
from orchestrator.execution.actor import _warm_up_once_per_node
from orchestrator.execution.executor import timeout_message
from orchestrator.execution.pool import KILLED, MAX_CRASHES, MAX_IDLE_SECONDS, Pool, WorkerLostError
from sweeps.evaluation.tasks import Outcome, Task


class Counting(InstantWorkers):
    def __init__(self):
        super().__init__(call_seconds=0)
        self.batches = []

    def call(self, handle, tasks):
        self.batches += [len(tasks)] * bool(tasks)
        return super().call(handle, tasks)


def test_every_task_is_answered_once_in_batches_that_follow_its_length():
    transport, ready, outcomes = Counting(), deque(Task(str(number), {}, 0) for number in range(30_000)), []
    pool = Pool(transport, None, timeout=60)
    while ready or pool.busy:
        outcomes += pool.exchange(ready, 0)
    assert sorted(int(outcome.task_id) for outcome in outcomes) == list(range(30_000))
    assert pool.workers == WORKERS
    assert transport.batches[0] == 1  # nothing is known yet of how long a task takes
    assert max(transport.batches) in (19, 20)  # 0.2 s of 10 ms tasks


class Mortal:
    """Workers on a clock of their own. `fate(tasks)` is the seconds after which a batch kills its worker, or None."""

    def __init__(self, fate, cpus):
        self.fate, self.cpus, self.now = fate, cpus, 0.0
        self.numbers, self.alive, self.calls, self.batches = itertools.count(), set(), {}, []

    def capacity(self):
        return self.cpus

    def start(self):
        self.alive.add(worker := next(self.numbers))
        return worker

    def stop(self, worker):
        self.alive.remove(worker)

    def call(self, worker, tasks):
        assert worker in self.alive
        self.calls[call := next(self.numbers)] = [task.id for task in tasks]
        return call

    def wait(self, calls, timeout):
        self.now += timeout
        return calls

    def answer(self, call):
        self.batches.append(tasks := self.calls.pop(call))
        if (seconds := self.fate(tasks)) is not None:
            self.now += seconds
            raise WorkerLostError("it died")
        return [Outcome(task, ()) for task in tasks], 0.001 * len(tasks)


@pytest.fixture
def errors_of(monkeypatch):
    """Run 200 tasks. Return the errors by task, and the transport."""

    def run(fate, cpus=3):
        transport, outcomes = Mortal(fate, cpus), []
        monkeypatch.setattr("orchestrator.execution.pool.time", SimpleNamespace(monotonic=lambda: transport.now))
        pool, ready = Pool(transport, None, timeout=60), deque(Task(str(number), {}, 0) for number in range(200))
        while ready or pool.busy:
            assert transport.now < 2 * MAX_IDLE_SECONDS
            outcomes += pool.exchange(ready, 0.5)
        assert sorted(int(outcome.task_id) for outcome in outcomes) == list(range(200))
        return {outcome.task_id: outcome.error for outcome in outcomes if outcome.error}, transport

    return run


def test_a_worker_that_dies_once_is_replaced_and_costs_no_task(errors_of):
    deaths = [0]
    errors, transport = errors_of(lambda tasks: deaths.pop() if "50" in tasks and deaths else None)
    assert (errors, deaths, len(transport.alive)) == ({}, [], 3)


def test_a_task_that_kills_its_worker_is_found_among_its_batch_and_fails_alone(errors_of):
    errors, transport = errors_of(lambda tasks: 0 if "50" in tasks else None)
    assert errors == {"50": KILLED}
    first, *others = (batch for batch in transport.batches if "50" in batch)
    assert len(first) > 1
    assert others == [["50"]] * MAX_CRASHES


def test_a_task_that_hangs_alone_for_the_timeout_is_not_run_again(errors_of):
    errors, transport = errors_of(lambda tasks: 65 if "50" in tasks else None, cpus=1)
    assert errors == {"50": timeout_message(60)}
    assert transport.batches.count(["50"]) == 1


@pytest.mark.parametrize(("cpus", "message"), [(2, "keep dying as they start"), (0, "no free CPU")])
def test_a_cluster_with_no_worker_that_lives_is_given_up(errors_of, cpus, message):
    with pytest.raises(ClusterLostError, match=message):
        errors_of(lambda tasks: 0, cpus)


def test_one_actor_per_node_compiles_before_the_others_load(tmp_path, monkeypatch):
    monkeypatch.setenv("SCHEDLAB_NODE_FOLDER", str(tmp_path))
    cache, compilations = [], []

    class Compiler:
        def warm_up(self):
            if not cache:
                compilations.append(1)
                time.sleep(0.2)
                cache.append(1)

    threads = [threading.Thread(target=_warm_up_once_per_node, args=(Compiler(), "key")) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert compilations == [1]


class Growing(Mortal):
    """A cluster without CPUs, whose workers wait for one. Each task takes `seconds`."""

    def __init__(self, seconds):
        super().__init__(lambda tasks: None, cpus=0)
        self.seconds, self.worker_of = seconds, {}

    def call(self, worker, tasks):
        self.worker_of[call := super().call(worker, tasks)] = worker
        return call

    def wait(self, calls, timeout):
        placed = sorted(self.alive)[: self.cpus]
        return [call for call in super().wait(calls, timeout) if self.worker_of[call] in placed]

    def answer(self, call):
        outcomes, _ = super().answer(call)
        return outcomes, self.seconds * len(outcomes)


@pytest.mark.parametrize(
    ("may_grow", "most_workers", "seconds", "sizes"),
    [
        (True, None, 1, [8, 16, 32, 64]),
        (True, 20, 1, [8, 16, 20, 20]),
        (True, None, 1e-5, [8, 8, 8, 8]),  # more nodes would be no faster
        (False, None, 1, [0, 0, 0, 0]),
    ],
)
def test_a_cluster_is_asked_to_grow_while_work_waits(monkeypatch, may_grow, most_workers, seconds, sizes):
    transport, ready = Growing(seconds), deque()
    monkeypatch.setattr("orchestrator.execution.pool.time", SimpleNamespace(monotonic=lambda: transport.now))
    pool = Pool(transport, most_workers, 60, may_grow)
    for size in sizes:
        for _ in range(5):
            ready.extend(Task("", {}, 0) for _ in range(500 - len(ready)))
            pool.exchange(ready, 1)
        transport.cpus = len(transport.alive)  # as an autoscaler would
        assert transport.cpus == size
