"""One run of a workflow, before it becomes jobs."""

from typing import NamedTuple

from sim_engine.native import Floats

MAX_TASKS = 2_000_000
LEAST_RUNTIME = 1e-3  # seconds


class Graph(NamedTuple):
    """Every list and column is per task, and a task stands after its parents."""

    names: list[str]
    kinds: list[str]  # the type of each task: the program that it runs; only learning needs it
    parents: list[list[int]]
    columns: dict[str, Floats]  # `runtime`, `limit`, `size` and any others of a workload
    warnings: tuple[str, ...] = ()
    cores: int | None = None  # of the machines that it ran on, if its record says
