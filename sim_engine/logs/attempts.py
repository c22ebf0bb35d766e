"""Joining the rows of a job that was preempted and requeued."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sim_engine.workloads.arrays import groups, numbers, places_in
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.workload import Workload


def merge_preempted(workload: Workload) -> Workload:
    """The workload with one job for all the attempts that preemptions have separated."""
    if not (preempted := places_in(workload, "state", ["PREEMPTED"]) == 0).any():
        return workload
    job = groups(workload.texts("job_id")[1], workload.texts("cluster")[1], workload.user_number)
    order = np.argsort(job, kind="stable")
    follows = np.append(False, (np.diff(job[order]) == 0) & preempted[order[:-1]])
    if not follows.any():
        return workload
    begins = np.flatnonzero(~follows)
    first, last = order[begins], order[np.append(begins[1:], len(order)) - 1]
    lost = np.add.reduceat(workload.runtime[order], begins) - workload.runtime[last]
    wait = numbers(workload, "recorded_wait")[last]
    columns = {
        "submit": workload.submit[first],
        "eligible": numbers(workload, "eligible")[first],
        "recorded_wait": np.where(wait < 0, -1, (workload.submit[last] + wait - workload.submit[first] - lost).clip(0)),
        "recorded_lost": lost,
    }
    jobs = set_columns(workload.jobs.take(last), columns).take(np.argsort(first))
    set_aside = Counter(workload.set_aside) + Counter(preempted_attempt=int(follows.sum()))
    return replace(workload, jobs=jobs, set_aside=dict(set_aside))
