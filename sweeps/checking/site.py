"""The check of a site as the command line names it. `site check` and `tune` both use it."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import yaml
from pydantic import Field

from policies.slurm.folder import ASSOC, EVENTS, QOS
from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import Number, Section, Whole, validate
from sim_engine.base.errors import excerpt
from sim_engine.base.overrides import nested, split_keys, top_key
from sim_engine.effects.settings import Effects, read_effects
from sweeps.checking.calibration import CAP, DOWNTIME, GUESSES, KINDS, POLICY, USABLE_SIZE
from sweeps.checking.check import ModelCheck
from sweeps.checking.groups import GPU_JOBS
from sweeps.checking.model import Model
from sweeps.checking.record import CheckRecord
from sweeps.questions.breakdown import ranked
from sweeps.sites.site import SLURM, Site
from sweeps.study.schema.workloads import ReplayRules

PBS = "pbs"

_MOST_REFUSED = 0.05
_MAPPINGS = ("pools", "partitions", "qos", "accounts")  # the keys that remove Slurm's if they are empty
_DEFAULT_POLICY = "easy"  # as in `simulate`


class CheckPeriods(Section):
    train: Number = Field(default=0.6, gt=0, lt=1)
    """The share of the time, from the first submit to the last, from which calibration may learn."""


class CheckOptions(Section):
    """These keys are named as in a study, so that `tune` and `site check` take the same."""

    periods: CheckPeriods = CheckPeriods()
    replay: ReplayRules = ReplayRules()
    seed: Whole = Field(default=0, ge=0)
    """The seed of the policy's and the effects' random numbers."""


class SiteCheck:
    """`described` is the workload that `simulate` replays, and `model` has the steps that calibration has kept.

    `changes` are dotted keys of `CheckOptions` and of effects. `scheduler` is that of the site, as stated or as its
    files show it; it is empty if nothing tells.
    """

    def __init__(self, site: Site, changes: Mapping[str, Any], user_names: bool = False, scheduler: str = "") -> None:
        of_effects, others = split_keys(changes, Effects.model_fields)
        self.options = options = validate(CheckOptions, nested(others, last_wins=True))
        self._site, self._log, effects, rules = site, site.read(), read_effects(of_effects), options.replay
        self.scheduler = _scheduler_of(site, self._log, scheduler.lower())
        self._placed = site.model.place(self._log)
        self.described = self._placed.from_start.under(effects.overrun_option(rules.overrun), rules.unknown_limit)
        if not np.ptp(self.described.released.submit):
            raise InputError(
                f"all jobs of {self._log.name} come at once, so no period can be held out. Give a longer log."
            )
        model = Model.of(
            self.described,
            site.policy or (_DEFAULT_POLICY, {}),
            effects=effects.settled(self.described.released, rules.overrun),
            seed=options.seed,
            overrun=rules.overrun,
            max_events=rules.max_events,
        )
        accounts = None if site.conf else user_names  # without its weights, a site may favour some accounts
        guesses = [name for name in GUESSES if (name, self.scheduler) != (SLURM, PBS)]
        self._check = ModelCheck(model, options.periods.train, self._unstated, accounts, self._omissions, guesses)
        self.model = self._check.model

    @property
    def _unstated(self) -> set[str]:
        """The kinds of steps on which the site's files are silent."""
        files = self._site.records.files.files.keys() if self._site.records else set()
        stated = {DOWNTIME, USABLE_SIZE} if EVENTS in files else set()
        stated |= {CAP} if files & {ASSOC, QOS} else set()
        return set(KINDS) - stated - ({POLICY} if self._site.policy else set())

    def _omissions(self, jobs: Workload) -> list[str]:
        """Those that touch most of these jobs."""
        slurm = self._site.slurm
        return [text for text, count in slurm.omissions(jobs) if 2 * count >= len(jobs)] if slurm else []

    @cached_property
    def record(self) -> CheckRecord:
        left = [item.text for item in self._placed.omissions]
        return self._check.record([*self._site.doubts(self._log), *self._refusals()], left)

    def _refusals(self) -> Iterator[str]:
        """A group that the machine sets aside whole has no waits to check, so its work is counted instead."""
        before, after = map(_work, (self._placed.offered, self._placed.whole))
        for name, work in before.items():
            if work and (share := 1 - after.get(name, 0) / work) > _MOST_REFUSED:
                yield f"{share:.0%} of the work of {name} cannot run on the machine as described"

    def machine_file(self) -> str:
        """The calibrated model as a machine file, with the user's own keys and the inferred ones."""
        site, final = self._site.machine, self.model.numbered
        described, calibrated = (workload.machine or Machine() for workload in (self.described, final))
        before, after = (machine.model_dump(mode="json", exclude_defaults=True) for machine in (described, calibrated))
        names = {*map(top_key, site.own), *(key.lower().split(".")[1] for key in site.changes)}
        names |= {key for key in after if after[key] != before.get(key)}
        names |= {"only_listed_users", "usage_time"} if "accounts" in names else set()
        names |= {"partitions"} if "nodes" in names else set()
        keys = {key: after.get(key, {}) for key in Machine.model_fields if key in names & {*after, *_MAPPINGS}}
        if not calibrated.nodes:
            keys["size"] = final.machine_size
        if names & {"maintenance", "reservations", "origin"}:  # the site's own periods are added by each command
            own, periods = site.for_log(None) or Machine(), after.get("maintenance", [])
            lists = {
                "maintenance": periods[: len(own.maintenance)] + periods[len(described.maintenance) :],
                "reservations": {name: after["reservations"][name] for name in own.reservations},
            }
            keys = {key: value for key, value in keys.items() if key not in lists} | {"origin": calibrated.origin}
            keys |= {
                key: value for key, value in lists.items() if value or (key in names and not getattr(calibrated, key))
            }
        head = "# From schedlab site check. Use it with --machine, in place of --machine-size and --set machine.KEY."
        if not self._site.policy:
            head += f"\n# The policy of the calibrated model is --policy {self.model.policy[0]}."
        return f"{head}\n{yaml.safe_dump({'version': calibrated.version} | keys, sort_keys=False)}"


def _scheduler_of(site: Site, log: Workload, stated: str) -> str:
    """What the user gives counts for more than the log, which may be from before a move to another scheduler."""
    if stated not in ("", SLURM, PBS):
        raise InputError(f"--scheduler is {excerpt(stated)}. Give {SLURM} or {PBS}.")
    has_slurm = bool(site.slurm) or (site.policy_name or "").lower() == SLURM
    if stated == PBS and has_slurm:
        raise InputError(
            "--scheduler is pbs, but Slurm's files or --policy slurm are given too. Leave out one of them."
        )
    if stated or has_slurm:
        return stated or SLURM
    return PBS if log.from_pbs else SLURM if log.from_slurm and not site.policy_name else ""


def _work(workload: Workload) -> dict[str, float]:
    """The work that really ran: in all, with GPUs, and in each partition."""
    kinds, codes = workload.texts("background")
    each = workload.size * workload.runtime * (np.array(kinds) != "never_started")[codes]
    totals = {"the log": each.sum(), GPU_JOBS: each[workload.amounts("gpus") > 0].sum()}
    names, codes = workload.texts("partition")
    by_code = np.bincount(codes, each)
    partitions = ranked(workload, "partition", False) if names != [""] else []
    return totals | {f"partition {name}": by_code[code] for name, code in partitions}
