"""Signs in the log of what a model lacks. They use what really happened, which no replay may."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

import policies
from policies.orders.multifactor import Multifactor
from sim_engine.machine.hostlist import fold_hosts
from sim_engine.native import Ints
from sim_engine.workloads.arrays import numbers
from sweeps.checking.idle_nodes import FEWEST_JOBS, IdleSpan, idle_spans
from sweeps.checking.match import NEGLIGIBLE, TOLERANCE, Match, Members
from sweeps.checking.model import Model
from sweeps.checking.plateaus import plateaus
from sweeps.checking.reasons import DRAIN, LIMIT, recorded_rules
from sweeps.checking.schedule import ObservedSchedule
from sweeps.checking.waits import RecordedWaits
from sweeps.questions.words import moment
from sweeps.report.table import printable, some_of

_FEWEST_JOBS = 3
_MOST_OF_A_KIND = 3
_LEAST_SHARE, _LEAST_WEAK_SHARE = 0.1, 0.5  # of a group's errors that the jobs of a clue must have
_ODD_PRIORITIES = 0.1  # the share of the jobs from which they are a clue
_PRIORITY_SLACK = 0.02  # of the highest recorded priority


class Clue(NamedTuple):
    text: str
    jobs: Members
    is_strong: bool = True  # it is worth telling even if no group is off


class Diagnosis:
    """The clues to what `model` lacks. It must have the rows of `recorded`."""

    def __init__(self, model: Model, recorded: RecordedWaits) -> None:
        self._model, self._recorded, self._replayed = model, recorded, model.waits()
        self._workload = workload = recorded.workload
        if len(model.numbered) == len(workload):  # else a step has set background jobs aside
            self._workload = workload = model.numbered
        self._rules = list(recorded_rules(workload))
        self._real = ObservedSchedule(workload)
        self._replay = ObservedSchedule(workload, np.where(np.isnan(self._replayed), recorded.waits, self._replayed))

    @cached_property
    def clues(self) -> list[Clue]:
        """The most specific come first."""
        found = [*self._reasons(), *self._features()]
        ruled = (jobs for _, kind, jobs, _ in self._rules if kind != DRAIN)
        suspects = ~np.any([~self._recorded.judged, *ruled, *(clue.jobs for clue in found if clue.is_strong)], axis=0)
        spans = list(idle_spans(self._real, suspects))
        unused = list(self._unused_nodes([span for span in spans if span.is_whole_log]))
        capped = list(self._plateaus(per_user_only=bool(unused)))  # missing nodes put a plateau on their partition
        for clue in capped:
            suspects &= ~clue.jobs
        idle = self._idle_nodes([span for span in spans if not span.is_whole_log], suspects)
        return [*found, *unused, *capped, *idle, *self._priorities()]

    def causes(self, members: Members) -> list[str]:
        """The strong clues whose jobs have a good part of this group's errors, or else the weaker signs."""
        error = np.abs(np.where(members & self._recorded.judged, self._recorded.waits - self._replayed, 0))
        shares = [error[clue.jobs].sum() / max(error.sum(), 1) for clue in self.clues]
        for is_strong, least in ((True, _LEAST_SHARE), (False, _LEAST_WEAK_SHARE)):
            pairs = zip(self.clues, shares, strict=True)
            if texts := [clue.text for clue, share in pairs if clue.is_strong == is_strong and share >= least]:
                return texts[:_MOST_OF_A_KIND]
        return list(self._room(members))

    def _wait_too_little(self, jobs: Members) -> bool:
        jobs = jobs & self._recorded.judged
        waits = (own[jobs] - self._recorded.holds[jobs] for own in (self._recorded.waits, self._replayed))
        return int(jobs.sum()) >= _FEWEST_JOBS and Match.of(*waits).errors[0] < -TOLERANCE

    def _mask(self, jobs: Ints) -> Members:
        return np.bincount(jobs, minlength=len(self._workload)) > 0

    def _reasons(self) -> Iterator[Clue]:
        for reason, kind, jobs, known in self._rules:
            lacking = jobs & ~known & self._recorded.judged
            said = f"jobs waited for the recorded reason {printable(reason)}"
            if lacking.sum() >= _FEWEST_JOBS:
                yield Clue(f"{lacking.sum():,} {said}, and the model has no such {kind} for them", lacking)
            elif self._wait_too_little(jobs):
                yield Clue(f"{jobs.sum():,} {said}, so the real {kind} may differ from the model's", jobs, False)

    def _features(self) -> Iterator[Clue]:
        machine, (texts, codes) = self._workload.machine, self._workload.texts("constraint")
        known = {name for kind in machine.nodes.values() for name in kind.features} if machine else set()
        lacking = [set(re.findall(r"[^][()&|,*\s]+", re.sub(r"\*\d+", "", text))) - known for text in texts]
        if (jobs := np.array([bool(own) for own in lacking])[codes]).any():
            names = some_of([printable(name) for name in sorted(set().union(*lacking))])
            yield Clue(f"{jobs.sum():,} jobs ask for features that no node of the model has ({names})", jobs)

    def _plateaus(self, per_user_only: bool) -> Iterator[Clue]:
        limited = (jobs & known for _, kind, jobs, known in self._rules if kind == LIMIT)
        explained, told = np.any([~self._recorded.judged, *limited], axis=0), 0
        for plateau in plateaus(self._real):
            jobs = self._mask(plateau.blocked)
            if (
                told == _MOST_OF_A_KIND
                or explained[jobs].mean() > 0.5
                or (per_user_only and not plateau.scope.per_user)
            ):
                continue
            if plateau.is_missing(self._replay, self._real):
                text = f"{len(plateau.blocked):,} jobs waited beside room at a plateau of {plateau}"
                setting = f"machine.{'.'.join(map(printable, plateau.key))}={plateau.level:.10g}"
                yield Clue(f"{text}, which the replay passes, so a cap such as {setting} may be missing", jobs)
                explained, told = explained | jobs, told + 1

    def _unused_nodes(self, spans: list[IdleSpan]) -> Iterator[Clue]:
        if spans:
            hosts = printable(fold_hosts(sorted(span.host for span in spans)))
            yield self._idle_clue(spans, f"the log never shows {hosts} in use", "the site may lack these nodes")

    def _idle_nodes(self, spans: list[IdleSpan], suspects: Members) -> Iterator[Clue]:
        """Only jobs that the replay starts sooner count, since a node may well be idle for a job's reservation."""
        suspects = suspects & (self._replayed <= self._recorded.waits - NEGLIGIBLE)
        spans = [span._replace(jobs=span.jobs[suspects[span.jobs]]) for span in spans]
        if spans := [span for span in spans if len(span.jobs) >= FEWEST_JOBS]:
            host, *times, _, _ = max(spans, key=lambda span: len(span.jobs))
            text = "node {} was idle from {} to {}".format(printable(host), *(moment(self._workload, t) for t in times))
            if len(spans) > 1:
                text += f", and nodes in {len(spans) - 1:,} more such spans"
            yield self._idle_clue(spans, text, "a drain or a reservation may be missing")

    def _idle_clue(self, spans: list[IdleSpan], sign: str, cause: str) -> Clue:
        jobs = self._mask(np.concatenate([span.jobs for span in spans]))
        return Clue(f"{sign}, while {jobs.sum():,} jobs waited that would have fitted there, so {cause}", jobs)

    def _priorities(self) -> Iterator[Clue]:
        """A priority lies between its fixed terms, and those plus the most that age and fair share can add."""
        workload, recorded = self._workload, numbers(self._workload, "recorded_priority")
        lists, codes = workload.texts("partitions")
        known = self._recorded.judged & (recorded > 1) & np.array(["," not in text for text in lists])[codes]
        if not known.any() or not isinstance(order := policies.make(*self._model.policy).build().order, Multifactor):
            return
        if recorded[known].min() >= 2**31:  # priority/basic counts down from the top
            return
        order.prepare(workload)
        least, slack = order.fixed[: len(workload)], _PRIORITY_SLACK * recorded[known].max() + 2
        most = least + order.age * np.minimum(self._recorded.waits / max(order.max_age, 1), 1) + order.fairshare
        odd = known & ((recorded < least - slack) | (recorded > most + slack))
        if odd.sum() >= _FEWEST_JOBS:
            text = f"{odd.sum():,} jobs have a recorded priority that the model's weights cannot give"
            cause = "a term of the priority may be missing, or the weights may have changed"
            yield Clue(f"{text}, so {cause}", odd, bool(odd.sum() >= _ODD_PRIORITIES * known.sum()))

    def _room(self, members: Members) -> Iterator[str]:
        """Reservations make jobs wait beside room in any schedule, so only an excess over the replay's counts."""
        waiting, beside_room = [], []
        for schedule in (self._real, self._replay):
            own = schedule.looks.seconds * (members & self._recorded.judged)[schedule.looks.job]
            waiting.append(own.sum())
            beside_room.append(own[schedule.had_room].sum())
        if beside_room[0] - beside_room[1] >= (waiting[0] - waiting[1]) / 2 > 0:
            share = f"{beside_room[0] / waiting[0]:.0%} of their recorded waiting"
            yield f"there was room for these jobs during {share}, so a limit, a hold or a drain may be missing"
