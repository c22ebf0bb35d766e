"""Copies of a log that differ only by chance, which show how chaotic its schedule is."""

from dataclasses import replace

import numpy as np

from sim_engine.base.units import MINUTE
from sim_engine.native import Floats
from sim_engine.streams import stream
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.workload import Workload

MOST_SHIFT = int(MINUTE)


def shaken(workload: Workload, seed: int, most: int = MOST_SHIFT) -> Workload:
    """Move each submit time by up to a minute, in either direction.

    The jobs keep their order, and those that came together stay together, so arrays and dependencies stay intact. A
    hold keeps its length. The jobs of a recorded state stay where they are.

    Args:
        workload: The jobs.
        seed: The same seed gives the same times.
        most: The longest move, in seconds.

    Example:
        >>> jobs = Workload.from_arrays(submit=[500, 500, 900], runtime=[9] * 3, size=[1] * 3, machine_size=1)
        >>> first, second, third = shaken(jobs, 1).submit.tolist()
        >>> first == second, abs(third - 900) <= 60
        (True, True)
    """
    moved = shaken_times(workload.submit, np.random.default_rng(stream(seed, "shaking")), most, workload.resumed_at)
    columns = {"submit": moved}
    if "eligible" in workload.column_names:
        eligible = numbers(workload, "eligible")
        columns["eligible"] = np.where(eligible >= 0, np.maximum(eligible + moved - workload.submit, 0), -1)
    return replace(workload, jobs=set_columns(workload.jobs, columns))


def shaken_times(times: Floats, random: np.random.Generator, most: int, begin: float, share: float = 1.0) -> Floats:
    """Move a share of the distinct times from `begin` on by up to `most` whole seconds. They keep their order."""
    times, place = np.unique(times, return_inverse=True)
    shifts = random.integers(-most, most, len(times), endpoint=True) * (random.random(len(times)) < share)
    return np.sort(np.where(times < begin, times, np.maximum(times + shifts, begin)))[place]
