"""The cycle of PBS's scheduler under strict ordering, written for clarity. It evaluates the text of a formula."""

import math
import struct


def formula_value(formula, **resources):
    """As PBS does it: Python with the module math, and then single precision."""
    return struct.unpack("f", struct.pack("f", eval(formula, resources, vars(math))))[0]


def pbs_starts(jobs, cpus, formula, depth):
    """Each job has `submit`, `runtime`, `ncpus` and `walltime`, and may have other resources."""
    starts, now = {}, jobs[0]["submit"]
    while len(starts) < len(jobs):
        calendar = [
            (start, start + jobs[at]["walltime"], jobs[at]["ncpus"])
            for at, start in starts.items()
            if start + jobs[at]["runtime"] > now
        ]
        queued = [at for at, job in enumerate(jobs) if job["submit"] <= now and at not in starts]
        values = {at: formula_value(formula, eligible_time=now - jobs[at]["submit"], **jobs[at]) for at in queued}
        top_jobs = 0
        for at in sorted(queued, key=lambda at: (-values[at], at)):
            job = jobs[at]
            start = next(
                time for time in sorted({now, *(end for _, end, _ in calendar)}) if _fits(job, time, calendar, cpus)
            )
            if start == now:
                starts[at] = now
            if start == now or (top_jobs := top_jobs + 1) <= depth:
                calendar.append((start, start + job["walltime"], job["ncpus"]))
        events = [job["submit"] for job in jobs] + [start + jobs[at]["runtime"] for at, start in starts.items()]
        now = min(time for time in events if time > now)
    return [starts[at] for at in range(len(jobs))]


def _fits(job, time, calendar, cpus):
    instants = [time, *(start for start, _, _ in calendar if time < start < time + job["walltime"])]
    return all(
        job["ncpus"] + sum(size for start, end, size in calendar if start <= instant < end) <= cpus
        for instant in instants
    )
