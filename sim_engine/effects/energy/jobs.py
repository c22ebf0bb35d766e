"""How many nodes each job keeps busy, and what it draws on each."""

from typing import NamedTuple

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.base.files import DataFile
from sim_engine.effects.admission import added_nodes
from sim_engine.effects.draws import draws_for, job_normals, numbers_of
from sim_engine.native import Floats, Ints
from sim_engine.tables import as_name, read_columns
from sim_engine.tables.spellings import NUMBER
from sim_engine.workloads.arrays import requested_limit, user_column
from sim_engine.workloads.workload import Workload

_KEYS = {"job_id": ("job", "id"), "executable": (), "user": ("user_name",), "account": ("project",)}
_FIGURES = {"node_watts": ("watts_per_node",), "power": ("watts",), "energy": ("joules", "energy_joules")}


class Measured(NamedTuple):
    """A user's table: the mean of one figure for each value of one column of the log."""

    key: str
    figure: str
    means: dict[str, float]


def read_measured(file: DataFile) -> Measured:
    cells = read_columns(file, _KEYS | _FIGURES, optional=[*_KEYS, *_FIGURES])
    key, figure = (next((name for name in names if name in cells.columns), "") for names in (_KEYS, _FIGURES))
    if not (key and figure):
        raise InputError(f"{file.path} needs one of the columns {', '.join(_FIGURES if key else _KEYS)}.")
    values = cells.numbers(figure, NUMBER)
    cells.refuse_any(values < 0, figure, "which is negative")
    (names, places), known = cells.distinct(key), values > 0
    names, codes = np.unique([as_name(name) for name in names.to_pylist()], return_inverse=True)
    sums, counts = (np.bincount(codes[places[known]], weights, len(names)) for weights in (values[known], None))
    means = {str(name): total / count for name, total, count in zip(names, sums, counts, strict=True) if count and name}
    return Measured(key, figure, means)


def nodes_of(workload: Workload) -> Floats:
    """Whole nodes count whole. A job that can use shared ones counts by its share of the largest one's cores."""
    if not (workload.machine and workload.machine.nodes):
        return workload.size.astype(np.float64)
    shapes, cores, shared = workload.requests.shapes, np.ones(len(workload)), np.zeros(len(workload), bool)
    for at, kind in enumerate(workload.machine.nodes.values()):
        usable = shapes.types >> at & 1 > 0
        cores, shared = np.maximum(cores, usable * kind.cores), shared | (usable & kind.shared)
    return np.where(shared, workload.size / cores, shapes.nodes)


def max_stretch(workload: Workload) -> Floats:
    """Per job, the seconds on the slowest nodes that it can get for each second of its limit."""
    slowest = np.ones(len(workload))
    for at, kind in enumerate(workload.machine.nodes.values() if workload.machine else ()):
        slowest = np.maximum(slowest, (workload.requests.shapes.types >> at & 1) / kind.speed)
    return slowest


def _per_node(workload: Workload, figure: str, values: Floats, nodes: Floats) -> Floats:
    if figure == "node_watts":
        return values
    return values / nodes / (workload.runtime if figure == "energy" else 1)


def logged_watts(workload: Workload) -> Floats:
    """Each job's watts per node, or 0 where the log does not give them."""
    watts = np.zeros(len(workload))
    for figure in ("power", "energy"):
        if figure in workload.jobs.column_names:
            logged = _per_node(workload, figure, workload.amounts(figure), nodes_of(workload))
            watts = np.where(watts > 0, watts, logged)
    return watts


def measured_watts(workload: Workload, table: Measured) -> Floats:
    """Each job's watts per node, or 0 if the table lacks it. The table knows nothing of nodes that effects add."""
    names, codes = workload.texts(user_column(workload) if table.key == "user" else table.key)
    values = np.array([table.means.get(name, 0.0) for name in names])[codes]
    return _per_node(workload, table.figure, values, nodes_of(workload) - added_nodes(workload))


def application_columns(workload: Workload) -> tuple[Ints, Ints, Ints]:
    """User and executable. Where the log names no executable, the size and the requested limit stand in."""
    named = "executable" in workload.jobs.column_names
    executable = numbers_of(workload, "executable") if named else np.full(len(workload), -1)
    limit = requested_limit(workload).astype(np.int64)
    is_unknown = executable < 0
    return numbers_of(workload, "user"), np.where(is_unknown, -1 - limit, executable), workload.size * is_unknown


def synthetic_shares(workload: Workload, spread: float, noise: float, seed: int) -> Floats:
    """Each job's draw as a multiple of the mean: even over the spread by application, then noise of its own."""
    number = np.zeros(len(workload), np.int64)
    for column in application_columns(workload):
        number = (draws_for(number ^ column, 0, "power.application") * 2.0**53).astype(np.int64)
    normal = job_normals(workload, seed, "power.")
    share = (1 + spread * (2 * draws_for(number, seed, "power.spread") - 1)) * (1 + noise * normal)
    return np.clip(share, 1 - spread, 1 + spread)
