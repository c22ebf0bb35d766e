"""How well a replay's waits match the recorded ones, over all jobs and in each group with its own resources."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine import Workload
from sim_engine.base.units import MINUTE, format_duration
from sim_engine.native import Floats
from sweeps.report.table import printable

TOLERANCE = 0.25
NEGLIGIBLE = MINUTE  # a difference in wait that a scheduler's own delays explain
GPU_JOBS = "GPU jobs"

Members = NDArray[np.bool_]


@dataclass(frozen=True)
class Match:
    """Waits from the moment that each job was free to start."""

    recorded_mean: float
    replayed_mean: float
    recorded_p90: float
    replayed_p90: float

    @classmethod
    def of(cls, recorded: Floats, replayed: Floats) -> "Match":
        known = recorded >= 0
        if not known.any():
            return cls(*[math.nan] * 4)
        both = recorded[known], replayed[known]
        return cls(*(float(waits.mean()) for waits in both), *(float(np.quantile(waits, 0.9)) for waits in both))

    @property
    def errors(self) -> tuple[float, float]:
        """The errors of the mean and the 90th percentile, as shares of the recorded value."""
        pairs = (self.recorded_mean, self.replayed_mean), (self.recorded_p90, self.replayed_p90)
        mean, p90 = (
            0.0 if abs(ours - theirs) <= NEGLIGIBLE else (ours - theirs) / max(theirs, 1) for theirs, ours in pairs
        )
        return mean, p90

    @property
    def distance(self) -> float:
        return max(abs(math.log(max(1 + error, 1e-9))) for error in self.errors)


class GroupMatch(NamedTuple):
    name: str
    jobs: int
    whole: Match
    held_out: Match  # NaN if it has no job then

    @property
    def doubt(self) -> str:
        """A clause on the first figure that is out of tolerance. It is empty if all are within it."""
        for period, match in (("over the whole log", self.whole), ("in the held-out period", self.held_out)):
            waits = (match.recorded_mean, match.replayed_mean), (match.recorded_p90, match.replayed_p90)
            for name, error, both in zip(("mean", "90th-percentile"), match.errors, waits, strict=True):
                if abs(error) > TOLERANCE:
                    recorded, replayed = map(format_duration, both)
                    return f"the {name} wait of {self.name} is {recorded} {period}, and {replayed} in the replay"
        return ""


def ranked(workload: Workload, column: str, hidden: bool) -> list[tuple[str, int]]:
    """A column's values by falling number of jobs, each with its code. `hidden` ones are named by that rank."""
    names, codes = workload.texts(column)
    order = np.argsort(-np.bincount(codes), kind="stable").tolist()
    return [
        (f"#{rank}" if hidden and names[code] else printable(names[code]) or "unknown", code)
        for rank, code in enumerate(order, 1)
    ]


def groups_of(workload: Workload, accounts: bool = False) -> Iterator[tuple[str, Members]]:
    """Each partition, the jobs with GPUs and, if asked for, each account. A group of all jobs says nothing new."""
    if "partition" not in workload.jobs.column_names and workload.machine and len(workload.machine.partitions) > 1:
        for place, name in enumerate(workload.machine.partitions):
            if (members := workload.requests.partition == place).any():
                yield f"partition {printable(name)}", members
    for column in ("partition", "account") if accounts else ("partition",):
        names, codes = workload.texts(column)
        if len(names) > 1:
            for name, code in ranked(workload, column, hidden=column == "account"):
                yield f"{column} {name}", codes == code
    if (members := workload.amounts("gpus") > 0).any() and not members.all():
        yield GPU_JOBS, members
