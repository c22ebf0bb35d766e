"""Between the lines of slurm.conf and the settings of the preset `slurm`, in both directions."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, Entries
from sim_engine.units import DAY, HOUR, MINUTE

_WEIGHTS = {
    "order.age": "PriorityWeightAge",
    "order.size": "PriorityWeightJobSize",
    "order.fairshare": "PriorityWeightFairshare",
    "order.partition": "PriorityWeightPartition",
    "order.qos": "PriorityWeightQOS",
}
_TIMES = {
    "order.max_age": "PriorityMaxAge",
    "order.half_life": "PriorityDecayHalfLife",
    "order.calc_period": "PriorityCalcPeriod",
}
_FLAGS = {"order.small_relative_to_time": ("SMALL_RELATIVE_TO_TIME", True), "order.fair_tree": ("NO_FAIR_TREE", False)}


class _SchedulerParameter(NamedTuple):
    name: str
    unit: int = 1  # of the setting, in one of the file's
    least: int = 1
    most: float = math.inf


_SCHEDULER = {
    "backfill.bf_interval": _SchedulerParameter("bf_interval", most=10_800),
    "backfill.bf_window": _SchedulerParameter("bf_window", unit=60, most=43_200),
    "backfill.bf_max_job_test": _SchedulerParameter("bf_max_job_test", most=1_000_000),
    "backfill.bf_max_job_user": _SchedulerParameter("bf_max_job_user", least=0),
    "backfill.queue_depth": _SchedulerParameter("default_queue_depth"),
}


def take_settings(conf: Entries) -> tuple[dict[str, Any], list[str]]:
    """The settings that differ from Slurm's defaults, and the flags and parameters that have none."""
    settings: dict[str, Any] = {}
    for key, name in _WEIGHTS.items():
        settings |= {key: value.whole()} if (value := conf.take(name)) else {}
    for key, name in _TIMES.items():
        if value := conf.take(name):
            settings[key] = value.seconds() if value.seconds() < math.inf else value.refuse("finite")
    if value := conf.take("PriorityFavorSmall"):
        settings["order.favor_small"] = value.yes()
    if value := conf.take("FairShareDampeningFactor"):
        settings["order.dampening"] = value.whole(1)
    flags = (conf.take("PriorityFlags") or ABSENT).options()
    flags.take("FAIR_TREE")
    if "depth_oblivious" in flags.values:
        settings["order.fair_tree"] = False
    settings |= {key: meaning for key, (name, meaning) in _FLAGS.items() if flags.take(name)}
    if (conf.take("PriorityType") or ABSENT).text.lower() == "priority/basic":
        settings = {}

    parameters = (conf.take("SchedulerParameters") or ABSENT).options()
    backfills = (conf.take("SchedulerType") or ABSENT).text.lower() != "sched/builtin"
    for key, (name, unit, least, _) in _SCHEDULER.items():
        value = parameters.take(name)
        if value and (name, value.text) == ("bf_interval", "-1"):
            backfills = False
        elif value:
            settings[key] = unit * value.whole(least)
    settings |= {} if backfills else {"backfill.bf_max_job_test": 0}
    left = [
        *(f"PriorityFlags={item}" for item in flags.left()),
        *(f"SchedulerParameters={item}" for item in parameters.left()),
    ]
    return settings, left


def _time(seconds: float) -> str:
    days, hours, minutes = int(seconds // DAY), int(seconds % DAY // HOUR), int(seconds % HOUR // MINUTE)
    return f"{days}-{hours:02}:{minutes:02}:{int(seconds % MINUTE):02}"


def conf_lines(old: Mapping[str, Any], new: Mapping[str, Any], written: Mapping[str, str]) -> list[str]:
    """The lines that turn the complete settings `old` into `new`, and a comment for each value that Slurm refuses.

    `written` is the present file's text by key in lower case. What else its lists of flags hold is kept.
    """
    changed = {key: value for key, value in new.items() if old.get(key) != value}
    if written.get("prioritytype", "").lower() == "priority/basic" and any(key.startswith("order.") for key in changed):
        changed |= {key: value for key, value in new.items() if key.startswith("order.")}  # idle lines would wake up
    switch = []
    if changed.get("backfill.bf_max_job_test") == 0:
        switch = ["SchedulerType=sched/builtin"]
        del changed["backfill.bf_max_job_test"]
    elif old.get("backfill.bf_max_job_test") == 0 and new["backfill.bf_max_job_test"]:
        switch = ["SchedulerType=sched/backfill"]
        changed["backfill.bf_interval"] = new["backfill.bf_interval"]  # it may have been -1

    refused = {key: value for key, value in changed.items() if not _can_be_written(key, value)}
    changed = {key: value for key, value in changed.items() if key not in refused}
    parameters = {
        name: f"{name}={round(changed[key] / unit)}" for key, (name, unit, *_) in _SCHEDULER.items() if key in changed
    }
    return [
        *_priority_lines(changed, written),
        *switch,
        *_edited_list("SchedulerParameters", parameters, written),
        *(f"# Slurm has no setting for {key}={value:g}" for key, value in refused.items()),
    ]


def _can_be_written(key: str, value: Any) -> bool:
    if parameter := _SCHEDULER.get(key):
        return bool(parameter.least <= value / parameter.unit <= parameter.most)
    if key == "order.calc_period":
        return bool(value >= MINUTE)
    return key not in _TIMES or value < math.inf


def _priority_lines(changed: Mapping[str, Any], written: Mapping[str, str]) -> list[str]:
    lines = [f"{name}={changed[key]}" for key, name in _WEIGHTS.items() if key in changed]
    lines += [f"{name}={_time(changed[key])}" for key, name in _TIMES.items() if key in changed]
    if "order.favor_small" in changed:
        lines.append(f"PriorityFavorSmall={'YES' if changed['order.favor_small'] else 'NO'}")
    if "order.dampening" in changed:
        lines.append(f"FairShareDampeningFactor={changed['order.dampening']}")
    flags = {
        name: name if changed[key] == meaning else None for key, (name, meaning) in _FLAGS.items() if key in changed
    }
    if changed.get("order.fair_tree"):
        flags["DEPTH_OBLIVIOUS"] = None  # it turns Fair Tree off too
    lines += _edited_list("PriorityFlags", flags, written)
    if lines and written.get("prioritytype", "").lower() != "priority/multifactor":
        lines.insert(0, "PriorityType=priority/multifactor")
    return lines


def _edited_list(name: str, items: Mapping[str, str | None], written: Mapping[str, str]) -> list[str]:
    """The line of a list in which these items are replaced, or dropped where None; no line if there are none."""
    lowered = [key.lower() for key in items]
    kept = [item for item in written.get(name.lower(), "").split(",") if item.partition("=")[0].lower() not in lowered]
    return [f"{name}={','.join(filter(None, [*kept, *items.values()]))}"] if items else []
