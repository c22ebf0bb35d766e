"""What becomes of the jobs that a scenario would refuse, and the account of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sim_engine import Workload
from sim_engine.base.documents import Seconds, Section, lower_case
from sim_engine.native import Floats
from sweeps.questions.words import duration_words, listed, share_words

Treatment = Annotated[Literal["split", "clamp", "reject"], lower_case]

FATES = {  # in the order in which a job that has several is counted
    "rejected": "would not run at all",
    "clamped": "would be cut down to the limit",
    "moved": "would have to take other nodes than they asked for",
    "narrowed": "would run narrower and for longer",
    "split": "would run in several pieces",
    "shortened": "would only have to ask for less time",
}
_ASSUMPTIONS = {
    "moved": "runs as fast on other nodes",
    "narrowed": "takes twice as long on half as much",
    "split": "can save its state and go on from there",
}


class Refusal(Section):
    """What happens to the jobs that a scenario would refuse. One word may stand for both `too_long` and `too_wide`."""

    too_long: Treatment = "split"
    """For a job that asks for too much time. `split` makes it a chain of pieces, `clamp` ends it at the limit, and
    `reject` leaves it out."""
    too_wide: Treatment = "split"
    """For a job that asks for too many resources, or for nodes that are gone. `split` makes it narrower and longer,
    `clamp` only narrower, and `reject` leaves it out."""
    restart: Seconds = 0
    """The run time that each piece of a chain, after the first, spends on restarting."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"too_long": value, "too_wide": value} if isinstance(value, str) else value


@dataclass(frozen=True, eq=False)
class Affected:
    """The measured jobs that a scenario would refuse as they are. Work is in processor-seconds, as today runs it."""

    jobs: int
    work: float
    gpu_work: float
    counts: Mapping[str, int] = field(default_factory=dict)  # of the affected jobs, each under one of `FATES`
    assumed: tuple[str, ...] = ()  # the fates that some job has, even if it is counted under another
    affected_work: float = 0
    lost_work: float = 0
    lost_gpu_work: float = 0
    added_work: float = 0  # by restarts, and by narrowing a job whose processors and GPUs do not divide alike
    added_gpu_work: float = 0
    added_time: float = 0  # the mean of the seconds by which a narrowed job runs longer
    added_time_per_job: float = 0  # the same over all jobs, to set against a change in the mean wait

    @classmethod
    def of(
        cls, log: Workload, fates: Mapping[str, NDArray[np.bool_]], time: Floats, work: Floats, gpu_work: Floats
    ) -> Self:
        """`time`, `work` and `gpu_work` are what each job of `log` takes in the scenario."""
        counted = np.zeros(len(log), bool)
        counted[log.counted] = True
        before = log.replayed_runtime * log.size * counted, log.replayed_runtime * log.amounts("gpus") * counted
        counts, left = {}, counted.copy()
        for fate in filter(fates.__contains__, FATES):
            counts[fate] = int(np.count_nonzero(fates[fate] & left))
            left &= ~fates[fate]
        touched, changes = counted & ~left, []
        for old, new in zip(before, (work, gpu_work), strict=True):
            change = np.where(np.isclose(new, old, rtol=1e-9, atol=0), 0, new - old)[touched]
            changes.append((float(np.maximum(-change, 0).sum()), float(np.maximum(change, 0).sum())))
        longer = (time - log.replayed_runtime)[counted & fates.get("narrowed", False)]
        return cls(
            int(counted.sum()),
            float(before[0].sum()),
            float(before[1].sum()),
            counts={fate: count for fate, count in counts.items() if count},
            assumed=tuple(fate for fate in _ASSUMPTIONS if fate in fates and (fates[fate] & counted).any()),
            affected_work=float(before[0][touched].sum()),
            lost_work=changes[0][0],
            lost_gpu_work=changes[1][0],
            added_work=changes[0][1],
            added_gpu_work=changes[1][1],
            added_time=float(longer.mean()) if len(longer) else 0.0,
            added_time_per_job=float(longer.sum() / max(counted.sum(), 1)),
        )

    @classmethod
    def none_of(cls, log: Workload) -> Self:
        return cls.of(log, {}, *np.zeros((3, len(log))))

    @property
    def affected_jobs(self) -> int:
        return sum(self.counts.values())

    @property
    def job_share(self) -> float:
        return self.affected_jobs / max(self.jobs, 1)

    @property
    def work_share(self) -> float:
        return self.affected_work / (self.work or 1)

    @property
    def lost_share(self) -> float:
        return self.lost_work / (self.work or 1)

    @property
    def lost_gpu_share(self) -> float:
        return self.lost_gpu_work / (self.gpu_work or 1)

    def as_dict(self) -> dict[str, Any]:
        names = ("affected_jobs", "job_share", "work_share", "lost_share", "lost_gpu_share")
        figures = {name: value for name, value in vars(self).items() if name not in ("counts", "assumed")}
        return figures | {name: getattr(self, name) for name in names} | dict.fromkeys(FATES, 0) | dict(self.counts)

    def sentences(self) -> list[str]:
        """How many jobs are affected and how, what that assumes, and how much work is lost. Empty if no job is."""
        if not (count := self.affected_jobs):
            return []
        fates = listed([f"{number:,} {FATES[fate]}" for fate, number in reversed([*self.counts.items()])])
        sentences = [
            f"{count:,} of {self.jobs:,} jobs ({share_words(self.job_share)}), which do {share_words(self.work_share)} "
            f"of the work, would not be accepted as they are: {fates}."
        ]
        if self.assumed:
            sentences.append(f"This assumes that such a job {listed([_ASSUMPTIONS[fate] for fate in self.assumed])}.")
        if self.added_time > 0:
            sentences.append(
                f"A narrower job runs {duration_words(self.added_time)} longer on average. That does not count as "
                f"waiting, and over all jobs it comes to {duration_words(self.added_time_per_job)} each."
            )
        if lost := self._shares(self.lost_work, self.lost_gpu_work):
            sentences.append(f"The site would lose {lost}, which by itself shortens the waits of the other jobs.")
        else:
            sentences.append("No work is lost.")
        if added := self._shares(self.added_work, self.added_gpu_work):
            sentences.append(f"Running them in that way adds {added}.")
        return sentences

    def _shares(self, work: float, gpu_work: float) -> str:
        parts = ((work, self.work, "processor"), (gpu_work, self.gpu_work, "GPU"))
        return listed([f"{share_words(part / whole)} of today's {name} time" for part, whole, name in parts if part])
