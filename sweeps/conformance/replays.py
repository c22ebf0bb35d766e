"""The checks of a policy and its effects on one workload. Each raises a `CheckError` that says what it has found."""

import pickle
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from policies.stage_settings import knows_the_future
from sim_engine import Result, Workload
from sim_engine.native import Floats
from sim_engine.workloads.columns import set_columns
from sweeps.conformance.case import Case, CheckError, NotApplicableError

MOMENTS = (0.2, 0.5, 0.8)  # the shares of the jobs that have started when the future is changed

_ROUNDING = 1e-6


def _columns(table: pa.Table, *names: str) -> list[Any]:
    return [table[name].to_numpy() for name in names]


def _peak(start: Floats, end: Floats, amount: Floats) -> tuple[float, float]:
    """The most that is in use at once, and when."""
    times, changes = np.concatenate([start, end]), np.concatenate([amount, -amount])
    order = np.lexsort((changes, times))
    used = changes[order].cumsum()
    return used.max(), times[order][used.argmax()]


def _refuse_any(result: Result, is_wrong: Any, problem: str) -> None:
    if is_wrong.any():
        raise CheckError(f"job {result.jobs['job_id'][int(is_wrong.argmax())]} {problem}.")


def verify_schedule(case: Case, result: Result) -> None:
    """From the tables alone: every job ran once and for its whole time, and no capacity was exceeded."""
    workload, rows = result.workload, result.attempt_rows
    if not case.has_effects and result.jobs["job_id"] != case.workload.foreground.jobs["job_id"]:
        raise CheckError("the result does not have each job of the log once.")
    start, end, size, finished = _columns(result.attempts, "start", "end", "size", "finished")
    _refuse_any(result, np.bincount(rows, finished, len(workload)) != 1, "did not finish exactly once")
    _refuse_any(result, np.bincount(rows, start < workload.submit[rows]) > 0, "started before it was submitted")
    held: dict[str, tuple[Any, float]] = {"processors": (size, workload.machine_size)}
    if machine := workload.machine:
        rooms = {"gpus": sum(kind.count * kind.gpus for kind in machine.nodes.values()), **machine.pools}
        held |= {name: (workload.amounts(name)[rows], room) for name, room in rooms.items() if room}
    for name, (amount, room) in held.items():
        used, time = _peak(start, end, amount)
        if used > room * (1 + _ROUNDING):
            raise CheckError(f"at time {time:.15g} the jobs held {used:g} of {name}, and the machine has {room:g}.")
    if not (case.has_effects or _has_speeds(workload)):
        extra, is_whole = np.bincount(rows, end - start) - workload.replayed_runtime, np.bincount(rows) == 1
        slack = _ROUNDING * np.maximum(workload.replayed_runtime, 1)
        is_short = (extra < -slack) & ~result.jobs["killed"].to_numpy()
        _refuse_any(result, is_short | (is_whole & (extra > slack)), "did not run for its run time")


def _has_speeds(workload: Workload) -> bool:
    return bool(workload.machine) and any(kind.speed != 1 for kind in workload.requests.types.values())


def check_schedule(case: Case, overrun: bool | None = None) -> Result:
    result = case.simulation(overrun=overrun).result()
    verify_schedule(case, result)
    return result


def difference(case: Case, one: Result, other: Result) -> str | None:
    """The first way in which two results of a case differ, as a clause."""
    for name in one.jobs.column_names:
        ours, theirs = one.jobs[name].to_numpy(), other.jobs[name].to_numpy()
        if len(rows := np.flatnonzero((ours != theirs) & ((ours == ours) | (theirs == theirs)))):
            return f"the {name} of job {one.jobs['job_id'][rows[0]]} was {ours[rows[0]]} and then {theirs[rows[0]]}"
    if one.attempts != other.attempts:
        return "jobs were interrupted at other times"
    for name in case.metrics:
        if not np.array_equal(one.metrics[name], other.metrics[name], equal_nan=True):
            return f"{name} was {one.metrics[name]:.15g} and then {other.metrics[name]:.15g}"
    return None


def check_repeatable(case: Case, earlier: Result) -> None:
    """Run the case again from pickles, as a worker would get it."""
    again = pickle.loads(pickle.dumps(case)).simulation().result()
    if found := difference(case, earlier, again):
        raise CheckError(f"the same replay with the same seed gave two results: {found}.")


def check_copies(case: Case) -> None:
    """Copies of a paused replay, and the replay itself, end as one that was never paused."""
    expected = case.simulation().result()
    first = case.simulation().run(until=case.workload.time_at(0.3))
    second = first.copy().run(until=case.workload.time_at(0.7))
    simulations = [first, second.copy(), second]
    del second
    while simulations:  # each is freed before the next goes on, so none may point into another
        if found := difference(case, expected, simulations.pop().result()):
            raise CheckError(f"a copy of a paused replay went on differently: {found}.")


def _attempts_by(result: Result, moment: float) -> list[tuple[float, Any, float]]:
    """The start, job and end of each attempt, as far as they are known at the moment."""
    rows = zip(*(result.attempts[name].to_pylist() for name in ("start", "job_id", "end")), strict=True)
    return sorted((start, job, min(end, moment)) for start, job, end in rows if start <= moment)


def _other_future(case: Case, result: Result, moment: float) -> Workload:
    """The jobs that have arrived by the moment. Those that have not ended get other run times that fit the past."""
    workload, rows = case.workload, result.attempt_rows
    start, end = _columns(result.attempts, "start", "end")
    least = np.zeros(len(result.jobs))  # any run time above it leaves the job unfinished at the moment
    np.maximum.at(least, rows, np.minimum(end, moment) - start)
    own = np.ones(len(workload), bool) if workload.background is None else ~workload.background
    least = (least + 0.5) * workload.limit[own] / result.jobs["limit"].to_numpy()  # at the size that the job states
    if case.has_effects or _has_speeds(workload) or (workload.machine and len(rows) > len(least)):
        least = workload.runtime[own]  # a job may be further than any one attempt says
    others, runtime = least + np.random.default_rng(0).random(len(least)) * workload.limit[own], workload.runtime.copy()
    runtime[own] = np.where(result.jobs["end"].to_numpy() > moment, others, runtime[own])
    arrived = int(np.searchsorted(workload.submit, moment, "right"))
    return workload.part(set_columns(workload.jobs, {"runtime": runtime}).slice(0, arrived))


def check_blind(case: Case, shares: tuple[float, ...] = MOMENTS) -> None:
    """Change all that has not happened by some moment. What happens up to that moment must stay."""
    if knows_the_future(case.policy.settings):
        raise NotApplicableError("an oracle says that it is not blind.")
    result = case.simulation().result()
    starts = np.sort(result.jobs["start"].to_numpy())
    for moment in (starts[int(share * len(starts))] for share in shares):
        changed = replace(case, workload=_other_future(case, result, moment)).simulation().result()
        if found := set(_attempts_by(changed, moment)) ^ set(_attempts_by(result, moment)):
            start, job, _ = min(found)
            raise CheckError(
                f"what happened to job {job} from time {start:.15g} on depends on the future. It changed when the jobs "
                f"after time {moment:.15g} were left out, and those that had not ended by then got other run times."
            )
