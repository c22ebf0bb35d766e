"""Which column of a table holds what: by well-known names, or by the user's mapping."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.units import HOUR, MINUTE, PREFIXES, TIME_UNITS, prefix_factor
from sim_engine.machine.resources import GRES, IN_BYTES, LICENSE
from sim_engine.tables import spellings
from sim_engine.tables.cells import Cells, flags, matches
from sim_engine.tables.spellings import plain
from sim_engine.workloads.columns import FLAGS, KNOWN, TEXTS, WHOLES

MOMENTS = ("submit", "eligible", "start", "end")
DURATIONS = ("runtime", "limit", "recorded_wait", "think_time")


def _counts(known: str, *nouns: str) -> str:
    """The headings of a count, best first: what a job was given ranks above what it asked for."""
    forms = "{0}s n{0}s n{0} num_{0}s num_{0} number_of_{0}s {0}_count {0}_num total_{0}s"
    plain_counts = [form.format(noun) for noun in nouns for form in forms.split()]
    stems = [form.format(noun) for noun in nouns for form in ("{0}s", "{0}", "n{0}s", "num_{0}s")]
    got, asked = (
        [name for word in words.split() for stem in stems for name in (f"{word}_{stem}", f"{stem}_{word}")]
        for words in ("alloc allocated", "req requested")
    )
    return " ".join([known, *got, *plain_counts, *asked])


def _moments(known: str, *events: str) -> str:
    forms = "{0}_time time_{0} {0}_at {0}_date {0}_datetime {0}_timestamp {0}_ts"
    return " ".join([known, *(form.format(event) for event in events for form in forms.split())])


_CPUS = _counts(
    "size processors procs nprocs num_procs num_processors cpus ncpus num_cpus cpu_num alloc_cpus cores ncores "
    "num_cores num_cores_alloc requested_processors processors_req req_procs req_cpus num_cores_req "
    "requested_number_of_resources",
    *("cpu", "core", "cpu_core", "processor", "proc", "vcpu", "slot"),
)
_NODES = _counts(
    "nodes nnodes num_nodes node_num node_count nodes_alloc num_nodes_alloc nodes_used nodes_req nodes_requested "
    "nodect",
    "node",
)
_GPUS = _counts("gpus ngpus num_gpus num_gpu gpu_num gpu_count num_gpus_alloc gpus_req gpus_requested", "gpu") + " gpu"
_ONE_HEADING = (
    "qos reservation job_class cluster ssd burst_buffer pooled_memory power energy nice depends_on think_time "
    "comm_fraction comm_pattern comm_class restartable"
)
NAMES = {
    key: list(dict.fromkeys(map(plain, names.split())))
    for key, names in {
        "job_id": "job_id job_number job id id_job",
        "submit": _moments(
            "submit submit_time submission_time submitted submitted_time subtime arrival arrival_time queued_time "
            "queued_timestamp submission queued_at",
            *("submit", "submitted", "submission", "arrival"),
        ),
        "eligible": _moments("eligible", "eligible"),
        "start": _moments("start start_time starting_time started begin_time start_timestamp", "start", "started"),
        "end": _moments(
            "end end_time finish finish_time ended completion_time end_timestamp",
            *("end", "ended", "finish", "finished", "completed", "stop"),
        ),
        "runtime": "runtime execution_time elapsed elapsed_time duration elapsed_raw exec_time actual_runtime "
        "walltime_used used_walltime wallclock_used resources_used.walltime",
        "limit": "limit time_limit requested_time req_time wallclock_req walltime_req requested_walltime req_walltime "
        "walltime_requested walltime_limit wall_limit wallclock_limit time_requested requested_runtime timelimit_raw "
        "resource_list.walltime walltime",
        "recorded_wait": "recorded_wait wait wait_time waiting_time queue_wait queue_wait_time",
        "size": f"{_CPUS} {_NODES} {_GPUS}",
        "nodes": _NODES,
        "gpus": _GPUS,
        "user": "user user_name user_id uid owner id_user",
        "account": "account project project_name",
        "partition": "partition queue queue_name",
        "state": "state job_state status",
        "memory": "memory mem mem_req",
        **{name: name for name in _ONE_HEADING.split()},
    }.items()
}

_BYTE_UNITS = {"b": 1.0, "bytes": 1.0} | {
    prefix + ending: float(prefix_factor(prefix)) for prefix in PREFIXES.lower() for ending in ("", "b", "ib")
}
_OTHER_UNITS = {"power": {"w": 1.0, "kw": 1e3}, "energy": {"j": 1.0, "kj": 1e3, "wh": HOUR, "kwh": 1e3 * HOUR}}
_OWN_UNITS = {"memreq": _BYTE_UNITS["mb"], "timelimitraw": MINUTE}  # as in NREL's Eagle data set, and in sacct
_SUMS = pa.array([spell(word) for word in ("total", "totals", "sum") for spell in (str.lower, str.title, str.upper)])
YEAR_5000 = 1e11  # in seconds; as milliseconds it is 1973
_NO_GRES = re.compile(r"gpu.*|(alloc|req|used|detail|per_node).*|")  # headings of lists of GRES, and of GPUs
_FIRST_LINES = 200
_MISTAKEN_KEYS = {"wait": "recorded_wait", "user_name": "user"}  # as extra columns, they would lose the waits or users


class MappedColumn(NamedTuple):
    column: str
    unit: float = 1.0
    certain: bool = False  # the user has given the unit
    named: bool = False  # the heading has given the unit
    is_text: bool = False  # it is a column of the user's own, who has given the unit `text`


def _is_text(key: str) -> bool:
    return key in (*TEXTS, "job_id", "user")


def _units(key: str) -> Mapping[str, float]:
    if key in MOMENTS or key in DURATIONS:
        return TIME_UNITS
    if _is_text(key) or key in (*WHOLES, *FLAGS):
        return {}
    return _OTHER_UNITS.get(key, {"milli": 1e-3} if key == "gpus" else _BYTE_UNITS)


def _headings() -> dict[str, list[tuple[str, int, float]]]:
    """What each heading may hold: a key, the heading's rank among that key's names, and the unit."""
    headings: dict[str, list[tuple[str, int, float]]] = {}
    for key, names in NAMES.items():
        for rank, name in enumerate(names):
            zone = {"utc": 1.0} if key in MOMENTS else {}
            for ending, unit in {"": _OWN_UNITS.get(name, 1.0), **zone, **_units(key)}.items():
                if len(ending) != 1 or ending in "shwj":  # other letters alone are too easily something else
                    headings.setdefault(name + ending, []).append((key, rank, unit))
    return headings


_HEADINGS = _headings()


def is_known(heading: str) -> bool:
    return plain(heading) in _HEADINGS


def _names_unit(key: str, heading: str) -> bool:
    name = plain(heading)
    return name in _OWN_UNITS or (name in _HEADINGS and name.removesuffix("utc") not in NAMES.get(key, ()))


def by_name(path: Path, names: Sequence[str], taken: Mapping[str, MappedColumn]) -> dict[str, MappedColumn]:
    """The well-known columns, for the keys that are not taken. A name may end in its unit, as `Run time (min)`."""
    found: dict[str, tuple[int, MappedColumn]] = {}
    used = {field.column: key for key, field in taken.items()}
    for name in names:
        if name.lower().startswith(LICENSE) and name not in used:
            found[LICENSE + name[len(LICENSE) :]] = 0, MappedColumn(name)
        if name.lower().startswith(GRES) and name not in used and not _NO_GRES.fullmatch(name.lower()[len(GRES) :]):
            found[name.lower()] = 0, MappedColumn(name, named=True)
        for key, rank, unit in _HEADINGS.get(plain(name), ()):
            if key in taken or (name in used and not {key, used[name]} <= {"size", "nodes", "gpus"}):
                continue
            if key in found and found[key][0] == rank:
                raise InputError(
                    f"{path}: both {excerpt(found[key][1].column)} and {excerpt(name)} could be the {key}. "
                    f"Rename one, or choose with --map {key}=COLUMN."
                )
            if key not in found or rank < found[key][0]:
                found[key] = rank, MappedColumn(name, unit, named=_names_unit(key, name))
    return {key: field for key, (_, field) in found.items()}


def without_named_gres(cells: Cells, fields: Mapping[str, MappedColumn]) -> dict[str, MappedColumn]:
    """The fields less those, such as `gres_type`, that only their heading has made a resource, and that hold text."""

    def holds_text(column: str) -> bool:
        texts = cells.distinct(column)[0]
        is_unknown = flags(pc.is_in(pc.ascii_lower(texts), pa.array(list(spellings.UNKNOWN))))
        return not (is_unknown | matches(texts, spellings.BARE_NUMBER)).all()

    return {
        key: own for key, own in fields.items() if not (key.startswith(GRES) and own.named and holds_text(own.column))
    }


def by_mapping(path: Path, names: Sequence[str], mapping: Mapping[str, str]) -> dict[str, MappedColumn]:
    """The user's choices, each `COLUMN` or `COLUMN:UNIT`."""
    fields = {}
    for given, text in mapping.items():
        key = given.lower() if given.lower() in NAMES else given
        if not re.fullmatch(r"[A-Za-z][\w.@-]{0,99}", key) or key == "limit_unknown":
            raise InputError(f"{excerpt(given)} cannot name a column. Use letters, digits and _, such as burst_buffer.")
        if meant := _MISTAKEN_KEYS.get(given.lower()):
            raise InputError(f"{excerpt(given)} is not a key of the mapping. Use {meant}, as in --map {meant}={text}.")
        column, unit = text, ""
        if text not in names and ":" in text:
            column, unit = (part.strip() for part in text.rsplit(":", 1))
        found = [name for name in names if name == column] or [name for name in names if plain(name) == plain(column)]
        if len(found) != 1:
            problem = "several columns are" if found else "no column is"
            hint = "Rename one." if found else suggest(column, names)
            raise InputError(f"{path}: for --map {key}, {problem} called {excerpt(column)}. {hint}")
        if unit.lower() == "text" and key not in (*KNOWN, *NAMES) and not key.startswith((LICENSE, GRES)):
            fields[key] = MappedColumn(found[0], certain=True, is_text=True)
            continue
        if unit and unit.lower() not in _units(key):
            hint = suggest(unit, _units(key)) if _units(key) else "It takes none."
            raise InputError(f"{excerpt(unit)} is not a unit of {key}. {hint}")
        named = next((unit for known, _, unit in _HEADINGS.get(plain(column), ()) if known == key), 1.0)
        fields[key] = MappedColumn(
            found[0], _units(key)[unit.lower()] if unit else named, bool(unit), _names_unit(key, column)
        )
    return fields


def first_word(texts: pa.Array) -> pa.Array:
    """A state without its reason: the number in `CANCELLED by 1300` is a person's."""
    encoded = texts.dictionary_encode()
    return pc.utf8_upper(pc.replace_substring_regex(encoded.dictionary, r"(?s)[\s\pZ].*", "")).take(encoded.indices)


def read_fields(cells: Cells, fields: Mapping[str, MappedColumn]) -> dict[str, Any]:
    """Read the mapped columns as a batch for a `RowCollector`."""
    batch = {}
    for key, (column, unit, certain, _, is_text) in fields.items():
        if is_text or _is_text(key):
            batch[key] = first_word(cells.text(column)) if key == "state" else cells.text(column)
        elif key in MOMENTS and not certain:
            batch[key] = times = cells.numbers(column, spellings.MOMENT, unit)
            refuse_milliseconds(cells, column, times, f"give --map {key}={column}:ms")
            if key == "submit" and len(cells) and cells.lines[0] <= _FIRST_LINES:
                refuse_spreadsheet_days(cells, column, times, f"give --map {key}={column}:s if it is in seconds")
        else:
            batch[key] = cells.numbers(column, _spelling(key), unit)
    if "job_id" in batch:
        is_sum = flags(pc.is_in(batch["job_id"], _SUMS))
        cells.refuse_any(is_sum, fields["job_id"].column, "so the row is not a job", "Remove it.")
    return batch


def refuse_milliseconds(cells: Cells, column: str, times: NDArray[np.float64], remedy: str) -> None:
    problem = "which is too late to be seconds"
    cells.refuse_any(times > YEAR_5000, column, problem, f"If it is in milliseconds, {remedy}.")


def refuse_spreadsheet_days(cells: Cells, column: str, times: NDArray[np.float64], otherwise: str) -> None:
    """Refuse times that look like a spreadsheet's days since 1900, for dates from 1990 to 2050."""
    known = times[times > 0]
    if len(known) and known.min() >= 32_874 and known.max() <= 54_789 and (known % 1).any():
        remedy = f"Save dates as YYYY-MM-DD HH:MM:SS, or {otherwise}."
        cells.refuse_any(times > 0, column, "which looks like a spreadsheet's count of days", remedy)


def _spelling(key: str) -> spellings.Spelling:
    kinds = {MOMENTS: spellings.MOMENT, DURATIONS: spellings.DURATION, WHOLES: spellings.WHOLE, FLAGS: spellings.TRUTH}
    other = spellings.BYTES if key in IN_BYTES else spellings.NUMBER
    return next((spelling for keys, spelling in kinds.items() if key in keys), other)
