"""Small dumps of sacct, with times in seconds from `EPOCH`."""

EPOCH = 1_700_000_000
_TIMES = ("Submit", "Eligible", "Start", "End")


def dump(*rows, **shared):
    """Unless a row says otherwise, its job has 8 CPUs, waited for 60 s and ran for 600 s."""
    rows = [{"JobID": 1, "Submit": 0, "Start": 60, "End": 660, "NCPUS": 8} | shared | row for row in rows or [{}]]
    names = list(dict.fromkeys(name for row in rows for name in row))

    def cell(name, value):
        return str(EPOCH + value if name in _TIMES and isinstance(value, int) else value)

    return "\n".join(["|".join(names), *("|".join(cell(name, row.get(name, "")) for name in names) for row in rows)])


def ran(job, submit, line="", runtime=100, wait=0, **fields):
    """A row of a job that started as soon as it was eligible."""
    times = {"Submit": submit, "Eligible": submit + wait, "Start": submit + wait, "End": submit + wait + runtime}
    usual = {"User": "ada", "State": "COMPLETED", "ElapsedRaw": runtime, "TimelimitRaw": 10, "NodeList": "n1"}
    return {"JobID": job} | times | usual | fields | {"SubmitLine": f"sbatch {line}"}


def waiting(job, submit, line="", cancelled=None, **fields):
    """A row of a job that never started."""
    end = {"State": "PENDING", "End": "Unknown"} if cancelled is None else {"State": "CANCELLED by 9", "End": cancelled}
    return ran(job, submit, line, 0, **({"Start": "None", "NodeList": "None assigned"} | end | fields))


def column(workload, name):
    return workload.jobs[name].to_pylist()
