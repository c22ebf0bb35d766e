"""All the checks, on all that one file defines."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from policies.plugins import Plugin
from policies.registry import ORACLE, ROLES
from policies.rules import combination_of
from policies.stages.source import names_in
from sim_engine import InputError, Machine, Result, Workload
from sim_engine.base.errors import SchedlabError, suggest
from sim_engine.effects.settings import read_effects
from sim_engine.programs.declarations import PartName
from sim_engine.programs.program import running
from sweeps.conformance import hindsight, measures, replays
from sweeps.conformance.benches import OWN, benches
from sweeps.conformance.case import Case, CheckError, DoubtError, NotApplicableError
from sweeps.conformance.parts import (
    EFFECT,
    FEATURE,
    METRIC,
    REWARD,
    Changes,
    earn,
    functions_of,
    metrics_of,
    parts_of,
    words_in,
)
from sweeps.conformance.surroundings import distort_clocks, fingerprints, outer_values

PASS = "pass"
FILE = PartName("file", "")

_LACKS = re.compile(r"needs the column|reads the column|the machine has no resource")
_SEES_RUN_TIMES = {"runtime", "work_left", "state", "energy", "recorded_wait"}
_IN_SELF = "Keep all state in self, take random numbers from job.random or the world, and read no clock."


class Finding(NamedTuple):
    part: PartName
    check: str
    status: str  # pass, fail, warn or skip
    message: str = ""
    case: Case | None = None  # on which it was found


@dataclass
class Suite:
    """`log` is on its machine. Without a log, `machine` gets made-up jobs. `only` has names of parts."""

    path: str
    log: Workload | None = None
    log_path: str | None = None
    machine: Machine | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    only: Collection[str] = ()

    def run(self) -> list[Finding]:
        """The findings, part by part. The file is not loaded afterwards."""
        self._findings: list[Finding] = []
        self._plugin = Plugin.read(self.path, for_study=True)
        try:
            if self._record(FILE, "loads", self._plugin.install):
                self._check_parts()
        finally:
            self._plugin.uninstall()
        places = list(dict.fromkeys(finding.part for finding in self._findings))
        return sorted(self._findings, key=lambda finding: places.index(finding.part))

    def _record(
        self, part: PartName, check: str, step: Callable[..., Any], cases: Sequence[Case] | None = None
    ) -> bool:
        """Make one check, on each of the cases if it takes any, and return whether it has passed."""
        case, finding = None, Finding(part, check, PASS)
        try:
            with running([self._plugin.program]):
                for case in (None,) if cases is None else cases:
                    step() if case is None else step(case)
        except SchedlabError as error:
            status = error.status if isinstance(error, CheckError) else CheckError.status
            if part != FILE and _LACKS.search(str(error)):
                if not (self.log or self.machine):
                    raise InputError(f"{error} To check this file, give --log, --map or --machine.") from error
                status = status if check in (OWN, "compiles") else NotApplicableError.status
            finding = Finding(part, check, status, str(error), case)
        self._findings.append(finding)
        return finding.status == PASS

    def _check_parts(self) -> None:
        if not (defined := parts_of(self._plugin)):
            raise InputError(f"{self.path} defines nothing to check. Use @order, @effect, @metric or the like in it.")
        names = [part.name for part in defined]
        for name in (name for name in self.only if name not in names):
            raise InputError(f"{self.path} does not define '{name}'. {suggest(name, names)}")
        parts = [part for part in defined if not self.only or part.name in self.only]
        self._words, self._changes = words_in(self._plugin), Changes(self.settings, defined)
        self._benches = benches(self._words, self.log, self.machine)
        self._changed: dict[PartName, list[str]] = {}  # the values outside self that each part's replays have changed
        cases = {part: self._cases(part) for part in parts}
        if all(cases.values()):
            self._changes.check_all_used()
        results = {part: self._check_part(part, own) for part, own in cases.items() if own}
        stages = [part for part in results if part.kind in (*ROLES, FEATURE) and part.name.partition("-")[0] != ORACLE]
        for part in stages if any(other.kind == EFFECT for other in results) else ():
            self._record(part, "sealed", lambda part=part: self._check_sealed(part))
        if stages:
            self._record(FILE, "inputs", lambda: hindsight.check_inputs(self._plugin, self.log, self.log_path))
        self._check_repeatable({part: own for part, own in results.items() if own})

    def _cases(self, part: PartName) -> dict[str, list[Case]]:
        """By bench. It is empty if the part refuses its own defaults."""
        found: dict[str, list[Case]] = {}

        def make() -> None:
            effects = self._changes.effects_for(part)
            read_effects(effects)
            policies = list(self._changes.policies_for(part))
            for bench, workloads in self._benches.items():
                found[bench] = [Case(jobs, own, effects, metrics_of(part)) for jobs in workloads for own in policies]

        self._record(part, "defaults", make)
        return found

    def _check_part(self, part: PartName, by_bench: dict[str, list[Case]]) -> list[tuple[Case, Result]]:
        """Return the replays that have run."""
        refusals = {bench: _refusal(cases[0]) for bench, cases in by_bench.items()}
        possible = [cases[0] for bench, cases in by_bench.items() if not refusals[bench]]
        if not possible:
            problem = f"{next(iter(refusals.values()))} To check it, give --set, --log or --machine."
            self._findings.append(Finding(part, "compiles", CheckError.status, problem))
            return []
        before, ran = fingerprints(self._plugin), list[tuple[Case, Result]]()
        if not self._record(part, "compiles", Case.simulation, possible[-1:]):
            return []

        def replay(case: Case) -> None:
            if part.kind == REWARD:  # it decides no schedule, so it need only run
                return earn(part.name, case)
            result = replays.check_schedule(case)
            _ = [result.metrics[name] for name in case.metrics]
            if case.workload not in self._benches.get(OWN, ()) and "delays" not in case.effects:
                replays.check_schedule(case, overrun=True)
            ran.append((case, result))

        for bench, cases in by_bench.items():
            if refusal := refusals[bench]:
                self._findings.append(Finding(part, bench, NotApplicableError.status, refusal))
            else:
                self._record(part, bench, replay, cases)
        self._changed[part] = [name for name, now in fingerprints(self._plugin).items() if before.get(name) != now]
        if ran:
            self._check_replays(part, ran)
        return ran

    def _check_replays(self, part: PartName, ran: list[tuple[Case, Result]]) -> None:
        cases, results = [case for case, _ in ran], {id(case): result for case, result in ran}
        if names := metrics_of(part):
            self._record(part, "finite", lambda: measures.check_finite(names, list(results.values())))
        if part.kind == METRIC:
            self._record(part, "row-order", lambda case: measures.check_row_order(part.name, results[id(case)]), cases)
            return
        self._record(part, "copies", self._advised(part, replays.check_copies), cases)
        self._record(part, "blind", lambda case: self._check_blind(part, case, results[id(case)]), cases)
        logs = [self.log] if self.log else [log for _, log in hindsight.logs_within_reach(self._plugin)]
        if logs and part.kind in ("order", "estimate") and part.name.partition("-")[0] != ORACLE:
            policy, log = cases[0].policy, logs[0]
            self._record(part, "hindsight", lambda: hindsight.check_hindsight(policy, part.kind, log, self._words))

    def _check_blind(self, part: PartName, case: Case, result: Result) -> None:
        try:
            replays.check_blind(case)
        except CheckError as error:
            if error.status != CheckError.status:
                raise
            if replays.difference(case, result, case.simulation().result()):
                raise NotApplicableError("it cannot be told, since the same replay does not repeat.") from None
            seen = {name for function in functions_of(part) for name in names_in(function)} & _SEES_RUN_TIMES
            if part.kind != EFFECT or not seen:
                raise
            raise DoubtError(
                f"the effect reads {min(seen)}, and what it then does shows before the job ends. An effect may do so, "
                "but a stage could guess run times from the planned ends of jobs, or from the gate."
            ) from None

    def _check_sealed(self, part: PartName) -> None:
        used = {name for name, _ in outer_values(self._plugin, functions_of(part))}
        for effect in (other for other in self._changed if other.kind == EFFECT):
            for name in sorted(used.intersection(self._changed[effect])):
                raise CheckError(
                    f"it uses '{name}', which the effect '{effect.name}' changes. A stage must not see what only the "
                    "effect knows. Let it work out what it needs from the jobs that it hears of."
                )

    def _advised(self, part: PartName, step: Callable[[Case], None], cause: str = "") -> Callable[[Case], None]:
        """The step, with the likely cause added to its message."""
        if changed := self._changed.get(part):
            cause = f"Its replays change '{changed[0]}', which outlives them. "

        def advised(case: Case) -> None:
            try:
                step(case)
            except CheckError as error:
                raise CheckError(f"{error} {cause}{_IN_SELF}") from None

        return advised

    def _check_repeatable(self, ran: dict[PartName, list[tuple[Case, Result]]]) -> None:
        """Each replay again in this process, and then as on another worker: loaded afresh, later, and in reverse."""
        earlier = {id(case): result for own in ran.values() for case, result in own}

        def again(case: Case) -> None:
            replays.check_repeatable(case, earlier[id(case)])

        for part, own in ran.items():
            self._record(part, "repeats", self._advised(part, again), [case for case, _ in own])
        self._plugin = Plugin.read(self.path, for_study=True)
        self._plugin.install()
        distort_clocks(self._plugin)
        cause = "The second time, the file was loaded afresh, the replays came in reverse, and the clock was another. "
        for part, own in reversed(ran.items()):
            self._record(part, "any-order", self._advised(part, again, cause), [case for case, _ in reversed(own)])


def _refusal(case: Case) -> str | None:
    """Why the case's parts do not go with its machine, if they do not."""
    try:
        combination_of(case.policy.settings, case.workload, read_effects(case.effects)).check()
    except InputError as error:
        return str(error)
    return None
