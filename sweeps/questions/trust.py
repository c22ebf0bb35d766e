"""How far an answer can be trusted: today's replay beside the waits that the site recorded."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sim_engine import Workload
from sim_engine.base.units import MINUTE
from sim_engine.native import Floats
from sim_engine.workloads.arrays import numbers
from sweeps.questions.breakdown import PARTITION, SIZE, Grouping, all_jobs, submission_weights
from sweeps.questions.words import comparable_words, listed

TOLERANCE = 0.25
NEGLIGIBLE = MINUTE  # a difference in wait that a scheduler's own delays explain

_FEWEST_SUBMISSIONS = 10  # for a group to be judged
_SPANS, _DEVIATIONS = 8, 2.4  # a group is off if its error is steady over spans of time; Student's t at 95%
_MOST_NAMED = 3


class Difference(NamedTuple):
    """The mean waits per submission of one group, over its jobs that have a recorded wait."""

    kind: str
    name: str
    phrase: str
    submissions: float
    recorded: float
    replayed: float
    is_off: bool


@dataclass(frozen=True)
class Trust:
    """`overall` is None if the log records no waits. `doubts` are signs that the files do not show the whole site."""

    overall: Difference | None
    groups: list[Difference]
    doubts: list[str]

    @classmethod
    def of(cls, workload: Workload, waits: Floats, groupings: Sequence[Grouping], doubts: Sequence[str] = ()) -> Self:
        """Compare a replay with the record.

        Args:
            workload: The jobs, with the column `recorded_wait` if the log has it.
            waits: Each job's replayed wait from its submission, or NaN if it is not measured. This may be the mean of
                several replays.
            groupings: From `breakdown(workload)`.
            doubts: From `Site.doubts`.
        """
        recorded = numbers(workload, "recorded_wait")
        weights = submission_weights(workload) * ((recorded >= 0) & ~np.isnan(waits))
        if not (weights * recorded).any():  # a log whose waits are all 0 does not record them either
            return cls(None, [], list(doubts))
        time = np.maximum(workload.submit, workload.submit[weights > 0][0])
        span = np.minimum((time - time[0]) * _SPANS // max(np.ptp(time), 1), _SPANS - 1).astype(np.int64)
        everyone = all_jobs(workload)
        overall, *groups = (
            row for each in (everyone, *groupings) for row in _differences(each, span, weights, recorded, waits)
        )
        is_off = bool(_beyond_tolerance(overall.recorded, overall.replayed))
        return cls(overall._replace(is_off=is_off), groups, list(doubts))

    @property
    def off(self) -> list[Difference]:
        """The groups whose replayed wait is steadily off by over a quarter, by falling total error."""
        groups = [group for group in self.groups if group.is_off]
        inside = tuple(f" in {group.name}" for group in groups if group.kind == PARTITION)  # which cover their sizes
        groups = [group for group in groups if not (group.kind == SIZE and group.name.endswith(inside))]
        return sorted(groups, key=lambda group: -abs(group.replayed - group.recorded) * group.submissions)

    @property
    def is_reliable(self) -> bool:
        return bool(self.overall and not self.overall.is_off and not self.doubts)

    def sentences(self) -> list[str]:
        """What to tell the reader of an answer."""
        doubts = [f"The files may not show the whole site: {self.doubts[0].rstrip('.')}."] if self.doubts else []
        if not self.overall:
            return ["The log records no waits, so the replay behind this answer could not be checked.", *doubts]
        replayed, recorded = comparable_words(self.overall.replayed, self.overall.recorded)
        figures = f"its mean wait is {replayed}, and the recorded one is {recorded}"
        if self.overall.is_off:
            return [
                f"Treat this answer with caution, because the replay behind it misses the record: {figures}.",
                *doubts,
            ]
        found = [f"The replay behind this answer matches the record overall: {figures}."]
        if off := self.off:
            others = len(off) - _MOST_NAMED
            more = [f"{others:,} other {'group' if others == 1 else 'groups'}"] if others > 0 else []
            named = listed([*(group.phrase for group in off[:_MOST_NAMED]), *more])
            found.append(f"It is off by over a quarter for {named}, so trust it less there.")
        return [*found, *doubts]

    def content(self) -> dict[str, Any]:
        """For JSON. `from_content` reads it back."""
        overall, groups = self.overall and self.overall._asdict(), [group._asdict() for group in self.groups]
        return asdict(self) | {"overall": overall, "groups": groups, "is_reliable": self.is_reliable}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        overall = content["overall"] and Difference(**content["overall"])
        return cls(overall, [Difference(**group) for group in content["groups"]], content["doubts"])


def _beyond_tolerance(recorded: Any, replayed: Any) -> Any:
    return np.abs(replayed - recorded) > np.maximum(TOLERANCE * recorded, NEGLIGIBLE)


def _differences(grouping: Grouping, span: Any, weights: Floats, recorded: Floats, waits: Floats) -> list[Difference]:
    submissions, count = grouping.totals(weights), len(grouping.names)
    theirs, ours = grouping.means(recorded, weights), grouping.means(waits, weights)
    errors = np.bincount(grouping.codes * _SPANS + span, weights * np.nan_to_num(waits - recorded), count * _SPANS)
    errors = errors.reshape(count, _SPANS)
    is_steady = np.abs(errors.mean(axis=1)) > _DEVIATIONS * errors.std(axis=1, ddof=1) / np.sqrt(_SPANS)
    is_off = _beyond_tolerance(theirs, ours) & is_steady & (submissions >= _FEWEST_SUBMISSIONS)
    columns = zip(grouping.names, submissions.tolist(), theirs.tolist(), ours.tolist(), is_off.tolist(), strict=True)
    return [
        Difference(grouping.kind, name, grouping.phrase(code), *figures)
        for code, (name, *figures) in enumerate(columns)
        if submissions[code]
    ]
