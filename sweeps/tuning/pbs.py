"""What `tune` searches at a site that runs PBS, and the steps that put a result into force there."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from policies.orders.pbs import job_sort_formula
from policies.slurm.limit_commands import Command
from sim_engine import Workload
from sim_engine.base.units import DAY, HOUR

POLICY = {"name": "easy", "order": "pbs"}
SPACE = {
    "order.wait": {"low": 0, "high": 1, "step": 0.05},
    "order.walltime": {"low": -1, "high": 0.5, "step": 0.05},
    "order.size": {"low": -1, "high": 1, "step": 0.05},
    "order.starvation": [6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY, 28 * DAY],
    "backfill.depth": [1, 2, 4, 8],
}
UNTESTED = "Advice for PBS follows the source of OpenPBS, and is untested on a real PBS."
# With `by_queue` or `round_robin`, the formula would order the jobs within each queue only.
SCHED_CONFIG = ("strict_ordering: True ALL", "by_queue: False ALL", "round_robin: False ALL")

_FIXED = {"estimate": "limit", "order": "pbs", "backfill": "easy", "backfill.order": "queue"}
_RESOURCES = {"gpus": "ngpus", "memory": "mem", "nodes": "nodect"}


class PbsSettings(NamedTuple):
    formula: str
    commands: list[str]
    impossible: list[str]  # the settings, with their values, that PBS cannot follow

    def content(self) -> dict[str, Any]:
        lines = {"commands": self.commands, "sched_config": list(SCHED_CONFIG) if self.commands else []}
        return {"job_sort_formula": self.formula or None, **lines, "untested_on_real_pbs": True}


def pbs_settings(settings: Mapping[str, Any], log: Workload) -> PbsSettings:
    """The formula and the commands under which PBS schedules as a policy with these complete settings does.

    Args:
        settings: Those of the policy alone.
        log: The jobs, which show whether their sizes are nodes, and what counts for a job that requests no time.

    Example:
        >>> import policies
        >>> log = Workload.from_arrays(submit=[0], runtime=[60], size=[1], machine_size=4)
        >>> pbs_settings(policies.make("easy", order="pbs").settings, log).formula
        '1 * log(1 + eligible_time)'
    """
    others = {key: value for key, value in settings.items() if key not in SPACE and value != _FIXED.get(key)}
    if others:
        return PbsSettings("", [], [f"{key}={value}" for key, value in others.items()])
    unknown = log.flags("limit_unknown")
    formula = job_sort_formula(settings, size_resource(log), (log.limit[unknown] if unknown.any() else log.limit).max())
    directives = (
        "set server eligible_time_enable = True",
        f"set server backfill_depth = {settings['backfill.depth']}",
        "set sched opt_backfill_fuzzy = off",
        f'set server job_sort_formula = "{formula}"',
    )
    return PbsSettings(formula, list(map(_qmgr, directives)), [])


def size_resource(log: Workload) -> str:
    """The resource of PBS that the log's sizes count."""
    return "nodect" if (log.amounts("nodes") == log.size).all() else "ncpus"


def pbs_cautions(log: Workload) -> list[str]:
    """Where a real PBS may not do what the replay did."""
    texts = [
        "The formula replaces the order that you have, with any part that fair share or the queues' priorities have in "
        f"it. {size_resource(log)} stands for the size that the log gives for a job.",
        "The replay has no express queues, no prime time, no job_sort_formula_threshold and no backfill_depth of "
        "single queues. Torque has no job_sort_formula.",
    ]
    if log.flags("limit_unknown").any():
        texts.append("PBS can hardly backfill around jobs without a walltime, so set resources_default.walltime too.")
    if log.machine and (log.machine.limits() or any(own.limits() for own in log.machine.partitions.values())):
        texts.append(
            "While a user's limit holds a job back, PBS stops its eligible_time and may reserve nodes for it. The "
            "replay does neither."
        )
    return texts


def pbs_limit_command(path: Sequence[str], old: Any, new: Any, log: Workload) -> Command | None:
    """The command that changes a limit of the machine or of a queue, or None if PBS has no such limit."""
    subject, key = (f"queue {path[1]}", path[2:]) if path[0] == "partitions" else ("server", path)
    if path[0] == "partitions" and not (path[1].isascii() and path[1].replace("-", "").replace("_", "").isalnum()):
        return None
    resource = size_resource(log) if len(key) == 1 else _RESOURCES.get(key[1])
    names = {"max_running": "max_run", "max_in_use": f"max_run_res.{resource}", "max_time": "resources_max.walltime"}
    names["max_resources"] = names["max_in_use"]
    if not (resource and (name := names.get(key[0].removeprefix("user_")))):
        return None
    if key[0] == "max_time":
        lines = (f"unset {subject} {name}" if it is None else f"set {subject} {name} = {it:.0f}" for it in (new, old))
        return Command(*map(_qmgr, lines))
    entity = "u:PBS_GENERIC" if key[0].startswith("user_") else "o:PBS_ALL"

    def line(value: Any) -> str:  # += and -= keep the limits that the attribute has for others
        change = f'-= "[{entity}]"' if value is None else f'+= "[{entity}={math.floor(value)}]"'
        return _qmgr(f"set {subject} {name} {change}")

    return Command(line(new), line(old))


def _qmgr(directive: str) -> str:
    return f"qmgr -c {shlex.quote(directive)}"
