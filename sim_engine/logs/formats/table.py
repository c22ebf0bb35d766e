"""Any table with a row per job, read through well-known names and the user's mapping."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import TIME_UNITS
from sim_engine.logs.fields import (
    DURATIONS,
    MOMENTS,
    NAMES,
    MappedColumn,
    by_mapping,
    by_name,
    read_fields,
    without_named_gres,
)
from sim_engine.logs.row_collector import RowCollector, first_known
from sim_engine.logs.rows import UNIX_TIMES, ReadOptions, Rows
from sim_engine.logs.time_units import settled
from sim_engine.tables.cells import Cells, Sheet, flags, matches
from sim_engine.tables.spellings import BARE_NUMBER, DURATION, UNKNOWN, WHOLE, plain, utc_offset

_STEP = r"^\d+([_+]\d+)?\.\w+$"
_BESIDE = {  # columns that add to what others say, by their headings
    "cpus_per_node": "cpus_per_node cores_per_node procs_per_node processors_per_node ppn",
    "gpus_per_node": "gpus_per_node",
    "tres": "alloc_tres tres_alloc alloc_gres gres_alloc req_tres tres_req req_gres gres_req tres",
    "gres": "gres tres_per_node",  # per node
    "suspended": "suspended suspended_time time_suspended",
}
_GPUS = re.compile(
    r"(?:^|,) *(?:gres[:/])?gpu(:[^:=,(]*?[^:=,(\d][^:=,(]*)?(?:[:=](\d{1,9}))?(?=$|[,(])", re.IGNORECASE
)
_OPENDC = "id submission_time duration cpu_count cpu_capacity"
_UNFINISHED = {"never_started": pa.array(["PENDING"]), "still_running": pa.array(["RUNNING", "SUSPENDED"])}


def has_columns(names: list[str], wanted: str) -> bool:
    return {plain(name) for name in wanted.split()} <= set(map(plain, names))


def lacking(fields: Mapping[str, MappedColumn]) -> list[str]:
    has_runtime = "runtime" in fields or ("end" in fields and ("start" in fields or "recorded_wait" in fields))
    present = {"submit": "submit" in fields, "runtime": has_runtime, "size": "size" in fields}
    return [key for key, is_present in present.items() if not is_present]


def choose_fields(
    sheet: Sheet, options: ReadOptions, layout: Mapping[str, str] | None = None
) -> dict[str, MappedColumn]:
    """The user's mapping, and for the rest a format's own layout or else the well-known names."""
    fields = by_mapping(sheet.path, sheet.names, options.mapping)
    for key in fields.keys() - NAMES.keys():
        if near := difflib.get_close_matches(key.lower(), NAMES, 1, 0.75):
            sheet.warnings.append(f"{key} is carried along as a column of its own; if you meant {near[0]}, map that")
    if layout is None:
        fields = _with_stated_units(sheet, by_name(sheet.path, sheet.names, fields) | fields)
        used = {field.column for field in fields.values()}
        spare = [name for name in sheet.names if plain(name) == "walltime" and name not in used]
        if spare and "runtime" in lacking(fields):  # beside a request, the wall time is what was used
            fields["runtime"] = MappedColumn(spare[0])
    else:
        present = {key: text for key, text in layout.items() if has_columns(sheet.names, text.partition(":")[0])}
        fields = by_mapping(sheet.path, sheet.names, present) | fields
    if missing := lacking(fields):
        raise InputError(
            f"{sheet.path}: no column was recognised as {' or '.join(missing)}. The file has the columns "
            f"{excerpt(', '.join(sheet.names), 300)}. Say which with "
            f"{' '.join(f'--map {key}=COLUMN' for key in missing)}, or name the columns with --columns if there is "
            "no header."
        )
    return fields


def _with_stated_units(sheet: Sheet, fields: dict[str, MappedColumn]) -> dict[str, MappedColumn]:
    """Apply the units that Parquet's metadata states, and the milliseconds of OpenDC's task table."""
    stated = dict(sheet.units)
    if has_columns(sheet.names, _OPENDC):
        stated |= {name: stated.get(name) or "ms" for name in sheet.names if plain(name) == "duration"}
    for key in fields.keys() & {*MOMENTS, *DURATIONS}:
        if not fields[key].certain and (unit := TIME_UNITS.get(stated.get(fields[key].column, "").strip().lower())):
            fields[key] = fields[key]._replace(unit=unit, named=True)
    return fields


def unfinished(batch: Mapping[str, Any]) -> dict[str, NDArray[np.bool_]]:
    """The rows that never started and those that have not ended, by their times."""
    nothing = np.full(len(batch["submit"]), np.nan)
    ran = batch.get("runtime", nothing) > 0
    began = first_known(batch.get("start"), batch.get("recorded_wait"))
    reasons = {} if began is None else {"never_started": ~(began >= 0) & ~ran}
    if "end" in batch:
        reasons["still_running"] = np.isnan(batch["end"]) & ~ran
    return reasons


def read_table(sheet: Sheet, options: ReadOptions) -> Rows:
    fields, collector = choose_fields(sheet, options), RowCollector(sheet.path)
    used = {field.column for field in fields.values()}
    headings = {plain(name): name for name in sheet.names if name not in used}
    choices = {key: [headings.get(plain(name)) for name in names.split()] for key, names in _BESIDE.items()}
    beside = {key: name for key, names in choices.items() if (name := next(filter(None, names), None))}
    by_nodes = "size" not in options.mapping and fields["size"] == fields.get("nodes")
    offset, is_first = None, True
    for cells in sheet.batches({*used, *beside.values()}):
        if not len(cells):
            continue
        if is_first:
            fields = _confirmed_by_values(cells, fields, options, sheet.warnings)
            fields = settled(cells, fields, sheet.warnings, options.machine_size)
            beside = {key: own for key, own in beside.items() if key in ("tres", "gres") or _holds_numbers(cells, own)}
            offset, is_first = clock_offset(cells, fields["submit"]), False
        batch = read_fields(cells, fields)
        for key in ("start", "end", "eligible"):
            if key in batch:  # where times are dates, 1970 stands for "never"
                batch[key] = np.where((batch[key] <= 0) & (batch["submit"] > 0), np.nan, batch[key])
        reasons = unfinished(batch)
        for reason, states in _UNFINISHED.items() if "state" in batch else ():
            reasons[reason] = flags(pc.is_in(batch["state"], states)) | reasons.get(reason, False)
        collector.add(batch | _from_beside(cells, beside, batch, by_nodes), reasons)
    collector.warnings += sheet.warnings
    rows = collector.rows(local_epoch=offset, utc_offset=offset)
    if "memory" in fields and not fields["memory"].certain and 0 < rows.columns["memory"].max() < 1 << 24:
        column = fields["memory"].column
        collector.warnings.append(f"no job has 16 MiB of memory. If it is not in bytes, give --map memory={column}:MB")
    counts_others = "size" not in options.mapping and fields["size"] in (fields.get("nodes"), fields.get("gpus"))
    if counts_others and not (by_nodes and "cpus_per_node" in beside):
        collector.warnings.append(f"no column counts processors, so a job's size is its {fields['size'].column}")
    return rows._replace(reasons=_steps(rows.columns["job_id"]))


def _holds_numbers(cells: Cells, name: str) -> bool:
    """Whether a column holds numbers or lengths of time, as far as it holds anything."""
    texts = [text for text in cells.distinct(name)[0].to_pylist() if text.lower() not in UNKNOWN]
    return not texts or 2 * sum(bool(re.match(rf"{BARE_NUMBER}|[\d-]+:\d\d:", text)) for text in texts) >= len(texts)


def _confirmed_by_values(
    cells: Cells, fields: dict[str, MappedColumn], options: ReadOptions, warnings: list[str]
) -> dict[str, MappedColumn]:
    """The fields less those whose values are not what their headings suggest."""
    kept = without_named_gres(cells, fields)
    for key in ("nodes", "gpus"):
        is_guess = key in fields and key not in options.mapping and fields[key] != fields["size"]
        if is_guess and not _holds_numbers(cells, fields[key].column):
            warnings.append(f"{kept.pop(key).column} holds names, not counts, and is left out")
    is_guess = "limit" in fields and "limit" not in options.mapping and plain(fields["limit"].column) == "walltime"
    if is_guess and "runtime" not in fields and "start" in fields and len(cells) > 1:
        times = read_fields(cells, {key: fields[key]._replace(certain=True) for key in ("start", "end", "limit")})
        off = np.abs(times["end"] - times["start"] - times["limit"])[times["limit"] > 0]
        if len(off) and np.mean(off <= 1) >= 0.9:
            warnings.append(f"{kept.pop('limit').column} equals end less start, so it is not taken for the limit")
    return kept


def _from_beside(cells: Cells, beside: Mapping[str, str], batch: Mapping[str, Any], by_nodes: bool) -> dict[str, Any]:
    nodes, found = np.fmax(batch.get("nodes", 1), 1), {}
    if by_nodes and "cpus_per_node" in beside:
        found["size"] = batch["size"] * np.fmax(cells.numbers(beside["cpus_per_node"], WHOLE), 1)
    gpus = [batch.get("gpus")]
    if "gpus_per_node" in beside:
        gpus.append(cells.numbers(beside["gpus_per_node"], WHOLE) * nodes)
    for key, copies in (("tres", 1), ("gres", nodes)):
        if key in beside:
            texts, places = cells.distinct(beside[key])
            gpus.append(np.array([_gpus(text) for text in texts.to_pylist()])[places] * copies)
    if "suspended" in beside and "runtime" not in batch and "start" in batch:
        found["runtime"] = batch["end"] - batch["start"] - np.fmax(cells.numbers(beside["suspended"], DURATION), 0)
    return found | {"gpus": first_known(*gpus, positive=True)}


def _gpus(text: str) -> float:
    """The GPUs in a list such as `gpu:a100:2` or `cpu=4,gres/gpu=2`. An untyped count includes the typed ones."""
    counts = [(kind, float(number or 1)) for kind, number in _GPUS.findall(text)]
    return sum(number for kind, number in counts if not kind) or sum(number for _, number in counts)


def _steps(ids: Any) -> dict[str, NDArray[np.bool_]]:
    """Slurm's steps. An id such as `12.0` is one only in a table that has some whose names leave no doubt."""
    if isinstance(ids, np.ndarray) or not any(pc.any(pc.ends_with(ids, end)).as_py() for end in (".batch", ".extern")):
        return {}
    return {"job_step": matches(ids, _STEP)}


def clock_offset(cells: Cells, submit: MappedColumn) -> float | None:
    """Seconds by which the log's clock is ahead of UTC. None if its times name no zone and are not Unix times."""
    column = cells.columns[submit.column].drop_null().slice(0, 100)
    if pa.types.is_timestamp(column.type):
        if column.type.tz and len(column):
            ahead = pc.subtract(pc.local_timestamp(column), column.cast(pa.timestamp(column.type.unit)))
            return float(ahead.cast(pa.duration("s"), safe=False).cast(pa.int64())[0].as_py())
    elif first := next((text for text in column.cast(pa.string()).to_pylist() if text.lower() not in UNKNOWN), ""):
        if re.match(BARE_NUMBER, first.strip()):
            return 0.0 if float(first) * submit.unit >= UNIX_TIMES else None
        if (offset := utc_offset(first)) is not None:
            return offset
    return 0.0 if plain(submit.column).endswith("utc") else None
