"""The accounting records of PBS and Torque. A job's run is an E record, or an R record if it was to be run again."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import HOUR, MINUTE, parse_amount
from sim_engine.logs.row_collector import RowCollector, first_known
from sim_engine.logs.rows import Rows
from sim_engine.tables.cells import Cells, captured_numbers, flags, matches
from sim_engine.tables.lines import InputFile, open_log
from sim_engine.tables.spellings import BATCH_DURATION, BYTES, WHOLE

_RECORD = r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;[A-Za-z];[^;]*(;|$)"
_QUOTED = re.compile(r"""=(["'])(.*?)\1(?= [\w.-]+=|\s*$)""")  # inner quotes may lack an escape
_SPACE = "\x1f"  # stands for a space inside quotes
_REQUEST = "Resource_List."
_OF_JOB = (
    "user account project queue resvname ctime qtime etime start end exec_host exec_vnode exec_gpus Exit_status "
    "total_execution_slots unique_node_count resources_used.walltime resources_used.ncpus"
)
_OF_REQUEST = (
    "walltime select nodes nodect ncpus procs size ngpus gpus gpu gres mem pmem nice "
    "mppwidth mppdepth mppnppn mppnodect mppmem"
)
_KEYS = [*_OF_JOB.split(), *(_REQUEST + key for key in _OF_REQUEST.split())]
_WALLTIME_KILL = -29
_ZONE_STEP = 15 * MINUTE
_REMEDY = "Mend or remove the line."


def _size(text: str) -> float:
    """An amount in bytes. PBS may also count words, of 8 bytes each."""
    return 8 * parse_amount(text[:-1]) if text[-1:] in "wW" else parse_amount(text)


_SIZE = BYTES._replace(parse=_size, wanted="a size such as 16gb")


def is_pbs(source: InputFile) -> bool:
    return any(re.match(_RECORD, line) for _, line in source.head[:3])


def read_pbs(source: InputFile) -> Rows:
    reader = _PbsReader(source.path)
    reader.read(source)
    return reader.rows()


def read_pbs_folder(folder: Path) -> Rows:
    """Daily files, in the order of their names."""
    reader, others, found = _PbsReader(folder), [], False
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    for path in files:
        with open_log(path) as source:
            if re.match(r"\d{8}", path.name) or (b"\0" not in source.start and is_pbs(source)):
                reader.read(source)
                found = True
            else:
                others.append(path.name)
    if not found:
        raise InputError(
            f"{folder} cannot be read: it is a folder without PBS accounting files, a jobs.sacct or another dump of "
            "sacct. Name a log file, or collect a Slurm site's folder with `schedlab site dump`."
        )
    if others:
        skipped = excerpt(", ".join(others))
        reader.collector.warnings.append(f"files that are not PBS accounting were skipped: {skipped}")
    return reader.rows()


class _PbsReader:
    def __init__(self, path: Path) -> None:
        self.collector = RowCollector(path)
        self._open: dict[str, str] = {}  # jobs without an E record so far, with the reason that this gives
        self._ended: list[pa.Array] = []
        self._rerun_at: dict[str, float] = {}
        self._zone: float | None = None

    def rows(self) -> Rows:
        ended = pa.chunked_array(self._ended, pa.string())
        closed = flags(pc.is_in(pa.array(list(self._open), pa.string()), ended.combine_chunks()))
        for (job, reason), has_ended in zip(self._open.items(), closed, strict=True):
            self.collector.count("array_parent" if "[]" in job else reason, int(not has_ended))
        zone = self._zone or 0.0
        facts = {"local_epoch": zone, "utc_offset": zone, "from_pbs": True}
        return self.collector.rows(None, named_users=True, drop_duplicates=True, **facts)

    def read(self, source: InputFile) -> None:
        for first, text in source.runs():
            lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text]), "\n").flatten())
            numbers = np.arange(first, first + len(lines))
            cells = Cells(source.path, numbers, {"the record": lines}, remedy=_REMEDY).only(~matches(lines, "^(#|$)"))
            records = cells.columns["the record"]
            cells.refuse_any(~matches(records, _RECORD), "the record", "which is not MM/DD/YYYY HH:MM:SS;type;id;text")
            parts = pc.split_pattern(pc.binary_join_element_wise(records, ";", ""), ";", max_splits=3)
            date, kind, job, message = (pc.list_element(parts, place) for place in range(4))
            runs = flags(pc.is_in(kind, pa.array(["E", "R"])))
            self._note_open(kind, job)
            if runs.any():
                columns = {"date": date.filter(runs), "type": kind.filter(runs), "id": job.filter(runs)}
                columns |= _attributes(pc.ascii_rtrim(message.filter(runs), ";"))
                self._add(Cells(source.path, cells.lines[runs], columns, remedy=_REMEDY))

    def _note_open(self, kind: pa.Array, job: pa.Array) -> None:
        ended = job.filter(pc.equal(kind, "E"))
        self._ended.append(ended)
        telling = pc.and_(pc.is_in(kind, pa.array(list("QSRDA"))), pc.invert(pc.is_in(job, ended)))
        for letter, name in zip(kind.filter(telling).to_pylist(), job.filter(telling).to_pylist(), strict=True):
            if letter in "SR":
                self._open[name] = "still_running" if letter == "S" else "never_started"
            else:
                self._open.setdefault(name, "never_started")

    def _add(self, cells: Cells) -> None:
        created, queued, eligible, start, end = (
            np.where(times > 0, times, np.nan)
            for times in (cells.numbers(key, WHOLE) for key in ("ctime", "qtime", "etime", "start", "end"))
        )
        ids, is_rerun = cells.columns["id"], flags(pc.equal(cells.columns["type"], "R"))
        cells.refuse_any(~is_rerun & (start > 0) & np.isnan(end), "end", "though the job has ended")
        submit = self._resubmitted(ids, first_known(queued, created), start, end, is_rerun)
        if self._zone is None:
            self._zone = _zone(cells.columns["date"], end)
        used = cells.numbers("resources_used.walltime", BATCH_DURATION)  # without the time in suspension
        status = cells.numbers("Exit_status", WHOLE)
        states = np.select([is_rerun, status == 0, status == _WALLTIME_KILL, np.isnan(status)], [0, 1, 2, 3], 4)
        project = pc.replace_substring(cells.text("project"), "_pbs_project_default", "")
        batch = {
            "job_id": pc.replace_substring_regex(ids, r"\..*", ""),
            "cluster": pc.replace_substring_regex(ids, r"^[^.]*\.?([^.]*).*", r"\1", max_replacements=1),
            "submit": submit,
            "eligible": np.maximum(eligible, submit),
            "start": start,
            "end": end,
            "runtime": np.where((used > 0) & (used < end - start), used, end - start),  # it may include earlier runs
            "limit": cells.numbers(f"{_REQUEST}walltime", BATCH_DURATION),
            "user": cells.text("user"),
            "account": pc.if_else(pc.equal(project, ""), cells.text("account"), project),
            "partition": cells.text("queue"),
            "reservation": cells.text("resvname"),
            "state": pa.array(["REQUEUED", "COMPLETED", "TIMEOUT", "", "FAILED"]).take(states),
            "nice": cells.numbers(f"{_REQUEST}nice", WHOLE),
        }
        reasons = {
            "array_parent": flags(pc.match_substring(ids, "[]")),
            "no_runtime": is_rerun & np.isnan(end - start),
            "never_started": np.isnan(start),
        }
        self.collector.add(batch | _resources(cells), reasons)

    def _resubmitted(self, ids: pa.Array, submit: Any, start: Any, end: Any, is_rerun: NDArray[np.bool_]) -> Any:
        """A job that is run again waits from the end of its last run, as it does in Slurm's records."""
        names = pa.concat_arrays([ids.filter(is_rerun), pa.array(list(self._rerun_at), pa.string())])
        for row in np.flatnonzero(flags(pc.is_in(ids, names))):
            job = ids[row].as_py()
            if submit[row] < (before := self._rerun_at.pop(job, np.nan)) <= start[row]:
                submit[row] = before
            if is_rerun[row]:
                self._rerun_at[job] = end[row]
        return submit


def _attributes(messages: pa.Array) -> dict[str, pa.Array]:
    """The value of each wanted key in each message; empty where it has none."""
    if (quoted := matches(messages, """=["'][^"']*("[^ ]|'[^ ]| )""")).any():
        texts = [
            _QUOTED.sub(lambda match: "=" + match[2].replace(" ", _SPACE), text) if text.count("=") < 1000 else text
            for text in messages.filter(quoted).to_pylist()
        ]
        messages = pc.replace_with_mask(messages, pa.array(quoted), pa.array(texts, pa.string()))
    words = pc.ascii_split_whitespace(messages)
    pairs = pc.split_pattern(words.flatten(), "=", max_splits=1)
    parts, offsets = pairs.flatten(), pairs.offsets.to_numpy()
    keys = pc.index_in(parts.take(offsets[:-1]), pa.array(_KEYS)).fill_null(-1).to_numpy()
    wanted = (keys >= 0) & (np.diff(offsets) == 2)
    places = np.full((len(_KEYS), len(messages)), -1)
    places[keys[wanted], words.value_parent_indices().to_numpy()[wanted]] = offsets[:-1][wanted] + 1
    found, absent = {}, pa.repeat("", len(messages))
    for key, at in zip(_KEYS, places, strict=True):
        found[key] = absent
        if at.max() >= 0:
            values = parts.take(pa.array(at, mask=at < 0)).fill_null("")
            found[key] = pc.replace_substring(pc.ascii_trim(values, "\"'"), _SPACE, " ")
    return found


def _zone(dates: pa.Array, end: NDArray[np.float64]) -> float | None:
    """A record is dated by the wall clock just after its job's end, which is a Unix time."""
    for row in np.flatnonzero(end > 0)[:20]:
        try:
            written = datetime.strptime(dates[row].as_py(), "%m/%d/%Y %H:%M:%S").replace(tzinfo=UTC)
        except ValueError:
            continue
        ahead = written.timestamp() - end[row]
        zone = round(ahead / _ZONE_STEP) * _ZONE_STEP
        if abs(zone) <= 14 * HOUR and abs(ahead - zone) <= MINUTE:
            return zone
    return None


def _resources(cells: Cells) -> dict[str, Any]:
    select = cells.records(f"{_REQUEST}select", _select, "a request such as 2:ncpus=8+1:ncpus=4")
    nodes = cells.records(f"{_REQUEST}nodes", _nodes, "a request such as 4:ppn=8")
    hosts, cray = _hosts(cells, "exec_host"), _cray(cells)
    ncpus, procs = (cells.numbers(_REQUEST + key, WHOLE) for key in ("ncpus", "procs"))
    with_select = np.where(select["nodes"] > 0, ncpus, np.nan) if select else None  # Torque's ncpus may be just 1
    asked = first_known(with_select, select.get("size"), nodes.get("size"), procs, ncpus, positive=True)
    given = _vnodes(cells)
    held = np.fmax.reduce([asked, hosts["size"], given["ncpus"], _leading(cells, "total_execution_slots")])
    last = _leading(cells, "resources_used.ncpus"), nodes.get("nodes")
    size = first_known(cray["size"], held, *last, positive=True)
    counts = hosts["nodes"], _leading(cells, "unique_node_count"), _leading(cells, f"{_REQUEST}nodect")
    listed = select.get("nodes"), nodes.get("nodes")
    gpus = (_leading(cells, _REQUEST + key) for key in ("ngpus", "gpus", "gpu"))
    generic = _leading(cells, f"{_REQUEST}gres", r"(?:^|[+,%])gpus?[:=]") * np.fmax(hosts["nodes"], 1)
    devices = _hosts(cells, "exec_gpus")["size"], given["ngpus"]
    memory, each = (cells.numbers(_REQUEST + key, _SIZE) for key in ("mem", "pmem"))
    return {
        "size": size,
        "nodes": np.where(cray["size"] > 0, cray["nodes"], first_known(*counts, *listed, positive=True)),
        "gpus": first_known(*devices, *gpus, select.get("gpus"), nodes.get("gpus"), generic, positive=True),
        "memory": first_known(cray["memory"], memory, select.get("memory"), each * size, positive=True),
    }


def _cray(cells: Cells) -> dict[str, NDArray[np.float64]]:
    """On a Cray the other keys describe the login node that runs the script. `mppwidth` counts processes."""
    width, depth, per_node, nodes, size = (
        _leading(cells, _REQUEST + key) for key in ("mppwidth", "mppdepth", "mppnppn", "mppnodect", "size")
    )
    return {
        "size": first_known(width * np.fmax(depth, 1), size, positive=True),
        "nodes": first_known(nodes, np.ceil(width / np.where(per_node > 0, per_node, np.nan)), positive=True),
        "memory": width * cells.numbers(f"{_REQUEST}mppmem", _SIZE),
    }


def _leading(cells: Cells, key: str, before: str = "^") -> NDArray[np.float64]:
    """The whole number that a value begins with, if it does. Sites give these keys meanings of their own."""
    texts, places = cells.distinct(key)
    return captured_numbers(texts, before + r"(?P<number>[0-9]{1,9})(?:$|[:+,%])")[places]


def _vnodes(cells: Cells) -> dict[str, NDArray[np.float64]]:
    """The sums in lists such as `(n1:ncpus=4:ngpus=1)+(n2[0]:ncpus=2+n2[1]:ncpus=2)`."""
    texts, places = cells.distinct("exec_vnode")
    lists, sums = pc.split_pattern(texts, "+"), {}
    for key in ("ncpus", "ngpus"):
        counts = np.nan_to_num(captured_numbers(lists.flatten(), f":{key}=(?P<number>[0-9]{{1,9}})"))
        sums[key] = np.bincount(lists.value_parent_indices().to_numpy(), counts, len(texts)).astype(float)[places]
    return sums


def _whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError
    return int(text)


def _chunks(text: str) -> list[tuple[int, Mapping[str, str]]]:
    """The parts of a request, each with its number of copies and its settings."""
    chunks: list[tuple[int, Mapping[str, str]]] = []
    for chunk in text.partition("#")[0].split("+"):
        words = chunk.split(":")
        settings = {key.lower(): value for key, equals, value in (word.partition("=") for word in words) if equals}
        chunks.append((_whole(words[0]) if words[0].isdigit() else 1, settings))
    return chunks


def _gpus(chunk: Mapping[str, str]) -> int:
    """Sites also use these keys for a GPU's type, or as a flag."""
    return next((_whole(chunk[key]) for key in ("ngpus", "gpus", "gpu") if chunk.get(key, "").isdigit()), 0)


@lru_cache(1 << 14)
def _select(text: str) -> dict[str, float]:
    chunks = _chunks(text)
    return {
        "nodes": sum(copies for copies, _ in chunks),
        "size": sum(copies * _whole(chunk.get("ncpus", "0")) for copies, chunk in chunks),
        "gpus": sum(copies * _gpus(chunk) for copies, chunk in chunks),
        "memory": sum(copies * _size(chunk.get("mem", "0")) for copies, chunk in chunks),
    }


@lru_cache(1 << 14)
def _nodes(text: str) -> dict[str, float]:
    chunks = _chunks(text)
    states_cpus = any("ppn" in chunk for _, chunk in chunks)
    return {
        "nodes": sum(copies for copies, _ in chunks),
        "size": sum(copies * _whole(chunk.get("ppn", "1")) for copies, chunk in chunks) * states_cpus,
        "gpus": sum(copies * _gpus(chunk) for copies, chunk in chunks),
    }


def _slots(text: str) -> float:
    ranges = [part.partition("-") for part in (text or "0").split(",")]
    try:
        if "*" in text:
            return _whole(text.partition("*")[2])
        return sum(_whole(last or first) - _whole(first) + 1 for first, _, last in ranges)
    except ValueError:
        return np.nan


def _hosts(cells: Cells, key: str) -> dict[str, NDArray[np.float64]]:
    """The CPUs or GPUs, and the different hosts, in lists such as `n1/0+n1/1`, `n1/0*13` and `n1/0-3`."""
    texts, places = cells.distinct(key)
    lists = pc.split_pattern(texts, "+")
    items, owner = lists.flatten(), lists.value_parent_indices().to_numpy()
    pairs = pc.split_pattern(items, "/", max_splits=1)
    parts, offsets, named = pairs.flatten(), pairs.offsets.to_numpy(), flags(pc.not_equal(items, ""))
    hosts = parts.take(offsets[:-1]).dictionary_encode()
    slots = parts.take(pa.array(offsets[:-1] + 1, mask=np.diff(offsets) < 2)).fill_null("").dictionary_encode()
    cpus = np.array([_slots(text) for text in slots.dictionary.to_pylist()])[slots.indices.to_numpy()] * named
    different = np.unique((owner * len(hosts.dictionary) + hosts.indices.to_numpy())[named]) // len(hosts.dictionary)
    return {
        "size": np.bincount(owner, cpus, len(texts))[places],
        "nodes": np.bincount(different, minlength=len(texts)).astype(float)[places],
    }
