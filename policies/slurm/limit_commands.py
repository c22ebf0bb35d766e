"""From a changed key of a machine to the command of Slurm that makes that change, and the one that undoes it."""

import math
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from policies.slurm.edits import Edit, slurm_time
from policies.slurm.tres import IN_MEGABYTES, MEGABYTE
from sim_engine.machine.resources import GRES, LICENSE, TYPED_GPUS

_COUNTED = {
    "max_running": "Jobs",
    "max_submitted": "SubmitJobs",
    "max_accruing": "JobsAccrue",
    "max_in_use": "TRES",
    "max_resources": "TRES",
    "max_run_minutes": "TRESRunMins",
}
_SHARED = {key: f"Grp{word}" for key, word in _COUNTED.items()} | {
    "max_time": "MaxWall",
    "job_max_resources": "MaxTRESPerJob",
    "job_max_per_node": "MaxTRESPerNode",
    "job_max_minutes": "MaxTRESMinsPerJob",
}
_OF_QOS = _SHARED | {"priority": "Priority", "usage_factor": "UsageFactor"}
_OF_QOS |= {
    f"{who}_{key}": f"Max{word}Per{who.title()}" for who in ("user", "account") for key, word in _COUNTED.items()
}
# Slurm 22.05 knows the first by this name only. When it sets the second, it also copies the first into it.
_OF_QOS |= {"user_max_run_minutes": "MaxTRESRunMinsPU", "account_max_run_minutes": ""}
_OF_ASSOCIATIONS = _SHARED | {f"user_{key}": f"Max{word}" for key, word in _COUNTED.items() if "Jobs" in word}
_OF_ASSOCIATIONS |= {"shares": "Fairshare"}
_OF_PARTITIONS = {
    "max_time": "MaxTime",
    "max_nodes": "MaxNodes",
    "priority": "PriorityJobFactor",
    "tier": "PriorityTier",
}
_TRES = {"cores": "cpu", "memory": "mem", "nodes": "node", "gpus": "gres/gpu", "billing": "billing"}
_TRES_PREFIXES = {TYPED_GPUS: "gres/gpu:", GRES: "gres/", LICENSE: "license/"}
# Without a cluster, sacctmgr would change the associations of every cluster in the database.
_THIS_CLUSTER = """cluster="$(scontrol show config | awk '/^ClusterName/ {print $3}')\""""


class Command(NamedTuple):
    """Two lines for a POSIX shell."""

    do: str
    undo: str


def limit_command(path: Sequence[str], old: Any, new: Any, cluster: str = "") -> Command | None:
    """The command that changes one value of a machine, or None if Slurm has no such setting.

    Args:
        path: The parts of the machine's key.
        old: Its value at present. None stands for no limit.
        new: The value to set.
        cluster: The cluster's name. Without one, the command asks Slurm for it.

    Example:
        >>> limit_command(("qos", "normal", "user_max_resources", "gpus"), None, 8).undo
        'sacctmgr -i modify qos where name=normal set MaxTRESPerUser=gres/gpu=-1'
    """
    if not all(part.isprintable() and not set(part) & set(",'\"") for part in path):  # Slurm would read other names
        return None
    here = shlex.quote(f"cluster={cluster}") if cluster else _THIS_CLUSTER
    match path:
        case ["partitions", name, _]:
            edits = [partition_edit(path, value) for value in (new, old)]
            lines = [shlex.join(["scontrol", "update", f"PartitionName={name}", it.written]) for it in edits if it]
            return Command(*lines) if lines else None
        case ["qos", name, *key]:
            subject, headings = f"qos where {shlex.quote(f'name={name}')}", _OF_QOS
        case ["accounts", name, "user_limits", user, *key]:  # without `partition=`, those for single partitions too
            subject = f"user where {shlex.join([f'name={user}', f'account={name}'])} {here} partition="
            headings = _OF_ASSOCIATIONS
        case ["accounts", name, *key]:
            subject, headings = f"account where {shlex.quote(f'name={name}')} {here}", _OF_ASSOCIATIONS
        case _:
            return None
    settings = [_setting(headings, key, value) for value in (new, old)]
    lines = [f"sacctmgr -i modify {subject} set {shlex.quote(setting)}" for setting in settings if setting]
    return Command(*lines) if lines else None


def partition_edit(path: Sequence[str], value: Any) -> Edit | None:
    """The edit of slurm.conf that makes a change of a partition last, if the key is one that Slurm's have."""
    if len(path) != 3 or path[0] != "partitions" or path[2] not in _OF_PARTITIONS:
        return None
    text = "UNLIMITED" if value is None else slurm_time(value) if path[2] == "max_time" else str(value)
    return Edit(_OF_PARTITIONS[path[2]], text, partition=path[1])


def _setting(headings: dict[str, str], key: Sequence[str], value: Any) -> str | None:
    if not (heading := headings.get(key[0])):
        return None
    if "TRES" not in heading:
        return f"{heading}={-1 if value is None else slurm_time(value) if key[0] == 'max_time' else value}"
    resource = key[1] if key[1:] else "cores"
    if not (tres := _tres_of(resource)):
        return None
    amount = -1 if value is None else math.floor(value / (MEGABYTE if resource in IN_MEGABYTES else 1))
    return f"{heading}={tres}={amount}"


def _tres_of(resource: str) -> str | None:
    named = (own + resource.removeprefix(ours) for ours, own in _TRES_PREFIXES.items() if resource.startswith(ours))
    return next(named, _TRES.get(resource))
