"""Policies on the engine."""

import pyarrow as pa

import policies
from policies.learning.weights import Weights
from sim_engine import Result, Workload, lower_bounds, simulate
from sim_engine.effects.settings import Effects
from sim_engine.metrics.definitions import METRICS, OVERALL
from sweeps.kinds import REPLAY
from sweeps.kinds.kind import Kind, Settings
from sweeps.seeds import replay_draws
from sweeps.stored.folder import JOBS
from sweeps.study import policy_checks
from sweeps.study.plan import Plan, Scenario
from sweeps.study.policies import baseline_label, make_policy
from sweeps.study.schema import Study
from sweeps.training.checks import check_training


class Replays(Kind):
    name = REPLAY
    metrics = METRICS
    headline = tuple(metric.name for metric in OVERALL)

    def label(self, baseline: Settings) -> str:
        return baseline_label(baseline)

    def candidate(self, study: Study, baseline: Settings | None, params: Settings) -> tuple[Settings, Weights | None]:
        made = make_policy(study.policy if baseline is None else baseline, params)
        return made.settings, made.policy.weights

    def restored(self, settings: Settings) -> Settings:
        return make_policy(settings).settings

    def check_baseline(self, study: Study, place: int) -> None:
        policy_checks.check_baseline(study, place)

    def check_trial(self, study: Study, params: Settings) -> Settings:
        return policy_checks.typed_settings(study, params)

    def check_metric(self, plan: Plan, name: str) -> None:
        policy_checks.check_metric(name, plan)

    def check_plan(self, plan: Plan) -> None:
        """Compiling shows the mistakes in users' stages."""
        check_training(plan, lambda name: self.check_metric(plan, name))
        policy_checks.compile_stages(plan)

    def draws(self, study: Study, settings: Settings) -> bool:
        return replay_draws(settings, study.effects)

    def effects(self, study: Study, workload: Workload) -> Effects:
        return study.effects.settled(workload, study.replay.overrun)

    def notes(self, plan: Plan, workload: int) -> list[str]:
        return [*plan.effects(workload).notes(plan.workloads[workload]), *policy_checks.remarks(plan, workload)]

    def warm_up(self, plan: Plan) -> None:
        policy_checks.compile_stages(plan)
        one_job = Workload.from_arrays(submit=[0], runtime=[1], size=[1], machine_size=1)
        _ = simulate(one_job, policies.make("fcfs")).metrics
        for workload in plan.workloads:
            if workload.machine and workload.machine.dependencies:
                lower_bounds(workload)

    def run(self, plan: Plan, settings: Settings, scenario: Scenario, window: Workload | None) -> Result:
        assert window is not None
        replay, effects = plan.study.replay, plan.effects(scenario.workload, settings)
        policy, seed = policies.Policy("trial", settings), scenario.seed
        return simulate(
            window, policy, seed=seed, overrun=replay.overrun, max_events=replay.max_events, effects=effects
        )

    def tables_of(self, run: Result) -> dict[str, pa.Table]:
        jobs = run.jobs
        if "neighbor_slowdown" in jobs.column_names:
            jobs = jobs.append_column("utilization", [run.utilization_during_jobs()])
        return {JOBS: jobs.filter(jobs["measured"]).drop_columns("measured")}


KIND = Replays()
