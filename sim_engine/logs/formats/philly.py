"""Microsoft's Philly trace: the published JSON, or the lumos project's table of it. Sizes are GPUs."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, excerpt
from sim_engine.logs.fields import first_word, read_fields
from sim_engine.logs.formats.table import choose_fields, unfinished
from sim_engine.logs.row_collector import RowCollector
from sim_engine.logs.rows import ReadOptions, Rows
from sim_engine.tables.cells import Cells, Sheet
from sim_engine.tables.spellings import MOMENT, plain

_LAYOUT = {"submit": "submit_time", "recorded_wait": "wait_time", "runtime": "run_time", "size": "gpu_num"}
_JOB_KEYS = ("jobid", "user", "vc", "status", "submitted_time")
_ATTEMPT_KEYS = ("start_time", "end_time")


def is_philly(names: list[str]) -> bool:
    return set(map(plain, names)) - {"", "unnamed0"} == set(map(plain, _LAYOUT.values()))


def read_philly(sheet: Sheet, options: ReadOptions) -> Rows:
    fields, collector = choose_fields(sheet, options, _LAYOUT | {"gpus": "gpu_num"}), RowCollector(sheet.path)
    for cells in sheet.batches({field.column for field in fields.values()}):
        batch = read_fields(cells, fields)
        collector.add(batch, unfinished(batch))
    collector.warnings += sheet.warnings
    return collector.rows()


def read_philly_json(path: Path, jobs: Any) -> Rows:
    """Each attempt is a job. A retry counts as submitted when the attempt before it ended."""
    rows, numbers, gpus, nodes = [], [], [], []
    for number, job in enumerate(jobs if isinstance(jobs, list) else [jobs], 1):
        try:
            job_id, user, account, status, submit = (job[key] for key in _JOB_KEYS)
            for attempt in job["attempts"] or [{"start_time": None, "end_time": None, "detail": []}]:
                start, end = (attempt[key] for key in _ATTEMPT_KEYS)
                rows.append([str(value or "") for value in (job_id, user, account, status, submit, start, end)])
                numbers.append(number)
                gpus.append(sum(len(server["gpus"]) for server in attempt["detail"]))
                nodes.append(len(attempt["detail"]))
                submit = submit if end in (None, "None") else end
        except (KeyError, TypeError):
            raise InputError(
                f"{path}, job {number}: {excerpt(job)} is not a job of the Philly trace, which has "
                f"{', '.join(_JOB_KEYS)} and attempts. Save other lists of jobs as CSV."
            ) from None
    columns = {
        key: pa.array([row[place].encode(errors="replace") for row in rows], pa.string())
        for place, key in enumerate(_JOB_KEYS + _ATTEMPT_KEYS)
    }
    cells, collector = Cells(path, np.array(numbers), columns, "job"), RowCollector(path)
    batch = {
        "job_id": cells.text("jobid"),
        "user": cells.text("user"),
        "account": cells.text("vc"),
        "state": first_word(cells.text("status")),
        "submit": cells.numbers("submitted_time", MOMENT),
        "start": cells.numbers("start_time", MOMENT),
        "end": cells.numbers("end_time", MOMENT),
        "size": np.array(gpus, float),
        "gpus": np.array(gpus, float),
        "nodes": np.array(nodes, float),
    }
    collector.add(batch, unfinished(batch))
    return collector.rows(named_users=True)
