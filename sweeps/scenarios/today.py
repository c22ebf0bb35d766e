"""A site as it is replayed today, from which each scenario's replay is made without reading any file again."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from policies import Policy, stage_settings
from sim_engine import InputError, Machine, Result, Workload, simulate
from sim_engine.base.documents import BadKeyError, Key, at_key, below_key
from sim_engine.effects.settings import Effects
from sim_engine.workloads.arrays import with_column
from sweeps.scenarios.affected import Affected
from sweeps.scenarios.building import Built, build
from sweeps.scenarios.change import Change
from sweeps.scenarios.demand import scale_demand
from sweeps.scenarios.idle import MOST_CHECKED, idle_sentences, without_effect
from sweeps.scenarios.refitting import refit
from sweeps.scenarios.remarks import assumptions
from sweeps.scenarios.settings import DottedKeys, GivenSettings
from sweeps.scenarios.slurm_files import EditedSlurm, SlurmSources
from sweeps.scenarios.waits import COPY, ROW
from sweeps.sites.machine import History, SiteMachine
from sweeps.sites.records import SLURM
from sweeps.sites.replay import Options, SingleReplay
from sweeps.sites.site import Site

SAME_AS_TODAY = "This scenario changes nothing that the model uses, so its replay is exactly today's."


@dataclass(frozen=True, eq=False)
class Variant:
    """What a scenario replays. Its jobs have the columns of `sweeps.scenarios.waits`."""

    workload: Workload
    policy: Policy
    effects: Effects
    rules: Mapping[str, Any]  # `seed`, `overrun` and `max_events`
    affected: Affected  # of today's jobs, before demand is scaled
    notes: tuple[str, ...] = ()
    reached: tuple[float, ...] = ()  # for each entry of `demand`, the factor that was really reached

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `simulate` and `Simulation`."""
        return {"effects": self.effects, **self.rules}

    def run(self, seed: int | None = None) -> Result:
        options: dict[str, Any] = self.options | ({} if seed is None else {"seed": seed})
        return simulate(self.workload, self.policy, **options)


@dataclass(frozen=True, eq=False)
class Today:
    """A site with all of its files read. It can be pickled. Make one with `of`.

    Attributes:
        workload: What `simulate` replays, with the column `ROW`.
        machine: Its machine as it is described. Without a description, it has only defaults.
    """

    workload: Workload
    machine: Machine
    policy: Policy
    effects: Effects
    warnings: tuple[str, ...]
    _options: Options
    _given: GivenSettings
    _sources: SlurmSources
    _site_machine: SiteMachine  # without Slurm's part
    _history: History | None
    _lead: float  # the seconds from the machine's origin to the beginning of the replayed period
    _latest: dict[str, tuple[Variant, Built]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, site: Site, assignments: Sequence[str] = (), changes: Iterable[Change] = (), folder: Path = Path()
    ) -> Self:
        """Read a site as `simulate` does.

        Args:
            site: The site.
            assignments: The `KEY=VALUE` texts of `--set`.
            changes: Scenarios whose files are read at once. Those of any other are read when it is first applied.
            folder: Where the scenarios' relative paths begin.

        Example:
            >>> today = Today.of(Site("generated", {}))
            >>> today.apply(Change.model_validate({"add_nodes": 64})).workload.machine_size
            320
        """
        replay = SingleReplay(site, assignments)
        log, placed, machine = replay.workload, replay.placed, replay.placed.machine or Machine()
        is_measured = np.ones(len(log), bool) if log.background is None else ~log.background
        log = with_column(log, ROW, np.where(is_measured, is_measured.cumsum() - 1, -1))
        origin = float(placed.offered.submit[0]) if machine.origin is None else machine.origin
        begin = max(log.resumed_at, placed.start or 0) or float(log.submit[log.measured][0])
        begin = max(begin, float(log.submit[log.measured][0])) if log.warmup_jobs else begin
        given = GivenSettings.of(replay, folder)
        today = cls(
            log,
            machine.model_copy(update={"origin": origin}),
            replay.policy,
            given.effects.settled(log.released, replay.options.overrun) if given.files else replay.effects,
            tuple(replay.warnings),
            replay.options,
            given,
            SlurmSources.of(replay.site, folder),
            replace(replay.site.machine, slurm=None),
            placed.history,
            max(begin - origin, 0),
        )
        for change in changes:
            today.digest_of(change)
        return today

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "jobs"} | {"_latest": {}}

    @cached_property
    def jobs(self) -> Workload:
        """The jobs of today's result, whose rows the column `ROW` names."""
        return self.workload.foreground

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides today's result and, together with a scenario, that scenario's."""
        log, own = self.workload, self._site_machine
        digest = hashlib.sha256(log.digest.encode())
        for name in sorted(log.column_names):
            kind = log.jobs[name].type
            is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
            texts, values = ([], log.jobs[name].to_numpy()) if is_number else log.texts(name)
            digest.update(repr((name, texts)).encode() + values.tobytes())
        parts = [self.machine.canonical(), self._sources.today.cells(), own.own, own.changes, self._lead, log.overruns]
        parts += [self.policy.settings, self._given.settings, self._given.effects.digest(log), dict(self._options)]
        digest.update(repr([*parts, log.knows_run_times]).encode())
        return digest.hexdigest()

    def digest_of(self, change: Change) -> str:
        """A hash of all that decides a scenario's result. Its files count by their content, and not by their paths."""
        keys = change.model_dump(mode="json", exclude_defaults=True, exclude={"slurm_conf", "slurm_dumps"})
        files = self._sources.named(change).cells() if change.files else None
        effects = self._given.effects_for(change).model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps([self.digest, keys, files, effects]).encode()).hexdigest()

    def apply(self, change: Change, replica: int = 0) -> Variant:
        """What a scenario replays. A mistake in it is a BadKeyError, whose key counts from the scenario.

        Args:
            change: The scenario.
            replica: The seed with which its `demand` is drawn. Without that key, it makes no difference.
        """
        variant, _ = self._before_demand(change)
        if not change.demand:
            return variant
        scaled = scale_demand(variant.workload, change.demand, replica, self.workload)
        workload = with_column(scaled.workload, COPY, scaled.copy) if scaled.copy.any() else scaled.workload
        return replace(variant, workload=workload, notes=(*variant.notes, *scaled.notes), reached=scaled.reached)

    def review(self, change: Change) -> list[str]:
        """Check a scenario, and return what a reader of its result must be told, without any user or account.

        The account of the jobs that it would refuse is not among them: see `Variant.affected`.
        """
        variant, built = self._before_demand(change)
        idle = self._sources.idle(change, self._site_machine.has_slurms_nodes)
        idle += [*built.idle, *self._idle_keys(change, variant, built)]
        sentences = [*idle_sentences(idle), *self._sources.remarks(change, self.workload, self._edited(change))]
        sentences += without_effect(change, self.workload, built, variant.policy, variant.affected.affected_jobs)
        sentences += assumptions(change, self.workload, built, variant.workload)
        sentences += [f"{clause.capitalize()}." for clause in stage_settings.assumptions(variant.policy.settings)]
        known = set(self.policy.warnings(self.workload, self.effects))
        with at_key():
            new = [text for text in variant.policy.warnings(variant.workload, variant.effects) if text not in known]
        sentences += [f"{text[:1].upper()}{text[1:].rstrip('.')}." for text in new]
        variant = self.apply(change) if change.demand else variant
        is_same = variant.workload.digest == self.workload.digest and variant.policy.settings == self.policy.settings
        is_same = is_same and variant.effects == self.effects and change != Change()
        return [*([SAME_AS_TODAY] if is_same else []), *dict.fromkeys([*sentences, *variant.notes])]

    def _before_demand(self, change: Change) -> tuple[Variant, Built]:
        """The latest is kept, since one scenario is applied with several replicas and factors in a row."""
        key = change.model_dump_json(exclude_defaults=True, exclude={"demand"})
        if key not in self._latest:
            self._latest.clear()
            self._latest[key] = self._variant(change)
        return self._latest[key]

    def _idle_keys(self, change: Change, variant: Variant, built: Built) -> list[Key]:
        """The keys under `set` whose values are today's."""
        keys, before, after = DottedKeys.of(change), self.effects.flat(), variant.effects.flat()
        before, after = before | dict(self.policy.settings), after | dict(variant.policy.settings)
        idle = [
            key
            for key in (*keys.policy, *keys.effects)
            if key.lower() in before and before[key.lower()] == after.get(key.lower())
        ]
        for key in [*keys.machine][:MOST_CHECKED]:
            rest = {own: value for own, value in keys.machine.items() if own != key}
            try:
                idle += [key] if self._built(change, self._edited(change), rest).machine == built.machine else []
            except InputError:  # the other keys need it
                continue
        return [("set", key) for key in idle]

    def _edited(self, change: Change) -> EditedSlurm:
        return self._sources.edited(change, self._site_machine.has_slurms_nodes)

    def _built(self, change: Change, slurm: EditedSlurm, keys: Mapping[str, Any]) -> Built:
        machine = self.machine
        if slurm.site:
            with at_key("slurm_conf" if change.slurm_conf else "slurm_dumps" if change.slurm_dumps else "slurm"):
                read = replace(self._site_machine, slurm=slurm.site).for_log(self.workload, self._history) or Machine()
            if machine.nodes and not read.nodes:
                raise BadKeyError(("slurm_conf",), "it describes no nodes. Edit a copy of the whole of today's file.")
            kept = {"origin": machine.origin, "usage_time": machine.usage_time, "dependencies": machine.dependencies}
            machine = read.model_copy(update=kept)
        return build(change, machine, self.workload, keys, slurm.enforces_limits, self._lead)

    def _variant(self, change: Change) -> tuple[Variant, Built]:
        keys, slurm, log = DottedKeys.of(change), self._edited(change), self.workload
        policy, given = self._given.policy_for(change, slurm.settings), self._given.effects_for(change)
        built, affected, notes = self._built(change, slurm, keys.machine), None, list[str]()
        if built.jobs is not log or not (built.machine is self.machine or _is_same(built.machine, self.machine)):
            with at_key():
                log, _, _, affected, warnings = refit(log, built.machine, change.refused, built.jobs.jobs)
            notes = [f"{text[:1].upper()}{text[1:]}." for text in warnings]
        effects = self.effects
        if keys.effects or (effects and log is not self.workload):
            with below_key("set") if keys.effects else below_key(), at_key():
                log = log.under(given.overrun_option(self._options.overrun))
                effects = given.settled(log.released, self._options.overrun)
        if change.preemptible and policy.settings["backfill"] != SLURM:
            raise BadKeyError(
                ("preemptible",), "only the policy slurm preempts by QOS. Replay the site with --policy slurm."
            )
        rules = self._options.model_dump(include={"seed", "overrun", "max_events"})
        return Variant(log, policy, effects, rules, affected or Affected.none_of(log), tuple(notes)), built


def _is_same(one: Machine, other: Machine) -> bool:
    """The order of partitions and of types of node matters."""
    return dict(one) == dict(other) and [*one.partitions, *one.nodes] == [*other.partitions, *other.nodes]
