"""Who waits for what: the split of the waiting within each group of jobs."""

from typing import Any, NamedTuple

import numpy as np

from sweeps.questions.breakdown import NOUNS, Grouping
from sweeps.questions.trust import Trust
from sweeps.questions.words import duration_words, share_words
from sweeps.report.table import Cell, Table, count_cell
from sweeps.why.answer import Part, draw, duration_cell, share_cell
from sweeps.why.split import Split

_PRINTED, _DRAWN = 12, 24  # groups of one kind
_FEWEST_SUBMISSIONS, _LEAST_SHARE = 10, 0.02  # of a group that a sentence names
_WORSE = 1.5  # times the mean wait of all


class Group(NamedTuple):
    """`means` has the seconds of the mean wait per submission that each label accounts for."""

    name: str
    phrase: str
    jobs: int
    submissions: float
    mean_per_job: float
    means: Any
    recorded: float
    is_off: bool

    @property
    def mean(self) -> float:
        return float(self.means.sum())


class Groups:
    def __init__(self, split: Split, groupings: list[Grouping], trust: Trust) -> None:
        self.split, self._has_record = split, trust.overall is not None
        self._differences = {(own.kind, own.name): own for own in trust.groups}
        self.by_kind = {grouping.kind: self._groups(grouping) for grouping in groupings}

    def _groups(self, grouping: Grouping) -> list[Group]:
        split, groups = self.split, []
        jobs, submissions = grouping.totals(split.is_measured * 1.0), grouping.totals(split.weights)
        per_job, means = grouping.means(split.waits, split.is_measured * 1.0), split.means_by(grouping)
        for code in np.flatnonzero(jobs).tolist():
            own = self._differences.get((grouping.kind, grouping.names[code]))
            figures = int(jobs[code]), float(submissions[code]), float(per_job[code]), means[code]
            record = (own.recorded, own.is_off) if own else (np.nan, False)
            groups.append(Group(grouping.names[code], grouping.phrase(code), *figures, *record))
        return groups

    def content(self) -> dict[str, list[dict[str, Any]]]:
        def of_group(own: Group) -> dict[str, Any]:
            pairs = zip(self.split.labels, own.means.tolist(), strict=True)
            return {
                "name": own.name,
                "jobs": own.jobs,
                "submissions": own.submissions,
                "mean_wait": own.mean_per_job,
                "mean_wait_per_submission": own.mean,
                "recorded_wait_per_submission": own.recorded,
                "is_off": own.is_off,
                "causes": {label.name: seconds for label, seconds in pairs if seconds},
            }

        return {kind: [of_group(own) for own in groups] for kind, groups in self.by_kind.items()}

    def sentences(self) -> list[str]:
        """The groups that wait longest for other causes than their own choice, from at most two kinds."""
        split, everyone = self.split, float(self.split.weights.sum())
        imposed = np.array([not label.is_users_choice for label in split.labels])
        least = max(_FEWEST_SUBMISSIONS, _LEAST_SHARE * everyone)
        worst = [
            max(large, key=lambda group: group.means[imposed].sum())
            for groups in self.by_kind.values()
            if (large := [group for group in groups if group.submissions >= least])
        ]
        worst = [own for own in worst if own.means[imposed].sum() > _WORSE * split.means[imposed].sum()]
        worst.sort(key=lambda group: -group.means[imposed].sum())
        by_cause: dict[int, Group] = {}
        for own in worst:
            by_cause.setdefault(int(np.where(imposed, own.means, 0).argmax()), own)
        texts = [
            f"The {own.phrase.removeprefix('the ')} wait {duration_words(own.mean)}, and "
            f"{share_words(own.means[place] / own.mean)} of that is due to {split.labels[place].phrase}."
            for place, own in list(by_cause.items())[:2]
        ]
        return [" ".join(["Some jobs wait much longer than others.", *texts])] if texts else []

    def parts(self) -> list[Part]:
        parts = []
        for kind, groups in self.by_kind.items():
            drawn, printed, noun = _foremost(groups, _DRAWN), _foremost(groups, _PRINTED), NOUNS[kind]
            figure = draw(
                "group_figure", [own.name for own in drawn], self.split.labels, np.array([own.means for own in drawn])
            )
            text = [f"The figure shows the {len(drawn)} groups with most waiting."] if len(drawn) < len(groups) else []
            more = f"These are the {len(printed)} of {len(groups):,} with most waiting. Use --json to see all."
            legend = [more] if len(printed) < len(groups) else []
            table, brief = self._table(noun, groups, 3), self._table(noun, printed, 1)
            parts.append(Part(f"by-{kind}", f"By {noun}", text, table, figure, brief, legend))
        return parts

    def _table(self, noun: str, groups: list[Group], causes: int) -> Table:
        rows: list[list[str | Cell]] = []
        for own in groups:
            places = [
                at
                for at in np.argsort(-own.means, kind="stable")[:causes].tolist()
                if own.means[at] > max(0.02 * own.mean, 1)
            ]
            named = [f"{self.split.labels[at].name} ({share_cell(own.means[at] / own.mean).text})" for at in places]
            recorded = duration_cell(own.recorded)
            record = [recorded._replace(text=recorded.text + ("!" if own.is_off else ""))] if self._has_record else []
            rows.append([own.name, count_cell(own.jobs), duration_cell(own.mean), *record, "; ".join(named)])
        record_header = ["recorded"] if self._has_record else []
        return Table([noun, "jobs", "wait", *record_header, "main causes" if causes > 1 else "main cause"], rows)


def _foremost(groups: list[Group], most: int) -> list[Group]:
    """Those with most waiting, in their order."""
    chosen = sorted(range(len(groups)), key=lambda at: -groups[at].mean * groups[at].submissions)[:most]
    return [groups[at] for at in sorted(chosen)]
