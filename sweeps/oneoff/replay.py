"""One replay as the command line describes it: a log, a policy and `KEY=VALUE` changes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

import policies
from policies.policy import flatten, knows_the_future, override
from policies.registry import ROLES
from sim_engine import InputError, Result, simulate
from sim_engine.base.documents import Number, Seconds, Section, Whole, below_key, validate
from sim_engine.base.errors import excerpt, suggest
from sim_engine.effects.settings import Effects, read_effects
from sweeps.oneoff.assignments import nested, split_assignments
from sweeps.sites.site import Site

FORESIGHT = "the policy has an oracle: it knows what no real scheduler does, such as true run times"


class Options(Section):
    seed: Whole = Field(default=0, ge=0)
    """Of all that the policy and the effects draw, and of the log `generated`."""
    overrun: bool | None = None
    """Whether jobs run past their limits. If absent, they do where cutting them would remove over 2% of the work."""
    unknown_limit: Literal["longest", "runtime"] = "longest"
    """How to plan a job that requests no time. `longest`: with the limit of its partition or QOS, else the log's
    longest limit, else its longest run. `runtime`: with its true run time, which makes the result an oracle's."""
    max_events: Whole | None = Field(default=None, ge=1)
    """Instants after which the replay fails as a runaway; follows from the jobs and effects if absent."""
    load: Number | None = Field(default=None, gt=0)
    """Scale the gaps between submits to this offered load."""
    start: Seconds = 0
    """Measure the jobs submitted from this long after the first."""
    end: Seconds | None = None
    """Measure only those submitted before this long after the first; all later ones if absent."""
    warmup: Seconds = 0
    """Also simulate the jobs of this long before `start`."""


class SingleReplay:
    def __init__(self, site: Site, assignments: Sequence[str]) -> None:
        settings, of_effects, of_machine, changes = split_assignments(assignments)
        site = replace(site, machine_changes=of_machine) if of_machine else site
        effects = read_effects(of_effects)
        additions = _additions({key: changes.pop(key) for key in list(changes) if key.partition(".")[0] == "add"})
        name, own = site.policy or ("easy", {})
        self.policy = policies.make(name, override(own, flatten(settings)))
        for key in changes.keys() - Options.model_fields.keys():
            known = dict.fromkeys(
                [*ROLES, *Options.model_fields, "add", "machine", *Effects.model_fields, *self.policy.settings]
            )
            raise InputError(f"--set has no key {excerpt(key)}. {suggest(key, known)}")
        self._options = options = validate(Options, changes)

        log = site.read(options.seed)
        if additions is not None:
            from sim_engine.synthetic.transforms import add_demands

            with below_key("add"):
                log = add_demands(log, additions)
        overrun = effects.rule_on_overruns(options.overrun)
        self._log = site.place(log).under(overrun, options.unknown_limit)
        self.warnings = [*self._log.warnings, *site.warnings, *[FORESIGHT] * knows_the_future(self.policy.settings)]
        self.workload = self._log.at_load(options.load) if options.load else self._log
        if options.start or options.end is not None:
            first, end = self.workload.submit[0], math.inf if options.end is None else options.end
            self.workload = self.workload.window(first + options.start, first + end, options.warmup)
        self._effects = effects.settled(self.workload.released, options.overrun)
        self.warnings += self.policy.warnings(self.workload, self._effects)

    def run(self) -> Result:
        options = self._options
        return simulate(
            self.workload,
            self.policy,
            seed=options.seed,
            overrun=options.overrun,
            max_events=options.max_events,
            effects=self._effects,
        )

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


def _additions(changes: Mapping[str, Any]) -> dict[str, Any] | None:
    """The mapping that the keys `add` and `add.KEY` stand for."""
    keys = nested(changes, last_wins=True)
    if not isinstance(keys.get("add", {}), dict):
        raise InputError("--set add takes keys, as in add.classes=true.")
    return keys.get("add")
