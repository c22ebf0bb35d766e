"""How the pool shares out work. test_on_ray.py and test_on_a_cluster.py run it on Ray."""

import threading
import time
from collections import deque

from benchmarks.driver import WORKERS, InstantWorkers
from orchestrator.execution.actor import _warm_up_once_per_node
from orchestrator.execution.pool import Pool
from sweeps.tasks import Task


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
