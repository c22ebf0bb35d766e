"""Loading and running a replay study."""

import itertools
import os
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import pyarrow as pa

import policies
from policies.plugins import Plugin
from sim_engine import Result, Workload, lower_bounds, simulate
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.overrides import split_keys
from sim_engine.effects.settings import Effects, effect_names
from sim_engine.metrics.harm import REFERENCE_WAIT
from sim_engine.metrics.measure import estimate_scores
from sim_engine.programs.program import running
from sim_engine.replay.result import with_pieces_joined
from sim_engine.workloads.columns import set_columns
from sweeps.kinds.replay import checks
from sweeps.kinds.replay.changed_machine import ChangedMachines, on_hardware
from sweeps.kinds.replay.inputs import at_site, pin_weights
from sweeps.kinds.replay.other_jobs import OtherJobs
from sweeps.kinds.replay.own_effects import checked_effects
from sweeps.kinds.replay.own_metrics import own_metrics, try_metrics
from sweeps.kinds.replay.parameters import declared_keys
from sweeps.kinds.replay.reference_waits import with_reference_waits, without_reference_waits
from sweeps.kinds.replay.replicas import with_default_counts
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.kinds.replay.seeds import replay_draws
from sweeps.kinds.workloads import under_rules, with_workloads
from sweeps.scenarios.waits import SOURCE
from sweeps.sites.model import site_warmup
from sweeps.stored.folder import JOBS
from sweeps.study.ensemble_plan import EnsemblePlan
from sweeps.study.plan import Origin
from sweeps.study.policies import split_machine_keys
from sweeps.study.schema import Settings
from sweeps.study.schema.axes import is_axis
from sweeps.training.checks import check_training, warm_up_training

_MOST_WITH_JOBS = 12  # points of a grid whose jobs are all stored


class ReplayPlan(EnsemblePlan):
    study: ReplayStudy
    tables = (JOBS,)
    per_job_metrics = (
        *("mean_bounded_slowdown", "mean_wait", "mean_response", "median_wait", "p99_wait"),
        *("estimate_accuracy", "underestimation_rate"),
    )

    def load(self, origin: Origin) -> Self:
        study, site = at_site(self.study, origin)
        plan = with_workloads(replace(self, study=study)._with_files(origin), origin.folder, site)
        plan = plan._on_hardware()._with_machine_keys()._with_counts()
        if not site or "warmup" in study.periods.model_fields_set:
            return plan
        warmup = max(site_warmup(workload, study.periods.window is not None) for workload in plan.workloads)
        periods = study.periods.model_copy(update={"warmup": warmup})
        return replace(plan, study=plan.study.model_copy(update={"periods": periods}))

    def _with_counts(self) -> Self:
        """The folder keeps the numbers of replicas, so a study that states none has none."""
        return replace(self, study=self.study.model_copy(update={"ensemble": with_default_counts(self)}))

    def load_on(self, workload: Workload) -> Self:
        """Like `load`, for a workload that has been read and put on its machine already."""
        for key in self.study.axes:
            problem = "more hardware or less load always wins, so there is nothing to tune."
            raise BadKeyError(("space", key), f"{problem} To see what it would change, use `schedlab whatif`.")
        plan = replace(self._with_files(Origin()), workloads=(under_rules(self.study, workload).released,))
        return plan._with_machine_keys()

    def _with_files(self, origin: Origin) -> Self:
        study, weights = pin_weights(self.study, origin.folder)
        plugins = []
        for place, name in enumerate(study.plugins):
            with at_key("plugins", place):
                plugins.append(Plugin.read(origin.folder / os.path.expanduser(name), for_study=True))
                plugins[-1].install()
        effects, files = checked_effects(study, plugins).pinned(origin.folder, origin.overridden)
        study = study.model_copy(update={"effects": effects})
        study = study.with_metrics(own_metrics(study, plugins))
        plan = replace(self, study=study, weights=weights, files=files, plugins=tuple(plugins))
        return plan if study.changes_machine else plan.with_space()

    def _on_hardware(self) -> Self:
        """Put each workload on the machine of its point."""
        workloads = list(self.workloads)
        for number, variant in enumerate(self.study.variants):
            if changes := split_machine_keys(variant.point)[0]:
                with below_key("space"):
                    workloads[number] = on_hardware(workloads[number], changes, self.study.changes_machine)
        return replace(self, workloads=tuple(workloads))

    @cached_property
    def _other_jobs(self) -> dict[str, OtherJobs]:
        return {}

    def other_jobs(self, workload: int, changes: Settings) -> OtherJobs:
        if (name := repr((workload, changes))) not in self._other_jobs:
            self._other_jobs[name] = OtherJobs(self, workload, changes)
        return self._other_jobs[name]

    @property
    def keeps_all_tables(self) -> bool:
        return (self.study.search.is_grid or not self.study.space) and self.trials <= _MOST_WITH_JOBS

    def parameter_records(self) -> dict[str, dict[str, str]]:
        with running(self.programs):
            return declared_keys(self.study)

    def _with_machine_keys(self) -> Self:
        """Keys of the machine can be checked only once the workloads are on it."""
        if not self.study.changes_machine:
            return self
        with running(self.programs):
            return replace(self, space=checks.check_with_machines(self.study, self.machines))

    @cached_property
    def machines(self) -> list[ChangedMachines]:
        """Per workload."""
        return [ChangedMachines(workload) for workload in self.workloads]

    def check(self) -> None:
        super().check()
        for (place, entry), number in itertools.product(enumerate(self.study.baselines), range(len(self.workloads))):
            if changes := split_keys(entry, {"workload"})[0]:
                with below_key("baselines", place):
                    self.other_jobs(number, changes)
        check_training(self, self.check_metric)
        self._compile()  # this shows the mistakes in users' stages
        try_metrics(self, self.study, self._replay)

    def check_metric(self, name: str) -> None:
        checks.check_metric(name, self.study, self.workloads)

    def _compile(self) -> None:
        checks.compile_stages(self.study, self, self.machines)
        warm_up_training(self)

    def warm_up(self) -> None:
        self._compile()
        one_job = Workload.from_arrays(submit=[0], runtime=[1], size=[1], machine_size=1)
        _ = simulate(one_job, policies.make("fcfs")).metrics
        for workload in self.workloads:
            if workload.machine and workload.machine.dependencies:
                lower_bounds(workload)

    def depends_on_seed(self, settings: Settings) -> bool:
        return replay_draws(settings, self.study.effects)

    def effects(self, workload: int, changes: Settings | None = None) -> Effects:
        if changes:
            return self.study.effects.changed(changes).settled(self.workloads[workload], self.study.replay.overrun)
        return self._unchanged_effects[workload]

    @cached_property
    def _unchanged_effects(self) -> list[Effects]:
        return [self.study.effects.settled(workload, self.study.replay.overrun) for workload in self.workloads]

    def warnings(self, workload: int) -> list[str]:
        log = self.workloads[workload]
        return [*log.warnings, *self.effects(workload).notes(log), *checks.remarks(self.study, log)]

    def simulate(self, settings: Settings, number: int) -> Result:
        scenario, jobs = self.scenarios[number], self.segment(number)
        if scenario.replica and REFERENCE_WAIT in jobs.column_names:
            jobs = self._kept.get(scenario.period, (REFERENCE_WAIT, number), partial(self._paired, number, jobs))
        return self._replay(settings, number, jobs)

    def _paired(self, number: int, jobs: Workload) -> Workload:
        """A search replica gets the waits of the first baseline on it as its reference. A verdict replica gets none."""
        entry = next((own for own in self.study.baselines if not any(map(is_axis, own))), None)
        if self.scenarios[number].period != "train" or entry is None:
            return without_reference_waits(jobs)
        settings = self.study.candidate(entry, {})[0]
        return with_reference_waits(jobs, lambda own: [self._replay(settings, number, own)])

    def _replay(self, settings: Settings, number: int, jobs: Workload) -> Result:
        scenario, replay = self.scenarios[number], self.study.replay
        of_machine, others = split_machine_keys(settings)
        of_workload, others = split_keys(others, {"workload"})
        of_effects, of_policy = split_keys(others, effect_names())
        effects, machines = self.effects(scenario.workload, of_effects), self.machines[scenario.workload]
        if of_workload:
            other = self.other_jobs(scenario.workload, of_workload)
            jobs, machines = other.segment(scenario), other.machines
            effects = effects and self._effects_on(other.log, of_effects)
        if of_machine:
            jobs = machines.with_all_work(of_machine, jobs)
            effects = effects and self._effects_on(machines.refitted(of_machine).workload, of_effects)
        result = simulate(
            jobs,
            policies.Policy("trial", of_policy),
            seed=scenario.replay_seed,
            overrun=replay.overrun,
            max_events=replay.max_events,
            effects=effects.open_ended() if scenario.replica else effects,
        )
        return with_pieces_joined(result, SOURCE) if SOURCE in jobs.column_names else result

    def _effects_on(self, whole: Workload, changes: Settings) -> Effects:
        """Effects take some of their defaults from the whole log and its machine."""
        return self.study.effects.changed(changes).settled(whole, self.study.replay.overrun)

    def tables_of(self, run: Result) -> dict[str, pa.Table]:
        """The intervals of users' metrics are computed from the stored jobs, which then need every column."""
        measured = run.jobs["measured"]
        jobs = run.measured_jobs if self.study.custom_metrics else run.jobs.filter(measured).drop_columns("measured")
        if "neighbor_slowdown" in jobs.column_names:
            jobs = set_columns(jobs, {"utilization": run.utilization_during_jobs()[measured.to_numpy()]})
        return {JOBS: jobs}

    def job_table(self, run: Result) -> pa.Table:
        jobs = super().job_table(run)
        for name, values in estimate_scores(run.workload, run.estimates).items():
            jobs = jobs.append_column(name, pa.array(values))
        return jobs
