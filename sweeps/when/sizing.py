"""How many processors, nodes and bytes the options of `sbatch` come to, and when they let the job begin."""

import math
import re
from datetime import datetime, timedelta
from typing import NamedTuple

from policies.slurm.conf import Value
from sim_engine import InputError
from sim_engine.base.errors import excerpt
from sim_engine.base.units import DAY, HOUR, MINUTE, WEEK, parse_prefixed
from sim_engine.logs.formats.slurm_amounts import gres_list, requested_licenses
from sim_engine.machine.node_types import NodeType
from sweeps.when.sbatch import Options, refused

_MEBIBYTE = 1 << 20
_UNITS = {"": 1.0, "second": 1.0, "minute": MINUTE, "hour": HOUR, "day": DAY, "week": WEEK}
_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_IN_THE_LINE = (
    "constraint cpus-per-task exclusive gpus gpus-per-node gpus-per-task gres licenses nice nodes ntasks "
    "ntasks-per-node partition tres-per-task"
)


class Size(NamedTuple):
    processors: int
    nodes: int
    memory: float  # in all; 0 for the default
    resources: dict[str, float]  # GPUs, other GRES and licences, by their columns
    gpu_type: str
    line: str  # as SubmitLine would show it


def _invalid(options: Options, name: str, wanted: str) -> InputError:
    return refused(f"--{name} is {excerpt(options[name])}; it must be {wanted}.")


def _count(options: Options, name: str) -> int:
    """0 if the option is absent. Of a range of nodes, the least counts."""
    pattern = r"([1-9]\d{0,8})(-\d{1,9})?" if name == "nodes" else r"([1-9]\d{0,8})"
    if name in options and not (match := re.fullmatch(pattern, options[name], re.ASCII)):
        raise _invalid(options, name, "a whole number from 1 on")
    return int(match[1]) if name in options and match else 0


def time_limit(options: Options) -> float:
    """In whole minutes, as Slurm keeps it. It is infinite if the job sets none."""
    try:
        seconds = Value("", options.get("time", "0"), "").seconds() or math.inf
    except InputError:
        raise _invalid(options, "time", "minutes, or a time such as 4:00:00 or 2-12") from None
    return seconds if seconds == math.inf else math.ceil(seconds / MINUTE) * MINUTE


def _bytes(options: Options, name: str) -> float:
    try:
        return parse_prefixed(re.sub(r"(?i)(?<=[KMGT])i?B$", "", options.get(name, "0")), bare=_MEBIBYTE)
    except (ValueError, OverflowError):
        raise _invalid(options, name, "an amount such as 4000 or 16G") from None


def _gres(options: Options, name: str) -> tuple[dict[str, float], str]:
    items = [item for item in options.get(name, "").split(",") if item and item.lower() != "none"]
    if name == "tres-per-task":
        items = [item for item in items if item.startswith("gres")]
    if name == "licenses":
        found = [(requested_licenses(item), "") for item in items]
    else:
        items = [f"gpu:{item}" if name.startswith("gpus") else item for item in items]
        found = [gres_list(item) for item in items]
    if not all(amounts for amounts, _ in found):
        raise _invalid(
            options,
            name,
            {"gres": "a list such as gpu:2", "licenses": "a list such as matlab:2"}.get(
                name, "a count, as in 2 or a100:2"
            ),
        )
    return (requested_licenses(",".join(items)), "") if name == "licenses" else gres_list(",".join(items))


def size_of(options: Options, kinds: list[NodeType]) -> Size:
    """`kinds` are the nodes of the job's partition. Unless it says how many, it gets the fewest that hold it."""
    nodes, tasks, per_node = (_count(options, name) for name in ("nodes", "ntasks", "ntasks-per-node"))
    of_tres = re.search(r"(?:^|,)cpu[=:](\d{1,9})", options.get("tres-per-task", ""))
    cores, cores_per_gpu = (
        _count(options, "cpus-per-task") or (int(of_tres[1]) if of_tres else 0),
        _count(options, "cpus-per-gpu"),
    )
    if cores and cores_per_gpu:
        raise refused("--cpus-per-task and --cpus-per-gpu exclude each other. Drop one.")
    if not re.fullmatch(r"([+-]?\d{1,10})?", options.get("nice", ""), re.ASCII):
        raise _invalid(options, "nice", "a whole number")
    asked = {
        name: _gres(options, name)
        for name in ("gres", "gpus-per-node", "gpus-per-task", "tres-per-task", "gpus", "licenses")
    }
    in_all, per_task = (
        asked["gpus"][0].get("gpus", 0),
        max(asked[name][0].get("gpus", 0) for name in ("gpus-per-task", "tres-per-task")),
    )
    kind = next((kind for _, kind in asked.values() if kind), "")
    most_gpus = max((own.amount_of(f"gpus:{kind}" if kind else "gpus") for own in kinds), default=0) or math.inf
    most_cores = max((own.cores for own in kinds), default=math.inf)

    tasks = tasks or int(in_all * _count(options, "ntasks-per-gpu")) or (int(in_all // per_task) if per_task else 0)
    if not nodes:
        fitting = (
            min(most_cores // max(cores, 1), most_gpus // per_task if per_task and most_gpus < math.inf else math.inf)
            if kinds
            else math.inf
        )
        nodes = max(math.ceil(tasks / max(per_node or fitting, 1)), math.ceil(in_all / most_gpus), 1)
    nodes = min(nodes, tasks) if "ntasks" in options and not in_all else nodes
    tasks = max(tasks or nodes * max(per_node, 1), nodes)
    if per_node and tasks > nodes * per_node:
        raise refused(
            f"{nodes:,} nodes with --ntasks-per-node={per_node} cannot hold {tasks:,} tasks. Change one of them."
        )

    resources: dict[str, float] = {}
    for (amounts, _), copies in zip(asked.values(), (nodes, nodes, tasks, tasks, 1, 1), strict=True):
        resources |= {name: amount * copies for name, amount in amounts.items() if amount}
    gpus = resources.get("gpus", 0)
    processors = max(tasks * max(cores, 1), int(gpus * cores_per_gpu), int(gpus * _count(options, "ntasks-per-gpu")))
    memory = (
        _bytes(options, "mem") * nodes
        + _bytes(options, "mem-per-cpu") * processors
        + _bytes(options, "mem-per-gpu") * gpus
    )
    if "mem" in options and not memory:  # all of a node's
        memory = nodes * min((own.memory for own in kinds), default=0)
    words = [
        f"--{name}={''.join(options[name].split())}".removesuffix("=")
        for name in _IN_THE_LINE.split()
        if name in options
    ]
    return Size(
        processors, nodes, memory, resources, kind, " ".join(["sbatch", *words, *["--mem=0"] * ("mem" in options)])
    )


def begin_after(options: Options, now: datetime) -> float:
    """The seconds from `now` until the time of --begin."""
    text, today = options.get("begin", "now").lower(), datetime(now.year, now.month, now.day)
    if match := re.fullmatch(r"now(?:\+(\d{1,9})(|second|minute|hour|day|week)s?)?", text):
        return int(match[1] or 0) * _UNITS[match[2] or ""]
    try:
        if text in ("today", "tomorrow"):
            begin = today + timedelta(days=text == "tomorrow")
        elif match := re.fullmatch(
            r"(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?", f"{_HOURS[text]}:00" if text in _HOURS else text
        ):
            hour = int(match[1]) % 12 + 12 * (match[4] == "pm") if match[4] else int(match[1])
            begin = today.replace(hour=hour, minute=int(match[2]), second=int(match[3] or 0))
            begin += timedelta(days=begin < now)
        else:
            begin = datetime.fromisoformat(text.upper()).replace(tzinfo=None)
    except ValueError:
        wanted = "a time such as 16:00, now+2hours or 2026-03-01T08:00"
        raise InputError(f"--begin is {excerpt(options['begin'])}; give {wanted}.") from None
    return max((begin - now).total_seconds(), 0)
