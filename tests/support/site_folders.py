"""Small site folders, whose replays can be worked out by hand."""

from datetime import datetime, timedelta

from sim_engine import simulate
from sweeps.sites.site import read_site

HOUR = 3600
FIRST = datetime(2025, 2, 3)  # a Monday
TWO_NODES = """ClusterName=one
NodeName=n[1-2] CPUs=4
PartitionName=plain Nodes=ALL Default=YES
SchedulerParameters=bf_interval=1,bf_resolution=1,bf_window=20000
"""
EVENTS = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User"
RESERVATIONS = "Cluster|Name|TRES|TimeStart|TimeEnd|NodeNames|Flags"

_USUAL = {"User": "ann", "Account": "lab", "Partition": "plain", "QOS": "normal", "Cluster": "one"}


def date(hours):
    return (FIRST + timedelta(hours=hours)).isoformat()


def ran(submit=0, hours=1, nodes=1, start=None, **fields):
    """A row of sacct for a job that had whole nodes for all of its limit. Times are in hours."""
    start = submit if start is None else start
    times = {"Submit": date(submit), "Eligible": date(submit), "Start": date(start), "End": date(start + hours)}
    sizes = {"ElapsedRaw": round(hours * HOUR), "TimelimitRaw": round(hours * 60), "NNodes": nodes, "NCPUS": 4 * nodes}
    return _USUAL | times | sizes | {"State": "COMPLETED"} | fields


def running(submit=0, hours=1, nodes=1, start=None, elapsed=0.5, **fields):
    ends = {"End": "Unknown", "State": "RUNNING", "ElapsedRaw": round(elapsed * HOUR)}
    return ran(submit, hours, nodes, start) | ends | fields


def waiting(submit=0, hours=1, nodes=1, **fields):
    return running(submit, hours, nodes, elapsed=0) | {"Start": "Unknown", "State": "PENDING"} | fields


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def write_folder(path, jobs, conf=TWO_NODES, **files):
    """`files` have the texts of the files that end in .txt."""
    path.mkdir(exist_ok=True)
    names = list(dict.fromkeys(["JobID", *(name for own in jobs for name in own)]))
    rows = ["|".join(str(({"JobID": at} | own).get(name, "")) for name in names) for at, own in enumerate(jobs, 1)]
    (path / "jobs.sacct").write_text(lines("|".join(names), *rows))
    if conf:
        (path / "slurm.conf").write_text(conf)
    for name, text in files.items():
        (path / f"{name.replace('_', '-')}.txt").write_text(text)
    return path


def hours_waited(folder, *files):
    site = read_site(folder, *files)
    return [round(wait / HOUR, 2) for wait in simulate(site.workload, site.policy).jobs["wait"].to_pylist()]
