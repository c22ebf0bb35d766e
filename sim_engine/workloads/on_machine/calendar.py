"""When a machine's maintenance periods and reservations fall."""

import math
from datetime import datetime

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.base.units import YEAR
from sim_engine.machine.machine import Machine
from sim_engine.machine.periods import ReservedPeriod
from sim_engine.native import Floats
from sim_engine.workloads.job_table import JobTable

MAX_REPEATS = 100_000


def horizon_of(workload: JobTable) -> float:
    """The time up to which repeating periods are laid out."""
    return float(workload.submit[-1] + YEAR)


def on_the_logs_clock(machine: Machine, workload: JobTable) -> Machine:
    """The machine with every start as a time since a fixed origin, so that it suits any part of the log."""
    if not (periods := machine.periods):
        return machine
    dates = [period.start for period in periods if isinstance(period.start, datetime)]
    epoch = workload.local_epoch
    if dates and epoch is None:
        raise InputError(
            f"a maintenance period or reservation starts on {dates[0]}, but {workload.name} does not say on which "
            "date it begins. Give the time since its first submit, such as 30d."
        )

    def absolute(period: ReservedPeriod) -> float:
        if isinstance(period.start, datetime):
            return (period.start - datetime(1970, 1, 1)).total_seconds() - (epoch or 0)
        return period.start + (workload.submit[0] if machine.origin is None else machine.origin)

    origin = float(min(map(absolute, periods)))

    def moved(period: ReservedPeriod) -> ReservedPeriod:
        return period.model_copy(update={"start": float(absolute(period) - origin)})

    reservations = {name: moved(period) for name, period in machine.reservations.items()}
    maintenance = tuple(map(moved, machine.maintenance))
    return machine.model_copy(update={"origin": origin, "maintenance": maintenance, "reservations": reservations})


def starts_of(period: ReservedPeriod, workload: JobTable) -> Floats:
    """When each occurrence begins that is not over by the first submit."""
    assert workload.machine
    assert workload.machine.origin is not None
    assert isinstance(period.start, float)
    start = workload.machine.origin + period.start
    starts = np.array([start])
    if period.every:
        first = max(0, math.floor((workload.submit[0] - start) / period.every))
        stop = math.ceil((horizon_of(workload) - start) / period.every) + 1
        if stop - first > MAX_REPEATS:
            problem = f"a maintenance period or reservation repeats over {MAX_REPEATS:,} times in {workload.name}"
            raise InputError(f"{problem}. Lengthen its 'every'.")
        starts = start + period.every * np.arange(first, max(first, stop))
    return starts[starts + period.duration > workload.submit[0]]
