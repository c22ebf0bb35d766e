"""The replay of a site or a log that `simulate` runs, and that the other commands call today."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

import policies
from policies.registry import ROLES
from policies.stage_settings import assumptions, knows_the_future
from sim_engine import Ensemble, InputError, Result, Workload, simulate
from sim_engine.base.documents import Number, Seconds, Whole, below_key, parse_assignments, validate
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import flatten, nested, override, split_keys
from sim_engine.base.units import format_duration, parse_duration
from sim_engine.effects.settings import effect_names, read_effects
from sweeps.sites.model import Placed, at_load
from sweeps.sites.site import Site
from sweeps.study.schema.workloads import ReplayRules

FORESIGHT = "the policy has an oracle: it knows what no real scheduler does, such as true run times"

_DUMP = "dump"


def _start(value: object) -> float | str:
    if str(value).lower() == _DUMP:
        return _DUMP
    if (seconds := parse_duration(value)) == math.inf:
        raise ValueError("it must be finite.")
    return seconds


class Options(ReplayRules):
    seed: Whole = Field(default=0, ge=0)
    """The seed of the policy's and the effects' random numbers, and of the log `generated`."""
    load: Number | None = Field(default=None, gt=0)
    """Scale the gaps between submits to this offered load."""
    start: Annotated[float | Literal["dump"], BeforeValidator(_start), Field(description="duration or `dump`")] = 0
    """Measure the jobs that were submitted at least this long after the first job, or after the start of a site
    folder's period. `dump` begins with the jobs that were running and waiting when the log was dumped."""
    end: Seconds | None = None
    """Measure only the jobs that were submitted before this time, which counts like `start`. If absent, there is no
    end."""
    recorded_state: bool | None = None
    """Whether the replay begins with the jobs that the log shows as running and waiting at `start`, less `warmup`. If
    absent, it does for a site folder, and with `start=dump`."""
    warmup: Seconds = 0
    """Jobs submitted up to this long before `start` are simulated, but not measured."""
    replica: Whole = Field(default=0, ge=0, le=10**9)
    """In place of the measured jobs, replay their [replica](../models/ensembles.md) of this number, which `seed` draws.
    0 is the real history. Only `simulate` takes it."""


class Assignments(NamedTuple):
    """The dotted keys of `--set KEY=VALUE`, grouped by what they change."""

    policy: dict[str, Any]
    effects: dict[str, Any]
    machine: dict[str, Any]
    others: dict[str, Any]


def split_assignments(assignments: Sequence[str]) -> Assignments:
    changes = {key.removeprefix("policy."): value for key, value in parse_assignments(assignments).items()}
    policy, changes = split_keys(changes, ROLES)
    effects, changes = split_keys(changes, effect_names())
    return Assignments(policy, effects, *split_keys(changes, {"machine"}))


class SingleReplay:
    """A site's replay under the keys of `--set`. `given_settings` and `given_effects` lack the defaults."""

    def __init__(self, site: Site, assignments: Sequence[str], may_resample: bool = False) -> None:
        settings, of_effects, of_machine, changes = split_assignments(assignments)
        site = replace(site, machine_changes=of_machine) if of_machine else site
        self.site, self.given_effects = site, read_effects(of_effects)
        effects = self.given_effects
        added, changes = split_keys(changes, {"add"})
        additions = nested(added, last_wins=True).get("add")
        if added and not isinstance(additions, dict):
            raise InputError("--set add takes keys, as in add.classes=true.")
        name, own = site.policy or ("easy", {})
        self.given_settings = override(own, flatten(settings))
        self.policy = policies.make(name, self.given_settings)
        if unknown := [key for key in changes if key not in Options.model_fields]:
            known = dict.fromkeys(
                [*ROLES, *Options.model_fields, "add", "machine", *effect_names(), *self.policy.settings]
            )
            hint = "Choose a preset with --policy." if unknown[0] == "policy" else suggest(unknown[0], known)
            raise InputError(f"--set has no key {excerpt(unknown[0])}. {hint}")
        self.options = options = validate(Options, changes)
        if options.replica and not may_resample:
            raise InputError("this answer needs the real jobs. Drop the key replica, or use `schedlab simulate`.")

        log = site.read(options.seed)
        if additions is not None:
            from sim_engine.synthetic.transforms import add_demands

            with below_key("add"):
                log = add_demands(log, additions)
        overrun = effects.overrun_option(options.overrun)
        self.placed = placed = site.model.place(log)
        self._log = placed.whole.under(overrun, options.unknown_limit)
        self.warnings = list(self._log.warnings)
        if knows_the_future(self.policy.settings):
            self.warnings.append(FORESIGHT)
        self.warnings += assumptions(self.policy.settings)
        self.workload = _part_to_replay(replace(placed, whole=self._log), site, options)
        self.effects = effects.settled(self.workload.released, options.overrun)
        if options.replica:
            self._log = self.workload = Ensemble(self.workload).replica(options.replica, options.seed, math.inf)
            self.warnings.append(f"this is replica {options.replica} of the log, and not its real history")
        self.warnings += self.policy.warnings(self.workload, self.effects)

    def run(self) -> Result:
        settings = self.options.model_dump(include={"seed", "overrun", "max_events"})
        return simulate(self.workload, self.policy, effects=self.effects, **settings)

    def account(self, result: Result | None = None) -> dict[str, Any]:
        """What was replayed, and what became of every row of the log."""
        outside = len(self._log) - len(self.workload)
        simulated = result.workload if result else self.workload.foreground
        later = Counter(simulated.set_aside) - Counter(
            self.workload.set_aside
        )  # background jobs, and effects' refusals
        return {
            "workload": self.workload.name,
            "synthetic": self.workload.synthetic,
            "machine_size": self.workload.machine_size,
            "load": self.workload.load,
            "policy": self.policy.name,
            "settings": dict(self.policy.settings),
            "effects": self.effects.flat(),
            "oracle": knows_the_future(self.policy.settings) or self.workload.knows_run_times,
            "assumes": assumptions(self.policy.settings),
            "overrun": self.workload.overruns,
            "jobs_read": self._log.jobs_read,
            "jobs_simulated": len(simulated),
            "set_aside": dict(Counter(self._log.set_aside) + later + Counter(outside_window=outside)),
            "warnings": self.warnings,
        }


def _part_to_replay(placed: Placed, site: Site, options: Options) -> Workload:
    """Apply `load`, `start`, `end`, `warmup` and `recorded_state`."""
    log, is_asked = placed.whole, options.recorded_state or options.start == _DUMP
    if is_asked and options.load:
        raise InputError("a recorded state does not hold at another load. Drop load, or recorded_state and start=dump.")
    if options.start == _DUMP:
        if options.recorded_state is False or options.end is not None or options.warmup:
            raise InputError("start=dump replays the queue as it was dumped. Drop end, warmup and recorded_state.")
        return log.from_recorded_state(site.dump_time(log))
    assert not isinstance(options.start, str)
    first = float(log.submit[0])
    origin = first if placed.start is None else placed.start
    is_usual = placed.start is not None or bool(site.folder and options.start and "recorded_wait" in log.column_names)
    has_state = is_asked or (is_usual and options.recorded_state is None)
    if options.load:
        log = at_load(placed.from_start if has_state else log, options.load)
        origin = first + (origin - first) * float(np.ptp(log.submit) / np.ptp(placed.whole.submit))
    start, end = origin + options.start, origin + (math.inf if options.end is None else options.end)
    if not has_state or (options.load and options.start):
        if placed.start is not None:  # all that comes before is the warm-up
            return log.window(start, end, math.inf)
        return log.window(start, end, options.warmup) if options.start or options.end is not None else log
    if not options.load and start - options.warmup > first:
        if options.start and start > (last := site.dump_time(log)):
            span = format_duration(last - origin)
            raise InputError(
                f"start lies after the end of the log, which covers only {span}. "
                "Give an earlier time, or start=dump to begin where the log ends."
            )
        log = log.from_recorded_state(start - options.warmup)
    if options.warmup or options.end is not None:
        return log.window(start if options.warmup else -math.inf, end, math.inf)
    return log
