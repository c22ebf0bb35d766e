"""A change of the machine that advice makes: in words, and as the commands of the site's scheduler."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from policies.slurm.edits import Edit
from policies.slurm.limit_commands import Command, limit_command, partition_edit
from sim_engine import Workload
from sim_engine.machine.resources import GRES, IN_BYTES, LICENSE, TYPED_GPUS
from sweeps.checking.site import PBS
from sweeps.kinds.replay.machine_keys import MachineKeys, Path, key_of, value_at
from sweeps.questions.words import duration_words
from sweeps.report.table import printable
from sweeps.sites.site import SLURM
from sweeps.tuning.pbs import pbs_limit_command

_COUNTED = {
    "max_running": "running jobs",
    "max_in_use": "processors",
    "max_submitted": "submitted jobs",
    "max_accruing": "jobs that gain age",
    "max_resources": "{}",
    "max_run_minutes": "running minutes of {}",
    "max_time": "time per job",
    "max_size": "processors per job",
    "max_nodes": "nodes per job",
    "job_max_resources": "{} per job",
    "job_max_per_node": "{} per node of a job",
    "job_max_minutes": "minutes of {} per job",
}
_PLACES = {"qos": "in QOS", "partitions": "in partition", "accounts": "of account"}


class LimitChange(NamedTuple):
    key: str  # of the study
    path: Path  # with the names that may be shown
    today: Any  # None stands for no limit
    new: Any
    command: Command | None  # None if the scheduler has none for it, or is not known
    edit: Edit | None  # of slurm.conf

    @property
    def words(self) -> str:
        today, new = (value_words(self.path, value) for value in (self.today, self.new))
        return f"{limit_words(self.path)} from {today} to {new}"

    def content(self) -> dict[str, Any]:
        do, undo = self.command or (None, None)
        about = {"key": self.key, "limit": limit_words(self.path), "today": self.today, "new": self.new}
        return about | {"command": do, "undo": undo}


def limit_changes(
    changes: Mapping[str, Any], log: Workload, scheduler: str, cluster: str, user_names: bool
) -> Iterator[LimitChange]:
    """The keys of the machine whose values differ from today's.

    Args:
        changes: A trial's `machine.KEY` with their values.
        log: The study's workload, on today's machine.
        scheduler: `slurm`, `pbs`, or nothing if it is not known.
        cluster: The name of a Slurm cluster, if it is known.
        user_names: Whether accounts and users have their names. A key that names one always shows it.

    Example:
        >>> log = Workload.from_arrays(submit=[0], runtime=[60], size=[1], machine_size=4)
        >>> [change.words for change in limit_changes({"machine.max_running": 3}, log, "", "", False)]
        ['the limit on running jobs from none to 3']
    """
    keys = MachineKeys(log)
    machine = keys.changed(changes)
    for key in changes:
        path = keys.path(key)
        today = log.machine_size if path == ("size",) else value_at(keys.machine, path)
        new = value_at(machine, path)
        if (new := 0 if new is None and path[0] == "nodes" else new) == today:
            continue
        path = path if user_names or "#" not in key else keys.hidden(path)
        command, edit = None, None
        if scheduler == SLURM:
            command, edit = limit_command(path, today, new, cluster), partition_edit(path, new)
        elif scheduler == PBS:
            command = pbs_limit_command(path, today, new, log)
        yield LimitChange(key, path, today, new, command, edit)


def limit_words(path: Path) -> str:
    """What a key of the machine is.

    Example:
        >>> limit_words(("qos", "normal", "user_max_resources", "gpus"))
        'the limit on GPUs per user in QOS normal'
    """
    path = tuple(map(printable, path))
    place, (key, *resource) = "", path
    if len(path) > 4 and path[2] == "user_limits":
        place, (key, *resource) = f" of user {path[3]} in account {path[1]}", path[4:]
    elif len(path) > 2 and path[0] in _PLACES:
        place, (key, *resource) = f" {_PLACES[path[0]]} {path[1]}", path[2:]
    scope = next((who for who in ("user", "account") if key.startswith(f"{who}_")), "")
    if not (counted := _COUNTED.get(key.removeprefix(f"{scope}_"))):
        return key_of(path)
    each = f" per {scope}" if scope and "user_limits" not in path else ""
    return f"the limit on {counted.format(*map(_resource_words, resource))}{each}{place}"


def _resource_words(name: str) -> str:
    for prefix, words in ((TYPED_GPUS, "{} GPUs"), (LICENSE, "{} licences"), (GRES, "{}")):
        if name.startswith(prefix):
            return words.format(name.removeprefix(prefix))
    return {"gpus": "GPUs", "billing": "billed units"}.get(name, name.replace("_", " "))


def value_words(path: Path, value: Any) -> str:
    if not isinstance(value, int | float):
        return "none" if value is None else printable(str(value))
    if path[-1] == "max_time":
        return duration_words(value)
    return f"{value / 2**30:,.6g} GB" if path[-1] in IN_BYTES else f"{value:,.15g}"
