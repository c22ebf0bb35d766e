"""A Slurm site as a machine and a policy, with a list of all that the model leaves out."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from policies.slurm.doubts import hidden_gpus, hidden_jobs
from policies.slurm.dumps import COMMANDS, AssociationTree, Candidates, clusters_in, merged, read_dump
from policies.slurm.files import ENFORCES_LIMITS, SlurmFiles, read_files
from policies.slurm.hardware import Cluster
from policies.slurm.measures import wanted_features
from policies.slurm.notes import Note, Notes, Scope, Subject, by_text, partition_named, shortened
from policies.slurm.omissions import Omission, ranked_omissions
from policies.slurm.preemption import cancel_instead_of_requeue
from policies.slurm.qos import merged_qos
from policies.slurm.tres import respelt
from sim_engine.base.errors import InputError
from sim_engine.machine.limits import ROOT
from sim_engine.machine.machine import Machine, read_machine
from sim_engine.machine.resources import LICENSE
from sim_engine.workloads.set_aside import without
from sim_engine.workloads.workload import Workload

_ENFORCES_ASSOCIATIONS = {*ENFORCES_LIMITS, "associations", "qos", "wckeys", "1"}

_File = str | os.PathLike[str]


@dataclass(frozen=True)
class SlurmSite:
    """What `read_slurm` has found in a site's files."""

    cluster: Cluster
    keys: Mapping[str, Any]  # of the machine, except its accounts and those of `cluster`
    candidates: tuple[Candidates, ...]  # per dump of associations
    settings: Mapping[str, Any]  # changes to the preset `slurm`
    notes: tuple[Note, ...]  # of what is not modelled, except in the associations
    written: Mapping[str, str]  # the file's own settings, by key in lower case

    @cached_property
    def machine(self) -> Machine:
        """The site's machine. If a dump holds several clusters and nothing says which is meant, use `machine_for`."""
        return self._with([own.trees[0] if len(own.trees) == 1 else own.refuse() for own in self.candidates])

    @cached_property
    def not_modelled(self) -> tuple[str, ...]:
        """What the files set and the model leaves out, if it can affect when some job starts."""
        return tuple(by_text(self._notes([tree for own in self.candidates for tree in own.trees])))

    def omissions(self, workload: Workload) -> list[Omission]:
        """Return what the model leaves out, with how many of a log's jobs each item touches, the most first.

        Items that touch no job are left out. The jobs' own options that are not modelled are included.

        Args:
            workload: The log.

        Example:
            >>> import pathlib, schedlab
            >>> _ = pathlib.Path("slurm.conf").write_text("NodeName=n[1-4] CPUs=8\\nCompleteWait=30")
            >>> log = schedlab.Workload.from_arrays(submit=[0], runtime=[60], size=[1], machine_size=32)
            >>> schedlab.read_slurm("slurm.conf").omissions(log)
            [Omission(text='CompleteWait=30 (no job starts while another is completing)', jobs=1)]
        """
        trees = [own.for_log(workload) for own in self.candidates]
        return ranked_omissions(self._notes(trees, wanted_features(workload)), workload, self._with(trees, workload))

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
        machine = self._with([own.for_log(workload) for own in self.candidates], workload)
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

    def _with(self, trees: list[AssociationTree], log: Workload | None = None) -> Machine:
        """Accounts and licences take the letter case that they have in the log."""
        features, logged = ((), ()) if log is None else (wanted_features(log), log.texts("account")[0])
        keys = {**self.keys, **self.cluster.keys(features)[0], "accounts": merged(trees, logged)}
        names = (*self.cluster.pools, *(() if log is None else sorted(log.column_names)))
        return read_machine(respelt(keys, {name.lower(): name for name in names if name.startswith(LICENSE)}))

    def _notes(self, trees: list[AssociationTree], features: Sequence[str] = ()) -> Notes:
        notes = Notes([*self.notes, *self.cluster.keys(features)[1], *(note for tree in trees for note in tree.notes)])
        accounts = merged(trees)
        for name, keys in accounts.items() if len(accounts) > 2 else ():
            if name != ROOT and "parent" not in keys:
                item = "the tree of accounts, since the dumps have no column ParentName"
                notes.add(item, Subject(Scope(account=name)), "accounts count as children of root")
        return notes


def read_slurm(
    conf: _File | None, dumps: Iterable[_File] = (), gres: _File | None = None, *, also_in: _File | None = None
) -> SlurmSite:
    """Read the machine and the scheduler's settings of a Slurm site.

    Args:
        conf: The path of a slurm.conf or of the output of `scontrol show config`, or None.
        dumps: The paths of files that hold the output of `sacctmgr` or `sshare`.
        gres: The path of a gres.conf, which gives the types of the GPUs that slurm.conf leaves without one. By default
            it is the one beside `conf`, if there is any.
        also_in: A folder in which to look for gres.conf and for included files that are not beside `conf`.

    Returns:
        A site with `machine`, `machine_for(workload)`, the `settings` for `make("slurm", settings)`,
        `not_modelled`, which lists what the files set and the model leaves out, and `omissions(workload)`, which ranks
        that by the jobs that it touches.

    Example:
        >>> import pathlib, schedlab
        >>> _ = pathlib.Path("slurm.conf").write_text("NodeName=n[1-4] CPUs=8\\nPriorityWeightAge=1000")
        >>> schedlab.read_slurm("slurm.conf").settings
        {'order.age': 1000}
    """
    return site_of(read_files(conf, dumps, gres, also_in))


def site_of(files: SlurmFiles) -> SlurmSite:
    """The site that the files describe."""
    reading = files.read_conf()
    written, settings, keys, cluster, preemption = reading[:5]
    notes, enforced = reading.notes, reading.enforced

    all_qos, candidates = [], []
    for dump in files.dumps:
        own_qos, own_trees = read_dump(dump.rows, bool(enforced & ENFORCES_LIMITS), notes)
        all_qos.append(own_qos)
        if own_trees:
            candidates.append(Candidates(dump.name, tuple(own_trees)).named(written.get("clustername", "")))
    qos, trees = merged_qos(all_qos), [tree for own in candidates for tree in own.trees]
    _link_partitions(cluster, qos, notes)
    if written.get("jobrequeue") == "0":
        cancel_instead_of_requeue(preemption, [*cluster.partitions.values(), *qos.values()])
    keys |= {
        "qos": qos,
        "preemption": preemption,
        "limit_rule": "first" if qos or trees else "all",
        "only_listed_users": any(tree.pairs for tree in trees) and not enforced & _ENFORCES_ASSOCIATIONS,
    }

    if settings.get("order.qos") and not qos:
        notes.add(f"the priorities of QOS; give the output of '{COMMANDS[1]}'")
    if preemption.get("by") == "qos" and not qos:
        notes.add(f"which QOS may preempt which; give the output of '{COMMANDS[1]}'")
    if settings.get("order.fairshare") and not trees:
        notes.add(f"the shares of accounts, which all get 1; give the output of '{COMMANDS[0]}'")
    if files.conf and enforced & ENFORCES_LIMITS and not (qos and trees):
        missing = " and ".join(f"'{text}'" for text, given in zip(COMMANDS, (trees, qos), strict=True) if not given)
        notes.add(f"the limits that AccountingStorageEnforce turns on; give the output of {missing}")
    notes += reading.unread
    site = SlurmSite(cluster, keys, tuple(candidates), settings, tuple(notes), written)
    try:
        site.machine_for(None)
    except InputError as error:
        raise InputError(f"{files.name} cannot be modelled: {error}") from None
    return site


def _link_partitions(cluster: Cluster, qos: Mapping[str, Any], notes: Notes) -> None:
    """Spell each partition's QOS as the dumps do, or drop it if they lack it."""
    spelling = {name.lower(): name for name in qos}
    for name, keys in cluster.partitions.items():
        if stated := keys.get("qos"):
            keys["qos"] = spelling.get(stated.lower())
            if not keys["qos"]:
                notes.add(f"QOS={shortened(stated)}", partition_named(name), "no dump lists this QOS")
