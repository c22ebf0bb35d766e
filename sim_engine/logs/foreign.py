"""Files that are often taken for a job log, each named for what it is, with the way to one that can be read."""

import itertools
import re
from typing import Any

from sim_engine.base.errors import InputError
from sim_engine.logs.formats.sacct import REMEDY
from sim_engine.tables.lines import InputFile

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


def refuse_foreign_text(source: InputFile) -> None:
    if source.start.startswith(b"PK\x03\x04"):
        raise InputError(f"{source.path} is a workbook or a zip archive. Save the sheet as CSV, or unpack the log.")
    lines = (line[:4096].strip() for _, line in source.look_ahead() if not line.startswith(("#", ";")))
    for line in itertools.islice(lines, _FIRST_LINES):
        if kind := next((kind for pattern, kind in _BY_LINE.items() if re.match(pattern, line)), None):
            raise InputError(f"{source.path} is {kind}")
        if line.count("|") > 1:  # the lines below a table's first may be anybody's text
            return


def refuse_foreign_json(source: InputFile, content: Any) -> None:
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
