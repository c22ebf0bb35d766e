"""What Slurm's sacct prints. Sizes are the CPUs that a job was given."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError
from sim_engine.base.units import HOUR, MINUTE
from sim_engine.logs import fields
from sim_engine.logs.formats import sacct_queue, slurm_ids, slurm_requests
from sim_engine.logs.formats.slurm_amounts import TYPED, license_item, requested_memory, tres_item
from sim_engine.logs.formats.slurm_queue import with_whole_queue
from sim_engine.logs.formats.submit_lines import SubmitLines, own_parts
from sim_engine.logs.formats.table import clock_offset
from sim_engine.logs.row_collector import RowCollector, first_known
from sim_engine.logs.rows import ReadOptions, Rows
from sim_engine.logs.time_units import settled
from sim_engine.tables.cells import Cells, Sheet, flags, matches
from sim_engine.tables.free_text import FreeText
from sim_engine.tables.spellings import BATCH_DURATION, COUNT, DURATION, JOULES, Spelling, plain
from sim_engine.workloads.columns import NEVER_STARTED

COMMAND = (
    "SLURM_TIME_FORMAT=standard sacct -a -X -D -P --noconvert -S now-365days -E now -o JobID,JobIDRaw,Cluster,User,"
    "Account,Partition,QOS,Reservation,Submit,Eligible,Start,End,ElapsedRaw,Suspended,TimelimitRaw,State,NNodes,NCPUS,"
    "ReqTRES,AllocTRES,ConsumedEnergyRaw > jobs.sacct"
)
REMEDY = f"Export the log with 'schedlab site dump DIR', which also collects Slurm's settings, or with: {COMMAND}"

_NAMES = ("user", "account", "partition", "qos", "reservation")
_CPUS = ("alloccpus", "ncpus", "reqcpus")
_NODES = ("nnodes", "allocnodes", "reqnodes")
_TRES = ("alloctres", "reqtres")
_OTHERS = (
    "jobid jobidraw cluster uid submit eligible start end elapsed elapsedraw suspended timelimit timelimitraw state "
    "reqmem nodelist licenses constraints consumedenergy consumedenergyraw"
)
_READ = {*_NAMES, *_CPUS, *_NODES, *_TRES, *_OTHERS.split(), *slurm_requests.FIELDS, *sacct_queue.FIELDS}
_ITS_OWN = {"jobidraw", "elapsedraw", "timelimitraw", "reqmem", *_TRES, *slurm_requests.FIELDS}  # no other table's
_FREE_TEXT = (
    "jobname submitline workdir constraints comment admincomment systemcomment extra stdout stderr stdin container "
    "wckey"
)
_LISTS = "alloctres reqtres allocgres reqgres nodelist licenses flags"
_UNREAD = (
    "exitcode derivedexitcode group gid cputime cputimeraw usercpu systemcpu totalcpu maxrss maxvmsize "
    "averss avecpu ntasks maxdiskread maxdiskwrite maxpages wckey planned reserved flags"
)
_HINTS = ("submitline", "constraints", *sacct_queue.FIELDS)  # where their bounds are in doubt, a row is still read
_HEADINGS = _READ | set(f"{_FREE_TEXT} {_UNREAD}".split())
_CUT_STATES = (
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE NODE_FAIL OUT_OF_MEMORY PENDING PREEMPTED REQUEUED RUNNING TIMEOUT"
)
_REPLACED = {"limit": ("timelimit", "timelimitraw"), "runtime": ("elapsed", "elapsedraw"), "memory": ("reqmem",)}
_SOURCES = _REPLACED | {
    "job_id": ("jobid", "jobidraw"),
    "size": (*_CPUS, *_TRES),
    "nodes": (*_NODES, *_TRES),
    "memory": ("reqmem", *_TRES),
    "recorded_wait": ("start",),
}
_TIMES = (*fields.MOMENTS, "runtime", "limit")
_ID = r"^\d+(_(\d+|\[.*)?|\+\d*)?(\.\S*)?\+?$"
_TIME = r"\d[\d./-]{8,}([T ]\S+)?"
_SHAPES = {
    name: shape
    for names, shape in {
        "jobid jobidraw": r"\d[\w.+,:%\[\]-]*",
        "submit eligible start end": f"{_TIME}|Unknown|None",
        "elapsed elapsedraw": r"[\d:.-]+|INVALID",
        "suspended timelimit timelimitraw cputime cputimeraw usercpu systemcpu totalcpu planned reserved": (
            r"[\d:.-]*|(?i:UNLIMITED|Partition_Limit|INVALID)"
        ),
        "alloccpus ncpus reqcpus nnodes allocnodes reqnodes": r"[\d.]+[KM]?",
        "ntasks uid gid priority reqmem consumedenergy consumedenergyraw maxrss maxvmsize averss maxdiskread "
        "maxdiskwrite maxpages": r"([\d.]+[KMGTP]?[cn?]?)?",
        "state": r"[A-Z_]{4,}\+?( by \d+)?",
        "exitcode derivedexitcode": r"(\d+:\d+)?",
        "alloctres reqtres": r"((billing|cpu|energy|mem|node|\w+/[^=]+)=\S*)?",
        "user account partition qos cluster": r"[\w.@$,+\\-]*",
        "reason flags": r"(\D.*)?",
        "workdir": "(?s:/.*)?",
    }.items()
    for name in names.split()
}
_ROW_TRES = re.compile(r"(^|\|)(billing=\d+,)?cpu=\d+(,|\||$)")
_ROW_STATE = re.compile(rf"(^|\|)({'|'.join(_CUT_STATES.split())}|FAILED)( by \d+)?(\||$)")
_ROW_TIME = re.compile(r"(^|\|)((\d+-)?\d\d:\d\d:|[\d-]{10}T)")
_NOT_STARTED = pa.array(["PENDING", "REVOKED"])
_NOT_ENDED = pa.array(["RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING"])

_Fields = Mapping[str, fields.MappedColumn]


def _field(heading: str) -> str:
    """sacct cuts a heading to its column's width, which leaves Timelimit of TimelimitRaw, and so on."""
    name = heading.lower()
    longer = [known for known in _READ if len(name) >= 8 and known.startswith(name)]
    return name if name in _HEADINGS or not longer else min(longer, key=len)


def is_known(heading: str) -> bool:
    return _field(heading) in _HEADINGS


def is_sacct(names: list[str], in_its_layout: bool) -> bool:
    """Whether these headings are sacct's. Unless the file is `in_its_layout`, of bars or fixed width, it needs ids."""
    present = {_field(plain(name)) for name in names}
    if present & _ITS_OWN and not _missing(present):
        return True
    if any(fields.is_known(name) and not is_known(name) for name in names) or sum(map(is_known, names)) < 2:
        return False
    return in_its_layout or bool({"jobid", "jobidraw"} & present)


def is_row(line: str) -> bool:
    """Whether a line is one of sacct -P's rows, by its TRES, or its state and a time."""
    return line.count("|") >= 2 and bool(_ROW_TRES.search(line) or (_ROW_STATE.search(line) and _ROW_TIME.search(line)))


def free_text(names: list[str], delimiter: str, mapping: Mapping[str, str]) -> FreeText:
    """Describe the columns that may hold the delimiter, since sacct escapes nothing."""
    risky = _FREE_TEXT.split() + (_LISTS.split() if delimiter == "," else [])
    hints = set(_HINTS) - {plain(text.partition(":")[0]) for text in mapping.values()}
    return FreeText(
        [name for name in names if plain(name) in risky],
        {name: _SHAPES[plain(name)] for name in names if plain(name) in _SHAPES},
        anchors=[name for name in names if plain(name) in ("jobid", "jobidraw", "submit")],
        guessed=[name for name in names if plain(name) in hints],
        landmark=r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|[12]\d{9}",
    )


def missing_fields(names: list[str]) -> list[str]:
    """The fields that a dump with these headings lacks for a replay."""
    return _missing({_field(plain(name)) for name in names})


def _missing(present: set[str]) -> list[str]:
    needs = {
        "JobID": {"jobid", "jobidraw"},
        "Submit": {"submit"},
        "Elapsed": {"elapsed", "elapsedraw", "runtime"} | ({"end"} if "start" in present else set()),
        "NCPUS": {*_CPUS, *_NODES, *_TRES, "size"},
    }
    return [name for name, choices in needs.items() if not choices & present]


def _added(sheet: Sheet, mapped: _Fields) -> dict[str, fields.MappedColumn]:
    """Columns that someone has added to the dump, where they say what its own do not."""
    present = {_field(plain(name)) for name in sheet.names}
    added = fields.by_name(sheet.path, [name for name in sheet.names if not is_known(plain(name))], mapped)
    if added.get("size") in (added.get("nodes"), added.get("gpus")):
        added.pop("size", None)
    return {key: field for key, field in added.items() if not present.intersection(_SOURCES.get(key, (key,)))}


def read_sacct(sheet: Sheet, options: ReadOptions) -> Rows:
    mapped = fields.by_mapping(sheet.path, sheet.names, options.mapping)
    mapped |= _added(sheet, mapped)
    known = mapped.keys() & fields.NAMES.keys()  # the other keys name columns of the user's own
    replaced = {name for key in known for name in _REPLACED.get(key, (key,))}
    replaced |= set() if options.whole_queue else set(sacct_queue.FIELDS)
    names = {field: name for name in reversed(sheet.names) if (field := _field(plain(name))) in _READ - replaced}
    if missing := _missing({*names, *known}):
        raise InputError(f"{sheet.path}: this sacct output cannot be replayed without {', '.join(missing)}. {REMEDY}")
    reader = _SacctReader(RowCollector(sheet.path), names, mapped, options.whole_queue)
    pair = names.get("constraints", ""), names.get("submitline", "")
    for cells in sheet.batches({*names.values(), *(field.column for field in mapped.values())}):
        reader.read(_with_whole_constraints(cells, *pair) if all(pair) and pair in pairwise(sheet.names) else cells)
    reader.collector.warnings += sheet.warnings + reader.warnings()
    clock: dict[str, Any] = {"local_epoch": reader.offset, "utc_offset": reader.offset}
    rows = reader.collector.rows(named_users="user" in names, drop_duplicates=True, from_slurm=True, **clock)
    return with_whole_queue(rows) if options.whole_queue else rows


def _with_whole_constraints(cells: Cells, constraints: str, line: str) -> Cells:
    """Where SubmitLine follows `intel|amd` directly, only the name of its command shows where it begins."""
    found = pc.extract_regex(cells.text(line), r"(?s)^(?P<rest>[^\s/]+)\|(?P<line>[^\s|]*s(?:batch|alloc|run)\b.*)")
    whole = pc.binary_join_element_wise(cells.text(constraints), pc.struct_field(found, "rest"), "|")
    mended = {constraints: whole, line: pc.struct_field(found, "line")}
    columns = {name: pc.coalesce(column, cells.text(name)) for name, column in mended.items()}
    return replace(cells, columns={**cells.columns, **columns})


class _SacctReader:
    def __init__(self, collector: RowCollector, names: Mapping[str, str], mapped: _Fields, whole_queue: bool) -> None:
        self.collector, self.names, self.mapped, self._whole_queue = collector, names, mapped, whole_queue
        self._spare_tasks = slurm_ids.SPARE_TASKS
        self._has_cpus = bool({*_CPUS, *_TRES} & names.keys()) or "size" in mapped
        self._id_column = names.get("jobid") or names["jobidraw"]
        self.offset: float | None = None
        self._times_in: dict[str, fields.MappedColumn] | None = None
        self._decimal_ids: list[str] | None = None
        self._cut: set[str] = set()
        self._array_rows = self._tasks = self._clock_changes = 0

    def warnings(self) -> list[str]:
        notes = {
            f"sacct cut values of {', '.join(sorted(self._cut))} short, so names may have merged and resources are "
            "missing. sacct -P prints them whole": self._cut,
            f"{self._array_rows:,} rows stand for several tasks of an array; they count as {self._tasks:,} jobs": (
                self._array_rows
            ),
            f"the clocks changed while {self._clock_changes:,} jobs ran. Run times are right, but a wait across a "
            "change is an hour off. SLURM_TIME_FORMAT=%s avoids that": self._clock_changes,
            "no column counts CPUs, so a job's size is its nodes": not self._has_cpus,
        }
        return [note for note, applies in notes.items() if applies]

    def _numbers(self, cells: Cells, choices: Sequence[str], spelling: Spelling) -> Any:
        """The first of these fields that the dump has, or None."""
        name = next((self.names[choice] for choice in choices if choice in self.names), None)
        return None if name is None else cells.numbers(name, spelling)

    def _text(self, cells: Cells, name: str) -> Any:
        return cells.text(self.names[name]) if name in self.names else None

    def read(self, cells: Cells) -> None:
        cells = self._with_whole_ids(cells)
        steps = self._steps(cells)
        self.collector.count("job_step", np.count_nonzero(steps))
        cells = cells.only(~steps)
        if not len(cells):
            return
        batch = {"job_id": self._ids(cells), "cluster": self._text(cells, "cluster"), "state": self._states(cells)}
        for name in _NAMES:
            batch[name] = self._text(cells, name)
            if batch[name] is not None and pc.any(pc.ends_with(batch[name], "+")).as_py():
                self._cut.add(self.names[name])
        if batch["user"] is None:
            batch["user"] = self._text(cells, "uid")
        if self._times_in is None:
            self.mapped = fields.without_named_gres(cells, self.mapped)
        mapped = fields.read_fields(cells, {key: own for key, own in self.mapped.items() if key not in _TIMES})
        batch |= self._times(cells) | self._resources(cells) | {"array": slurm_ids.arrays_of(batch["job_id"])}
        text, lines = partial(self._text, cells), self._text(cells, "submitline")
        lines = None if lines is None else SubmitLines(own_parts(lines, batch["job_id"]))
        batch = slurm_requests.with_requests(batch, text, lines) | mapped

        nothing = np.zeros(len(cells), bool)
        never = ~(batch["start"] > 0) if "start" in batch else nothing
        running = ~(batch["end"] > 0) if "end" in batch else nothing
        if "state" in batch:
            never = never | flags(pc.is_in(batch["state"], _NOT_STARTED))
            running = running | flags(pc.is_in(batch["state"], _NOT_ENDED))
        if "nodelist" in self.names:
            never = never | flags(pc.starts_with(self._text(cells, "nodelist"), "None assi"))
        if self._whole_queue:
            never = sacct_queue.never_started(batch, text, never)
            batch = sacct_queue.with_queue(batch, text, lines, never, running)
            reasons = {NEVER_STARTED: never & _is_no_part_of_the_queue(batch)}
            wanted, ran = ~reasons[NEVER_STARTED], ~never
        else:
            reasons = {NEVER_STARTED: never, "still_running": running}
            wanted = ran = ~never & ~running & (batch["runtime"] > 0)
        if (several := flags(pc.match_substring(batch["job_id"], "[")) & wanted).any():
            rows, ids = slurm_ids.expanded(batch["job_id"], self._tasks_of(cells, batch, several, ran))
            batch = {key: column.take(rows) for key, column in batch.items()} | {"job_id": ids}
            reasons = {reason: applies[rows] for reason, applies in reasons.items()}
        self._spare_tasks += len(cells)
        self.collector.add(batch, reasons)

    def _with_whole_ids(self, cells: Cells) -> Cells:
        """Ids that all end in .0 have been saved as decimals, since no dump begins with nothing but steps."""
        names = [self.names[name] for name in ("jobid", "jobidraw") if name in self.names]
        if self._decimal_ids is None and len(cells):
            self._decimal_ids = [name for name in names if matches(cells.text(name)[:1000], r"^\d+\.0$").all()]
        whole = {name: pc.replace_substring_regex(cells.text(name), r"\.0$", "") for name in self._decimal_ids or ()}
        return replace(cells, columns={**cells.columns, **whole})

    def _steps(self, cells: Cells) -> NDArray[np.bool_]:
        """A step has a dot in its id. If the id is cut before that, it is known by the fields that only jobs have."""
        steps, unsure = np.zeros(len(cells), bool), np.ones(len(cells), bool)
        for name in ("jobid", "jobidraw"):
            if unsure.any() and (ids := self._text(cells, name)) is not None:
                odd = np.flatnonzero(~flags(pc.ascii_is_decimal(ids)))
                odd_ids = ids.take(odd)
                if len(bad := odd[~matches(odd_ids, _ID)]):
                    problem = "which is not the id of a job or a step (for other tables, give --format table)"
                    cells.refuse(int(bad[0]), self.names[name], problem)
                is_list = flags(pc.match_substring(odd_ids, "["))  # of tasks; a long one ends in dots
                steps[odd] |= flags(pc.match_substring(odd_ids, ".")) & ~is_list
                unsure &= flags(pc.ends_with(ids, "+"))
        if (unsure := unsure & ~steps).any():
            signs = [name for name in ("user", "partition", "timelimit", "timelimitraw") if name in self.names]
            if not signs:
                cells.refuse_any(unsure, self._id_column, "which is cut short, so that it may be a job or a step")
            steps |= unsure & np.logical_and.reduce([flags(pc.equal(self._text(cells, name), "")) for name in signs])
        return steps

    def _ids(self, cells: Cells) -> pa.Array:
        ids, raw = self._text(cells, "jobid"), self._text(cells, "jobidraw")
        if ids is None or raw is None:
            return raw if ids is None else ids
        return pc.if_else(pc.ends_with(ids, "+"), raw, ids)

    def _states(self, cells: Cells) -> pa.Array | None:
        if "state" not in self.names:
            return None
        texts, places = cells.distinct(self.names["state"])
        return pa.array(map(_state, texts.to_pylist()), pa.string()).take(places)

    def _time_fields(self, cells: Cells) -> dict[str, fields.MappedColumn]:
        """A dump that has been through a script or a spreadsheet may have other units than sacct prints."""
        own = {key: (key, 1.0) for key in (*fields.MOMENTS, "state")}
        own["runtime"] = "elapsedraw" if "elapsedraw" in self.names else "elapsed", 1.0
        own["limit"] = "timelimitraw" if "timelimitraw" in self.names else "timelimit", MINUTE
        found = {
            key: fields.MappedColumn(self.names[name], unit) for key, (name, unit) in own.items() if name in self.names
        }
        found |= {key: field for key, field in self.mapped.items() if key in _TIMES}
        found = settled(cells, found, self.collector.warnings, standard=True)
        self.offset = clock_offset(cells, found["submit"])
        return found

    def _times(self, cells: Cells) -> dict[str, Any]:
        found = self._times_in = self._times_in or self._time_fields(cells)
        times: dict[str, Any] = dict.fromkeys(_TIMES)
        times |= fields.read_fields(cells, {key: found[key] for key in found.keys() & fields.MOMENTS})
        for key in found.keys() & {"runtime", "limit"}:
            spelling = DURATION if key in self.mapped else BATCH_DURATION
            times[key] = cells.numbers(found[key].column, spelling, found[key].unit)
        elapsed = times["runtime"]
        if "elapsedraw" in self.names and found["runtime"].unit == 1:
            problem = "but sacct prints whole seconds there"
            cells.refuse_any(np.floor(elapsed) < elapsed, self.names["elapsedraw"], problem)
        if "timelimitraw" not in self.names and (name := self.names.get("timelimit")):
            bare = flags(pc.ascii_is_decimal(pc.replace_substring(cells.text(name), ".", ""))) & (times["limit"] > 0)
            remedy = f"Give --map limit={name}:min, or {name}:s for seconds."
            cells.refuse_any(bare, name, "without a unit, which sacct never prints", remedy)
        if times["start"] is not None and times["end"] is not None:
            suspended = self._numbers(cells, ["suspended"], BATCH_DURATION)
            between = times["end"] - times["start"] - (0 if suspended is None else np.nan_to_num(suspended))
            if elapsed is not None:
                self._clock_changes += int(np.count_nonzero(np.abs(between - elapsed) == HOUR))
            times["runtime"] = first_known(elapsed, between)
        return times

    def _resources(self, cells: Cells) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name in (*_TRES, "licenses"):
            rows = np.ones(len(cells), bool)
            if name == "reqtres" and "memory" in found and "cut" not in found:  # it adds nothing to a full AllocTRES
                rows = np.isnan(found["memory"])
            if name in self.names and rows.any():
                parse, wanted = license_item if name == "licenses" else tres_item, "a list such as cpu=4,mem=8G"
                for key, values in cells.only(rows).records(self.names[name], parse, wanted, ",").items():
                    column = np.full(len(cells), np.nan)
                    column[rows] = values
                    found[key] = first_known(found.get(key), column)
        if found.pop("cut", None) is not None:
            self._cut.add("TRES")
        for name in [key.removeprefix(TYPED) for key in found if key.startswith(TYPED)]:
            found[name] = first_known(found.get(name), found.pop(TYPED + name))
        cpus = [self._numbers(cells, [name], COUNT) for name in _CPUS]
        nodes = [self._numbers(cells, [name], COUNT) for name in _NODES]
        found["nodes"] = first_known(found.get("nodes"), *nodes, positive=True)  # NNodes may be rounded, as 1.07K
        found["size"] = first_known(*cpus[:2], found.get("size"), cpus[2], positive=True)
        if found["size"] is None:
            found["size"] = np.full(len(cells), np.nan) if self._has_cpus else found["nodes"]
        if "reqmem" in self.names:
            asked = cells.records(self.names["reqmem"], requested_memory, "an amount such as 4000M, 2Gc or 64Gn")
            counts = {
                "": 1,
                "c": found["size"] if self._has_cpus else np.nan,
                "n": np.nan if found["nodes"] is None else found["nodes"],
            }
            totals = [amount * counts[per] for per, amount in asked.items()]
            found["memory"] = first_known(found.get("memory"), *totals)
        energy = self._numbers(cells, ["consumedenergyraw", "consumedenergy"], JOULES)
        if (energy := first_known(energy, found.get("energy"))) is not None:
            found["energy"] = np.where(energy < 1e18, energy, np.nan)  # Slurm's "no value" is nearly 2^64
        return found

    def _tasks_of(
        self, cells: Cells, batch: Mapping[str, Any], several: NDArray[np.bool_], ran: NDArray[np.bool_]
    ) -> dict[int, list[str]]:
        """The ids of the tasks in rows such as `12_[4-9]`. Of those that never started, some are only counted."""
        tasks = {}
        for row in np.flatnonzero(several).tolist():
            ranges = slurm_ids.task_ranges(text := batch["job_id"][row].as_py())
            count = kept = sum(map(len, ranges))
            if ran[row]:
                self._array_rows, self._tasks = self._array_rows + 1, self._tasks + count
                if not all(ranges) or self._tasks > slurm_ids.MAX_EXPANDED:
                    problem = f"which is no whole list of tasks, or brings such tasks above {slurm_ids.MAX_EXPANDED:,}"
                    cells.refuse(row, self._id_column, problem)
            else:
                most = slurm_ids.MOST_CANCELLED if batch["cancelled_after"][row] >= 0 else slurm_ids.MOST_PENDING
                kept = min(count, most, max(self._spare_tasks + row, 1))
                self._spare_tasks -= kept
                self.collector.count(NEVER_STARTED, count - kept)
            tasks[row] = slurm_ids.task_ids(text, kept) or [text]
        return tasks


def _is_no_part_of_the_queue(batch: Mapping[str, Any]) -> NDArray[np.bool_]:
    """Of the rows that never started, those that ran on another cluster, or left the queue at an unknown time."""
    if "state" not in batch:
        return np.zeros(len(batch["submit"]), bool)
    is_known = flags(pc.equal(batch["state"], "PENDING")) | (batch["cancelled_after"] >= 0)
    return ~is_known | flags(pc.equal(batch["state"], "REVOKED"))


def _state(text: str) -> str:
    word = "".join(text.upper().split()[:1])
    whole = [state for state in _CUT_STATES.split() if word.endswith("+") and state.startswith(word[:-1])]
    return whole[0] if len(whole) == 1 else word.rstrip("+")
