"""A workload as plain CSV. What holds for the whole log is in constant columns, which any spreadsheet keeps."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sim_engine.base.errors import excerpt, newer_format
from sim_engine.logs import fields
from sim_engine.logs.formats import left_out
from sim_engine.logs.row_collector import RowCollector
from sim_engine.logs.rows import ReadOptions, Rows
from sim_engine.tables.cells import Cells, Sheet, flags, matches
from sim_engine.tables.spellings import BARE_NUMBER, DURATION, WHOLE, escape_column, plain, unescape_column
from sim_engine.workloads.columns import ALWAYS, FLAGS, KNOWN, TEXTS
from sim_engine.workloads.workload import Workload

VERSION = 1

_MARK = "schedlab_format"
_REQUIRED = {_MARK: WHOLE, "machine_size": WHOLE, "synthetic": WHOLE, "local_epoch": DURATION}
_FACTS = _REQUIRED | {"utc_offset": DURATION, "from_slurm": WHOLE, "from_pbs": WHOLE}  # the constant columns


def is_own_csv(names: list[str]) -> bool:
    return {plain(name) for name in (*_REQUIRED, *ALWAYS)} <= set(map(plain, names))


def read_own_csv(sheet: Sheet, options: ReadOptions) -> Rows:
    """No row is set aside for its state here, since each was a job of a workload."""
    ours = {plain(key): key for key in (*_FACTS, *KNOWN)}
    names = {ours.get(plain(name), name): name for name in sheet.names}
    names.pop("", None)
    of_jobs = [key for key in names if key not in (*_FACTS, "limit_unknown")]
    columns = {key: fields.MappedColumn(names[key], certain=True) for key in of_jobs}
    columns |= fields.by_mapping(sheet.path, sheet.names, options.mapping)
    collector, facts = RowCollector(sheet.path), dict[str, float]()
    for cells in sheet.batches({*names.values(), *(field.column for field in columns.values())}):
        if not len(cells):
            continue
        for key in [] if facts else [key for key in columns if key in names and key not in KNOWN]:
            if not matches(cells.text(names[key]), f"^$|{BARE_NUMBER}").all():
                collector.warnings.append(f"the column {excerpt(key)} does not hold numbers, and is left out")
                del columns[key]
        for key in [key for key in _FACTS if key in names]:
            facts[key] = _constant(cells, names[key], key, facts.get(key))
        if facts[_MARK] != VERSION:
            raise newer_format(sheet.path, f"{facts[_MARK]:g}", VERSION)
        batch = fields.read_fields(cells, columns)
        for key in batch.keys() & {*TEXTS, "job_id"}:
            batch[key] = unescape_column(batch[key])
        if "limit_unknown" in names:
            unknown = flags(pc.equal(pc.ascii_lower(cells.text(names["limit_unknown"])), "true"))
            batch["limit"] = np.where(unknown, -1, batch["limit"])
        collector.add(batch)
    collector.warnings += sheet.warnings
    size, epoch, offset = (facts.get(key, np.nan) for key in ("machine_size", "local_epoch", "utc_offset"))
    return collector.rows(
        machine_size=int(size) if size > 0 else None,
        local_epoch=None if np.isnan(epoch) else epoch,
        utc_offset=None if np.isnan(offset) else offset,
        from_slurm=facts.get("from_slurm", 0) > 0,
        from_pbs=facts.get("from_pbs", 0) > 0,
        synthetic=facts.get("synthetic", 0) > 0,
    )


def _constant(cells: Cells, name: str, key: str, before: float | None) -> float:
    values = cells.numbers(name, _FACTS[key])
    first = float(values[0]) if before is None else before
    differs = (values != first) & ~(np.isnan(values) & np.isnan(first))
    cells.refuse_any(differs, name, "which differs from the rows above")
    return first


def write_csv(workload: Workload, path: Path) -> list[str]:
    columns = {}
    for name in workload.jobs.column_names:
        column = workload.jobs[name]
        if name in (*TEXTS, "job_id") and pa.types.is_string(column.type):
            columns[name] = escape_column(column)
        elif name in ("limit_unknown", *FLAGS) or pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            columns[name] = column
    held = [name for name in columns if name not in _FACTS and name[:1].isalpha()]
    facts = {
        "machine_size": pa.scalar(workload.machine_size, pa.int64()),
        "synthetic": pa.scalar(int(workload.synthetic)),
        "local_epoch": pa.scalar(workload.local_epoch, pa.float64()),
        _MARK: pa.scalar(VERSION),
    }
    if workload.utc_offset is not None:
        facts["utc_offset"] = pa.scalar(workload.utc_offset, pa.float64())
    facts |= {name: pa.scalar(1) for name in ("from_slurm", "from_pbs") if getattr(workload, name)}
    constants = {name: pa.repeat(value, len(workload)) for name, value in facts.items()}
    pyarrow.csv.write_csv(pa.table({name: columns[name] for name in held} | constants), path)
    return left_out(workload, "CSV", held)
