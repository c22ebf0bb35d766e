"""Copying jobs to other times, with new ids, and with their arrays, workflows and dependencies intact."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.machine.machine import Machine
from sim_engine.machine.periods import Reservation
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import alike, numbers, places_in
from sim_engine.workloads.columns import PIECE_OF, set_columns
from sim_engine.workloads.job_table import JobTable
from sim_engine.workloads.sessions import Dependencies, Period

_LABELS = ("array", "workflow", PIECE_OF)  # the jobs that share a value belong together


class Copies(NamedTuple):
    """An entry for each new job. Jobs that belong together have the same `copy`, and no `row` has one twice."""

    row: Ints  # of the job that it copies
    copy: Ints  # from 1
    shift: Floats  # the seconds by which it is submitted later


class Mover:
    """Makes copies of a log's jobs, at a cost that follows the number of copies and not the length of the log.

    New numbers lie above all that the log has, and above those of the `earlier` jobs that the copies will join.
    """

    def __init__(
        self, log: JobTable, dependencies: Dependencies, period: Period, earlier: pa.Table | None = None
    ) -> None:
        self.jobs, self._submit, self._dependencies = widened(log.jobs).combine_chunks(), log.submit, dependencies
        self._eligible = numbers(log, "eligible") if "eligible" in log.column_names else None
        self._labels: dict[str, tuple[Ints, NDArray[np.bool_]]] = {}
        for name in filter(log.column_names.__contains__, _LABELS):
            names, codes = log.texts(name)
            self._labels[name] = codes, np.array([text != "" for text in names])[codes]
        tables = [log.jobs] if earlier is None else [log.jobs, earlier]
        named = [dependencies.names, *(table[name] for table in tables for name in ("job_id", *self._labels))]
        if earlier is not None and "depends_on" in log.column_names:
            named.append(pc.list_flatten(pc.utf8_split_whitespace(earlier["depends_on"].cast(pa.string()))))
        self._first_id = 1 + _highest_number(named)
        self.standing = _standing_reservations(log.machine, period)
        has_reservations = log.machine and log.machine.reservations and "reservation" in log.column_names
        self._is_standing = places_in(log, "reservation", self.standing) >= 0 if has_reservations else None

    def moved(self, copies: Copies, changes: Mapping[str, Any], on_time: float = -1.0) -> pa.Table:
        """The new jobs in the order of `copies`, with the values in `changes`.

        A job misses a reservation for one occasion, unless it is shifted by at most `on_time` seconds.
        """
        table = self.jobs.take(copies.row)
        columns = {"submit": self._submit[copies.row] + copies.shift, **self._ids(copies, table)}
        if self._eligible is not None:
            eligible = self._eligible[copies.row]
            columns["eligible"] = np.where(eligible >= 0, np.maximum(eligible + copies.shift, 0), -1)
        if self._is_standing is not None:
            is_kept = self._is_standing[copies.row] | (abs(copies.shift) <= on_time)
            columns["reservation"] = pc.if_else(is_kept, table["reservation"].combine_chunks(), "")
        columns |= changes
        typed = {name: pa.array(values).cast(table[name].type, safe=False) for name, values in columns.items()}
        return set_columns(table, typed).cast(self.jobs.schema)

    def _ids(self, copies: Copies, table: pa.Table) -> dict[str, Any]:
        """New numbers for jobs, arrays and workflows, and the dependencies among those."""
        count = len(copies.row)
        columns: dict[str, Any] = {"job_id": self._first_id + np.arange(count)}
        fresh = {"array": np.zeros(count, np.int64)}
        for name, (codes, is_member) in self._labels.items():
            fresh[name] = self._first_id + count + alike([copies.copy, codes[copies.row]])[0]
            old = table[name].combine_chunks()
            columns[name] = pc.if_else(is_member[copies.row], pa.array(fresh[name]).cast(old.type, safe=False), old)
        if len(self._dependencies.after):
            columns["depends_on"] = self._depends_on(copies, columns["job_id"], fresh["array"])
        return columns

    def _depends_on(self, copies: Copies, ids: Ints, arrays: Ints) -> pa.Array:
        """A copy waits for the copies of its predecessors. One that has no copy counts as done."""
        dependencies, jobs = self._dependencies, len(self._submit)
        begin, stop = np.searchsorted(dependencies.after, [copies.row, copies.row + 1])
        job = np.repeat(np.arange(len(ids)), stop - begin)
        entry = begin[job] + np.arange(len(job)) - np.searchsorted(job, job)
        keys, wanted = copies.copy * jobs + copies.row, copies.copy[job] * jobs + dependencies.before[entry]
        order = np.argsort(keys, kind="stable")
        before = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        found = (keys[before] == wanted) & (dependencies.before[entry] >= 0)
        names = np.where(dependencies.names_array[entry], arrays[before], ids[before])[found]
        offsets = np.searchsorted(job[found], np.arange(len(ids) + 1))
        return pc.binary_join(pa.ListArray.from_arrays(offsets, pa.array(names).cast(pa.string())), " ")


def widened(table: pa.Table) -> pa.Table:
    """The jobs, with room for new numbers in their columns."""
    names = [name for name in ("job_id", "user", *_LABELS) if name in table.column_names]
    narrow = [name for name in names if pa.types.is_integer(table[name].type) and table[name].type.bit_width < 64]
    return set_columns(table, {name: table[name].cast(pa.int64()).combine_chunks() for name in narrow})


def _highest_number(columns: Iterable[pa.Array | pa.ChunkedArray]) -> int:
    def whole_numbers(values: Any) -> Any:
        if pa.types.is_integer(values.type):
            return values.filter(pc.less(values.cast(pa.float64(), safe=False), 1e18))
        texts = values.cast(pa.string())
        return texts.filter(pc.match_substring_regex(texts, r"^\d{1,18}$")).cast(pa.int64())

    return max(0, *(pc.max(whole_numbers(values)).as_py() or 0 for values in columns))


def _standing_reservations(machine: Machine | None, period: Period) -> list[str]:
    """Those that repeat or last throughout. Any other is for one occasion, which a shifted copy misses."""

    def stands(own: Reservation, origin: float) -> bool:
        assert isinstance(own.start, float)
        start, slack = origin + own.start, period.step
        return bool(own.every) or (start <= period.start + slack and start + own.duration >= period.end - slack)

    return [name for name, own in machine.reservations.items() if stands(own, machine.origin or 0)] if machine else []
