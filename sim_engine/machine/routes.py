"""Jobs that were submitted to several partitions. A route is one job in one partition."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine.native import Ints
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.workload import Workload


class Routes(NamedTuple):
    """Route j is job j in its own partition, and the further routes follow the last job's."""

    workload: Workload  # with a row for each job and each partition that it lists, in that order
    row: Ints  # per route: its row there
    job: Ints  # per route


def routes_of(workload: Workload) -> Routes | None:
    """None if no job lists several partitions.

    A job's own is that of the column `partition` if that can run it, and else the first in its list that can.
    """
    assert workload.machine
    known = workload.machine.partitions
    (names, name_codes), (lists, list_codes) = workload.texts("partition"), workload.texts("partitions")
    if not (known and any("," in text and text not in known for text in (*names, *lists))):
        return None
    pairs, codes = np.unique(name_codes * len(lists) + list_codes, return_inverse=True)
    offers = []
    for pair in pairs:
        name, listed = names[pair // len(lists)], lists[pair % len(lists)].split(",")
        listed = listed if name in listed or not name else name.split(",")  # the site has moved a job that is elsewhere
        usable = [own for own in dict.fromkeys(listed) if own in known]
        offers.append([(own, own == name) for own in usable or [name]])
    offered, is_named = zip(*(offer for own in offers for offer in own), strict=True)
    widths = np.array([len(own) for own in offers])
    job = np.repeat(np.arange(len(workload)), widths[codes])
    first = np.cumsum(widths[codes]) - widths[codes]
    offer = (np.cumsum(widths) - widths)[codes][job] + np.arange(len(job)) - first[job]

    jobs = workload.jobs.select([name for name in workload.jobs.column_names if name != "partitions"]).take(job)
    partition = pa.array([name if name in known else "" for name in offered]).take(offer)
    apart = replace(workload, jobs=set_columns(jobs, {"partition": partition}))
    requests = apart.requests
    can_run = (requests.partition >= 0) & (requests.shapes.types > 0) & ~requests.counters.too_large(apart.size)
    own = np.lexsort((~np.array(is_named)[offer], ~can_run, job))[first]
    can_run[own] = False
    row = np.concatenate([own, np.flatnonzero(can_run)])
    return Routes(apart, row, job[row])
