"""The reasons that an error message gives when a policy starts a job that does not fit."""

from sim_engine.core.state import State
from sim_engine.native import Ints
from sim_engine.workloads.workload import Workload


def limit_shortage(state: State, job: int) -> str | None:
    limits = state.ledger.limits
    for column, by_size in enumerate(limits.by_size):
        at = job * len(limits.by_size) + column
        left, takes = limits.left[limits.counter[at]], limits.takes[at]
        if takes > 0 and by_size and left < state.size[job]:
            return f"it needs {state.size[job]} processors and a limit on those in use leaves it {max(left, 0)}"
        if takes > 0 and left < takes:
            return "a limit on the number of running jobs, or on what they hold, is reached"
    return None


def pool_shortage(workload: Workload, job: int, free: Ints) -> str | None:
    assert workload.machine
    requests = workload.requests
    for pool, (name, capacity) in enumerate(workload.machine.pools.items()):
        if requests.pool_demand[job, pool] > free[pool]:
            left = capacity * free[pool] / requests.pool_capacity[pool]
            return f"it needs {workload.amounts(name)[job]:g} of {name} and {left:g} of {capacity:g} are free"
    return None
