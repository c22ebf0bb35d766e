"""A scenario's key `demand`: more or fewer users like today's, for all jobs or for some."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from sim_engine import InputError, Workload
from sim_engine.base.documents import Number, Section, at_key, below_key, listed, lower_case
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.units import DAY, WEEK
from sim_engine.machine.limits import ROOT
from sim_engine.native import Ints
from sim_engine.workloads.resampling import LEAST_FACTOR, MOST_FACTOR, Resampler
from sim_engine.workloads.sessions import unit_of
from sweeps.questions.breakdown import account_column, ranked
from sweeps.questions.words import share_words
from sweeps.report.table import printable

Mask = NDArray[np.bool_]

_CLOSE = 0.1  # of the change that was asked for. An answer says so if resampling misses it by more.

_WITHOUT_USERS = {
    "accounts": "The log does not tell users apart, so demand was changed by copying or dropping accounts' work.",
    "blocks": "The log tells neither users nor accounts apart, so demand was changed by copying or dropping blocks of "
    "like jobs that were submitted together.",
}


class Jobs(Section):
    """Some of a site's jobs: those that meet every key that is given."""

    shorthand = "jobs"

    jobs: Annotated[Literal["all", "gpu", "cpu"], lower_case] = "all"
    """`gpu` for the jobs that ask for GPUs, and `cpu` for the others."""
    gpu_type: str | None = None
    """Only the jobs that ask for this type of GPU."""
    partition: str | None = None
    """Only the jobs of this partition."""
    qos: str | None = None
    """Only the jobs of this QOS."""
    account: str | None = None
    """Only the jobs of this account and of those below it. `"#1"` is the account that the answers call so."""

    def mask(self, workload: Workload, required: bool = True) -> Mask:
        """Per job, whether it is one of these. If they are `required`, a key that no job meets is refused."""
        has_gpus, mask = workload.amounts("gpus") > 0, np.ones(len(workload), bool)
        for key in Jobs.model_fields:
            if (value := getattr(self, key)) is None or (key, value) == ("jobs", "all"):
                continue
            with at_key(key):
                mask &= has_gpus == (value == "gpu") if key == "jobs" else _having(workload, key, value, required)
                if required and not mask.any():
                    raise InputError(f"{workload.name} has no {self.words(True)}. Change or drop this key.")
        return mask

    def resolved(self, workload: Workload) -> dict[str, Any]:
        """Its keys, with the name of an account that is given by its rank, since ranks change with demand."""
        keys, column = self.model_dump(include=set(Jobs.model_fields)), account_column(workload)
        if self.account and self.account.startswith("#") and self.account not in workload.texts(column)[0]:
            code = dict(ranked(workload.foreground, column, hidden=True)).get(self.account)
            keys["account"] = self.account if code is None else workload.foreground.texts(column)[0][code]
        return keys

    @property
    def is_everyone(self) -> bool:
        return self.words(True) == "jobs"

    def words(self, show_names: bool = False) -> str:
        """As "GPU jobs of the account physics", or "jobs" for all."""
        kind = {"all": "jobs", "gpu": "GPU jobs", "cpu": "jobs without GPUs"}[self.jobs]
        parts = [f"jobs on {self.gpu_type} GPUs" if self.gpu_type else kind]
        parts += [f"in the partition {self.partition}"] if self.partition else []
        parts += [f"with the QOS {self.qos}"] if self.qos else []
        if self.account:
            is_shown = show_names or self.account.startswith("#")
            parts.append(f"of the account {self.account}" if is_shown else "of one account")
        return printable(" ".join(parts))


def _having(workload: Workload, key: str, value: str, required: bool) -> Mask:
    machine = workload.machine
    names, codes = workload.texts(account_column(workload) if key == "account" else key)
    if key == "partition" and len(names) == 1:
        if machine and len(machine.partitions) > 1:
            names, codes = ["", *machine.partitions], workload.requests.partition + 1
        elif value not in names and "queue" in workload.column_names:
            names, codes = workload.texts("queue")
    if key == "account":
        value = Jobs(account=value).resolved(workload)["account"]
    lines = [[name, *machine.lineage(name), ROOT] if machine and key == "account" else [name] for name in names]
    known = dict.fromkeys(name for line in lines for name in line if name)
    value = value if value in known else next((name for name in known if name.lower() == value.lower()), value)
    if required and value not in known:
        noun = {"gpu_type": "type of GPU", "qos": "QOS"}.get(key, key)
        raise InputError(f"no job of {workload.name} has the {noun} {excerpt(value)}. {suggest(value, known)}")
    return np.array([value in line for line in lines])[codes]


def _no_percentage(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        raise ValueError(f"it is {excerpt(value)}; give a factor, as 1.2 for 20% more or 0.8 for 20% less.")
    return value


Factor = Annotated[Number, BeforeValidator(_no_percentage), Field(ge=LEAST_FACTOR, le=MOST_FACTOR)]


class Demand(Jobs):
    """More or less work, by [resampling users](../models/capacity.md#demand)."""

    shorthand = "factor"

    factor: Factor
    """By how much the work of these jobs is multiplied, as 1.2 for 20% more. For jobs with GPUs it is their GPU time,
    and else their processor time."""


Demands = Annotated[tuple[Demand, ...], listed, Field(max_length=20)]


class Scaled(NamedTuple):
    """A workload under other demand."""

    workload: Workload
    rows: Ints  # per job: the row of the job that it is, or that it copies
    copy: Ints  # per job: 0 for an original. Together with `rows`, it tells all jobs apart.
    reached: tuple[float, ...]  # per entry of `demand`: the factor by which its jobs' work has really changed
    notes: tuple[str, ...]  # sentences that an answer must carry

    @property
    def is_copy(self) -> Mask:
        return self.copy > 0


def scale_demand(workload: Workload, demands: Sequence[Demand], seed: int, today: Workload | None = None) -> Scaled:
    """Apply each entry of `demand` in turn.

    Args:
        workload: The jobs as they would be replayed, on their machine.
        demands: The entries. With none, or with factors of 1, the result has the very workload that was given.
        seed: The replica. Use the same for all scenarios, so that they meet the same new users.
        today: The jobs by which accounts are numbered, if a scenario has made `workload` from them.

    Example:
        >>> import schedlab
        >>> scaled = scale_demand(schedlab.generate_workload(jobs=500), [Demand(factor=2)], seed=0)
        >>> len(scaled.workload), scaled.reached
        (1000, (2.0,))
    """
    rows, copy, reached, given = np.arange(len(workload)), np.zeros(len(workload), np.int64), [], today or workload
    notes: list[str] = []
    for place, demand in enumerate(demands):
        with below_key("demand", *([place] if len(demands) > 1 else [])), at_key():
            resampler = resampler_of(workload, Jobs(**demand.resolved(given)))
            drawn = resampler.draw(demand.factor, seed, f"demand.{place}")
        notes += demand_notes(resampler) if demand.factor != 1 else ()
        if abs(drawn.reached - demand.factor) > _CLOSE * abs(demand.factor - 1) + 1e-9:
            missed = f"{drawn.reached:.3g} in place of {demand.factor:g}"
            notes.append(f"Demand changed by a factor of {missed}, since the log has few jobs, and each stays whole.")
        workload, rows = drawn.workload, rows[drawn.rows]
        copy = copy[drawn.rows] + drawn.copy * (copy.max() + 1)
        reached.append(drawn.reached)
    return Scaled(workload, rows, copy, tuple(reached), tuple(dict.fromkeys(notes)))


@lru_cache(2)
def resampler_of(workload: Workload, jobs: Jobs) -> Resampler:
    """It is kept, since one workload is drawn with many seeds and factors."""
    return Resampler(workload, jobs.mask(workload))


def demand_notes(resampler: Resampler) -> tuple[str, ...]:
    """What a reader must know about how this log's demand is changed."""
    notes = [_WITHOUT_USERS[unit]] if (unit := unit_of(resampler.log)) in _WITHOUT_USERS else []
    if (step := resampler.period.step) < WEEK:
        span, lost = ("three weeks", "weekdays and weekends") if step == DAY else ("three days", "day and night")
        notes.append(f"The log covers less than {span}, so added work does not keep the rhythm of {lost}.")
    return tuple(notes)


def change_words(factor: float) -> str:
    """A factor as an amount that goes before a noun.

    Example:
        >>> change_words(1.2), change_words(0.75), change_words(2.5), change_words(1)
        ('20% more', '25% less', '2.5 times as much', 'as much')
    """
    if factor >= 1.995:
        return "twice as much" if round(factor, 1) == 2 else f"{round(factor, 1):g} times as much"
    share = "99%" if factor >= 1.99 else share_words(abs(factor - 1))
    return "as much" if factor == 1 else f"{share} {'more' if factor > 1 else 'less'}"


def describe_demand(demands: Sequence[Demand], show_names: bool = False) -> list[str]:
    """Each entry that changes something, in words.

    Example:
        >>> describe_demand([Demand(factor=1.2), Demand(factor=2, jobs="gpu")])
        ['20% more demand', 'twice as much demand from GPU jobs']
    """
    return [
        f"{change_words(own.factor)} demand{'' if own.is_everyone else f' from {own.words(show_names)}'}"
        for own in demands
        if own.factor != 1
    ]
