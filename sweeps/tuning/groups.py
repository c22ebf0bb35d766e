"""Who gains and who loses with a pick of the search."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine import Workload
from sim_engine.metrics.harm import PROTECTED, USER_CLASS, harm_by_group
from sim_engine.native import Ints
from sim_engine.workloads.arrays import user_column
from sim_engine.workloads.columns import set_columns
from sweeps.questions.breakdown import GPU_TYPE, SIZE, breakdown, ranked
from sweeps.tuning.option import GroupChange
from sweeps.tuning.search import MOST_HARM


class GroupChanges:
    """Held-out mean waits by each way of grouping jobs that tells some apart. People are named by rank."""

    def __init__(self, log: Workload, user_names: bool) -> None:
        self._log = log
        logged = _identities(set_columns(log.jobs, {"submit": log.logged_submit}))
        self._row_of = {job: row for row, job in enumerate(logged)}
        self._ways: dict[str, tuple[list[tuple[str, int]], Ints]] = {SIZE: ([("any", 0)], np.zeros(len(log), np.int64))}
        for kind, names, codes in breakdown(log):
            if kind in (SIZE, GPU_TYPE):
                self._ways[kind] = [(name, code) for code, name in enumerate(names)], codes
        for kind in ("partition", "qos", "account", USER_CLASS, "user"):  # each one of these, however many there are
            column = user_column(log) if kind == "user" else kind
            if len(named := ranked(log, column, kind in ("account", "user") and not user_names)) > 1:
                self._ways[kind] = named, log.texts(column)[1]

    def between(self, tables: Sequence[pa.Table]) -> Iterator[tuple[str, list[GroupChange]]]:
        """`tables` have the same jobs, under today's settings and under the pick's."""
        logged = np.array([self._row_of[job] for job in _identities(tables[0])], np.int64)
        rows, job = np.unique(logged, return_inverse=True)  # each seed has its own row of a job
        today, new = (np.bincount(job, table["wait"].to_numpy()) / np.bincount(job) for table in tables)
        held = 0 if self._log.held is None else self._log.held[rows]
        for kind, (names, codes) in self._ways.items():
            group = codes[rows]
            jobs, before, after = (np.bincount(group, own, len(names)).tolist() for own in (None, today, new))
            harmed = (harm_by_group(new - held, today - held, group) > MOST_HARM) & (kind in PROTECTED)
            changes = [
                GroupChange(name, jobs[at], before[at] / jobs[at], after[at] / jobs[at], bool(harmed[at]))
                for name, at in names
                if jobs[at]
            ]
            yield kind, changes


def _identities(jobs: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(jobs[name].to_pylist() for name in ("job_id", "submit", "user")), strict=True)
