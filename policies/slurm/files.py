"""Slurm's files once they are parsed. They can be changed, and read as a site, where the files themselves are not."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, KeyValues, SlurmConf, included_file, parse_conf
from policies.slurm.dumps import dump_rows
from policies.slurm.hardware import Cluster, take_hardware
from policies.slurm.nodes import GpuTypes, read_gpu_types
from policies.slurm.notes import Notes, jobs_with
from policies.slurm.preemption import take_preemption
from policies.slurm.settings import take_settings
from policies.slurm.unread import note_unread
from sim_engine.base.errors import InputError

ENFORCES_LIMITS = {"limits", "safe", "all", "2"}  # in AccountingStorageEnforce

_File = str | os.PathLike[str]


class Dump(NamedTuple):
    name: str
    rows: list[KeyValues]


class ConfReading(NamedTuple):
    """What slurm.conf says without the dumps."""

    written: dict[str, str]  # its own settings, by key in lower case
    settings: dict[str, Any]  # changes to the preset `slurm`
    keys: dict[str, Any]  # of the machine
    cluster: Cluster
    preemption: dict[str, Any]
    enforced: set[str]
    notes: Notes  # of the values that the model takes in part
    unread: Notes  # of those that it does not take


class SlurmFiles(NamedTuple):
    name: str  # by which errors call them
    conf: SlurmConf | None
    gpu_types: GpuTypes | None  # None if gres.conf cannot be read
    dumps: tuple[Dump, ...]

    def read_conf(self) -> ConfReading:
        parsed, notes, unread = self.conf.copy() if self.conf else SlurmConf(), Notes(), Notes()

        @cache
        def gpu_types() -> GpuTypes:
            if self.gpu_types is None:
                notes.add("gres.conf, which cannot be read", jobs_with("has gpu_type"), "its GPUs have no type")
            return self.gpu_types or {}

        written = {key: value.text for key, value in parsed.settings.items()}
        settings, keys = take_settings(parsed.settings, notes)
        cluster = take_hardware(parsed, gpu_types, notes)
        preemption = take_preemption(parsed.settings, notes)
        enforce = parsed.settings.take("AccountingStorageEnforce") or ABSENT
        enforced = set(enforce.text.lower().split(",")) if self.conf else {"all"}
        uses = {"priority": written.get("prioritytype", "").lower() != "priority/basic", "preemption": bool(preemption)}
        note_unread(parsed, cluster.nodes, [name for name, is_used in uses.items() if is_used], unread)
        for name in parsed.unread:
            unread.add(f"Include {name}, which is not there")
        return ConfReading(written, settings, keys, cluster, preemption, enforced, notes, unread)

    def cells(self) -> list[Any]:
        """All that the files say, without where they say it."""
        conf = self.conf or SlurmConf()
        tables = [[conf.settings], *conf.records.values(), *(dump.rows for dump in self.dumps)]
        return [self.gpu_types, *([{key: it.text for key, it in row.items()} for row in rows] for rows in tables)]


def read_files(conf: _File | None, dumps: Iterable[_File], gres: _File | None, also_in: _File | None) -> SlurmFiles:
    """The arguments are those of `read_slurm`. A gres.conf that nobody has named is no reason to refuse the site."""
    folders = [] if also_in is None else [Path(also_in)]
    parsed = None if conf is None else parse_conf(Path(conf), folders)
    gpu_types: GpuTypes | None = {}
    if gres is not None:
        gpu_types = read_gpu_types(Path(gres), folders)
    elif conf is not None and (found := included_file("gres.conf", Path(conf).parent, folders)):
        try:
            gpu_types = read_gpu_types(found, folders)
        except InputError:
            gpu_types = None
    paths = map(Path, [dumps] if isinstance(dumps, str | os.PathLike) else dumps)
    return SlurmFiles(str(conf or "the dumps"), parsed, gpu_types, tuple(Dump(it.name, dump_rows(it)) for it in paths))
