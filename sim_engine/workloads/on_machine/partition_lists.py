"""Jobs that were submitted to several partitions."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.native import Ints
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.job_table import AnyJobs


def listed_partitions(workload: AnyJobs) -> tuple[AnyJobs, Ints, NDArray[np.bool_]] | None:
    """A table with a row for each job and each partition that it lists, or None if no job lists several.

    With it come each row's job, and whether the row's partition is the one in the job's column `partition`.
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
    return replace(workload, jobs=set_columns(jobs, {"partition": partition})), job, np.array(is_named)[offer]
