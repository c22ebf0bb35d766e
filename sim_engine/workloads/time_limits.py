"""The limits of jobs that request no time, and what a workload's warnings say of its limits."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.units import format_duration
from sim_engine.workloads.columns import INHERITED, set_columns
from sim_engine.workloads.job_table import KNOWS_THE_FUTURE, AnyJobs

NO_LIMIT = "jobs request no time"
"""The words that every warning about such jobs contains."""

_NOT_ENFORCED = "limits were not enforced"


def with_longest_limit(log: AnyJobs) -> AnyJobs:
    """Plan the jobs that request no time with the log's longest limit, or with its longest run if it has no limits."""
    unknown = log.flags("limit_unknown")
    if not unknown.any():
        return explained(log)
    name, values = ("run", log.runtime) if unknown.all() else ("limit", log.limit[~unknown])
    longest = float(values.max())
    fate = f"they are planned with the log's longest {name}, {format_duration(longest)}"
    return _with_limits(log, unknown, np.full(len(log), longest), fate)


def with_inherited_limits(log: AnyJobs, inherited: NDArray[np.float64]) -> AnyJobs:
    """Give the jobs that request no time the limit of their partition or QOS, where that is finite."""
    unknown = log.flags("limit_unknown")
    if not (given := unknown & np.isfinite(inherited)).any():
        return log
    columns = {
        "limit": np.where(given, inherited, log.limit),
        "limit_unknown": unknown & ~given,
        INHERITED: given | log.flags(INHERITED),
    }
    warnings = [warning for warning in log.warnings if NO_LIMIT not in warning]
    warnings.append(f"{_count(columns[INHERITED])} {NO_LIMIT}, and get the max_time of their partition or QOS")
    if (rest := columns["limit_unknown"]).any():
        longest = format_duration(float(log.limit[rest].max()))
        warnings.append(f"{np.count_nonzero(rest):,} more {NO_LIMIT}, so they are planned with {longest}")
    return explained(replace(log, jobs=set_columns(log.jobs, columns), warnings=tuple(warnings)))


def under_rules(log: AnyJobs, overrun: bool | None, unknown_limit: str) -> AnyJobs:
    """Apply the arguments `overrun` and `unknown_limit` of `simulate`."""
    if unknown_limit not in ("longest", "runtime"):
        raise InputError(f"unknown_limit is {excerpt(unknown_limit)}; give 'longest' or 'runtime'.")
    unknown = log.flags("limit_unknown") | log.flags(INHERITED)
    is_done = log.knows_run_times and (log.limit == log.runtime)[unknown].all()
    if unknown_limit == "runtime" and unknown.any() and not is_done:
        log = _with_limits(log, unknown, log.runtime, f"their run time is their limit: for them {KNOWS_THE_FUTURE}")
    overrun = log.overruns if overrun is None else bool(overrun)
    warnings = tuple(warning for warning in log.warnings if overrun or _NOT_ENFORCED not in warning)
    return log if overrun == log.overrun else replace(log, overrun=overrun, warnings=warnings)


def explained(log: AnyJobs) -> AnyJobs:
    """Add the warning that the site did not enforce limits if the jobs show that, and remove it if they do not."""
    if log.overrun is not None:
        return log
    warnings = tuple(warning for warning in log.warnings if _NOT_ENFORCED not in warning)
    if log.overruns:
        warnings += (
            f"{log.share_past_limits:.0%} of the log's work lies past the jobs' limits, so {_NOT_ENFORCED}, "
            "and jobs overrun them in the replay too. overrun=false cuts jobs at their limits",
        )
    return log if warnings == log.warnings else replace(log, warnings=warnings)


def _with_limits(log: AnyJobs, unknown: NDArray[np.bool_], limits: NDArray[np.float64], fate: str) -> AnyJobs:
    jobs = set_columns(log.jobs, {"limit": np.where(unknown, limits, log.limit), "limit_unknown": unknown})
    warnings = [warning for warning in log.warnings if NO_LIMIT not in warning]
    return explained(replace(log, jobs=jobs, warnings=(*warnings, f"{_count(unknown)} {NO_LIMIT}, so {fate}")))


def _count(some: NDArray[np.bool_]) -> str:
    return f"{np.count_nonzero(some):,} of {len(some):,}"
