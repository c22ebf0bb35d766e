"""The study that looks for better settings of a site's scheduler, and better limits."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, Literal

import numpy as np

import policies
from sim_engine import InputError, Result, Simulation, Workload
from sim_engine.base.documents import validate
from sim_engine.base.overrides import flatten, split_keys, top_key, unprefixed
from sim_engine.effects.settings import Effects
from sim_engine.metrics.harm import PROTECTED
from sweeps.checking.site import PBS, SiteCheck
from sweeps.evaluation.tasks import Evaluator
from sweeps.kinds.registry import read_study
from sweeps.kinds.replay.machine_keys import MachineKeys
from sweeps.kinds.replay.reference_waits import with_reference_waits
from sweeps.kinds.replay.run import ReplayPlan
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.sites.model import site_warmup
from sweeps.sites.site import SLURM, Site
from sweeps.study.changes import change_study
from sweeps.study.policies import make_policy, split_machine_keys
from sweeps.study.schema import Periods
from sweeps.study.schema.workloads import ReplayRules
from sweeps.tuning import pbs
from sweeps.tuning.limits import NONE_BINDS, BindingLimit, binding_limits, with_user_classes
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.slurm_space import slurm_space

TODAY = "today"
OBJECTIVES = ("mean_wait", "mean_bounded_slowdown", "p99_wait")
MOST_RATIO = 1.1  # the most that a trial's score on each objective may be, as a multiple of today's
MOST_MAX_WAIT_RATIO = 1.25
MOST_HARM = 0.05  # to any account, partition or QOS, as the metric `group_harm` has it
WITHOUT_HOLDS = {
    "mean_wait": "mean_eligible_wait",
    "mean_bounded_slowdown": "mean_eligible_slowdown",
    "p99_wait": "p99_eligible_wait",
    "max_wait": "max_eligible_wait",
}
TRIALS, FEWEST_TRIALS = 300, 100
TRAINING_JOBS = 7_500_000  # over all trials; a larger log gets fewer trials
REPLICAS, FEWEST_REPLICAS = 16, 8  # of the held-out period
REPLICA_JOBS = 800_000  # over all replicas. Each also replays the training period, as its warm-up.

Scope = Literal["order", "limits", "both"]

_EXAMPLE = "space.machine.user_max_running=[10,20,unlimited]"


def _check_site(site: Site, changes: Mapping[str, Any], user_names: bool, scheduler: str) -> SiteCheck:
    """The check of the model that the study will replay. `changes` are to the study's keys."""
    flat = flatten(changes)
    if validate(Periods, unprefixed("periods", flat)).train == 1:
        raise InputError("periods.train is 1, but advice is judged on a held-out period. Leave some, as with 0.6.")
    if site.policy and site.policy[0].endswith(".py"):
        raise InputError("today's policy must be a preset. To compare with a policy file, write a study.")
    for dotted in changes:
        if top_key(dotted) in ("workloads", "machine", "slurm_conf", "slurm_dumps", "plugins"):
            raise InputError(f"--set {dotted}: this command has options of its own for the log and the machine.")
    shared = ("periods.train", "seed", *(f"replay.{key}" for key in ReplayRules.model_fields))
    of_effects = split_keys(changes, Effects.model_fields)[0]
    of_check = of_effects | {key: value for key, value in flat.items() if key.lower() in shared}
    return SiteCheck(site, of_check, user_names, scheduler)


def prepare_search(
    site: Site,
    changes: Mapping[str, Any],
    user_names: bool = False,
    will_run: bool = True,
    scheduler: str = "",
    scope: Scope = "order",
) -> tuple[ReplayPlan, TuningRecord]:
    """Check the model, and make the study.

    Args:
        site: The site.
        changes: Dotted keys of the study, with their values.
        user_names: Whether the check shows the names of accounts.
        will_run: If not, today's waits are not replayed for the guard against harm.
        scheduler: `slurm` or `pbs`, if the user has said which the site runs.
        scope: Whether to search the order of the queue, the limits for which jobs wait, or both.
    """
    check = _check_site(site, changes, user_names, scheduler)
    workload, limits = check.model.workload, None
    study = _study(workload, check, site, has_windows="periods.window" in map(str.lower, flatten(changes)))
    if scope != "order":
        plan = _plan(workload, study, changes)
        limits = _binding_limits(plan)
        if scope == "limits":
            study |= {"policy": {key: own for key, own in study["baselines"][0].items() if key != "label"}, "space": {}}
        keys = MachineKeys(plan.workloads[0])  # the user's own key for a limit may be spelt differently
        given = {keys.path(key) for key in split_machine_keys(plan.study.space)[0]}
        added = [own for own in limits if len(own.choices) > 1 and keys.path(own.key) not in given]
        study["space"] |= {own.key: own.choices for own in added}
    plan = _plan(workload, study, changes)
    if scope == "limits":
        if not plan.study.space:
            raise InputError(f"--only-limits: {NONE_BINDS} Name one to try, as in --set '{_EXAMPLE}'.")
        is_finite = all(axis.dimension.choices for axis in plan.space.axes)
        if is_finite and plan.space.grid_size() <= plan.trials and "search.sampler" not in flatten(changes):
            study["search"] = {"sampler": "grid"}
    if plan.study.changes_machine and workload.has_users:
        workload = with_user_classes(workload, check.options.periods.train)
    if will_run and any(len(workload.texts(column)[0]) > 1 for column in PROTECTED):
        workload = _with_todays_waits(workload, study, changes)
        study["constraints"].append({"metric": "group_harm", "max": MOST_HARM})
    return _plan(workload, study, changes), TuningRecord.of(check, site, limits)


def _binding_limits(plan: ReplayPlan) -> list[BindingLimit]:
    study, (log,) = plan.study, plan.workloads
    training = Simulation(
        log.split(study.periods.train)[0],
        make_policy(study.baselines[0]).policy,
        seed=study.seed,
        overrun=study.replay.overrun,
        max_events=study.replay.max_events,
        effects=plan.effects(0),
    )
    return binding_limits(training, log)


def _plan(workload: Workload, content: Mapping[str, Any], changes: Mapping[str, Any]) -> ReplayPlan:
    content = dict(content)
    for dotted, value in changes.items():
        change_study(content, dotted, value)
    if not isinstance(study := read_study(content), ReplayStudy):
        raise InputError(f"--set {study.kind}: this command replays the log. Write a study for `schedlab sweep`.")
    plan = ReplayPlan(study).load_on(workload)
    plan.check()
    if not plan.study.baselines:
        raise InputError("--set baselines: advice is judged against the first baseline, today's. Keep it.")
    return plan


def _with_todays_waits(workload: Workload, study: Mapping[str, Any], changes: Mapping[str, Any]) -> Workload:
    """Add each job's wait under today's settings, from the same segments that the trials will run."""

    def replays(log: Workload) -> Iterator[Result]:
        plan = _plan(log, study, changes)
        today, evaluator = plan.study.candidate(plan.study.baselines[0], {})[0], Evaluator(plan)
        return (evaluator.replay(today, number) for number, own in enumerate(plan.scenarios) if not own.replica)

    return with_reference_waits(workload, replays)


def _study(workload: Workload, check: SiteCheck, site: Site, has_windows: bool) -> dict[str, Any]:
    """The content of a study file, but for the workload. No setting shortens a hold, so metrics leave holds out."""
    (name, settings), train, released = check.model.policy, check.options.periods.train, workload.released
    start = policies.make(SLURM, site.settings).settings
    *objectives, longest = (
        metric if released.held is None else WITHOUT_HOLDS[metric] for metric in (*OBJECTIVES, "max_wait")
    )
    training_jobs = max(1, int(np.sum(released.submit < released.time_at(train))))
    return {
        "name": f"tune-{workload.name.partition('.')[0]}",
        "workloads": [{"trace": workload.name}],
        "periods": {"train": train, "warmup": site_warmup(workload, has_windows)},
        "policy": dict(pbs.POLICY) if check.scheduler == PBS else {"name": SLURM, **start},
        "space": deepcopy(pbs.SPACE) if check.scheduler == PBS else slurm_space(workload, start, site),
        "objectives": objectives,
        "constraints": [
            *({"metric": metric, "max": MOST_RATIO, "relative_to": TODAY} for metric in objectives),
            {"metric": longest, "max": MOST_MAX_WAIT_RATIO, "relative_to": TODAY},
        ],
        "baselines": [{"name": "easy", **policies.make(name, settings).settings, "label": TODAY}],
        "search": {"trials": int(np.clip(TRAINING_JOBS // training_jobs, FEWEST_TRIALS, TRIALS))},
        "ensemble": {"search": 0, "verdict": int(np.clip(REPLICA_JOBS // len(workload), FEWEST_REPLICAS, REPLICAS))},
    }
