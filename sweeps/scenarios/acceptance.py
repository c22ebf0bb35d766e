"""Which jobs a changed machine accepts. Every search for a size or a time that fits asks this one judge."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine import Machine, Workload
from sim_engine.machine.resources import GRES
from sim_engine.native import Floats, Ints
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.on_machine.admission import reasons_never_to_start
from sim_engine.workloads.on_machine.constraints import masks_by_feature, needs_unknown_feature
from sim_engine.workloads.on_machine.job_limits import JobLimit, asked_of, has_job_limits, job_bounds
from sim_engine.workloads.on_machine.requests import ResourceRequests

Mask = NDArray[np.bool_]
Requests = ResourceRequests[Workload]

_ROUNDING = 1 + 1e-9


class _Routes(NamedTuple):
    """Each job once for every partition in which it may run."""

    requests: Requests
    row: Ints  # per route: its row in `requests`
    job: Ints

    @classmethod
    def of(cls, requests: Requests) -> Self:
        rows = np.arange(len(requests.workload))
        return cls(*requests.routes) if requests.routes else cls(requests, rows, rows)

    def asked(self, limit: JobLimit, time: Floats) -> Floats:
        of_rows = np.zeros(len(self.requests.workload))
        of_rows[self.row] = time[self.job]
        return asked_of(self.requests, limit, of_rows)[self.row]


@dataclass(frozen=True)
class Acceptance:
    """The rules of the machine `after` for jobs that ran on `before`. Arrays have an entry for each job."""

    before: Machine
    after: Machine
    size: int  # the processors of `after`
    broken: Mapping[JobLimit, Floats]  # the limit of today's that a job ran in spite of, or else infinity

    @classmethod
    def of(cls, log: Workload, after: Machine, size: int, time: Floats) -> Self:
        """`log` is on today's machine, and `time` is what each job asks for."""
        before, broken = log.machine or Machine(), {}
        if log.machine and has_job_limits(after):
            routes = _Routes.of(log.requests)
            for limit, bound in job_bounds(routes.requests).items():
                if (over := routes.asked(limit, time) > bound[routes.row] * _ROUNDING).any():
                    broken[limit] = np.full(len(log), np.inf)
                    np.minimum.at(broken[limit], routes.job[over], bound[routes.row][over])
        return cls(before, after, size, broken)

    def of_rows(self, rows: Ints) -> Self:
        return replace(self, broken={limit: bound[rows] for limit, bound in self.broken.items()})

    def placed(self, like: Workload, jobs: pa.Table, **changes: Any) -> Workload:
        """The jobs on the new machine. One that is larger than it gets its size, so check for that first."""
        if (size := jobs["size"].to_numpy()).max() > self.size:
            jobs = set_columns(jobs, {"size": np.minimum(size, self.size)})
        return replace(like, jobs=jobs, machine=self.after, machine_size=self.size, **changes)

    def accepts(self, like: Workload, jobs: pa.Table) -> Mask:
        """For jobs that state their time limits."""
        probe = self.placed(like, jobs, warmup_jobs=0, cooldown_jobs=0)
        return (jobs["size"].to_numpy() <= self.size) & ~self.refuses(ResourceRequests(probe), probe.limit)

    def refuses(self, requests: Requests, time: Floats) -> Mask:
        never = functools.reduce(np.logical_or, (bad for _, bad in reasons_never_to_start(requests)))
        routes, is_over = self._over(requests, time)
        is_barred = np.bincount(routes.job, ~is_over) == 0
        return np.asarray(never | is_barred | self._wants_what_is_gone(requests.workload))

    def _over(self, requests: Requests, time: Floats) -> tuple[_Routes, Mask]:
        """The routes that break a limit on single jobs. One that the job broke today binds only if it is lowered."""
        routes = _Routes.of(requests)
        is_over = np.zeros(len(routes.job), bool)
        for limit, bound in job_bounds(routes.requests).items():
            binds = bound[routes.row] < self.broken[limit][routes.job] if limit in self.broken else True
            is_over |= binds & (routes.asked(limit, time) > bound[routes.row] * _ROUNDING)
        return routes, is_over & ~requests.has_started[routes.job]

    def without_barred_partitions(self, requests: Requests, time: Floats) -> Requests:
        """A job that lists several partitions keeps those whose limits on single jobs it meets."""
        if not requests.routes or not has_job_limits(self.after):
            return requests
        routes, is_over = self._over(requests, time)
        is_left = ~is_over & (np.bincount(routes.job, is_over) > 0)[routes.job]
        if not is_left.any():
            return requests
        log, names, left = requests.workload, [*self.after.partitions, ""], dict[int, list[str]]()
        for job, at in zip(routes.job[is_left].tolist(), routes.requests.partition[routes.row[is_left]], strict=True):
            left.setdefault(job, []).append(names[at])
        columns = {}
        for column, count in (("partition", 1), ("partitions", None)):
            texts, codes = log.texts(column)
            codes[list(left)] = len(texts) + np.arange(len(left))
            columns[column] = pa.array([*texts, *(",".join(own[:count]) for own in left.values())]).take(codes)
        return ResourceRequests(replace(log, jobs=set_columns(log.jobs, columns)))

    def _wants_what_is_gone(self, log: Workload) -> Mask:
        """A replay ignores a demand for what no node states. It must not do so for what the scenario has removed."""
        before, after, wants = self.before, self.after, np.zeros(len(log), bool)

        def mark(column: str, texts: list[bool]) -> None:
            wants[:] |= np.array(texts)[log.texts(column)[1]]

        if gone := before.partitions.keys() - after.partitions.keys():
            lists = [{text, *text.split(",")} for text in log.texts("partition")[0]]
            is_gone = np.array([bool(own & gone and own.isdisjoint(after.partitions)) for own in lists])
            lists = [set(text.split(",")) for text in log.texts("partitions")[0]]
            mark("partitions", [own.isdisjoint(after.partitions) for own in lists])
            wants &= is_gone[log.texts("partition")[1]]
        if before.nodes == after.nodes or not after.nodes:
            return wants
        for name in _resources(before) - _resources(after):
            wants |= log.amounts(name) > 0
        if gone := _gpu_types(before) - _gpu_types(after):
            mark("gpu_type", [text.lower() in gone for text in log.texts("gpu_type")[0]])
        old, new = masks_by_feature(before.nodes), masks_by_feature(after.nodes)
        if old.keys() - new.keys():
            texts = log.texts("constraint")[0]
            mark("constraint", [needs_unknown_feature(it, new) and not needs_unknown_feature(it, old) for it in texts])
        return wants


def _resources(machine: Machine) -> set[str]:
    kinds = machine.nodes.values()
    plain = {name for name in ("gpus", "ssd") if any(kind.amount_of(name) for kind in kinds)}
    return plain | {GRES + name.lower() for kind in kinds for name in kind.gres}


def _gpu_types(machine: Machine) -> set[str]:
    return {name.lower() for kind in machine.nodes.values() for name in kind.gpu_types}
