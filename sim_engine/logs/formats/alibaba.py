"""The pod list of Alibaba's GPU trace of 2023. Sizes are cores, rounded up, and a pod may use part of a GPU."""

import numpy as np

from sim_engine.logs.fields import read_fields
from sim_engine.logs.formats.table import choose_fields, has_columns, unfinished
from sim_engine.logs.row_collector import RowCollector
from sim_engine.logs.rows import ReadOptions, Rows
from sim_engine.tables.cells import Sheet

_LAYOUT = {
    "job_id": "name",
    "submit": "creation_time",
    "start": "scheduled_time",
    "end": "deletion_time",
    "size": "cpu_milli",
    "memory": "memory_mib:MiB",
    "gpus": "num_gpu",
    "gpu_share": "gpu_milli",
    "qos": "qos",
    "state": "pod_phase",
}
HEADINGS = [text.partition(":")[0] for text in _LAYOUT.values()]


def is_alibaba(names: list[str]) -> bool:
    return has_columns(names, "cpu_milli creation_time")


def read_alibaba(sheet: Sheet, options: ReadOptions) -> Rows:
    """A pod's phase is that before its deletion, so `Running` does not mean that it has no end."""
    fields, collector = choose_fields(sheet, options, _LAYOUT), RowCollector(sheet.path)
    ends = []
    for cells in sheet.batches({field.column for field in fields.values()}):
        batch = read_fields(cells, fields)
        if "size" not in options.mapping:
            batch["size"] = np.ceil(batch["size"] / 1000)
        share = batch.pop("gpu_share", None)
        if share is not None and "gpus" in batch and "gpus" not in options.mapping:
            batch["gpus"] = np.where(batch["gpus"] == 1, share / 1000, batch["gpus"])
        if "start" in batch and "end" in batch:
            ends.append(batch["end"][batch["end"] > batch["start"]])
        collector.add(batch, unfinished(batch))
    end = np.concatenate([[], *ends])
    if (cut := np.count_nonzero(end == end.max(initial=0))) > 1:
        collector.warnings.append(f"{cut:,} pods end with the trace, so they ran longer than it shows")
    collector.warnings += sheet.warnings
    return collector.rows()
