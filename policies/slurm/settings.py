"""From the lines of slurm.conf to the settings of the preset `slurm`. `edits.py` goes the other way."""

import math
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, KeyValues

WEIGHTS = {
    "order.age": "PriorityWeightAge",
    "order.size": "PriorityWeightJobSize",
    "order.fairshare": "PriorityWeightFairshare",
    "order.partition": "PriorityWeightPartition",
    "order.qos": "PriorityWeightQOS",
}
TIMES = {
    "order.max_age": "PriorityMaxAge",
    "order.half_life": "PriorityDecayHalfLife",
    "order.calc_period": "PriorityCalcPeriod",
}
FLAGS = {"order.small_relative_to_time": ("SMALL_RELATIVE_TO_TIME", True), "order.fair_tree": ("NO_FAIR_TREE", False)}


class _SchedulerParameter(NamedTuple):
    name: str
    unit: int = 1  # multiplies the file's value to give the setting
    least: int = 1
    most: float = math.inf


SCHEDULER = {
    "backfill.bf_interval": _SchedulerParameter("bf_interval", most=10_800),
    "backfill.bf_window": _SchedulerParameter("bf_window", unit=60, most=43_200),
    "backfill.bf_max_job_test": _SchedulerParameter("bf_max_job_test", most=1_000_000),
    "backfill.bf_max_job_user": _SchedulerParameter("bf_max_job_user", least=0, most=1_000_000),
    "backfill.bf_max_job_array_resv": _SchedulerParameter("bf_max_job_array_resv", least=0, most=1000),
    "backfill.bf_node_space_size": _SchedulerParameter("bf_node_space_size", least=2, most=2_000_000),
    "backfill.bf_resolution": _SchedulerParameter("bf_resolution", most=3600),
    "backfill.queue_depth": _SchedulerParameter("default_queue_depth"),
}


def take_settings(conf: KeyValues) -> tuple[dict[str, Any], list[str]]:
    """The settings that the file states, and the flags and parameters that are not modelled."""
    settings: dict[str, Any] = {}
    for key, name in WEIGHTS.items():
        if value := conf.take(name):
            settings[key] = value.whole()
    for key, name in TIMES.items():
        if value := conf.take(name):
            settings[key] = value.seconds() if value.seconds() < math.inf else value.refuse("finite")
    if value := conf.take("PriorityFavorSmall"):
        settings["order.favor_small"] = value.yes()
    if value := conf.take("FairShareDampeningFactor"):
        settings["order.dampening"] = value.whole(1)
    flags = (conf.take("PriorityFlags") or ABSENT).options()
    flags.take("FAIR_TREE")
    if "depth_oblivious" in flags:
        settings["order.fair_tree"] = False
    settings |= {key: meaning for key, (name, meaning) in FLAGS.items() if flags.take(name)}
    if (conf.take("PriorityType") or ABSENT).text.lower() == "priority/basic":
        settings = {}

    parameters = (conf.take("SchedulerParameters") or ABSENT).options()
    backfills = (conf.take("SchedulerType") or ABSENT).text.lower() != "sched/builtin"
    ignored = []
    for key, (name, unit, least, most) in SCHEDULER.items():
        value = parameters.take(name)
        if value and (name, value.text) == ("bf_interval", "-1"):
            backfills = False
        elif value and least <= value.whole(-(2**31)) <= most:
            settings[key] = unit * value.whole()
        elif value:
            ignored.append(f"SchedulerParameters={name}={value.text}, which is out of range, so its default holds")
    if not backfills:
        settings["backfill.bf_max_job_test"] = 0
    not_modelled = [f"PriorityFlags={item}" for item in flags.untaken()]
    not_modelled += [f"SchedulerParameters={item}" for item in parameters.untaken()]
    return settings, not_modelled + ignored
