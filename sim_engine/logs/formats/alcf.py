"""The job tables of the Argonne Leadership Computing Facility, raw or as lumos extracts. Sizes are nodes."""

import pyarrow as pa
import pyarrow.compute as pc

from sim_engine.logs.fields import read_fields
from sim_engine.logs.formats.table import choose_fields, has_columns, unfinished
from sim_engine.logs.row_collector import RowCollector, first_known
from sim_engine.logs.rows import ReadOptions, Rows
from sim_engine.tables.cells import Cells, Sheet, matches
from sim_engine.tables.spellings import plain

_RAW = {
    "job_id": "JOB_NAME",
    "cluster": "MACHINE_NAME",
    "submit": "QUEUED_TIMESTAMP",
    "start": "START_TIMESTAMP",
    "end": "END_TIMESTAMP",
    "runtime": "RUNTIME_SECONDS",
    "limit": "WALLTIME_SECONDS",
    "size": "NODES_USED",
    "nodes": "NODES_REQUESTED",
    "gpus": "GPUS_REQUESTED",
    "user": "USERNAME_GENID",
    "account": "PROJECT_NAME_GENID",
    "partition": "QUEUE_NAME",
    "eligible_wait": "ELIGIBLE_WAIT_SECONDS",
}
_LUMOS = {  # gpu_num is 0 for Mira, and only repeats node_num for ThetaGPU
    "job_id": "job",
    "submit": "submit_time",
    "recorded_wait": "wait_time",
    "runtime": "run_time",
    "limit": "wall_time",
    "size": "node_num",
    "nodes": "node_num",
    "user": "user",
    "account": "project",
    "state": "new_status",
}
_COBALT_ID = "COBALT_JOBID"  # it is 0 on the machines that run PBS
_PBS_MACHINES = r"(?i)^(polaris|aurora|sophia|crux|sunspot)$"
HEADINGS = [*_RAW.values(), *_LUMOS.values()]


def _is_lumos(names: list[str]) -> bool:
    return has_columns(names, "node_num wall_time new_status")


def is_alcf(names: list[str]) -> bool:
    return _is_lumos(names) or has_columns(names, "QUEUED_TIMESTAMP WALLTIME_SECONDS")


def read_alcf(sheet: Sheet, options: ReadOptions) -> Rows:
    lumos = _is_lumos(sheet.names)
    layout = _LUMOS if lumos else _RAW if has_columns(sheet.names, "NODES_USED") else _RAW | {"size": "NODES_REQUESTED"}
    fields, collector = choose_fields(sheet, options, layout), RowCollector(sheet.path)
    cobalt_ids, from_pbs = [name for name in sheet.names if plain(name) == plain(_COBALT_ID)][:1], False
    for cells in sheet.batches({*cobalt_ids, *(field.column for field in fields.values())}):
        batch = read_fields(cells, fields)
        from_pbs = _shows_pbs(cells, cobalt_ids, batch.get("cluster")) if len(cells) else from_pbs
        if "size" not in options.mapping:  # what a job was given occupies the machine, not what it asked for
            batch["size"] = batch["nodes"] = first_known(batch["size"], batch.get("nodes"), positive=True)
        for key in batch.keys() & {"user", "account"} if lumos else ():  # written as floats, with 0 for unknown
            batch[key] = pc.replace_substring_regex(batch[key], r"^0(\.0)?$|\.0$", "")
        if (eligible_wait := batch.pop("eligible_wait", None)) is not None and "start" in batch:
            eligible = (batch["start"] - eligible_wait).clip(batch["submit"])
            eligible[eligible_wait < 0] = -1
            batch.setdefault("eligible", eligible)
        collector.add(batch, unfinished(batch))
    collector.warnings += sheet.warnings
    return collector.rows(named_users=not lumos, drop_duplicates=not lumos, from_pbs=from_pbs)


def _shows_pbs(cells: Cells, cobalt_ids: list[str], machines: pa.Array | None) -> bool:
    """The last row decides, since a machine may have moved from Cobalt to PBS."""
    has_no_id = any(matches(cells.text(name), r"^0(\.0*)?$")[-1] for name in cobalt_ids)
    return has_no_id or (machines is not None and bool(matches(machines, _PBS_MACHINES)[-1]))
