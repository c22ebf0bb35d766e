"""Files that are no log, or no log that is read, are named for what they are."""

import pytest

from sim_engine import InputError
from tests.support import logs

GRID_ENGINE = "all.q:n1:staff:ada:run:7:sge:0:1709287200:1709287260:1709290800:0:0:3540" + ":0" * 31
KINDS = [
    ("LSF", '"JOB_FINISH" "10.1" 1709290800 11 1000 0 4 1709287200 0 0 1709287200 "ada" "normal"'),
    ("LSF", '#1709287200\n"JOB_NEW" "10.1" 1709290800 11'),
    (
        "LSF",
        "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n7 ada DONE q a b c Mar 1",
    ),
    ("LSF", "\nAccounting information about jobs that are:\n  - submitted by all users."),
    ("LSF", "Job <7>, User <ada>, Project <default>, Status <DONE>"),
    ("LSF", '{\n "COMMAND":"bjobs",\n "JOBS":1, "RECORDS":[]}'),
    ("Grid Engine", f"# Version: 8.1.9\n#\n{GRID_ENGINE}\n{GRID_ENGINE}"),
    ("Grid Engine", "=" * 62 + "\nqname        all.q   \nhostname     n1"),
    ("Grid Engine", "job-ID  prior   name       user         state submit/start at"),
    ("squeue", "  JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)\n 7 main x ada R 1:02 1 n1"),
    (
        "squeue",
        "JOBID|CPUS|ST|SUBMIT_TIME|START_TIME|END_TIME\n7|4|R" + "|2024-03-01T10:00:00" * 2 + "|2024-03-02T10:00:00",
    ),
    ("squeue", '{"meta": {}, "jobs": [{"job_id": 7, "job_state": ["RUNNING"], "submit_time": 1}]}'),
    ("scontrol show job", "JobId=7 JobName=run\n   UserId=ada(1000) GroupId=ada(1000)"),
    ("job completion log", "JobId=7 UserId=ada(1000) GroupId=ada(1000) Name=run JobState=COMPLETED"),
    ("scontrol show config", "Configuration data as of 2024-03-01T10:00:00\nAccountingStorageEnforce = none"),
    ("slurm.conf", "# a remark, long\n" * 300 + "clustername=site\nNodeName=n[1-4] CPUs=8"),
    ("daemons", "[2024-03-01T10:00:00.123] sched: Allocate JobId=7 NodeList=n1"),
    ("sacct --yaml", "%YAML 1.1\n---\njobs: []"),
    ("qstat", "Job id            Name             User              Time Use S Queue\n------ ---"),
    ("qstat", "Job Id: 7.server\n    Job_Name = run"),
    ("WfFormat", '{"schemaVersion": "1.5", "workflow": {}}'),
    ("workbook", "PK\x03\x04\x14\0"),
    ("web page", "<!DOCTYPE html>\n<html>"),
    ("sacct output without a header", "7|c|1709287200|3600|cpu=4,mem=4G,node=1\n8|c|1709287200|60|cpu=4,mem=4G,node=1"),
    ("sacct output without a header", "7|user|job|2024-03-01T10:00:00|01:00:00|CANCELLED by 5|n[1,3]"),
]


@pytest.mark.parametrize(("kind", "content"), KINDS, ids=[kind for kind, _ in KINDS])
def test_it_is_named(read, kind, content):
    with pytest.raises(InputError, match=rf"my\.log is ((?!\. ).)*{kind}"):
        read(content)


@pytest.mark.parametrize(
    "content", [logs.sacct(logs.JOBS), logs.sacct(logs.JOBS, None), logs.table(logs.JOBS)], ids=len
)
def test_a_log_with_headings_in_capitals_is_none_of_them(read, content):
    header, _, rows = content.partition("\n")
    assert logs.held(read(f"{header.upper()}\n{rows}")) == logs.expected(logs.JOBS)
