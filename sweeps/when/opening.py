"""The replay from which all draws of a forecast begin: the recorded state, followed by the jobs that may arrive."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from policies import Policy
from policies.orders.multifactor import Multifactor
from sim_engine import Machine, Simulation, Workload
from sim_engine.base.units import YEAR
from sim_engine.native import Floats, Ints
from sim_engine.workloads.columns import LOG_ROW, set_columns
from sim_engine.workloads.job_table import RESUMED_AT, STARTED_AT
from sweeps.when.arrivals import Arrivals
from sweeps.when.record import Record

SOON = 1.0  # seconds after the moment, when a job that is not yet submitted arrives

_ARRIVAL = "that is likely to arrive"  # in place of an id, on which nothing can depend
_UNTIL_DRAWN = 10 * YEAR  # the run time of every unfinished job
_REMEMBERED = 5000  # the ended jobs that a policy sees, if it learns from them
_FORGETFUL = ("fcfs", "multifactor")  # orders that need no ended jobs, apart from the usage of fair share


class Opening(NamedTuple):
    """A replay that is about to begin at the moment. Its last rows are the proposed jobs and then the arrivals."""

    simulation: Simulation
    places: Ints  # where the running and then the queued jobs of the record are in it
    first_proposed: int
    first_arrival: int


def open_replay(record: Record, policy: Policy, proposed: Ints, arrivals: Arrivals, seed: int) -> Opening:
    """`proposed` are the rows, beyond those of the record, of the jobs that are not yet submitted."""
    present = np.concatenate([record.running, record.queued])
    past = np.union1d(present, _remembered(record, policy, proposed))
    workload, begins = _workload(record, past, proposed, arrivals)
    simulation = Simulation(workload, policy, seed=seed, max_events=2**62)
    state, jobs = simulation.state, simulation.workload.jobs
    place = np.argsort(jobs[LOG_ROW].to_numpy()) if LOG_ROW in jobs.column_names else np.arange(len(jobs))
    if len(later := np.flatnonzero(begins > record.time + SOON)):
        state.eligible[place[later]] = begins[later]
    if isinstance(state.order, Multifactor) and state.order.fairshare:
        _charge_forgotten(state.order, record, past, place[: len(past)])
    return Opening(simulation, place[np.searchsorted(past, present)], len(past), len(past) + len(proposed))


def _remembered(record: Record, policy: Policy, proposed: Ints) -> Ints:
    """The ended jobs that still matter. A long history would make every draw slow."""
    ended, requests, settings = record.ended, record.requests, policy.settings
    learns = settings["estimate"] != "limit" or settings["order"] not in _FORGETFUL
    kept = [ended[-_REMEMBERED:] if learns else ended[-1:]]
    if settings.get("order.fairshare"):  # one job of each payer, to which `_charge_forgotten` ties the others
        latest = np.full(requests.payers.max() + 1, -1)
        latest[requests.payers[ended]] = ended
        kept.append(latest[latest >= 0])
    rows = np.concatenate([record.queued, proposed])
    if len(dependent := rows[requests.depends[rows]]):  # these age from their predecessors' ends
        names = {name for row in dependent.tolist() for name in record.predecessors(row)}
        kept.append(record.named(names, ended[record.end[ended] > requests.log.submit[dependent].min()]))
    return np.concatenate(kept)


def _workload(record: Record, past: Ints, proposed: Ints, arrivals: Arrivals) -> tuple[Workload, Floats]:
    """With it comes the time before which each job, up to the last proposed one, may not start."""
    requests, time, rows = record.requests, record.time, np.concatenate([past, proposed, arrivals.rows])
    jobs, later = requests.log.jobs.take(rows), np.zeros(len(rows) - len(past))
    start, end = record.start[past], record.end[past]
    run_time = np.where(end < np.inf, end - np.minimum(start, time), _UNTIL_DRAWN)
    columns = {
        "submit": np.concatenate([record.submit[past], later + time + SOON]),
        "eligible": np.concatenate([np.minimum(record.ready[past], time), later - 1]),
        "runtime": np.concatenate([np.maximum(run_time, 1e-3), later + _UNTIL_DRAWN]),
        "limit": record.limits(rows),
        STARTED_AT: np.concatenate([np.where(start < np.inf, start, -1), later - 1]),
        RESUMED_AT: np.full(len(rows), time),
    }
    if requests.hosts is not None:
        runs = np.concatenate([(start < np.inf) & (end == np.inf), later > 0])
        columns["recorded_hosts"] = pc.if_else(runs, requests.hosts.take(rows), "")
    stop = len(past) + len(proposed)
    columns["job_id"] = pa.concat_arrays([requests.ids.take(rows[:stop]), pa.repeat(_ARRIVAL, len(rows) - stop)])
    if "array" in jobs.column_names:  # an array that arrives again is another one
        array = requests.arrays[rows]
        spacing = int(array.max()) + 1
        array[stop:] += np.where(array[stop:] >= 0, (1 + arrivals.turn) * spacing, 0)
        columns["array"] = array
    begins = np.concatenate([record.ready[past], record.begins[proposed - len(record)]])
    obeys = requests.depends[rows] & (np.arange(len(rows)) < stop) & (columns[STARTED_AT] < 0)
    machine = record.machine
    if obeys.any() or (begins > time + SOON).any() or (machine and machine.dependencies):
        machine = (machine or Machine()).model_copy(update={"dependencies": True})
        columns["depends_on"] = pc.if_else(obeys, jobs["depends_on"], "") if obeys.any() else pa.repeat("", len(rows))
    return requests.log.part(set_columns(jobs, columns), machine=_without_past(machine, time)), begins


def _without_past(machine: Machine | None, time: float) -> Machine | None:
    if not (machine and machine.maintenance):
        return machine
    now = time - (machine.origin or 0.0)
    kept = (own for own in machine.maintenance if own.every or own.start + own.duration > now)  # type: ignore[operator]
    return machine.model_copy(update={"maintenance": tuple(kept)})


def _charge_forgotten(order: Multifactor, record: Record, past: Ints, places: Ints) -> None:
    """Enter the usage of the ended jobs that the replay lacks as usage from before its log."""
    requests, is_forgotten = record.requests, record.end < np.inf
    is_forgotten[past] = False
    rows, decay = np.flatnonzero(is_forgotten), math.log(2) / order.usage.half_life
    time = record.time // order.calc_period * order.calc_period if order.calc_period else record.time
    seconds = record.end[rows] - record.start[rows]
    if decay:
        seconds = -np.expm1(-decay * seconds) / decay * np.exp(decay * np.minimum(record.end[rows] - time, 0))
    association = np.zeros(requests.payers.max() + 1, np.int64)
    association[requests.payers[past]] = order.usage.payer[places]
    added = np.bincount(association[requests.payers[rows]], seconds * requests.billed[rows], len(order.earlier_usage))
    order.earlier_usage = added + order.earlier_usage * math.exp(-decay * max(time - order.earlier_time, 0))
    order.earlier_time = time
