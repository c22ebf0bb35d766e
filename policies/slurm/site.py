"""A Slurm site as a machine and a policy, with a list of all that the model leaves out."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from policies.slurm.conf import SlurmConf, parse_conf
from policies.slurm.dumps import COMMANDS, Accounting
from policies.slurm.hardware import take_hardware
from policies.slurm.settings import take_settings
from sim_engine.errors import InputError
from sim_engine.machine.model import Capped, Machine, read_machine
from sim_engine.workloads.workload import Workload

# Keys that have no bearing on when a job starts. Any other that the model does not take is listed.
_PLUMBING = re.compile(
    r"(slurm|auth|cred|crypto|acctgather|jobacct|jobcomp|accountingstor(?!ageenforce)|control|backup|mail|mpi|task|"
    r"srun|proctrack|plug|log|debug|state|switch|cluster|communication|launch|propagate|tmpfs|tree|usepam|gres|"
    r"healthcheck|unkillable|x11|scron|cli|bcast|corespec|jobcontainer|jobcredential|extsensors|keepalive|cachegroups|"
    r"firstjobid|maxjobid|minjobage|maxstep|privatedata|returntoservice|reboot|route|interactive|disableroot).*|"
    r".*(prolog|epilog|timeout).*|inactivelimit|killwait|waittime|killonbadexit|fastschedule"
)
_IDLE = re.compile(r".*=(0|no|none|off|.*/none)", re.IGNORECASE)
_LIMITS = tuple(Capped.model_fields)


@dataclass(frozen=True)
class SlurmSite:
    machine: Machine
    settings: Mapping[str, Any]  # changes to the preset `slurm`
    not_modelled: tuple[str, ...]
    written: Mapping[str, str] = field(default_factory=dict)  # the file's own settings, by key in lower case

    def machine_for(self, workload: Workload) -> Machine:
        """Without the licences that the log never mentions."""
        pools = {name: count for name, count in self.machine.pools.items() if name in workload.jobs.column_names}
        return self.machine.model_copy(update={"pools": pools})


def site_of(conf: str | os.PathLike[str] | None, dumps: Iterable[str | os.PathLike[str]] = ()) -> SlurmSite:
    """Read a slurm.conf, and any outputs of `sacctmgr` and `sshare`."""
    parsed = SlurmConf() if conf is None else parse_conf(Path(conf))
    written = {key: value.text for key, value in parsed.settings.values.items()}
    settings, left = take_settings(parsed.settings)
    hardware, accounting = take_hardware(parsed), Accounting()
    for path in [dumps] if isinstance(dumps, str | os.PathLike) else dumps:
        accounting.read(Path(path))

    for name, qos in hardware.partition_qos.items():
        if qos in accounting.qos and name in hardware.keys["partitions"]:
            hardware.keys["partitions"][name] |= {key: accounting.qos[qos][key] for key in _LIMITS}
        else:
            left.append(f"PartitionName={name}: QOS={qos}")
    enforce = parsed.settings.take("AccountingStorageEnforce")
    if conf is not None and not (enforce and re.search("limits|safe|all", enforce.text, re.IGNORECASE)):
        for section in (*hardware.keys["partitions"].values(), *accounting.qos.values(), *accounting.accounts.values()):
            section |= dict.fromkeys(_LIMITS)

    if settings.get("order.qos") and not accounting.qos:
        left.append(f"the priorities of QOS; give the output of '{COMMANDS[1]}'")
    if settings.get("order.fairshare") and not accounting.accounts:
        left.append(f"the shares of accounts, which all get 1; give the output of '{COMMANDS[0]}'")
    others = [item for item in parsed.settings.left() if not _PLUMBING.fullmatch(item.partition("=")[0].lower())]
    left += [item for item in others if not _IDLE.fullmatch(item)] + hardware.left + accounting.left
    left += [f"Include {name}, which is not there" for name in parsed.unread]
    try:
        machine = read_machine(hardware.keys | {"accounts": accounting.accounts, "qos": accounting.qos})
    except InputError as error:
        raise InputError(f"{conf or 'the dumps'} cannot be modelled: {error}") from None
    return SlurmSite(machine, settings, tuple(dict.fromkeys(left)), written)
