"""How much longer a group of jobs waits than it does under other settings, beyond what chance explains."""

import math

import numpy as np

from sim_engine.base.units import MINUTE
from sim_engine.native import Floats, Ints
from sim_engine.workloads.workload import Workload

REFERENCE_WAIT = "reference_wait"  # the column that holds each job's wait under those settings
USER_CLASS = "user_class"  # a column that sets light users apart from heavy ones, where limits may change
PROTECTED = ("account", "partition", "qos", USER_CLASS)

_LEAST_SCALE = 20 * MINUTE  # so that seconds more on a wait of seconds are no harm
_MANY_JOBS = 20
_MOST_CHANCE = 0.2  # of the reference, for a group with that many jobs


def harm_by_group(wait: Floats, reference: Floats, group: Ints) -> Floats:
    """Per group, the rise in its mean wait less a margin for chance, as a share of its mean reference wait.

    The margin takes jobs as independent. They are not, so it errs towards finding harm. A lone job gets 0.
    """
    from scipy.special import stdtrit

    jobs, change = np.bincount(group), wait - reference
    count, degrees = np.maximum(jobs, 1), np.maximum(jobs - 1, 1)
    rise, scale = np.bincount(group, change) / count, np.maximum(np.bincount(group, reference) / count, _LEAST_SCALE)
    error = np.sqrt(np.bincount(group, (change - rise[group]) ** 2) / degrees / count)
    chance = np.minimum(stdtrit(degrees, 0.975) * error, np.where(jobs >= _MANY_JOBS, _MOST_CHANCE * scale, np.inf))
    return np.where(jobs > 1, np.maximum(rise - chance, 0) / scale, 0)


def group_harm(workload: Workload, wait: Floats) -> float:
    """The harm to the account, partition, QOS or class of users that loses most, over the measured jobs."""
    if REFERENCE_WAIT not in workload.column_names:
        return math.nan
    measured = workload.measured
    held = (
        0 if workload.held is None else workload.held[measured]
    )  # no setting changes it, so it is no part of the scale
    waits = wait[measured] - held, workload.amounts(REFERENCE_WAIT)[measured] - held
    groups = (codes[measured] for names, codes in map(workload.texts, PROTECTED) if len(names) > 1)
    return max((float(harm_by_group(*waits, group).max()) for group in groups), default=0.0)
