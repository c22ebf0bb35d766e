"""Putting today's jobs on a changed machine, and splitting, clamping or rejecting those that it would refuse."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine import Machine, Workload
from sim_engine.native import Floats, Ints
from sim_engine.workloads.arrays import numbers
from sim_engine.workloads.columns import INHERITED, set_columns
from sim_engine.workloads.job_table import STARTED_AT
from sim_engine.workloads.on_machine.admission import admitted, with_defaults
from sim_engine.workloads.on_machine.calendar import on_the_logs_clock
from sim_engine.workloads.on_machine.requests import ResourceRequests
from sim_engine.workloads.set_aside import without
from sweeps.scenarios.acceptance import Acceptance, Mask, Requests
from sweeps.scenarios.affected import Affected, Refusal
from sweeps.scenarios.fitting import Forms, accepted_forms
from sweeps.scenarios.pieces import chains_of, in_pieces
from sweeps.scenarios.waits import SOURCE

REJECTED = "rejected_by_scenario"  # in `set_aside`

_LOSES_NO_WORK = Refusal()
_OF_NO_USE = re.compile("request no time|request more time|dependencies name")  # in warnings


class Refitted(NamedTuple):
    """Today's jobs on another machine."""

    workload: Workload
    rows: Ints  # per job: the row of today's job that it is, or that it is a piece of
    is_touched: Mask  # per job of today's: whether it was changed or rejected
    affected: Affected
    warnings: tuple[str, ...] = ()  # of the new machine, which today's does not give


def refit(log: Workload, machine: Machine, refusal: Refusal = _LOSES_NO_WORK, jobs: pa.Table | None = None) -> Refitted:
    """Put a workload on another machine, so that no job vanishes unaccounted for.

    Args:
        log: The jobs as they are replayed today. It may be a segment, and may begin with a recorded state.
        machine: The other machine. Without a size, it has as many processors as today's.
        refusal: What happens to the jobs that it would refuse.
        jobs: The rows of `log`, if they name other partitions or QOS on that machine.

    Example:
        >>> import schedlab
        >>> log = schedlab.Workload.from_arrays(submit=[0], runtime=[60], size=[4], machine_size=4)
        >>> narrower = refit(log, schedlab.read_machine({"size": 2})).workload
        >>> narrower.size.tolist(), narrower.runtime.tolist()
        ([2], [120.0])
    """
    is_guessed = log.flags("limit_unknown")
    is_unstated = is_guessed | log.flags(INHERITED)
    need = log.replayed_runtime
    allowed = np.where(is_guessed, need, np.minimum(need, log.limit))  # Slurm lets a job overrun its limit a little
    asked = np.where(is_unstated, allowed, log.limit)
    if not machine.periods:  # so that a machine that is only a size stays so
        machine = machine.model_copy(update={"origin": log.machine.origin if log.machine else None})
    rules = Acceptance.of(log, on_the_logs_clock(machine, log), machine.processors or log.machine_size, asked)
    table = log.jobs if jobs is None else jobs
    requests = _with_new_defaults(log, table, rules, is_unstated)
    is_cut = is_unstated & (requests.workload.limit < np.minimum(allowed, log.limit))
    is_refused = rules.refuses(requests, asked) | is_cut | (log.size > rules.size)
    if not is_refused.any():
        workload, warnings = _admitted(log, rules, requests, asked)
        return Refitted(workload, np.arange(len(log)), is_refused, Affected.none_of(log), warnings)

    table = set_columns(requests.workload.jobs, {"size": log.size, SOURCE: np.arange(len(log))})
    rows, wanted = np.flatnonzero(is_refused), np.maximum(log.limit, asked)
    misfits = replace(log, jobs=table.take(rows), warmup_jobs=0, cooldown_jobs=0)
    forms = accepted_forms(misfits, rules.of_rows(rows), wanted[rows])
    plan = _Plan.of(forms, refusal, numbers(misfits, STARTED_AT) >= 0, need[rows], allowed[rows], asked[rows])

    def spread(values: np.ndarray, others: np.ndarray | float) -> np.ndarray:
        whole = np.array(np.broadcast_to(others, len(log)), values.dtype)
        whole[rows] = values
        return whole

    fates = {fate: spread(mask, False) for fate, mask in plan.fates.items()}
    source = spread(len(log) + np.arange(len(rows)), np.arange(len(log)))
    is_kept = ~fates["rejected"]
    table = _replaced(table, forms.jobs, np.where(is_kept, source, np.arange(len(log))))
    if is_unstated.any():  # a piece must keep to the limit that it is given
        settled = replace(log, jobs=table)
        flags = {"limit_unknown": settled.flags("limit_unknown") & ~is_refused}
        table = set_columns(table, flags | {INHERITED: settled.flags(INHERITED) | (is_unstated & is_refused)})
    kept, _ = without(replace(log, jobs=table, overrun=log.overruns), {REJECTED: ~is_kept}, "scenario")
    limit = spread(wanted[rows] * plan.stretch, requests.workload.limit)
    times = spread(plan.runtime, log.runtime), spread(plan.allowed, 0), limit, spread(forms.longest, np.inf)
    runtime, allowed, limit, longest = (own[is_kept] for own in times)
    chains = chains_of(runtime, allowed, limit, longest, refusal.restart)
    workload = in_pieces(rules.placed(kept, kept.jobs), chains)

    source = workload.jobs[SOURCE].to_numpy()
    time = np.where(is_refused[source], workload.limit, asked[source])
    workload, warnings = _admitted(log, rules.of_rows(source), ResourceRequests(workload), time)
    source, ran = workload.jobs[SOURCE].to_numpy(), workload.replayed_runtime
    pieces = np.bincount(source, minlength=len(log))
    fates |= {"rejected": pieces == 0, "split": pieces > 1, "shortened": is_refused}
    work: list[np.ndarray] = [
        np.bincount(source, ran * amount, len(log)) for amount in (1, workload.size, workload.amounts("gpus"))
    ]
    return Refitted(workload, source, is_refused | (pieces == 0), Affected.of(log, fates, *work), warnings)


class _Plan(NamedTuple):
    """What the scenario's rule makes of the accepted forms. It has an entry for each refused job."""

    fates: dict[str, Mask]
    stretch: Floats
    runtime: Floats
    allowed: Floats

    @classmethod
    def of(cls, forms: Forms, rule: Refusal, started: Mask, need: Floats, allowed: Floats, asked: Floats) -> "_Plan":
        """A job that had started before the replay keeps its run time, and is rejected only if nothing can hold it."""
        is_clamped = forms.is_narrowed & (started | (rule.too_wide == "clamp"))
        stretch = np.where(is_clamped, 1, forms.stretch)
        is_rejected = (forms.is_narrowed | forms.is_moved) & (rule.too_wide == "reject")
        is_rejected |= (asked * stretch > forms.longest) & (rule.too_long == "reject")
        is_rejected = ~forms.is_saved | (is_rejected & ~started)
        is_ended = (allowed * stretch > forms.longest) & (rule.too_long == "clamp")
        runtime, allowed = (np.where(is_ended, forms.longest, own * stretch) for own in (need, allowed))
        fates = {"clamped": is_clamped | is_ended, "moved": forms.is_moved, "narrowed": stretch > 1}
        fates = {fate: mask & ~is_rejected for fate, mask in fates.items()} | {"rejected": is_rejected}
        return cls(fates, stretch, runtime, allowed)


def _replaced(table: pa.Table, others: pa.Table, rows: Ints) -> pa.Table:
    """Those rows of the two tables in turn. A column that held codes may hold texts in the second."""
    return pa.concat_tables([table.cast(others.schema), others]).take(rows)


def _with_new_defaults(log: Workload, table: pa.Table, rules: Acceptance, is_unstated: Mask) -> Requests:
    """The jobs that request no time inherit it afresh, except those that had started before the replay."""
    if not is_unstated.any():
        return with_defaults(rules.placed(log, table))
    started = numbers(log, STARTED_AT) >= 0
    flags = {"limit_unknown": is_unstated & ~started, INHERITED: log.flags(INHERITED) & started}
    requests = with_defaults(rules.placed(log, set_columns(table, flags), overrun=log.overruns))
    if not started.any():
        return requests
    settled = requests.workload
    is_guessed = np.where(started, log.flags("limit_unknown"), settled.flags("limit_unknown"))
    return ResourceRequests(replace(settled, jobs=set_columns(settled.jobs, {"limit_unknown": is_guessed})))


def _admitted(log: Workload, rules: Acceptance, requests: Requests, time: Floats) -> tuple[Workload, tuple[str, ...]]:
    """The workload with today's warnings and rules for time limits, and the warnings that are new."""
    workload = admitted(rules.without_barred_partitions(requests, time))
    known = {re.sub(r"[\d,]", "", text) for text in log.warnings}
    new = [it for it in workload.warnings if re.sub(r"[\d,]", "", it) not in known and not _OF_NO_USE.search(it)]
    machine = None if workload.machine and workload.machine.is_plain else workload.machine
    workload = replace(workload, machine=machine, warnings=(), overrun=log.overruns)
    if log.knows_run_times:
        workload = workload.under(log.overruns, "runtime")
    return replace(workload, warnings=log.warnings), tuple(new)
