"""A Slurm site as a machine and a policy, with a list of all that the model leaves out."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from policies.slurm.clusters import Candidates, clusters_in
from policies.slurm.conf import ABSENT, SlurmConf, parse_conf
from policies.slurm.doubts import doubts_about
from policies.slurm.dumps import COMMANDS, Tree, merged, read_dump
from policies.slurm.hardware import take_hardware
from policies.slurm.settings import take_settings
from sim_engine.base.errors import InputError
from sim_engine.machine.machine import Machine, read_machine
from sim_engine.workloads.set_aside import without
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
_SECRET = re.compile(
    r"[^=]*(pass|secret|token|key|cert|tls|program|ur[il]).*|.*(://|pass|secret|token).*", re.IGNORECASE
)
_ENFORCES_LIMITS = {"limits", "safe", "all", "2"}
_ENFORCES_ASSOCIATIONS = {*_ENFORCES_LIMITS, "associations", "qos", "wckeys", "1"}


@dataclass(frozen=True)
class SlurmSite:
    keys: Mapping[str, Any]  # of the machine, but for its accounts
    candidates: tuple[Candidates, ...]  # per dump of associations
    settings: Mapping[str, Any]  # changes to the preset `slurm`
    not_modelled: tuple[str, ...]
    written: Mapping[str, str] = field(default_factory=dict)  # the file's own settings, by key in lower case

    @cached_property
    def machine(self) -> Machine:
        """Refused if only a log can tell which of a dump's clusters is meant."""
        return self._with([own.trees[0] if len(own.trees) == 1 else own.refuse() for own in self.candidates])

    def machine_for(self, workload: Workload | None) -> Machine:
        """With the accounts of the log's cluster, and without the licences that the log never mentions.

        Without a log, accounts that it would have to choose are left out.
        """
        if all(len(own.trees) == 1 for own in self.candidates):
            machine = self.machine
        else:
            machine = self._with([] if workload is None else [own.for_log(workload) for own in self.candidates])
        if workload is None:
            return machine
        pools = {name: count for name, count in machine.pools.items() if name in workload.jobs.column_names}
        only_listed = machine.only_listed_users and "user_name" in workload.jobs.column_names
        return machine.model_copy(update={"pools": pools, "only_listed_users": only_listed})

    def doubts(self, log: Workload) -> list[str]:
        """Why a replay of this log may not show the site."""
        return list(doubts_about(log, self.machine_for(log), self.written))

    def checked(self, log: Workload) -> Workload:
        """The log with its doubts as warnings. If it mixes clusters, the jobs of the others are set aside."""
        own = self.written.get("clustername", "").lower()
        names, codes = log.texts("cluster")
        if own in map(str.lower, clusters_in(log)):
            foreign = np.array([name.lower() not in ("", own) for name in names])[codes]
            log, _ = without(log, {"other_cluster": foreign}, "machine")
            log = replace(log, warnings=tuple(item for item in log.warnings if not item.startswith("the log mixes")))
        return replace(log, warnings=tuple(dict.fromkeys((*log.warnings, *self.doubts(log)))))

    def _with(self, trees: list[Tree]) -> Machine:
        return read_machine({**self.keys, "accounts": merged(trees)})


def site_of(conf: str | os.PathLike[str] | None, dumps: Iterable[str | os.PathLike[str]] = ()) -> SlurmSite:
    """Read a slurm.conf, and any outputs of `sacctmgr` and `sshare`."""
    parsed = SlurmConf() if conf is None else parse_conf(Path(conf))
    written = {key: value.text for key, value in parsed.settings.values.items()}
    settings, left = take_settings(parsed.settings)
    hardware = take_hardware(parsed)
    enforce = parsed.settings.take("AccountingStorageEnforce") or ABSENT
    enforced = {"all"} if conf is None else set(enforce.text.lower().split(","))

    qos, candidates = dict[str, Any](), []
    for path in [dumps] if isinstance(dumps, str | os.PathLike) else dumps:
        dump = read_dump(Path(path), bool(enforced & _ENFORCES_LIMITS))
        qos |= dump.qos
        left += dump.left
        if dump.trees:
            candidates.append(Candidates(Path(path).name, tuple(dump.trees)).named(written.get("clustername", "")))
    trees = [tree for own in candidates for tree in own.trees]
    for name, shared in hardware.partition_qos.items():
        found = next((own for own in qos if own.lower() == shared.lower()), None)
        if found and name in hardware.keys["partitions"]:
            hardware.keys["partitions"][name]["qos"] = found
        else:
            left.append(f"PartitionName={name}: QOS={shared}")
    keys = hardware.keys | {
        "qos": qos,
        "limit_rule": "first" if qos or trees else "all",
        "only_listed_users": any(tree.pairs for tree in trees) and not enforced & _ENFORCES_ASSOCIATIONS,
    }

    if settings.get("order.qos") and not qos:
        left.append(f"the priorities of QOS; give the output of '{COMMANDS[1]}'")
    if settings.get("order.fairshare") and not trees:
        left.append(f"the shares of accounts, which all get 1; give the output of '{COMMANDS[0]}'")
    if conf is not None and enforced & _ENFORCES_LIMITS and not (qos and trees):
        missing = " and ".join(
            f"'{command}'" for command, given in zip(COMMANDS, (trees, qos), strict=True) if not given
        )
        left.append(f"the limits that AccountingStorageEnforce turns on; give the output of {missing}")
    others = [item for item in parsed.settings.left() if not _PLUMBING.fullmatch(item.partition("=")[0].lower())]
    left += [_without_secret(item) for item in others if not _IDLE.fullmatch(item)] + hardware.left
    left += [item for tree in trees for item in tree.left]
    left += [f"Include {name}, which is not there" for name in parsed.unread]
    site = SlurmSite(keys, tuple(candidates), settings, tuple(dict.fromkeys(left)), written)
    try:
        site.machine_for(None)
    except InputError as error:
        raise InputError(f"{conf or 'the dumps'} cannot be modelled: {error}") from None
    return site


def _without_secret(setting: str) -> str:
    """What is not modelled goes into reports, so a value that may be a password stays out."""
    return setting.partition("=")[0] if _SECRET.fullmatch(setting) else setting
