"""Small Slurm sites and their logs, as files."""

from datetime import datetime, timedelta

import policies
from sim_engine import read_workload, simulate

SIX_NODES = "NodeName=n[1-6] CPUs=1\nPartitionName=plain Nodes=ALL Default=YES\n"
ENFORCED = "AccountingStorageEnforce=limits,qos\n"

_USUAL = {"User": "ann", "Account": "lab", "Partition": "plain", "QOS": "normal", "Cluster": "one", "NNodes": 1}


def job(at=0, minutes=60, cpus=1, tres="", **fields):
    """A row of sacct for a job that uses all of its limit. Its recorded start says nothing."""
    submit = datetime(2025, 2, 3) + timedelta(seconds=at)
    fields = _USUAL | fields
    return fields | {
        "Submit": submit.isoformat(),
        "Start": submit.isoformat(),
        "ElapsedRaw": 60 * minutes,
        "TimelimitRaw": fields.get("TimelimitRaw", minutes),
        "NCPUS": cpus,
        "ReqTRES": f"cpu={cpus},node={fields['NNodes']},{tres}".strip(","),
    }


def table(header, *rows):
    return "".join(f"{line}\n" for line in (header, *rows))


def log_of(folder, jobs):
    names = list(dict.fromkeys(["JobID", *(name for own in jobs for name in own)]))
    rows = ["|".join(str(({"JobID": at} | own).get(name, "")) for name in names) for at, own in enumerate(jobs, 1)]
    (folder / "jobs.sacct").write_text(table("|".join(names), *rows))
    return read_workload(folder / "jobs.sacct", 10**6)


def site_with(folder, conf, *dumps):
    paths = [folder / name for name in ("slurm.conf", *(f"dump{at}.txt" for at in range(len(dumps))))]
    for path, text in zip(paths, (conf, *dumps), strict=True):
        path.write_text(text)
    return policies.read_slurm(paths[0], paths[1:])


def placed(folder, jobs, conf, *dumps):
    site = site_with(folder, conf, *dumps)
    log = site.checked(log_of(folder, jobs))
    return log.on(site.machine_for(log)), site


def waits(folder, jobs, conf, *dumps):
    """In whole minutes."""
    workload, site = placed(folder, jobs, conf, *dumps)
    result = simulate(workload, policies.make("slurm", site.settings))
    return [int(wait // 60) for wait in result.jobs["wait"].to_pylist()]
