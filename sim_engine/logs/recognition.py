"""Detecting a log's format from its content, and handing it to that format's reader.

A file that is often mistaken for a job log is refused with what it is, and with the way to get a log.
"""

import itertools
import re
from pathlib import Path
from typing import Any

from sim_engine.base.errors import InputError
from sim_engine.logs import fields
from sim_engine.logs.formats import alcf, alibaba, batsim, own_csv, pbs, philly, sacct, sacct_json, swf, table
from sim_engine.logs.formats.parquet import ParquetLog
from sim_engine.logs.formats.sacct import REMEDY
from sim_engine.logs.rows import ReadOptions, Rows
from sim_engine.tables.cells import Sheet
from sim_engine.tables.delimited import MAX_TITLE_LINES, TableHeader, TextTable
from sim_engine.tables.headers import find_header, given_header
from sim_engine.tables.lines import InputFile, is_json, open_log, read_json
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

_FIRST_LINES = 5
_AS_TABLE = "Save the finished jobs as CSV with the columns submit, start, end and size, and if known limit and user."
_OF_PBS = "Give the server's accounting files, or their folder, server_priv/accounting."
_AS_SETTINGS = f"Give it with --slurm-conf, beside a log. {REMEDY}"
_NOW = "shows the jobs of one moment and not those that have ended"

_SQUEUE = f"the output of squeue or scontrol show job, which {_NOW}. {REMEDY}"
_QSTAT = f"the output of PBS's qstat, which is not read. {_OF_PBS}"
_BJOBS = f"the output of LSF's bjobs, bhist or bacct, and LSF is not read. {_AS_TABLE}"
_ACCOUNTING = f"a Grid Engine accounting file, and Grid Engine is not read. {_AS_TABLE}"
_SINFO = f"a list of Slurm's nodes or partitions, not of jobs. {REMEDY}"

_BY_LINE = {
    r'"(JOB|MBD|EVENT)_[A-Z_2]+" +"\d': f"LSF's lsb.acct or lsb.events, and LSF is not read. {_AS_TABLE}",
    r"JOBID\s+(\w+\s+)*STAT(\s|$)|Job <\d+(\[\d+\])?>, ": _BJOBS,
    r"Accounting information about jobs|Summary of time in seconds": _BJOBS,
    r'([^:|]*:){5}\d+:([^:]*:){2}(\d+:){3}([^:]*:){25}|\{"job_number": ?\d+, ?"task_number"': _ACCOUNTING,
    r"qname {2,}\S+$|(OWNER +)?WALLCLOCK +UTIME +STIME": (
        f"the output of Grid Engine's qacct, and Grid Engine is not read. {_AS_TABLE}"
    ),
    r"job-ID +prior +name": f"the output of Grid Engine's qstat, which {_NOW}. {_AS_TABLE}",
    r"Job Id: \d|Job [Ii][dD] +(Name +User|Username +Queue) ": _QSTAT,
    r"JobId=\d+ UserId=": f"Slurm's job completion log, which is not read. {REMEDY}",
    r"JobId=\d+ (JobName|Name|ArrayJobId|HetJobId)=": _SQUEUE,
    r"(?=[A-Z_\W]+$)(?=.*\bJOBID\b).*(\bST\b|\bTIME_LEFT\b|NODELIST\(REASON\))": _SQUEUE,
    r"(?!.*ELAPSED)JOBID +(\w+ +)*(PARTITION|TIME_LIMIT|SUBMIT_TIME|NODELIST)\b(?!.*[,;|\t])": _SQUEUE,
    r"(?!.*(?i:job_?id|\bsubmit\b|submit_))(?=.*\b(Account|Name)\b)"
    r".*\b(Share|Fairshare|RawShares|GrpTRES|MaxTRES\w*|MaxWall)\b": (
        f"the output of sacctmgr or sshare: Slurm's accounts or QOS, not its jobs. Give it with --slurm-dump. {REMEDY}"
    ),
    r"Configuration data as of |Accounting(Storage\w+) {2,}= ": (
        f"the output of scontrol show config: Slurm's settings, not its jobs. {_AS_SETTINGS}"
    ),
    r"(?i:(Cluster|Node|Partition)Name|(Slurm|Control|Scheduler|Priority|Select|Accounting|Auth|Mpi|Gres)\w+) *=": (
        f"a slurm.conf, or what scontrol shows of one: Slurm's settings, not its jobs. {_AS_SETTINGS}"
    ),
    r"PARTITION +AVAIL +TIMELIMIT|NODELIST +NODES +PARTITION": _SINFO,
    r"\[\d{4}-\d\d-\d\dT[\d:.+-]+\] ": f"the log of one of Slurm's daemons, not its accounting. {REMEDY}",
    r"%YAML |(meta|jobs):$": f"YAML, as sacct --yaml prints, which is not read. {REMEDY}",
    r"(?i:<!doctype html|<html)": "a web page. Download the log itself.",
}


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
            _refuse_foreign_text(source)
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
            free_text = sacct.free_text(header.names, header.delimiter, options.mapping)
            sheet = TextTable(source, header, free_text, REMEDY).sheet()
        else:
            sheet = TextTable(source, header).sheet(strict=True)
        return _read_sheet(sheet, kind, options)


def is_sacct_dump(source: InputFile) -> bool:
    """Whether a file begins as one of sacct's dumps that can be replayed."""
    if b"\0" in source.start and not source.start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return False
    if is_json(source):
        return any('"submission"' in line for _, line in source.look_ahead())
    try:
        _refuse_foreign_text(source)
        header = _header(source, ReadOptions())
    except InputError:
        return False
    return bool(header and sacct.is_sacct(header.names, True) and not sacct.missing_fields(header.names))


def _refuse_unused(path: Path, kind: str, options: ReadOptions) -> None:
    if options.columns or options.mapping:
        raise InputError(f"{path} is read as {kind}, which has no columns to name. Leave out --columns and --map.")


def _read_document(source: InputFile, format: str | None, options: ReadOptions) -> Rows:
    content = read_json(source)
    _refuse_foreign_json(source, content)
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


def _refuse_foreign_text(source: InputFile) -> None:
    if source.start.startswith(b"PK\x03\x04"):
        raise InputError(f"{source.path} is a workbook or a zip archive. Save the sheet as CSV, or unpack the log.")
    lines = (line[:4096].strip() for _, line in source.look_ahead() if not line.startswith(("#", ";")))
    for line in itertools.islice(lines, _FIRST_LINES):
        if kind := next((kind for pattern, kind in _BY_LINE.items() if re.match(pattern, line)), None):
            raise InputError(f"{source.path} is {kind}")
        if line.count("|") > 1:  # the lines below a table's first may be anybody's text
            return


def _refuse_foreign_json(source: InputFile, content: Any) -> None:
    if not isinstance(content, dict):
        return
    jobs = content.get("jobs")
    first = jobs[0] if isinstance(jobs, list) and jobs and isinstance(jobs[0], dict) else {}
    kinds = {
        _SQUEUE: "job_state" in first and "profiles" not in content,
        _QSTAT: "pbs_version" in content,
        _BJOBS: "COMMAND" in content and "RECORDS" in content,
        _SINFO: "meta" in content and jobs is None and bool(content.keys() & {"sinfo", "nodes", "partitions"}),
        "a workflow in WfFormat, not a log of jobs. Run it with schedlab workflow.": "workflow" in content and not jobs,
    }
    if kind := next((kind for kind, applies in kinds.items() if applies), None):
        raise InputError(f"{source.path} is {kind}")
