"""When a machine's windows fall."""

import math
from datetime import datetime

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.base.units import YEAR
from sim_engine.machine.model import Machine, MachineWindow
from sim_engine.native import Floats
from sim_engine.workloads.workload import Workload

MAX_REPEATS = 100_000


def horizon_of(workload: Workload) -> float:
    """The time up to which repeating windows are laid out."""
    return float(workload.submit[-1] + YEAR)


def on_the_logs_clock(machine: Machine, workload: Workload) -> Machine:
    """The machine with every start as a time since a fixed origin, so that it suits any part of the log."""
    if not (windows := machine.windows):
        return machine
    dates = [window.start for window in windows if isinstance(window.start, datetime)]
    epoch = workload.local_epoch
    if dates and epoch is None:
        raise InputError(
            f"a window starts on {dates[0]}, but {workload.name} does not say on which date it begins. "
            "Give the time since its first submit, such as 30d."
        )

    def absolute(window: MachineWindow) -> float:
        if isinstance(window.start, datetime):
            return (window.start - datetime(1970, 1, 1)).total_seconds() - (epoch or 0)
        return window.start + (workload.submit[0] if machine.origin is None else machine.origin)

    origin = float(min(map(absolute, windows)))

    def moved(window: MachineWindow) -> MachineWindow:
        return window.model_copy(update={"start": float(absolute(window) - origin)})

    reservations = {name: moved(window) for name, window in machine.reservations.items()}
    maintenance = tuple(map(moved, machine.maintenance))
    return machine.model_copy(update={"origin": origin, "maintenance": maintenance, "reservations": reservations})


def starts_of(window: MachineWindow, workload: Workload) -> Floats:
    """When each occurrence begins that is not over by the first submit."""
    assert workload.machine
    assert workload.machine.origin is not None
    assert isinstance(window.start, float)
    start = workload.machine.origin + window.start
    starts = np.array([start])
    if window.every:
        first = max(0, math.floor((workload.submit[0] - start) / window.every))
        stop = math.ceil((horizon_of(workload) - start) / window.every) + 1
        if stop - first > MAX_REPEATS:
            raise InputError(f"a window repeats over {MAX_REPEATS:,} times in {workload.name}. Lengthen its 'every'.")
        starts = start + window.every * np.arange(first, max(first, stop))
    return starts[starts + window.duration > workload.submit[0]]
