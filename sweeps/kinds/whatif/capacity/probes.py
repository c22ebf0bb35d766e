"""What a search asks of the study that runs it, and what it hands back.

A search is a generator. It yields a round of probes, and is sent their readings. It keeps no other state and draws no
random numbers, so it depends on neither the number of workers nor their timing, and resuming it is running it again.
"""

import math
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from sim_engine import Workload
from sweeps.kinds.whatif.capacity.goal import BLOCKS, Goal, Reading
from sweeps.kinds.whatif.carrying import carried
from sweeps.questions.breakdown import account_column, ranked
from sweeps.scenarios.change import Change
from sweeps.scenarios.demand import Jobs

FLOOR = 1.0  # seconds added to each wait, so that a wait of 0 has a logarithm

Answer = TypeVar("Answer")


class Probe(NamedTuple):
    """One replay."""

    change: Change
    replica: int
    goal: Goal


Rounds = Generator[list[Probe], Sequence[Reading | None], Answer]  # None stands for a replay that failed


class Finding(NamedTuple):
    rows: dict[str, Change]  # for the study's table
    record: dict[str, Any]  # as JSON holds it


class Search(Protocol):
    key: str  # in the file of scenarios

    @property
    def changes_to_check(self) -> list[Change]: ...

    def run(self) -> Rounds[Finding]: ...


def log_wait(wait: Any) -> Any:
    """Where there are no such jobs, none waits."""
    return np.log(np.nan_to_num(wait, posinf=np.inf) + FLOOR)


def mean_wait(readings: Sequence[Reading]) -> float:
    """The mean over the replicas that have such jobs."""
    waits = [reading.wait for reading in readings if not math.isnan(reading.wait)]
    return sum(waits) / len(waits) if waits else math.nan


def logs_left_out(readings: Sequence[Reading]) -> Any:
    """For each block of the period, the logarithm of the replicas' mean wait without it."""
    return log_wait(np.mean([reading.left_out for reading in readings], axis=0))


def jackknife_variance(left_out: Any) -> float:
    """The variance that a figure has because only this period was seen."""
    return float(np.var(left_out) * (BLOCKS - 1))


def reach_of(variance: float, readings: Sequence[Reading]) -> float:
    """How far a 95% interval reaches to either side. A few busy spells are only as many observations."""
    from scipy.special import stdtrit

    freedom = np.clip(np.nan_to_num([reading.spells for reading in readings], nan=1).mean(), 1, BLOCKS - 1)
    return float(stdtrit(freedom, 0.975) * math.sqrt(variance))


class Anchor(NamedTuple):
    """Today's wait over the replicas and on the log itself. Answers give waits as the study's table does."""

    of_replicas: float
    of_log: float

    @classmethod
    def of(cls, today: Sequence[Reading]) -> "Anchor":
        waits = mean_wait(today), today[0].wait
        return cls(*waits) if math.isfinite(sum(waits)) and all(waits) else cls(0.0, 0.0)

    def shown(self, wait: float) -> float | None:
        """A wait over replicas as an answer has it, or None if there is no such figure."""
        return float(carried(wait, *self)) if math.isfinite(wait) else None

    def on_replicas(self, shown: float) -> float:
        return carried(shown, self.of_log, self.of_replicas)


def names_of(jobs: Jobs, today: Workload) -> dict[str, str]:
    """The words for some jobs, with an account under its pseudonym and under its name."""
    if not jobs.account:
        return dict.fromkeys(("hidden", "shown"), jobs.words())
    measured, column = today.foreground, account_column(today)
    names = measured.texts(column)[0]
    ranks = {names[code].lower(): rank for rank, code in ranked(measured, column, hidden=True)}
    hidden = jobs.model_copy(update={"account": ranks.get(jobs.account.lower(), jobs.account)})
    return {"hidden": hidden.words(), "shown": jobs.words(show_names=True)}
