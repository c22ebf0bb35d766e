"""What must hold of any run with failures, checkpoints, corruption or I/O."""

import numpy as np
import pytest

HELD = ("useful_work", "replica_overhead", "lost_work", "checkpoint_overhead", "recovery_time")


def outages_of(simulation):
    """The times at which the processors out of service changed, and their number from then on."""
    if "failures" not in simulation.effects:
        return np.zeros(0), np.zeros(0, int)
    record = simulation.effects["failures"].outages
    return record.time[: record.count], record.down[: record.count]


def check_account(simulation):
    """The effect books jobs' time as it passes. Here it is summed from the table of attempts instead."""
    result = simulation.result()
    metrics, machine_size = result.metrics, result.workload.machine_size
    start, end, size = (result.attempts[name].to_numpy() for name in ("start", "end", "size"))
    assert sum(metrics[name] for name in HELD) == pytest.approx(size @ (end - start))
    assert min(metrics[name] for name in HELD) >= -1e-6

    time, down = outages_of(simulation)
    moments, places = np.unique(np.concatenate([start, end, time, result.workload.submit[:1]]), return_inverse=True)
    taken = np.cumsum(np.bincount(places, np.concatenate([size, -size, np.diff(down, prepend=0), [0]])))
    assert taken.max() <= machine_size
    idle = (machine_size - taken[:-1]) @ np.diff(np.minimum(moments, end.max()))
    assert metrics["idle_time"] == pytest.approx(idle, abs=1e-3)
    total = sum(metrics[name] for name in (*HELD, "idle_time", "down_time"))
    assert total == pytest.approx(machine_size * metrics["makespan"])
    return result
