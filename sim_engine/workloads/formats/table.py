"""Any table with a row per job, read through well-known names and the user's mapping."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.errors import InputError, excerpt
from sim_engine.workloads.cells import Cells, Sheet, flags
from sim_engine.workloads.columns import plain
from sim_engine.workloads.fields import NAMES, Field, by_mapping, by_name, read_fields
from sim_engine.workloads.gathering import Gatherer, first_known
from sim_engine.workloads.rows import Options, Rows
from sim_engine.workloads.spellings import utc_offset

_STEPS = (".batch", ".extern")


def has_columns(names: list[str], wanted: str) -> bool:
    return {plain(name) for name in wanted.split()} <= set(map(plain, names))


def lacking(fields: Mapping[str, Field]) -> list[str]:
    has_runtime = "runtime" in fields or ("end" in fields and ("start" in fields or "recorded_wait" in fields))
    return ["submit"] * ("submit" not in fields) + ["runtime"] * (not has_runtime) + ["size"] * ("size" not in fields)


def choose_fields(sheet: Sheet, options: Options, layout: Mapping[str, str] | None = None) -> dict[str, Field]:
    """The user's mapping, and for the rest a format's own layout or else the well-known names."""
    fields = by_mapping(sheet.path, sheet.names, options.mapping)
    for key in fields.keys() - NAMES.keys():
        if near := difflib.get_close_matches(key.lower(), NAMES, 1, 0.75):
            sheet.warnings.append(f"{key} is carried along as a column of its own; if you meant {near[0]}, map that")
    if layout is None:
        fields = by_name(sheet.path, sheet.names, fields) | fields
    else:
        present = {key: text for key, text in layout.items() if has_columns(sheet.names, text.partition(":")[0])}
        fields = by_mapping(sheet.path, sheet.names, present) | fields
    if missing := lacking(fields):
        raise InputError(
            f"{sheet.path}: no column is known to hold the {' or the '.join(missing)}; its columns are "
            f"{excerpt(', '.join(sheet.names), 300)}. Say which with "
            f"{' '.join(f'--map {key}=COLUMN' for key in missing)}, or name the columns with --columns if there is "
            "no header."
        )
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


def read_table(sheet: Sheet, options: Options) -> Rows:
    fields, gatherer = choose_fields(sheet, options), Gatherer(sheet.path)
    offset = None
    for cells in sheet.batches({field.column for field in fields.values()}):
        batch = read_fields(cells, fields)
        for key in ("start", "end", "eligible"):
            if key in batch:  # where times are dates, 1970 stands for "never"
                batch[key] = np.where((batch[key] <= 0) & (batch["submit"] > 0), np.nan, batch[key])
        if offset is None and len(cells):
            offset = _zone_offset(cells, fields["submit"].column)
        reasons = unfinished(batch)
        if "state" in batch:
            for reason, state in (("never_started", "PENDING"), ("still_running", "RUNNING")):
                reasons[reason] = flags(pc.equal(batch["state"], state)) | reasons.get(reason, False)
        gatherer.add(batch, reasons)
    gatherer.warnings += sheet.warnings
    rows = gatherer.rows(local_epoch=offset)
    gatherer.warnings += _doubts(rows.columns, fields, options)
    return rows


def _zone_offset(cells: Cells, name: str) -> float | None:
    column = cells.columns[name].drop_null().slice(0, 1)
    if pa.types.is_timestamp(column.type) and column.type.tz and len(column):
        ahead = pc.subtract(pc.local_timestamp(column), column.cast(pa.timestamp(column.type.unit)))
        return float(ahead.cast(pa.duration("s")).cast(pa.int64())[0].as_py())
    return utc_offset(column[0].as_py()) if pa.types.is_string(column.type) and len(column) else None


def _doubts(columns: Mapping[str, Any], fields: Mapping[str, Field], options: Options) -> list[str]:
    """Signs that a column was taken for something, or in a unit, that it is not."""
    doubts = []
    limited = columns["limit"] > 0
    if limited.any() and np.mean(columns["runtime"][limited] > 2 * columns["limit"][limited]) > 0.25:
        column = fields["limit"].column
        doubts.append(f"many jobs run far beyond their limit. If it is in minutes, give --map limit={column}:min")
    if "memory" in fields and 0 < columns["memory"].max() < 1 << 24:
        doubts.append(
            f"no job has 16 MiB of memory. If it is not in bytes, give --map memory={fields['memory'].column}:MB"
        )
    ids = columns["job_id"]
    if not isinstance(ids, np.ndarray) and (steps := sum(pc.sum(pc.ends_with(ids, end)).as_py() for end in _STEPS)):
        doubts.append(f"{steps:,} rows look like steps of Slurm jobs, and count as jobs. If so, give --format sacct")
    size = fields["size"].column
    if "size" not in options.mapping and plain(size) in (*NAMES["nodes"], *NAMES["gpus"]):
        doubts.append(f"no column counts processors, so a job's size is its {size}")
    return doubts
