"""Loading and running a replay study."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Self

import pyarrow as pa

import policies
from policies.plugins import Plugin
from sim_engine import Result, Workload, lower_bounds, simulate
from sim_engine.base.documents import at_key
from sim_engine.base.overrides import split_keys
from sim_engine.effects.settings import Effects
from sim_engine.metrics.measure import estimate_scores
from sweeps.kinds.replay import checks
from sweeps.kinds.replay.inputs import at_site, pin_weights
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.kinds.replay.seeds import replay_draws
from sweeps.kinds.workloads import under_rules, with_workloads
from sweeps.sites.model import site_warmup
from sweeps.stored.folder import JOBS
from sweeps.study.plan import Origin
from sweeps.study.schema import Settings
from sweeps.study.workload_plan import WorkloadPlan
from sweeps.training.checks import check_training, warm_up_training


class ReplayPlan(WorkloadPlan):
    study: ReplayStudy
    tables = (JOBS,)
    per_job_metrics = (
        *("mean_bounded_slowdown", "mean_wait", "mean_response", "median_wait", "p99_wait"),
        *("estimate_accuracy", "underestimation_rate"),
    )

    def load(self, origin: Origin) -> Self:
        study, site = at_site(self.study, origin)
        plan = with_workloads(replace(self, study=study)._with_files(origin), origin.folder, site)
        if not site or "warmup" in study.periods.model_fields_set:
            return plan
        warmup = max(site_warmup(workload, study.periods.window is not None) for workload in plan.workloads)
        periods = study.periods.model_copy(update={"warmup": warmup})
        return replace(plan, study=plan.study.model_copy(update={"periods": periods}))

    def load_on(self, workload: Workload) -> Self:
        """Like `load`, for a workload that has been read and put on its machine already."""
        return replace(self._with_files(Origin()), workloads=(under_rules(self.study, workload).released,))

    def _with_files(self, origin: Origin) -> Self:
        study, weights = pin_weights(self.study, origin.folder)
        effects, files = study.effects.pinned(origin.folder, origin.overridden)
        plugins = []
        for place, name in enumerate(study.plugins):
            with at_key("plugins", place):
                plugins.append(Plugin.read(origin.folder / os.path.expanduser(name), for_study=True))
                plugins[-1].install()
        study = study.model_copy(update={"effects": effects})
        return replace(self, study=study, weights=weights, files=files, plugins=tuple(plugins)).with_space()

    def check(self) -> None:
        super().check()
        check_training(self, self.check_metric)
        self._compile()  # this shows the mistakes in users' stages

    def check_metric(self, name: str) -> None:
        checks.check_metric(name, self.study, self.workloads)

    def _compile(self) -> None:
        checks.compile_stages(self.study, self)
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
        scenario, replay = self.scenarios[number], self.study.replay
        of_effects, of_policy = split_keys(settings, Effects.model_fields)
        return simulate(
            self.segment(number),
            policies.Policy("trial", of_policy),
            seed=scenario.seed,
            overrun=replay.overrun,
            max_events=replay.max_events,
            effects=self.effects(scenario.workload, of_effects),
        )

    def tables_of(self, run: Result) -> dict[str, pa.Table]:
        jobs = run.jobs
        if "neighbor_slowdown" in jobs.column_names:
            jobs = jobs.append_column("utilization", [run.utilization_during_jobs()])
        return {JOBS: jobs.filter(jobs["measured"]).drop_columns("measured")}

    def job_table(self, run: Result) -> pa.Table:
        jobs = super().job_table(run)
        for name, values in estimate_scores(run.workload, run.estimates).items():
            jobs = jobs.append_column(name, pa.array(values))
        return jobs
