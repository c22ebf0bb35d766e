"""The study that looks for better settings of Slurm."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import policies
from policies.slurm.settings import WEIGHTS
from sim_engine import InputError, Workload
from sim_engine.base.documents import validate
from sim_engine.base.overrides import flatten, split_keys, top_key, unprefixed
from sim_engine.base.units import DAY
from sim_engine.effects.settings import Effects
from sim_engine.metrics.harm import PROTECTED, REFERENCE_WAIT
from sim_engine.workloads.arrays import with_column
from sweeps.checking.site import SiteCheck
from sweeps.evaluation.tasks import Evaluator
from sweeps.kinds.registry import read_study
from sweeps.kinds.replay.run import ReplayPlan
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.sites.model import site_warmup
from sweeps.sites.site import Site
from sweeps.study.changes import change_study
from sweeps.study.schema import Periods
from sweeps.study.schema.workloads import ReplayRules
from sweeps.tuning.record import TuningRecord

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
PROMISES = tuple(f"order.{name}" for name in ("fairshare", "partition", "qos", "cpus", "memory", "nodes", "gpus"))

_HEAVIEST = 100_000
_SPAN = 10_000  # from the lightest weight that is tried to the heaviest


def _check_site(site: Site, changes: Mapping[str, Any], user_names: bool = False) -> SiteCheck:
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
    return SiteCheck(
        site, of_effects | {key: value for key, value in flat.items() if key.lower() in shared}, user_names
    )


def prepare_search(
    site: Site, changes: Mapping[str, Any], user_names: bool = False, will_run: bool = True
) -> tuple[ReplayPlan, TuningRecord]:
    """Check the model, and make the study. `changes` are to its keys. One that will not run costs no further replay."""
    check = _check_site(site, changes, user_names)
    workload = check.model.workload
    study = _study(workload, check, site, has_windows="periods.window" in map(str.lower, flatten(changes)))
    if will_run and any(len(workload.texts(column)[0]) > 1 for column in PROTECTED):
        workload = _with_todays_waits(workload, study, changes)
        study["constraints"].append({"metric": "group_harm", "max": MOST_HARM})
    return _plan(workload, study, changes), TuningRecord.of(check, site)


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
    plan = _plan(with_column(workload, REFERENCE_WAIT, np.arange(len(workload), dtype=float)), study, changes)
    today, evaluator = plan.study.candidate(plan.study.baselines[0], {})[0], Evaluator(plan)
    total, count = np.zeros((2, len(workload)))
    for number in range(len(plan.scenarios)):
        result = evaluator.replay(today, number)
        measured = result.workload.measured
        rows = result.workload.amounts(REFERENCE_WAIT)[measured].astype(int)  # an effect may have refused some
        total[rows] += result.jobs["wait"].to_numpy()[measured]
        count[rows] += 1
    return with_column(workload, REFERENCE_WAIT, total / np.maximum(count, 1))


def _study(workload: Workload, check: SiteCheck, site: Site, has_windows: bool) -> dict[str, Any]:
    """The content of a study file, but for the workload. No setting shortens a hold, so metrics leave holds out."""
    (name, settings), train, released = check.model.policy, check.options.periods.train, workload.released
    start = policies.make("slurm", site.settings).settings
    *objectives, longest = (
        metric if released.held is None else WITHOUT_HOLDS[metric] for metric in (*OBJECTIVES, "max_wait")
    )
    training_jobs = max(1, int(np.sum(released.submit < released.time_at(train))))
    return {
        "name": f"tune-{workload.name.partition('.')[0]}",
        "workloads": [{"trace": workload.name}],
        "periods": {"train": train, "warmup": site_warmup(workload, has_windows)},
        "policy": {"name": "slurm", **start},
        "space": _space(workload, start, site),
        "objectives": objectives,
        "constraints": [
            *({"metric": metric, "max": MOST_RATIO, "relative_to": TODAY} for metric in objectives),
            {"metric": longest, "max": MOST_MAX_WAIT_RATIO, "relative_to": TODAY},
        ],
        "baselines": [{"name": "easy", **policies.make(name, settings).settings, "label": TODAY}],
        "search": {"sampler": "tpe", "trials": int(np.clip(TRAINING_JOBS // training_jobs, FEWEST_TRIALS, TRIALS))},
    }


def _space(workload: Workload, start: Mapping[str, Any], site: Site) -> dict[str, Any]:
    """The weights that the site has promised its users stay fixed, and no other weight may exceed its heaviest."""

    def around(key: str, *choices: float) -> dict[str, list[float]]:
        values = sorted({start[key], *map(type(start[key]), choices)} - {0})
        return {key: values} if values != [start[key]] else {}

    written = site.slurm.written if site.slurm else {}
    promised = [key for key in PROMISES if start[key]]
    texts = [written.get(key, "") for key in ("priorityweightassoc", "priorityweighttres")]  # promises too
    others = [int(weight) for text in texts for weight in re.findall(r"(?:^|=)(\d{1,10})", text)]
    heaviest = (
        max(100, *others, *(start[key] for key in (*WEIGHTS, *PROMISES))) if promised or any(others) else _HEAVIEST
    )
    weight = {"low": max(1, heaviest // _SPAN), "high": heaviest, "log": True}
    space: dict[str, Any] = {
        key: weight for key in _weights(workload, bool(site.slurm) or workload.from_slurm) if key not in promised
    }
    space |= {"order.favor_small": [False, True], "order.small_relative_to_time": [False, True]}
    space |= around("order.max_age", DAY, 3 * DAY, 7 * DAY, 14 * DAY, 28 * DAY)
    window = max(DAY, min(-(-workload.limit.max() // DAY) * DAY, 30 * DAY))  # Slurm's manual advises the longest limit
    # Slurm wants each of its limits per user, association and partition within bf_max_job_test.
    inner = max(start[f"backfill.bf_max_job_{name}"] for name in ("user", "user_part", "assoc", "part"))
    depths = [depth for depth in (30, 100, 500) if depth >= inner]
    return space | around("backfill.bf_window", DAY, window) | around("backfill.bf_max_job_test", *depths)


def _weights(workload: Workload, is_slurm: bool) -> list[str]:
    """The weights that can matter for this log. At a Slurm site, fair share is tried only if its shares are known."""
    keys, machine = ["order.age", "order.size"], workload.machine
    if workload.has_users and (not is_slurm or (machine and machine.accounts)):
        keys.append("order.fairshare")
    if machine:
        requests = workload.requests
        for key, sections, places in (
            ("order.partition", machine.partitions, requests.partition),
            ("order.qos", machine.qos, requests.qos),
        ):
            priorities = [*(section.priority for section in sections.values()), 0]
            if len({priorities[place] for place in set(places.tolist())}) > 1:
                keys.append(key)
    return keys
