"""A user's table of jobs that ran together, with their times."""

import re

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError
from sim_engine.base.files import DataFile
from sim_engine.effects.interference.traits import PATTERNS, place_among
from sim_engine.effects.slowdowns import SLOWDOWN_COLUMNS, read_slowdowns
from sim_engine.models.calibration.observations import Observed, table_of
from sim_engine.models.calibration.settings import MAX_MIXES
from sim_engine.native import Floats, Ints
from sim_engine.tables import as_name, read_columns
from sim_engine.tables.cells import Cells
from sim_engine.tables.spellings import NUMBER

MAX_ROWS = 10_000

_COLUMNS = {
    "mix": ("experiment",),
    "job": ("job_id", "application"),
    "nodes": ("node_list",),
    "pattern": ("comm_pattern",),
    "fraction": ("comm_fraction",),
    "flits": (),
    **SLOWDOWN_COLUMNS,
}


def _within(cells: Cells, column: str, most: float) -> Floats:
    values = cells.numbers(column, NUMBER)
    cells.refuse_any(~((values > 0) & (values <= most)), column, f"but it must be above 0 and at most {most:g}")
    return values


def _nodes(cells: Cells, row: int, text: str, is_taken: Ints) -> Ints:
    spans = []
    for item in re.split(r"[+,;\s]+", re.sub(r"\s*-\s*", "-", text).strip("[] ")):
        if not (ends := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item, re.ASCII)):
            cells.refuse(row, "nodes", "which is not a list of the nodes' numbers, such as 0-63+128-191")
        first, last = int(ends[1]), int(ends[2] or ends[1])
        if not first <= last < len(is_taken):
            cells.refuse(row, "nodes", f"but {item} does not ascend within the topology's 0 to {len(is_taken) - 1}")
        if is_taken[first : last + 1].any():
            cells.refuse(row, "nodes", f"but {item} has a node that is already in this mix")
        is_taken[first : last + 1] = 1
        spans.append(np.arange(first, last + 1))
    if len(nodes := np.concatenate(spans)) < 2:
        cells.refuse(row, "nodes", "but a job needs two nodes to use the network; list their numbers, as in 0-63")
    return nodes


def read_timings(file: DataFile, nodes: int) -> dict[str, pa.Table]:
    """The mixes by name, on a topology of so many nodes."""
    cells = read_columns(file, _COLUMNS, optional=("job", *SLOWDOWN_COLUMNS))
    if len(cells) > MAX_ROWS:
        raise InputError(f"{file.path} has more than {MAX_ROWS:,} rows. Keep a sample of its mixes.")
    slowdown = read_slowdowns(cells, may_lack=True)
    fraction, flits = _within(cells, "fraction", 1), _within(cells, "flits", 1e12)
    texts = {name: cells.text(name).to_pylist() for name in cells.columns.keys() & {"mix", "job", "nodes", "pattern"}}
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(texts["mix"]):
        if not name:
            cells.refuse(row, "mix", "which names no mix")
        rows.setdefault(as_name(name), []).append(row)
    if len(rows) > MAX_MIXES:
        raise InputError(f"{file.path} has more than {MAX_MIXES:,} mixes. Keep a sample of them.")
    mixes = {}
    for name, some in rows.items():
        is_taken, jobs = np.zeros(nodes, np.int64), list[Observed]()
        for row in some:
            try:
                pattern = PATTERNS[place_among(texts["pattern"][row], PATTERNS, "pattern")]
            except InputError:
                cells.refuse(row, "pattern", f"which is none of {', '.join(PATTERNS)}")
            job, held = texts["job"][row] if "job" in texts else "", _nodes(cells, row, texts["nodes"][row], is_taken)
            jobs.append(Observed(name, job or str(len(jobs)), held, pattern, flits[row], fraction[row], slowdown[row]))
        if len(some) == 1:
            cells.refuse(some[0], "mix", "and no other job is in it; list a job's neighbours too, timed or not")
        if np.isnan(slowdown[some]).all():
            cells.refuse(some[0], "mix", "and none of its jobs has a time")
        mixes[name] = table_of(jobs)
    return mixes
