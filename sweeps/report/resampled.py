"""What the intervals of users' metrics need of their functions, which a study stores so that no report runs them.

For each pair of policies that is compared, a function is called on the held-out jobs that both ran, and again without
each block of time. `statistics.left_out_ratio` makes an interval of the values.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.metrics.custom import CUSTOM_METRICS, MetricError
from sim_engine.native import Floats, Ints
from sweeps.report.entries import Entry, Results, successful
from sweeps.report.job_analysis import JobComparison, in_common
from sweeps.report.statistics import time_blocks
from sweeps.stored.folder import StudyFolder

_SCHEMA = pa.schema(
    dict.fromkeys(("workload", "metric", "policy", "against"), pa.string())
    | {"jobs": pa.list_(pa.int64())}
    | dict.fromkeys(("ours", "theirs"), pa.list_(pa.float64()))
)


def without_each_block(functions: Sequence[Callable[[pa.Table], float]], jobs: pa.Table, block: Ints) -> Floats:
    """A row for each function: its value on all the jobs, and then without each block. A failure gives NaN."""

    def values(table: pa.Table) -> Iterator[float]:
        for function in functions:
            try:
                yield function(table) if len(table) else math.nan
            except MetricError:
                yield math.nan

    return np.array([list(values(jobs.filter(block != at))) for at in range(-1, block.max() + 1)]).T


def resampled_table(folder: StudyFolder) -> pa.Table:
    """The study's plugins must be installed, and its other tables written."""
    results, study = Results(folder), folder.study
    names = [name for name in study.custom_metrics if study.metrics[name].pooling != "max"]
    picks, baselines, agents = map(successful, (results.picks, results.baselines, results.agents))
    pairs = [(pick, baseline) for pick in picks for baseline in baselines]
    pairs += [(one, other) for one in (*agents, *picks, *baselines) for other in (*baselines[:1], *picks[:1]) if agents]
    count, reference = len(folder.manifest["workloads"]), results.reference
    others = list(filter(results.has_jobs, results.compared)) if names and count > 1 and reference else []
    pairs = [
        *(pairs if study.has_held_out else ()),
        *((own, reference) for own in others if reference and own != reference),
    ]
    rows: list[Mapping[str, Any]] = []
    for number in range(count if names and pairs else 0):
        rows += _Resampler(JobComparison(results, number, [*agents, *others]), names).rows(pairs)
    return pa.Table.from_pylist(rows, _SCHEMA)


class _Resampler:
    def __init__(self, jobs: JobComparison, names: Sequence[str]) -> None:
        self._jobs, self._names = jobs, names
        self._known: dict[tuple[str, int], Floats] = {}  # by policy and seed, where no job had to be dropped

    def rows(self, pairs: Sequence[tuple[Entry, Entry]]) -> Iterator[Mapping[str, Any]]:
        """As in a score, each seed's replay is measured by itself, and the values are averaged."""
        for labels in dict.fromkeys((one.label, other.label) for one, other in pairs):
            seeds = range(max(self._jobs.seeds[label] for label in labels))
            found = [own for seed in seeds if (own := self._of_seed(labels, seed))]
            found = [own for own in found if len(own[0]) == len(found[0][0])]
            if not found:
                continue
            counts, ours, theirs = map(np.array, zip(*found, strict=True))
            head = {"workload": self._jobs.name, "policy": labels[0], "against": labels[1], "jobs": counts.sum(axis=0)}
            for name, own, other in zip(self._names, ours.mean(axis=0), theirs.mean(axis=0), strict=True):
                yield head | {"metric": name, "ours": own, "theirs": other}

    def _of_seed(self, labels: tuple[str, str], seed: int) -> tuple[Ints, Floats, Floats] | None:
        keys = [(label, seed % self._jobs.seeds[label]) for label in labels]
        runs = [self._jobs.runs[label][first :: self._jobs.seeds[label]] for label, first in keys]
        tables = list(in_common({"ours": runs[0], "theirs": runs[1]}).values())
        if not len(tables[1]):
            return None
        block, values = time_blocks(tables[1]["submit"].to_numpy()), []
        for key, run, table in zip(keys, runs, tables, strict=True):
            known = self._known if len(table) == sum(map(len, run)) else {}
            if key not in known:
                known[key] = without_each_block([CUSTOM_METRICS[name] for name in self._names], table, block)
            values.append(known[key])
        return np.bincount(block), values[0], values[1]
