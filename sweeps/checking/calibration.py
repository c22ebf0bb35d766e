"""Adding to a site's model what its files do not state, where that clearly helps in the training period.

Every step is a key of the machine or the name of a policy. None changes a job, or the waits that it is judged on.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sim_engine import Machine
from sim_engine.base.units import format_duration
from sim_engine.machine.periods import Maintenance
from sim_engine.workloads.on_machine.calendar import on_the_logs_clock
from sweeps.checking.match import Match
from sweeps.checking.model import Model
from sweeps.checking.plateaus import plateaus
from sweeps.checking.schedule import ObservedSchedule
from sweeps.checking.waits import RecordedWaits

AS_DESCRIBED = "as described"
DOWNTIME, USABLE_SIZE, CAP, POLICY = KINDS = "downtime", "usable size", "cap", "policy"
GUESSES = ("easy", "slurm", "wfp", "sjf", "first-fit")
MARGIN = 0.02  # of the recorded waiting
SHAKES = 3
MOST_CAPS = 4  # that are tried
MOST_OVERFULL = 0.05


class Step(NamedTuple):
    """Its figures are those of the model with this step and all that were kept before it."""

    name: str
    finding: str
    match: Match  # over the whole log
    held_out: Match | None = None
    training_error: float | None = None
    dropped: str = ""  # why, if it was


class Calibration:
    """`model` has the steps that were kept, and `steps` all that were tried. Only steps of the `kinds` are tried."""

    def __init__(
        self,
        described: Model,
        recorded: RecordedWaits,
        kinds: Collection[str] = KINDS,
        guesses: Sequence[str] = GUESSES,
    ) -> None:
        self._guesses = guesses
        self.model, self._recorded, self.steps = described, recorded, list[Step]()
        self._usable = described.numbered.machine_size
        self._note(AS_DESCRIBED, "", described, "")
        if not recorded.training.any():
            return
        for name, finding, machine in self._inferences(kinds):
            self._try(name, finding, replace(self.model, numbered=self.model.numbered.on(machine)))
        if POLICY in kinds:
            self._guess_policy(POLICY, self.model)
            if self._usable < self.model.numbered.machine_size:  # a wrong policy may have hidden what the size gains
                smaller = self.model.numbered.on(self._machine.model_copy(update={"size": self._usable}))
                self._guess_policy(f"{USABLE_SIZE} and {POLICY}", replace(self.model, numbered=smaller))

    def _guess_policy(self, step: str, model: Model) -> None:
        names = [name for name in self._guesses if name != model.policy[0]]
        others = (replace(model, policy=(name, {})) for name in names)
        best = min(others, key=lambda other: self._recorded.training_errors(other.waits())[0])
        finding = f"nothing names the site's policy, and of {', '.join(names)}, {best.policy[0]} fits best"
        self._try(f"{step} {best.policy[0]}", f"{finding} on {model.numbered.machine_size:,} processors", best)

    def _inferences(self, kinds: Collection[str]) -> Iterator[tuple[str, str, Machine]]:
        """Each inference builds on the model as it is when its turn comes."""
        workload, split = self._recorded.workload, self._recorded.split
        if not {DOWNTIME, USABLE_SIZE, CAP} & set(kinds):
            return
        early = ObservedSchedule(workload, until=split)
        if early.overfull > MOST_OVERFULL:
            finding = f"the recorded starts overfill the machine {early.overfull:.0%} of the time"
            self.steps[0] = self.steps[0]._replace(finding=f"{finding}, so nothing is inferred from them")
            return
        if DOWNTIME in kinds:
            yield from self._downtime()
        machine = self._machine
        is_a_count = not (machine.nodes or machine.reservations or any(map(machine.taken_by, machine.maintenance)))
        if USABLE_SIZE in kinds and is_a_count and (usable := early.usable_size()) < workload.machine_size:
            finding = f"{usable:,} of {workload.machine_size:,} processors were usable in the training period"
            self._usable = usable
            yield USABLE_SIZE, finding, machine.model_copy(update={"size": usable})
        if CAP in kinds:
            yield from self._caps(early)

    @property
    def _machine(self) -> Machine:
        return self.model.numbered.machine or Machine()

    def _downtime(self) -> Iterator[tuple[str, str, Machine]]:
        """When the machine was down is a fact and no rule, so it is read from the held-out period too."""
        workload, machine = self._recorded.workload, self._machine
        if not (spans := ObservedSchedule(workload).downtimes()):
            return
        origin, periods = machine.origin or 0.0, []
        for start, end, announced in spans:
            period = Maintenance(start=0, duration=end - start, announced=announced)
            periods.append(period.model_copy(update={"start": float(start - origin)}))  # unchecked: it may be negative
        machine = machine.model_copy(update={"origin": origin, "maintenance": (*machine.maintenance, *periods)})
        total, later = sum(end - start for start, end, _ in spans), sum(s.end > self._recorded.split for s in spans)
        finding = (
            f"nothing ran although jobs waited in {len(spans):,} period{'s' if len(spans) > 1 else ''}, "
            f"{format_duration(total)} in all. They are read from the whole log, and {later:,} are held out"
        )
        yield DOWNTIME, finding, on_the_logs_clock(machine, workload)

    def _caps(self, early: ObservedSchedule) -> Iterator[tuple[str, str, Machine]]:
        """A plateau is tried if the replay passes it, and if its jobs are not those of a cap that was just kept."""
        workload, tried = self._recorded.workload, 0
        explained = np.zeros(len(workload), bool)
        for plateau in plateaus(early):
            before = self.model
            if explained[plateau.blocked].mean() > 0.5:
                continue
            if not plateau.is_missing(ObservedSchedule(workload, before.waits(), self._recorded.split), early):
                continue
            finding = (
                f"in the training period, {len(plateau.blocked):,} jobs waited beside room at a plateau of {plateau}"
            )
            yield f"{CAP} of {plateau}", finding, plateau.as_cap(self._machine, workload)
            explained[plateau.blocked] |= self.model is not before
            if (tried := tried + 1) == MOST_CAPS:
                return

    def _try(self, name: str, finding: str, candidate: Model) -> None:
        if np.isnan(candidate.waits()[self._recorded.judged]).any():
            return  # it would set jobs aside, and so change what it is judged on
        self._note(name, finding, candidate, dropped := self._objection(candidate, is_rule=name != DOWNTIME))
        if not dropped:
            self.model = candidate

    def _objection(self, candidate: Model, is_rule: bool) -> str:
        """Why a step is dropped, or nothing if it is kept. Shaken replays run only if the plain one gains.

        A rule is expected to last, so it must have helped in both halves of the training period.
        """
        for shakes in (0, SHAKES):
            before, after = (
                np.array([self._recorded.training_errors(waits) for waits in model.replays(shakes)])
                for model in (self.model, candidate)
            )
            course, first, second, mean = after.mean(axis=0) - before.mean(axis=0)
            if course > -MARGIN:
                return "no clear gain"
            if max(first, second) > (-MARGIN if is_rule else MARGIN):
                return "gain in one half only"
        if after[:, 0].max() >= before[:, 0].min():
            return "gain within noise"
        return "worse in the mean" if mean > MARGIN else ""

    def _note(self, name: str, finding: str, model: Model, dropped: str) -> None:
        recorded, waits = self._recorded, model.waits()
        matches = recorded.match(waits, recorded.judged), recorded.match(waits, recorded.held_out)
        self.steps.append(Step(name, finding, *matches, float(recorded.training_errors(waits)[0]), dropped))
