"""Detecting a log's format from its content, and handing it to that format's reader."""

import re
from pathlib import Path

from sim_engine.base.errors import InputError
from sim_engine.logs import fields
from sim_engine.logs.foreign import refuse_foreign_json, refuse_foreign_text
from sim_engine.logs.formats import alcf, alibaba, batsim, own_csv, pbs, philly, sacct, sacct_json, swf, table
from sim_engine.logs.formats.parquet import ParquetLog
from sim_engine.logs.json_logs import is_json, read_json
from sim_engine.logs.rows import ReadOptions, Rows
from sim_engine.tables.cells import Sheet
from sim_engine.tables.delimited import MAX_TITLE_LINES, TableHeader, TextTable
from sim_engine.tables.headers import find_header, given_header
from sim_engine.tables.lines import InputFile, open_log
from sim_engine.tables.spellings import plain
from sim_engine.workloads.workload import Workload

FORMATS = ("swf", "sacct", "pbs", "alcf", "batsim", "philly", "alibaba", "table")

_TABLES = {
    "sacct": sacct.read_sacct,
    "alcf": alcf.read_alcf,
    "alibaba": alibaba.read_alibaba,
    "philly": philly.read_philly,
    "table": table.read_table,
}
_HEADINGS = {plain(name) for name in (*alcf.HEADINGS, *alibaba.HEADINGS)}


def read_log(path: Path, format: str | None, options: ReadOptions) -> Rows | Workload:
    """A log's rows, or the workload itself where schedlab has stored one."""
    if path.is_dir() and format in (None, "pbs"):
        _refuse_unused(path, "PBS accounting", options)
        return pbs.read_pbs_folder(path)
    with open_log(path) as source:
        if source.start.startswith(b"PAR1") and b"\0" in source.start:
            return _read_parquet(source, format, options)
        if not source.start:
            raise InputError(f"{path} holds no jobs: it is empty. Check the command or the export that wrote it.")
        if not (format or options.columns or options.mapping):
            refuse_foreign_text(source)
        if format == "pbs" or (format is None and pbs.is_pbs(source)):
            _refuse_unused(path, "PBS accounting", options)
            return pbs.read_pbs(source)
        may_be_json = format in (None, "philly", "sacct")
        if format == "batsim" or (may_be_json and is_json(source) and not swf.first_row(source)):
            _refuse_unused(path, "JSON", options)
            return _read_document(source, format, options)
        if format in (None, "sacct") and not options.columns and _lacks_sacct_header(source):
            raise InputError(
                f"{path} is sacct output without a header. Name its columns in order with --columns, such as "
                f"--columns JobID,Submit,... Or export it anew with: {sacct.COMMAND}"
            )
        header = None if format == "swf" else _header(source, options)
        if format == "swf" or (format is None and _is_swf(source, header, options)):
            _refuse_unused(path, "SWF", options)
            return swf.read_swf(source)
        if header is None:
            remedy = "Name its columns in order with --columns, such as --columns JobID,Submit,... "
            if format in (None, "sacct"):
                remedy += f"If it is from sacct, you may export it anew with: {sacct.COMMAND}"
            raise InputError(f"{path} has no header. {remedy}")
        kind = format or _kind(header.names, header.delimiter in ("", "|"))
        if kind == "sacct":
            sheet = TextTable(source, header, sacct.free_text(header.names, header.delimiter), sacct.REMEDY).sheet()
        else:
            sheet = TextTable(source, header).sheet(strict=True)
        return _read_sheet(sheet, kind, options)


def _refuse_unused(path: Path, kind: str, options: ReadOptions) -> None:
    if options.columns or options.mapping:
        raise InputError(f"{path} is read as {kind}, which has no columns to name. Leave out --columns and --map.")


def _read_document(source: InputFile, format: str | None, options: ReadOptions) -> Rows:
    content = read_json(source)
    refuse_foreign_json(source, content)
    if format == "sacct" or (format is None and sacct_json.is_sacct_json(content)):
        return sacct.read_sacct(sacct_json.sacct_sheet(source.path, content), options)
    if format == "philly" or (format is None and isinstance(content, list)):
        return philly.read_philly_json(source.path, content)
    return batsim.read_batsim(source.path, content, options)


def _lacks_sacct_header(source: InputFile) -> bool:
    """Whether sacct's rows begin before any line that could name their columns."""
    for _, line in source.head[:MAX_TITLE_LINES]:
        if sacct.is_row(line):
            return True
        if not line.startswith("#") and sum(map(line.count, "|,;\t")) >= 2 and not re.search(r"\|\d+\|", line):
            return False
    return False


def _read_parquet(source: InputFile, format: str | None, options: ReadOptions) -> Rows | Workload:
    if options.columns or format not in (None, *_TABLES):
        raise InputError(f"{source.path} is Parquet, which names its own columns. Leave out --columns and --format.")
    log = ParquetLog(source)
    if log.is_ours and not (format or options.mapping):
        return log.workload()
    sheet = log.sheet()
    rows = _read_sheet(sheet, format or _kind(sheet.names, False), options)
    return rows._replace(facts={**rows.facts, "synthetic": True}) if log.is_ours and log.facts()["synthetic"] else rows


def _header(source: InputFile, options: ReadOptions) -> TableHeader | None:
    if options.columns:
        return given_header(source, options.columns)
    mapped = {plain(part) for text in options.mapping.values() for part in (text, text.rpartition(":")[0])} - {""}
    names = _HEADINGS | mapped
    return find_header(source.head, lambda name: fields.is_known(name) or sacct.is_known(name) or plain(name) in names)


def _is_swf(source: InputFile, header: TableHeader | None, options: ReadOptions) -> bool:
    """Rows of 18 numbers are SWF, unless a header says that they hold the jobs' times in other places."""
    if options.columns or (options.mapping and header):
        return False
    if (row := swf.first_row(source)) is None:  # what is not plainly a table gets SWF's complaint
        lines = [line for _, line in source.head if not line.lstrip().startswith(";")][:MAX_TITLE_LINES]
        if header is None:
            return not any(line.count("|") >= 2 or 2 <= line.count(",") < len(swf.FIELDS) - 4 for line in lines)
        return header.text.lstrip().startswith(";") and not any(";" in line for line in lines)
    if header and header.delimiter == ";" and 3 <= row.count(";") == len(header.names) - 1 < len(swf.FIELDS) - 1:
        return False  # decimal commas have made the numbers seem more
    if header is None or len(header.names) < len(swf.FIELDS) or not header.delimiter or header.delimiter not in row:
        return True
    if own_csv.is_own_csv(header.names):
        return False
    try:
        found = fields.by_name(source.path, header.names, {})
    except InputError:
        return True
    places = [header.names.index(found[key].column) if key in found else None for key in ("submit", "runtime")]
    return bool(table.lacking(found)) or places == [1, 3]


def _kind(names: list[str], in_sacct_layout: bool) -> str:
    tests = {"alcf": alcf.is_alcf, "alibaba": alibaba.is_alibaba, "philly": philly.is_philly}
    other = "sacct" if sacct.is_sacct(names, in_sacct_layout) else "table"
    return next((kind for kind, knows in tests.items() if knows(names)), other)


def _read_sheet(sheet: Sheet, kind: str, options: ReadOptions) -> Rows:
    if kind == "table" and own_csv.is_own_csv(sheet.names):
        return own_csv.read_own_csv(sheet, options)
    return _TABLES[kind](sheet, options)
