"""A Slurm site as a machine and a policy, with a list of all that the model leaves out."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from policies.slurm.conf import ABSENT, SlurmConf, parse_conf
from policies.slurm.doubts import hidden_gpus, hidden_jobs
from policies.slurm.dumps import COMMANDS, AssociationTree, Candidates, clusters_in, merged, read_dump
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
    """What `read_slurm` has found in a site's files."""

    keys: Mapping[str, Any]  # of the machine, except its accounts
    candidates: tuple[Candidates, ...]  # per dump of associations
    settings: Mapping[str, Any]  # changes to the preset `slurm`
    not_modelled: tuple[str, ...]
    written: Mapping[str, str]  # the file's own settings, by key in lower case

    @cached_property
    def machine(self) -> Machine:
        """The site's machine. If a dump holds several clusters and nothing says which is meant, use `machine_for`."""
        return self._with([own.trees[0] if len(own.trees) == 1 else own.refuse() for own in self.candidates])

    def machine_for(self, workload: Workload | None) -> Machine:
        """Return the machine with the accounts of a log's cluster, and only the licences that the log mentions.

        Args:
            workload: The log. With None, the machine has no accounts if only a log could say which are meant.

        Example:
            >>> import pathlib, schedlab
            >>> _ = pathlib.Path("slurm.conf").write_text("NodeName=n[1-4] CPUs=8\\nLicenses=matlab:2")
            >>> log = schedlab.Workload.from_arrays(submit=[0], runtime=[60], size=[1], machine_size=32)
            >>> schedlab.read_slurm("slurm.conf").machine_for(log).pools
            {}
        """
        if workload is None:
            return self.machine if all(len(own.trees) == 1 for own in self.candidates) else self._with([])
        machine = self._with([own.for_log(workload) for own in self.candidates], workload.texts("account")[0])
        pools = {name: count for name, count in machine.pools.items() if name in workload.jobs.column_names}
        only_listed = machine.only_listed_users and "user_name" in workload.jobs.column_names
        return machine.model_copy(update={"pools": pools, "only_listed_users": only_listed})

    def doubts(self, log: Workload) -> list[str]:
        """Why a replay of this log may not show the site."""
        machine = self.machine_for(log)
        private_data, tracked = (self.written.get(key, "").lower() for key in ("privatedata", "accountingstoragetres"))
        return [*hidden_jobs(log, machine, private_data), *hidden_gpus(log, machine, tracked)]

    def checked(self, log: Workload) -> Workload:
        """The log with its doubts as warnings. If it mixes clusters, the jobs of the others are set aside."""
        own = self.written.get("clustername", "").lower()
        names, codes = log.texts("cluster")
        if own in map(str.lower, clusters_in(log)):
            foreign = np.array([name.lower() not in ("", own) for name in names])[codes]
            log, _ = without(log, {"other_cluster": foreign}, "machine")
            log = replace(log, warnings=tuple(item for item in log.warnings if not item.startswith("the log mixes")))
        return replace(log, warnings=tuple(dict.fromkeys((*log.warnings, *self.doubts(log)))))

    def _with(self, trees: list[AssociationTree], logged_accounts: Iterable[str] = ()) -> Machine:
        return read_machine({**self.keys, "accounts": merged(trees, logged_accounts)})


def read_slurm(conf: str | os.PathLike[str] | None, dumps: Iterable[str | os.PathLike[str]] = ()) -> SlurmSite:
    """Read the machine and the scheduler's settings of a Slurm site.

    Args:
        conf: The path of a slurm.conf or of the output of `scontrol show config`, or None.
        dumps: The paths of files that hold the output of `sacctmgr` or `sshare`.

    Returns:
        A site with `machine`, `machine_for(workload)`, the `settings` for `make("slurm", settings)`, and
        `not_modelled`, which lists what the files set and the model leaves out.

    Example:
        >>> import pathlib, schedlab
        >>> _ = pathlib.Path("slurm.conf").write_text("NodeName=n[1-4] CPUs=8\\nPriorityWeightAge=1000")
        >>> schedlab.read_slurm("slurm.conf").settings
        {'order.age': 1000}
    """
    parsed = SlurmConf() if conf is None else parse_conf(Path(conf))
    written = {key: value.text for key, value in parsed.settings.items()}
    settings, not_modelled = take_settings(parsed.settings)
    hardware = take_hardware(parsed)
    enforce = parsed.settings.take("AccountingStorageEnforce") or ABSENT
    enforced = {"all"} if conf is None else set(enforce.text.lower().split(","))

    qos, candidates = dict[str, Any](), []
    for path in [dumps] if isinstance(dumps, str | os.PathLike) else dumps:
        own_qos, own_trees, left_out = read_dump(Path(path), bool(enforced & _ENFORCES_LIMITS))
        qos |= own_qos
        not_modelled += left_out
        if own_trees:
            candidates.append(Candidates(Path(path).name, tuple(own_trees)).named(written.get("clustername", "")))
    trees = [tree for own in candidates for tree in own.trees]
    for name, shared in hardware.partition_qos.items():
        found = next((own for own in qos if own.lower() == shared.lower()), None)
        if found and name in hardware.keys["partitions"]:
            hardware.keys["partitions"][name]["qos"] = found
        else:
            not_modelled.append(f"PartitionName={name}: QOS={shared}")
    keys = hardware.keys | {
        "qos": qos,
        "limit_rule": "first" if qos or trees else "all",
        "only_listed_users": any(tree.pairs for tree in trees) and not enforced & _ENFORCES_ASSOCIATIONS,
    }

    if settings.get("order.qos") and not qos:
        not_modelled.append(f"the priorities of QOS; give the output of '{COMMANDS[1]}'")
    if settings.get("order.fairshare") and not trees:
        not_modelled.append(f"the shares of accounts, which all get 1; give the output of '{COMMANDS[0]}'")
    if conf is not None and enforced & _ENFORCES_LIMITS and not (qos and trees):
        missing = " and ".join(f"'{text}'" for text, given in zip(COMMANDS, (trees, qos), strict=True) if not given)
        not_modelled.append(f"the limits that AccountingStorageEnforce turns on; give the output of {missing}")
    others = [item for item in parsed.settings.untaken() if not _PLUMBING.fullmatch(item.partition("=")[0].lower())]
    not_modelled += [_without_secret(item) for item in others if not _IDLE.fullmatch(item)] + hardware.not_modelled
    not_modelled += [item for tree in trees for item in tree.not_modelled]
    not_modelled += [f"Include {name}, which is not there" for name in parsed.unread]
    site = SlurmSite(keys, tuple(candidates), settings, tuple(dict.fromkeys(not_modelled)), written)
    try:
        site.machine_for(None)
    except InputError as error:
        raise InputError(f"{conf or 'the dumps'} cannot be modelled: {error}") from None
    return site


def _without_secret(setting: str) -> str:
    """What is not modelled goes into reports, so a value that may be a password stays out."""
    return setting.partition("=")[0] if _SECRET.fullmatch(setting) else setting
