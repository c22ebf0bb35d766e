"""The study that looks for better settings of Slurm."""

from collections.abc import Mapping
from typing import Any

import policies
from policies.policy import flatten
from sim_engine import InputError, Workload
from sim_engine.documents import validate
from sim_engine.units import DAY
from sweeps.site import Site
from sweeps.study.loading import plan_for
from sweeps.study.plan import Plan
from sweeps.study.schema import Periods
from sweeps.tuning.calibration import CalibratedReplay, calibrate
from sweeps.tuning.record import TuningRecord

TODAY = "today"
OBJECTIVES = ("mean_wait", "mean_bounded_slowdown", "p99_wait")
LEEWAY = 1.1  # on each objective, as a multiple of today's
LEEWAY_ON_MAX_WAIT = 1.25
TRIALS = 300

_WEIGHT = {"low": 10, "high": 100_000, "log": True}


def prepare_search(site: Site, changes: Mapping[str, Any]) -> tuple[Plan, TuningRecord]:
    """Calibrate, and make the study. `changes` are to its keys."""
    periods = {key.partition(".")[2]: value for key, value in flatten(changes).items() if key.startswith("periods.")}
    train = validate(Periods, periods).train
    if train == 1:
        raise InputError("periods.train is 1, but advice is judged on a held-out period. Leave some, as with 0.6.")
    if site.policy and site.policy[0].endswith(".py"):
        raise InputError("today's policy must be a preset. To compare with a policy file, write a study.")
    log = site.read()
    calibration = calibrate(log, site.machine_for(log), site.policy, train)
    return plan_for(calibration.workload, _study(calibration), changes), TuningRecord.of(calibration, site)


def _study(calibration: CalibratedReplay) -> dict[str, Any]:
    """The content of a study file, but for the workload. Settings that cannot matter here are left as they are."""
    workload, (name, settings) = calibration.workload, calibration.policy
    today = policies.make(name, settings).settings
    start = today if name == "slurm" else policies.make("slurm").settings
    window = max(DAY, min(-(-workload.limit.max() // DAY) * DAY, 30 * DAY))  # Slurm's manual advises the longest limit

    def around(key: str, *choices: float) -> dict[str, list[float]]:
        return {key: sorted({start[key], *map(type(start[key]), choices)} - {0})}

    space: dict[str, Any] = {f"order.{factor}": _WEIGHT for factor in _factors(workload)}
    space |= {"order.favor_small": [False, True], "order.small_relative_to_time": [False, True]}
    space |= around("order.max_age", DAY, 3 * DAY, 7 * DAY, 14 * DAY, 28 * DAY)
    space |= around("order.half_life", DAY, 7 * DAY, 28 * DAY) if "order.fairshare" in space else {}
    space |= around("backfill.bf_window", DAY, window) | around("backfill.bf_max_job_test", 30, 100, 500)
    return {
        "name": f"tune-{workload.name.partition('.')[0]}",
        "workloads": [{"trace": workload.name}],
        "replay": {"overrun": True},
        "periods": {"train": calibration.train, "warmup": 30 * DAY},
        "policy": {"name": "slurm", **start},
        "space": space,
        "objectives": list(OBJECTIVES),
        "constraints": [
            *({"metric": metric, "max": LEEWAY, "relative_to": TODAY} for metric in OBJECTIVES),
            {"metric": "max_wait", "max": LEEWAY_ON_MAX_WAIT, "relative_to": TODAY},
        ],
        "baselines": [{"name": "easy", **today, "label": TODAY}],
        "search": {"sampler": "tpe", "trials": TRIALS},
    }


def _factors(workload: Workload) -> list[str]:
    factors = ["age", "size", *["fairshare"] * workload.has_users]
    if machine := workload.machine:
        requests = workload.requests
        for factor, sections, places in (
            ("partition", machine.partitions, requests.partition),
            ("qos", machine.qos, requests.qos),
        ):
            priorities = [*(section.priority for section in sections.values()), 0]
            factors += [factor] * (len({priorities[place] for place in set(places.tolist())}) > 1)
    return factors
