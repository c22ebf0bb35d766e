"""Leaving out rows and jobs so that each is accounted for, under the first reason that it has."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt
from sim_engine.workloads.job_table import AnyJobs, JobTable

REFUSED_COLUMNS = ("submit", "size", "runtime")  # of `Workload.refused`

Reasons = Mapping[str, NDArray[np.bool_] | np.bool_]
"""For each reason, in order, the rows that have it."""


def sift(keep: NDArray[np.bool_], reasons: Reasons) -> Counter[str]:
    """Clear `keep` for the rows that have a reason. Returns how many of them each reason has cleared."""
    counts: Counter[str] = Counter()
    for reason, bad in reasons.items():
        if count := int(np.count_nonzero(bad & keep)):
            counts[reason] = count
            keep &= ~bad
    return counts


def nothing_left(name: object, set_aside: Mapping[str, int]) -> InputError:
    remedy = "Check the machine size" if "larger_than_machine" in set_aside else "Give a log of jobs that ran and ended"
    return InputError(f"{name}: no row can be replayed ({_account(set_aside)}). {remedy}.")


def without(workload: AnyJobs, reasons: Reasons, cause: str) -> tuple[AnyJobs, NDArray[np.bool_]]:
    """The workload less the jobs that could never start, and which jobs are kept. `cause` is "machine" or "effect"."""
    refuse_tasks(workload, reasons, cause)
    keep, counted = np.ones(len(workload), bool), workload.counted
    if not (counts := sift(keep, reasons)):
        return workload, keep
    if workload.background is not None:
        counts = sift(~workload.background, reasons) + _by_background(workload, ~keep)
    if not keep[counted if len(keep[counted]) else workload.measured].any():
        raise InputError(
            f"{workload.name}: no job can ever start ({_account(counts)}). Check the {cause}'s values and units."
        )
    lost = np.zeros(len(workload), bool)
    lost[counted] = ~keep[counted]
    refused = workload.jobs.select(REFUSED_COLUMNS).filter(lost)
    refused = pa.concat_tables([workload.refused, refused]) if workload.refused else refused
    return _keeping(workload, keep, counts, refused=refused), keep


def without_background(workload: AnyJobs) -> AnyJobs:
    """The jobs that results cover. The background jobs count as set aside, under the text of their column."""
    if (background := workload.background) is None:
        return workload
    workload.check_has_measured_jobs()
    return _keeping(workload, ~background, _by_background(workload, background), overrun=workload.overruns)


def _by_background(workload: JobTable, rows: NDArray[np.bool_]) -> Counter[str]:
    names, codes = workload.texts("background")
    counts: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes[rows], minlength=len(names)).tolist(), strict=True):
        counts[name] += count if name else 0
    return +counts


def _keeping(workload: AnyJobs, keep: NDArray[np.bool_], counts: Counter[str], **changes: Any) -> AnyJobs:
    measured = workload.measured
    return replace(
        workload,
        jobs=workload.jobs.filter(keep),
        set_aside=dict(Counter(workload.set_aside) + counts),
        warmup_jobs=int(keep[: measured.start].sum()),
        cooldown_jobs=int(keep[measured.stop :].sum()),
        among_users=workload.has_users,
        **changes,
    )


def refuse_tasks(workload: JobTable, reasons: Reasons, cause: str) -> None:
    """A workflow's task is never set aside, since those that wait for it would then run without it."""
    if not workload.has_workflows:
        return
    for reason, bad in reasons.items():
        if len(tasks := np.flatnonzero(bad & workload.is_task)):
            task, size = workload.jobs["job_id"][tasks[0]].as_py(), workload.size[tasks[0]]
            raise InputError(
                f"{workload.name}: the task {excerpt(task)}, of size {size:,}, can never start ({reason}), "
                f"so its workflow cannot finish. Shrink the task, or change the {cause}."
            )


def _account(set_aside: Mapping[str, int]) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in set_aside.items())
