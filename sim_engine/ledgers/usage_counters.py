"""The part of a run's state that counts what running jobs take of the usage limits."""

from weakref import WeakKeyDictionary

from sim_engine.core.run_minutes import serve_minutes
from sim_engine.core.state import UsageCounters
from sim_engine.machine.resources import LICENSE
from sim_engine.native import address_of
from sim_engine.workloads.on_machine.limits import JobCounters, counters_of
from sim_engine.workloads.workload import Workload

_with_licenses: WeakKeyDictionary[Workload, JobCounters] = WeakKeyDictionary()


def usage_counters(workload: Workload, ignores_licenses: bool = False) -> UsageCounters:
    """The counters for an empty machine. With `ignores_licenses`, each pool of licences is a counter too."""
    counters = job_counters(workload, ignores_licenses)
    return UsageCounters(
        function=address_of(serve_minutes) if counters.has_minutes else 0,
        needs_timer=counters.has_minutes,
        row=counters.row.copy() if workload.requests.routes else counters.row,  # the run swaps routes
        rows=counters.rows,
        factor=counters.factor,
        first=counters.running.first,
        counter=counters.running.counter,
        field=counters.running.field,
        left=counters.running.capacity.copy(),
    )


def job_counters(workload: Workload, ignores_licenses: bool) -> JobCounters:
    requests = workload.requests
    licenses = [name for name in requests.machine.pools if ignores_licenses and name.startswith(LICENSE)]
    if not licenses:
        return requests.counters
    if workload not in _with_licenses:
        apart = requests.routes.requests if requests.routes else requests
        counters = counters_of(apart.workload, apart.partition, apart.shapes, licenses)
        _with_licenses[workload] = counters.of_rows(requests.routes.row) if requests.routes else counters
    return _with_licenses[workload]
