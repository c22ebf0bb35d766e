"""The whole queue of a Slurm site: the jobs that never started or still run, and the rules that held jobs back.

Nothing here looks at when or where a job started, or at its priority or its reason for waiting.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.units import DAY
from sim_engine.logs import attempts
from sim_engine.logs.formats.slurm_dependencies import NOT_OK, OK, Edges, Jobs, edges_from
from sim_engine.logs.guesses import guessed_runtimes
from sim_engine.logs.rows import Rows
from sim_engine.tables.cells import captured_numbers, matches
from sim_engine.workloads.arrays import groups, predecessor_rows
from sim_engine.workloads.columns import KNOWN, NEVER_STARTED

_RUNAWAY = DAY  # a job that still runs this long after its limit is one whose end the database has missed

_Rows = NDArray[np.int64]
_Bools = NDArray[np.bool_]


class Notes(NamedTuple):
    """What the reader hands on about each row, in columns whose names begin with `_`. 0 stands for unknown."""

    never: Any  # it has not started
    running: Any
    number: Any  # with which its id begins
    raw_id: Any = None
    eligible: Any = None
    dependency: Any = None  # the value of --dependency
    name: Any = None
    timed: Any = None  # it has --begin or --hold
    throttle: Any = None  # in its id

    def columns(self) -> dict[str, Any]:
        return {f"_{name}": column for name, column in self._asdict().items()}


def with_whole_queue(rows: Rows) -> Rows:
    """Turn the `Notes` in a log's rows into the columns of a workload. This changes `rows.columns`."""
    columns, id_codes, set_aside = _in_order(rows)
    notes = Notes(*(columns.pop(f"_{name}", None) for name in Notes._fields))
    queue = _Queue(columns, notes)
    queue.find_rules()
    queue.guess_runtimes()
    columns["background"] = pa.chunked_array([pc.if_else(queue.never, NEVER_STARTED, "")])
    ordered = {name: columns.pop(name) for name in (*KNOWN, *list(columns)) if name in columns}
    reasons = {NEVER_STARTED: queue.dropped, "still_running": queue.runaway}
    return rows._replace(columns=ordered, set_aside=set_aside, reasons=reasons, id_codes=id_codes)


def _clusters(columns: Mapping[str, Any]) -> _Rows:
    return attempts.codes_of(columns["cluster"]) if "cluster" in columns else np.zeros(len(columns["submit"]), np.int64)


def _in_order(rows: Rows) -> tuple[dict[str, Any], NDArray[Any], Counter[str]]:
    """The rows without duplicates, and by id within each second: sacct lists an array below the jobs that follow it."""
    columns, codes, keep = rows.columns, np.asarray(rows.id_codes), ~rows.reasons["duplicate"]
    never = columns["_never"] > 0
    if len(alike := np.flatnonzero(keep & np.isin(codes, codes[never], kind="sort") if never.any() else [])):
        job = groups(codes[alike], columns["submit"][alike], _clusters(columns)[alike])
        keep[alike] = ~never[alike] | (np.bincount(job, ~never[alike]) == 0)[job]  # it started between two dumps
    kept = np.flatnonzero(keep)
    kept = kept[np.lexsort((_task_numbers(columns)[kept], columns["_number"][kept], columns["submit"][kept]))]
    if len(kept) < len(keep) or (np.diff(kept) < 0).any():
        for name, column in columns.items():
            columns[name] = column.take(kept)
    return columns, codes[kept], Counter(rows.set_aside) + Counter(duplicate=len(keep) - len(kept))


def _task_numbers(columns: Mapping[str, Any]) -> NDArray[np.float64]:
    """Slurm starts an array's tasks by their numbers. The last has the array's raw id, so sacct may list it first."""
    numbers = np.zeros(len(columns["submit"]))
    if "array" in columns and len(tasks := np.flatnonzero(columns["array"] >= 0)):
        ids = columns["job_id"].take(tasks).combine_chunks()
        numbers[tasks] = np.nan_to_num(captured_numbers(ids, r"_(?P<number>\d{1,9})$"))
    return numbers


class _Queue:
    """It fills in `columns`, and finds the rows that are `dropped` because they could never have joined the queue."""

    def __init__(self, columns: dict[str, Any], notes: Notes) -> None:
        self.columns, self.notes, self.count = columns, notes, len(columns["submit"])
        self.never, self.running, self.clusters = notes.never > 0, notes.running > 0, _clusters(columns)
        self.pending = self.never & (columns["cancelled_after"] < 0)
        limit, runtime = columns["limit"], columns["runtime"]
        self.runaway = self.running & (limit > 0) & (runtime > limit + _RUNAWAY)
        self.unusable = self.runaway | (columns["size"] <= 0) | ((runtime < 0) & ~self.never & ~self.running)
        self.dropped = np.zeros(self.count, bool)
        names = ("job_id", "submit", "runtime", "user", "state", "cluster")
        self.table = pa.table({name: columns[name] for name in names if name in columns})
        self.earlier = attempts.earlier_attempts(self.table, attempts.INTERRUPTED)
        self.preempted = self._in_state(attempts.PREEMPTED)
        self.logged_arrays = columns.get("array", np.full(self.count, -1))
        self.tasks = np.flatnonzero(self.logged_arrays >= 0)
        self.arrays = np.full(self.count, -1)  # numbered from 0, so that -1 takes the last, spare entry of a table
        if len(self.tasks):
            self._tell_arrays_apart()

    def _in_state(self, states: tuple[str, ...]) -> _Bools:
        if "state" not in self.columns:
            return np.zeros(self.count, bool)
        return np.asarray(pc.is_in(self.columns["state"], pa.array(states)))

    def _of_array(self, combine: np.ufunc, values: NDArray[Any], nothing: Any) -> NDArray[Any]:
        """Per row, the values of its array's rows combined, or `nothing` outside arrays."""
        combined = np.full(self.arrays.max() + 2, nothing, values.dtype)
        combine.at(combined, self.arrays[self.tasks], values[self.tasks])
        return combined[self.arrays]

    def _tell_arrays_apart(self) -> None:
        """A number can return after MaxJobId, or on another cluster. Its later arrays get numbers that no job has."""
        tasks, logged, columns = self.tasks, self.logged_arrays, self.columns
        group = groups(logged[tasks], self.clusters[tasks], columns["user"][tasks])
        order = np.argsort(group, kind="stable")
        tasks, begins = tasks[order], np.diff(group[order], prepend=-1) > 0
        pause = np.diff(columns["submit"][tasks], prepend=0)
        is_later = ~begins & (pause > 0)  # a requeued task, or another array
        if is_later.any():
            group, moment = np.cumsum(begins), np.cumsum(begins | is_later)
            doubtful = np.flatnonzero(np.isin(group, group[is_later]))
            task = groups(group[doubtful], attempts.codes_of(self.table["job_id"].take(tasks[doubtful])))
            again = np.delete(doubtful, np.unique(task, return_index=True)[1])
            again = again[self.earlier[tasks[again]] < 0]
            begins |= is_later & ((pause > attempts.ID_LIFE) | np.isin(moment, moment[again]))
        self.arrays[tasks] = np.cumsum(begins) - 1
        heads = tasks[begins]
        by_age = np.argsort(heads)
        is_taken = np.ones(len(heads), bool)
        is_taken[by_age[np.unique(logged[heads[by_age]], return_index=True)[1]]] = False
        is_taken |= np.isin(logged[heads], self.notes.number[logged < 0])
        numbers = np.where(is_taken, int(self.notes.number.max()) + np.cumsum(is_taken), logged[heads])
        columns["array"] = np.append(numbers, -1)[self.arrays]

    def find_rules(self) -> None:
        columns, notes, nothing = self.columns, self.notes, np.zeros(self.count, bool)
        is_first = self.earlier < 0  # a later attempt has the same submit line, but its rules were met long ago
        timed = nothing if notes.timed is None else notes.timed > 0
        depends = nothing if notes.dependency is None else is_first & matches(notes.dependency, "^([^0]|0.)")
        in_id = self._of_array(np.maximum, np.zeros(self.count) if notes.throttle is None else notes.throttle, 0)
        in_line = self._of_array(np.maximum, columns.get("array_throttle", np.zeros(self.count, np.int64)), 0)
        columns["array_throttle"] = throttle = np.where(in_id > 0, in_id, in_line).astype(np.int64)

        if notes.eligible is None:
            eligible, was_eligible = np.full(self.count, -1.0), ~self.never | ~(timed | depends)
        else:
            eligible = self._eligible(is_first & (throttle > 0))
            cancelled = columns["submit"] + np.where(self.never & ~self.pending, columns["cancelled_after"], np.inf)
            was_eligible = ~self.never | ((eligible > 0) & (eligible <= cancelled))
        self.dropped = ~was_eligible & (timed | ~depends)
        if depends.any():
            eligible[self._follow_dependencies(depends, was_eligible) & ~timed] = -1
        columns["eligible"] = eligible
        self.dropped |= self.never.all()

    def _eligible(self, throttled: _Bools) -> NDArray[np.float64]:
        """The recorded times, less the delays that throttles have caused."""
        eligible, submit = self.notes.eligible, self.columns["submit"]
        following = np.full(self.count, np.inf)
        following[self.earlier[self.earlier >= 0]] = submit[self.earlier >= 0]
        eligible = np.where((eligible > 0) & (eligible < following), eligible, np.inf)  # else it is the next attempt's
        if self.notes.dependency is not None and throttled.any():
            throttled = throttled & ~matches(self.notes.dependency, "(?i)aftercorr|singleton")  # each task has its own
        earliest = self._of_array(np.minimum, np.where(throttled, eligible, np.inf), np.inf)
        eligible = np.where(throttled, earliest, eligible)
        return np.where(np.isfinite(eligible), eligible, -1)

    def _follow_dependencies(self, depends: _Bools, was_eligible: _Bools) -> _Bools:
        """Fill in `depends_on`. Returns the jobs whose whole rule that is."""
        notes, ids = self.notes, self.table["job_id"].cast(pa.string()).combine_chunks()
        raw_ids = notes.number if notes.raw_id is None else notes.raw_id
        raw_ids = np.where((raw_ids > 0) & ((self.arrays < 0) | (raw_ids != notes.number)), raw_ids, -1)
        jobs = Jobs(
            ids,
            raw_ids.astype(np.int64),
            self.logged_arrays,
            self.clusters,
            self.columns["user"],
            notes.name,
            ~self.never,
        )
        rows, is_known = np.flatnonzero(depends), depends.copy()
        edges, unknown = edges_from(notes.dependency.take(rows).combine_chunks(), rows, jobs)
        is_sound, is_open = self._judged(edges, was_eligible)
        if self.clusters.any():  # a replay takes the latest row with an id, whatever its cluster
            taken = predecessor_rows(ids.take(edges.before), edges.after, pa.chunked_array([ids]))
            is_sound &= edges.whole | (taken == edges.before)
        is_known[unknown] = is_known[edges.after[~is_sound]] = False
        waits = self.columns["array_throttle"] > 0
        waits[edges.after[is_open]] = True
        self.dropped |= ~was_eligible & (~is_known | (self.pending & ~waits))  # if it waits for nothing, it is held
        edges = edges.only(is_sound)

        self._drop_successors(edges.only(~was_eligible[edges.after] & ~self.dropped[edges.after]))
        gone = self.dropped | self.unusable
        is_lost = np.where(edges.whole, self._of_array(np.maximum, gone, False)[edges.before], gone[edges.before])
        is_known[edges.after[is_lost]] = False
        self.columns["depends_on"] = self._spelt(edges.only(~is_lost), ids)
        return is_known

    def _judged(self, edges: Edges, was_eligible: _Bools) -> tuple[_Bools, _Bools]:
        """Per edge, whether a replay can follow it, and whether its predecessor has yet to end."""

        def of_predecessor(values: NDArray[Any], nothing: Any = False) -> NDArray[Any]:
            return np.where(
                edges.whole, self._of_array(np.maximum, values, nothing)[edges.before], values[edges.before]
            )

        last, submit = attempts.last_attempts(self.earlier), self.columns["submit"]
        is_open = (self.pending | self.running)[last]
        failed = ~is_open & (~self._in_state(("COMPLETED",)) if "state" in self.columns else self.never)[last]
        merged = attempts.first_attempts(np.where(self.preempted[self.earlier], self.earlier, -1))
        is_late = of_predecessor(submit[merged[last]], 0) > submit[edges.after]  # a later attempt is a job of its own
        is_open, failed = of_predecessor(is_open), of_predecessor(failed)
        is_unmet = np.where(edges.kind == OK, failed, (edges.kind == NOT_OK) & ~failed)
        is_lifted = is_open & ~self.never[edges.after]  # someone has changed the rule
        return ~is_late & ~is_unmet & ~is_lifted, is_open

    def _drop_successors(self, edges: Edges) -> None:
        """Drop the jobs that wait for a dropped one. Predecessors come first, so one pass follows any chain."""
        gone = self.dropped | self.unusable
        arrays = set(self.arrays[gone].tolist())
        for after, before, whole in zip(*(column.tolist() for column in edges[:3]), strict=True):
            if self.arrays[before] in arrays if whole else gone[before]:
                gone[after] = self.dropped[after] = True
                arrays.add(self.arrays[after])

    def _spelt(self, edges: Edges, ids: pa.Array) -> pa.ChunkedArray:
        pair = (edges.after * self.count + edges.before) * 2 + edges.whole
        edges = edges.only(np.unique(pair, return_index=True)[1])
        arrays = pa.array(self.columns.get("array", self.arrays)[edges.before]).cast(pa.string())
        names = pc.if_else(edges.whole, arrays, ids.take(edges.before))
        offsets = np.searchsorted(edges.after, np.arange(self.count + 1))
        return pa.chunked_array([pc.binary_join(pa.ListArray.from_arrays(offsets, names), " ")])

    def guess_runtimes(self) -> None:
        columns = self.columns
        is_followed = np.zeros(self.count, bool)
        is_followed[self.earlier[(self.earlier >= 0) & ~self.dropped]] = True
        columns["runtime_guessed"] = wanted = self.never | self.running | (self.preempted & ~is_followed)
        ran = np.where(self.never, 0, np.where(columns["runtime"] == 0, 1, columns["runtime"]))
        finished = ~wanted & ~is_followed & (ran > 0)
        columns["runtime"] = guessed_runtimes(ran, columns["limit"], columns["user"], finished, wanted)
