"""The keys of a study that also runs on replicas of its workloads."""

from typing import Annotated, Literal

from pydantic import Field

from sim_engine.base.documents import BadKeyError, Seconds, Section, Whole, listed, lower_case
from sweeps.study.schema.workloads import WorkloadStudy

MOST_REPLICAS = 1000

Methods = Annotated[tuple[Annotated[Literal["blocks", "users", "shaking"], lower_case], ...], listed]


class Replicas(Section):
    search: Whole | None = Field(default=None, ge=0, le=MOST_REPLICAS)
    """How many replicas of the training period score a candidate. With 0, its real history does. If absent, a search
    or a training has 16, or as few as 4 on a huge log. A grid has 0, and so has a study with a `periods.window`,
    without a held-out period, or with a [total or an absolute bound on a maximum](../models/ensembles.md#totals)."""
    verdict: Whole | None = Field(default=None, ge=0, le=MOST_REPLICAS)
    """How many replicas of the reported period show how sure a comparison is. If absent, there are 32, or as few as 8
    on a huge log."""
    method: Annotated[Methods, Field(min_length=1)] = ("blocks",)
    """[How the search's replicas are drawn](../models/ensembles.md#methods). The methods of a list take turns. Those
    of verdicts are always drawn in blocks."""
    length: Seconds | None = Field(default=None, gt=0)
    """The time in which the measured jobs of a search's replica arrive. If absent, it is 12 weeks or the time of
    10,000 jobs, whichever is longer, but at most four sevenths of the training period, to leave room
    for the jobs before and after."""
    block: Seconds | None = Field(default=None, gt=0)
    """The length of a block. If absent, it follows from how long congestion lasts in the period."""


class EnsembleStudy(WorkloadStudy):
    """Loading writes out the default numbers of replicas. After that, a number that is absent is 0."""

    ensemble: Replicas = Replicas()
    """[Replicas of the workloads](../models/ensembles.md), on which trials are scored and comparisons are judged."""

    def check_keys(self) -> None:
        if self.ensemble.search and not self.has_held_out:
            problem = "with periods.train at 1, the real history would never be replayed"
            raise BadKeyError(("ensemble", "search"), f"{problem}. Hold a period out, or set this to 0.")
