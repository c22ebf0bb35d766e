"""Small made-up site folders at one moment, for forecasts."""

from datetime import datetime, timedelta

NOW = datetime(2026, 3, 4, 12)
FIELDS = (
    "JobID User Account Partition QOS Submit Eligible Start End ElapsedRaw TimelimitRaw State NNodes NCPUS SubmitLine"
)
ONE_NODE = "NodeName=n1 CPUs=8 RealMemory=8000\nPartitionName=main Nodes=n1 Default=YES MaxTime=1-0\n"


def date(minutes):
    """So many minutes after the moment, as Slurm prints it."""
    return "Unknown" if minutes is None else (NOW + timedelta(minutes=minutes)).isoformat(timespec="seconds")


def job(name, submit, start=None, end=None, limit=600, cpus=8, **fields):
    """A row of sacct. Times are minutes from the moment."""
    state = "PENDING" if start is None else "RUNNING" if end is None else "COMPLETED"
    elapsed = 0 if start is None else round(60 * ((end or 0) - start))
    values = [name, "ann", "lab", "main", "normal", *map(date, (submit, submit, start, end)), elapsed, limit, state, 1]
    return dict(zip(FIELDS.split(), [*values, cpus, "sbatch"], strict=True)) | fields


def history(minutes, first=1, ago=60 * 24 * 60, **fields):
    """Jobs that ran for so long, one after the other, and too long ago to be taken for likely arrivals."""
    starts = [sum(minutes[:place]) - ago for place in range(len(minutes))]
    return [job(first + place, start, start, start + minutes[place], **fields) for place, start in enumerate(starts)]


def table(rows):
    return "\n".join("|".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)]) + "\n"


def write_snapshot(folder, jobs, conf=ONE_NODE, **files):
    """`files` are further ones by their stems, each as its text or as rows."""
    folder.mkdir(exist_ok=True)
    (folder / "jobs.sacct").write_text(table(jobs))
    (folder / "slurm.conf").write_text(conf)
    for stem, content in {"time": date(0), **files}.items():
        (folder / f"{stem}.txt").write_text(content if isinstance(content, str) else table(content))
    return folder


def listed(name, state="PENDING", reason="Priority", submit=-10, **fields):
    """A row of squeue."""
    array, _, task = str(name).partition("_")
    return {
        **{"JOBID": name, "ARRAY_JOB_ID": array, "ARRAY_TASK_ID": task or "N/A", "USER": "ann", "ACCOUNT": "lab"},
        **{"PARTITION": "main", "QOS": "normal", "STATE": state, "REASON": reason, "SUBMIT_TIME": date(submit)},
        **{
            "START_TIME": "N/A",
            "TIME_LIMIT": "10:00:00",
            "TIME": "0:00",
            "NODES": 1,
            "CPUS": 8,
            "DEPENDENCY": "(null)",
        },
        **fields,
    }


def minutes(answer, end=""):
    """By job, the minutes until its median start, or until the `_low` or `_high` end of its range."""
    return {job["job_id"]: job[f"starts_in{end}"] / 60 for job in answer["jobs"]}


def reasons(answer):
    return {job["job_id"]: job["reason"] for job in answer["not_forecast"]}
