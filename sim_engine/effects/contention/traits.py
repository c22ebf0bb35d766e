"""Each job's application, and its pressure on and sensitivity to what a node's jobs share."""

from collections.abc import Sequence

import numpy as np

from sim_engine.effects.draws import draws_for, hashed, job_draws, job_normals
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import has_any, user_column
from sim_engine.workloads.workload import Workload

PRESSURES = ("memory_pressure", "io_pressure", "network_pressure")
SENSITIVITIES = ("memory_sensitivity", "io_sensitivity", "network_sensitivity")


def applications(workload: Workload, kind: str, first: Sequence[str] = ()) -> tuple[list[str], Ints]:
    """The applications' names, beginning with `first`, and each job's index among them. An unknown one is named ""."""
    names, codes = workload.texts(user_column(workload) if kind == "user" else kind)
    places = {name: at for at, name in enumerate(dict.fromkeys([*first, *names]))}
    return list(places), np.array([places[name] for name in names], np.int64)[codes]


def traits(workload: Workload, columns: Sequence[str], kind: str, noise: float, seed: int) -> Floats:
    """A value per job and column: the log's if it has any such column, or else the application's draw plus noise."""
    if has_any(workload, columns):
        return np.column_stack([workload.amounts(column) for column in columns])
    names, application = applications(workload, kind)
    numbers = hashed(names)
    is_known, drawn = np.array([name != "" for name in names])[application], []
    for column in columns:
        own, normal = job_draws(workload, seed, f"{column} own"), job_normals(workload, seed, f"{column} ")
        drawn.append(np.where(is_known, draws_for(numbers, seed, column)[application], own) * np.exp(noise * normal))
    return np.column_stack(drawn)
