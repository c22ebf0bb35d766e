"""Knowing a log's format by its content, and handing it to that format's reader."""

from collections.abc import Callable
from pathlib import Path

from sim_engine.errors import InputError
from sim_engine.workloads import fields
from sim_engine.workloads.cells import Sheet
from sim_engine.workloads.columns import plain
from sim_engine.workloads.delimited import Header, find_header, given_header, open_sheet
from sim_engine.workloads.formats import alcf, alibaba, philly, swf, table
from sim_engine.workloads.lines import Source, open_log
from sim_engine.workloads.rows import Options, Rows
from sim_engine.workloads.workload import Workload

FORMATS = ("swf", "sacct", "pbs", "alcf", "batsim", "philly", "alibaba", "table")

_TABLES = {
    "alcf": (alcf.is_alcf, alcf.read_alcf),
    "alibaba": (alibaba.is_alibaba, alibaba.read_alibaba),
    "philly": (philly.is_philly, philly.read_philly),
    "table": (lambda names: True, table.read_table),
}
_HEADINGS = {plain(name) for name in (*alcf.HEADINGS, *alibaba.HEADINGS)}


def read_log(path: Path, format: str | None, options: Options) -> Rows | Callable[[str, int | None], Workload]:
    with open_log(path) as source:
        header = _header(source, options)
        if format == "swf" or (format is None and _is_swf(source, header, options)):
            return swf.read_swf(source)
        if header is None:
            raise InputError(f"{path} has no header. Name its columns with --columns.")
        return _read_sheet(open_sheet(source, header), format, options)


def _header(source: Source, options: Options) -> Header | None:
    if options.columns:
        return given_header(source, options.columns)
    mapped = {plain(part) for text in options.mapping.values() for part in (text, text.rpartition(":")[0])} - {""}
    return find_header(source, lambda name: fields.is_known(name) or plain(name) in _HEADINGS or plain(name) in mapped)


def _is_swf(source: Source, header: Header | None, options: Options) -> bool:
    """Rows of 18 numbers are SWF, unless a header says that they hold the jobs' times in other places."""
    if options.columns or (options.mapping and header):
        return False
    if header is None or not swf.has_rows(source):
        return header is None or (header.text.lstrip().startswith(";") and header.delimiter != ";")
    if len(header.names) < len(swf.FIELDS) or header.text.lstrip().startswith("; "):
        return True
    try:
        found = fields.by_name(source.path, header.names, {})
    except InputError:
        return True
    places = [header.names.index(found[key].column) if key in found else None for key in ("submit", "runtime")]
    return bool(table.lacking(found)) or places == [1, 3]


def _read_sheet(sheet: Sheet, format: str | None, options: Options) -> Rows:
    name = format or next(name for name, (knows, _) in _TABLES.items() if knows(sheet.names))
    return _TABLES[name][1](sheet, options)
