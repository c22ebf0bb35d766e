"""From the lines of slurm.conf to the settings of the preset `slurm`. `edits.py` goes the other way."""

import math
import re
from fractions import Fraction
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, KeyValues
from policies.slurm.notes import Notes, shown
from policies.slurm.tres import weights_in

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
TRES_WEIGHTS = {"order.cpus": "CPU", "order.memory": "Mem", "order.nodes": "Node", "order.gpus": "GRES/gpu"}
RAW = {
    "order.raw_partition": "NO_NORMAL_PART",
    "order.raw_qos": "NO_NORMAL_QOS",
    "order.raw_resources": "NO_NORMAL_TRES",
}
FLAGS = {
    "order.small_relative_to_time": ("SMALL_RELATIVE_TO_TIME", True),
    "order.fair_tree": ("NO_FAIR_TREE", False),
    **{key: (name, True) for key, name in RAW.items()},
}
SWITCHES = {
    f"backfill.{name}": name for name in ("bf_one_resv_per_job", "bf_licenses", "bf_continue", "assoc_limit_stop")
}

_RESOURCES = dict(zip(("cores", "memory", "nodes", "gpus"), TRES_WEIGHTS, strict=True))
_MICROSECOND = Fraction(1, 1_000_000)


class _SchedulerParameter(NamedTuple):
    name: str
    unit: int | Fraction = 1  # multiplies the file's value to give the setting
    least: int = 1
    most: int = 2**31 - 1
    zero_is_absent: bool = False  # the setting 0 stands for a file without the parameter


SCHEDULER = {
    "backfill.queue_depth" if own.name == "default_queue_depth" else f"backfill.{own.name}": own
    for own in (
        _SchedulerParameter("bf_interval", most=10_800),
        _SchedulerParameter("bf_window", unit=60, most=43_200),
        _SchedulerParameter("bf_max_job_test", most=1_000_000),
        _SchedulerParameter("bf_max_job_user", least=0, most=1_000_000),
        _SchedulerParameter("bf_max_job_part", least=0, most=1_000_000),
        _SchedulerParameter("bf_max_job_user_part", least=0, most=1_000_000),
        _SchedulerParameter("bf_max_job_assoc", least=0, most=1_000_000),
        _SchedulerParameter("bf_max_job_start", least=0, most=10_000),
        _SchedulerParameter("bf_max_job_array_resv", least=0, most=1000),
        _SchedulerParameter("bf_job_part_count_reserve", least=0, most=100_000),
        _SchedulerParameter("bf_min_age_reserve", least=0, most=2_592_000),
        _SchedulerParameter("bf_min_prio_reserve", most=2**32 - 1, zero_is_absent=True),
        _SchedulerParameter("bf_node_space_size", least=2, most=2_000_000, zero_is_absent=True),
        _SchedulerParameter("bf_resolution", most=3600),
        _SchedulerParameter("bf_max_time", most=3600, zero_is_absent=True),
        _SchedulerParameter("bf_yield_interval", unit=_MICROSECOND, most=10_000_000),
        _SchedulerParameter("bf_yield_sleep", unit=_MICROSECOND, most=10_000_000),
        _SchedulerParameter("default_queue_depth"),
        _SchedulerParameter("partition_job_depth", least=0),
    )
}


def take_settings(conf: KeyValues, notes: Notes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that the file states, and the keys of the machine that belong to its priorities."""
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
    flags = conf.get("priorityflags", ABSENT).options()
    if "depth_oblivious" in flags:
        settings["order.fair_tree"] = False
    if "no_normal_all" in flags:
        settings |= dict.fromkeys(RAW, True)
        if "" < conf.get("slurm_version", ABSENT).text < "25.11":
            effect = "scontrol may show it for any one of the NO_NORMAL flags; give slurm.conf itself"
            notes.add("which factors PriorityFlags=NO_NORMAL_ALL stands for", effect=effect)
    settings |= {key: meaning for key, (name, meaning) in FLAGS.items() if name.lower() in flags}
    keys: dict[str, Any] = {"billing_rule": "max" if flags.keys() & {"max_tres", "max_tres_gres"} else "sum"}
    listed = conf.take("PriorityWeightTRES") or ABSENT
    if (conf.take("PriorityType") or ABSENT).text.lower() == "priority/basic":
        settings = {}
    else:
        weights = {name: int(it) if it.is_integer() else it for name, it in weights_in(listed, notes).items()}
        settings |= {key: weights.pop(name) for name, key in _RESOURCES.items() if name in weights}
        keys["resource_priority"] = {name: weight for name, weight in weights.items() if weight}
    return settings | _take_scheduler(conf, notes), keys


def _take_scheduler(conf: KeyValues, notes: Notes) -> dict[str, Any]:
    parameters = conf.get("schedulerparameters", ABSENT).options()
    settings: dict[str, Any] = {key: True for key, name in SWITCHES.items() if name in parameters}
    backfills = (conf.take("SchedulerType") or ABSENT).text.lower() != "sched/builtin"
    for key, (name, unit, least, most, zero_is_absent) in SCHEDULER.items():
        if not (value := parameters.get(name)):
            continue
        digits = re.match(r"[-+]?[0-9]{1,18}", value.text)  # Slurm ignores what follows them
        number = int(digits[0]) if digits else None
        if (name, number) == ("bf_interval", -1):
            backfills = False
        elif number is not None and least <= number <= most:
            settings[key] = unit * number if isinstance(unit, int) else float(unit * number)
            if digits and digits[0] != value.text:
                notes.add(f"SchedulerParameters={shown(value)}, which Slurm reads as {number}")
        elif not (number == 0 and zero_is_absent):
            notes.add(f"SchedulerParameters={shown(value)}, which is out of range, so its default holds")
    return settings if backfills else settings | {"backfill.bf_max_job_test": 0}
