"""Which jobs can be stopped and started again from the beginning without harm."""

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.job_table import STARTED_AT, JobTable

RESTARTABLE = "restartable"  # a column

ANSWERS = {"": -1, "nan": -1} | dict.fromkeys(("true", "yes", "1"), 1) | dict.fromkeys(("false", "no", "0"), 0)
_GOLDEN = 0.6180339887498949  # the fractions of its multiples are spread evenly over any run of jobs


def restartable(workload: JobTable, share: float = 1.0) -> NDArray[np.bool_]:
    """Per job, whether a scheduler may stop it and run it again.

    The column `restartable` decides where it has a value. Of the other jobs, a share is restartable, but never an
    on-demand job, a workflow's task or a job of an advance reservation.

    Args:
        workload: The jobs.
        share: That share. It is spread evenly over the jobs, and a larger one includes a smaller one.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 1, 2], runtime=[9] * 3, size=[1] * 3, machine_size=4)
        >>> restartable(jobs, 0.5).tolist()
        [True, False, True]
    """
    values, codes = workload.texts(RESTARTABLE)
    answers = [ANSWERS.get(value.strip().lower()) for value in values]
    if None in answers:
        value = excerpt(values[answers.index(None)])
        raise InputError(f"the column '{RESTARTABLE}' of {workload.name} holds {value}; use yes, no or an empty cell.")
    stated = np.array(answers)[codes]
    is_spared = workload.on_demand | workload.is_task
    if workload.machine:
        names, codes = workload.texts("reservation")
        is_spared |= np.array([name != "" for name in names])[codes]
    is_in_share = share >= 1 or np.arange(len(workload)) * _GOLDEN % 1 < share
    has_run = numbers(workload, STARTED_AT) >= 0  # in a recorded state
    return np.where(stated < 0, is_in_share & ~is_spared, stated == 1) & ~has_run
