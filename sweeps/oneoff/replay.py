"""One replay as the command line describes it: a log, a policy and `KEY=VALUE` changes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import Field

import policies
from policies.registry import ROLES
from policies.stage_settings import knows_the_future
from sim_engine import InputError, Result, simulate
from sim_engine.base.documents import Number, Seconds, Whole, below_key, parse_assignments, validate
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import flatten, nested, override, split_keys
from sim_engine.effects.settings import Effects, read_effects
from sweeps.sites.site import Site
from sweeps.study.schema.workloads import ReplayRules

FORESIGHT = "the policy has an oracle: it knows what no real scheduler does, such as true run times"


class Options(ReplayRules):
    seed: Whole = Field(default=0, ge=0)
    """The seed of the policy's and the effects' random numbers, and of the log `generated`."""
    load: Number | None = Field(default=None, gt=0)
    """Scale the gaps between submits to this offered load."""
    start: Seconds = 0
    """Measure the jobs that were submitted at least this long after the first job."""
    end: Seconds | None = None
    """Measure only the jobs that were submitted less than this long after the first job. If absent, there is no end."""
    warmup: Seconds = 0
    """Jobs submitted up to this long before `start` are simulated, but not measured."""


class Assignments(NamedTuple):
    """The dotted keys of `--set KEY=VALUE`, grouped by what they change."""

    policy: dict[str, Any]
    effects: dict[str, Any]
    machine: dict[str, Any]
    others: dict[str, Any]


def split_assignments(assignments: Sequence[str]) -> Assignments:
    changes = {key.removeprefix("policy."): value for key, value in parse_assignments(assignments).items()}
    policy, changes = split_keys(changes, ROLES)
    effects, changes = split_keys(changes, Effects.model_fields)
    return Assignments(policy, effects, *split_keys(changes, {"machine"}))


class SingleReplay:
    def __init__(self, site: Site, assignments: Sequence[str]) -> None:
        settings, of_effects, of_machine, changes = split_assignments(assignments)
        site = replace(site, machine_changes=of_machine) if of_machine else site
        effects = read_effects(of_effects)
        added, changes = split_keys(changes, {"add"})
        additions = nested(added, last_wins=True).get("add")
        if added and not isinstance(additions, dict):
            raise InputError("--set add takes keys, as in add.classes=true.")
        name, own = site.policy or ("easy", {})
        self.policy = policies.make(name, override(own, flatten(settings)))
        if unknown := [key for key in changes if key not in Options.model_fields]:
            known = dict.fromkeys(
                [*ROLES, *Options.model_fields, "add", "machine", *Effects.model_fields, *self.policy.settings]
            )
            hint = "Choose a preset with --policy." if unknown[0] == "policy" else suggest(unknown[0], known)
            raise InputError(f"--set has no key {excerpt(unknown[0])}. {hint}")
        self._options = options = validate(Options, changes)

        log = site.read(options.seed)
        if additions is not None:
            from sim_engine.synthetic.transforms import add_demands

            with below_key("add"):
                log = add_demands(log, additions)
        overrun = effects.overrun_option(options.overrun)
        self._log = site.place(log).under(overrun, options.unknown_limit)
        self.warnings = [*self._log.warnings, *site.machine.warnings]
        if knows_the_future(self.policy.settings):
            self.warnings.append(FORESIGHT)
        self.workload = self._log.at_load(options.load) if options.load else self._log
        if options.start or options.end is not None:
            first, end = self.workload.submit[0], math.inf if options.end is None else options.end
            self.workload = self.workload.window(first + options.start, first + end, options.warmup)
        self._effects = effects.settled(self.workload.released, options.overrun)
        self.warnings += self.policy.warnings(self.workload, self._effects)

    def run(self) -> Result:
        settings = self._options.model_dump(include={"seed", "overrun", "max_events"})
        return simulate(self.workload, self.policy, effects=self._effects, **settings)

    def account(self, result: Result | None = None) -> dict[str, Any]:
        """What was replayed, and what became of every row of the log."""
        outside = len(self._log) - len(self.workload)
        simulated = result.workload if result else self.workload
        refused = Counter(simulated.set_aside) - Counter(self.workload.set_aside)
        return {
            "workload": self.workload.name,
            "synthetic": self.workload.synthetic,
            "machine_size": self.workload.machine_size,
            "load": self.workload.load,
            "policy": self.policy.name,
            "settings": dict(self.policy.settings),
            "effects": self._effects.flat(),
            "oracle": knows_the_future(self.policy.settings) or self.workload.knows_run_times,
            "overrun": self.workload.overruns,
            "jobs_read": self._log.jobs_read,
            "jobs_simulated": len(simulated),
            "set_aside": dict(self._log.set_aside) | dict(refused) | ({"outside_window": outside} if outside else {}),
            "warnings": self.warnings,
        }
