"""A log or a site folder, its machine and its scheduler, as the command line names them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import policies
from policies import Policy
from policies.registry import PRESETS
from policies.slurm.folder import CONF, SiteFolder
from policies.slurm.omissions import Omission
from policies.slurm.site import SlurmSite
from sim_engine import InputError, Workload, generate_workload, read_workload
from sim_engine.workloads.arrays import numbers
from sweeps.sites.machine import SiteMachine
from sweeps.sites.model import SiteModel
from sweeps.sites.records import SLURM, SiteRecords

__all__ = ["GENERATED", "SLURM", "Site", "SiteReplay", "read_site"]

GENERATED = "generated"


@dataclass(frozen=True)
class Site:
    log: str
    reading: Mapping[str, Any]  # keyword arguments of `read_workload`
    machine_size: int | None = None
    machine_file: Path | None = None
    slurm_conf: Path | None = None
    slurm_dumps: Sequence[Path] = ()
    policy_name: str | None = None
    machine_changes: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def folder(self) -> SiteFolder | None:
        """The site folder that `log` names, if it names one."""
        return SiteFolder.find(self.log)

    @cached_property
    def records(self) -> SiteRecords | None:
        return SiteRecords.of(self.folder, self.slurm_conf, self.slurm_dumps)

    @property
    def slurm(self) -> SlurmSite | None:
        return self.records.slurm if self.records else None

    @property
    def conf(self) -> Path | None:
        """The slurm.conf in force: that of `slurm_conf`, or else the folder's."""
        return self.records.files.file(CONF) if self.records else None

    @property
    def settings(self) -> dict[str, Any]:
        """The site's changes to the preset `slurm`."""
        return self.records.settings if self.records else {}

    @cached_property
    def machine(self) -> SiteMachine:
        return SiteMachine.of(self.slurm, self.machine_file, self.machine_changes)

    @cached_property
    def model(self) -> SiteModel:
        return SiteModel(self.machine, self.records)

    @property
    def policy(self) -> tuple[str, dict[str, Any]] | None:
        """A name and its settings, if anything says which policy runs."""
        if self.slurm and (self.policy_name or SLURM).lower() == SLURM:
            return SLURM, {**PRESETS[SLURM].settings, **self.settings}
        return (self.policy_name, {}) if self.policy_name else None

    def require_slurm(self) -> SiteRecords:
        if not self.records:
            problem = "is not a site folder, which holds jobs.sacct" if os.path.exists(self.log) else "does not exist"
            raise InputError(f"{self.log} {problem}. Name a folder from `schedlab site dump`, or add a slurm.conf.")
        return self.records

    def size(self) -> int | None:
        """The processors with which to read the log, if the machine or an option gives them."""
        machine = self.machine.for_log(None)
        size = (machine and machine.processors) or self.machine_size
        if self.machine_size not in (None, size):
            problem = f"--machine-size is {self.machine_size:,}, but the machine has {size:,} processors."
            raise InputError(f"{problem} Omit --machine-size.")
        return size

    def read(self, seed: int = 0) -> Workload:
        """The log as a replay needs it, not yet on its machine."""
        if self.log == GENERATED and not os.path.exists(self.log):
            return generate_workload(machine_size=self.size() or 256, seed=seed)
        return self.model.read(self.log, self.size(), self.reading)

    def finished_jobs(self) -> Workload:
        """The jobs that ran and ended, for the commands that describe or convert a log. None of them is guessed."""
        if not self.folder:
            return self.read()
        assert self.slurm
        return self.slurm.checked(read_workload(self.log, self.machine_size or self.size(), **self.reading))

    def place(self, log: Workload) -> Workload:
        """The log as every command replays it."""
        return self.model.place(log).from_start

    @cached_property
    def workload(self) -> Workload:
        return self.place(self.read())

    def dump_time(self, log: Workload) -> float:
        """When the log was dumped, for a replay from that state. If no file says, it is the last time in the log."""
        if self.records and (stated := self.records.files.stated_time(log)) is not None:
            return max(stated, float(log.submit[-1]))  # the commands of a dump run one after the other
        wait = numbers(log, "recorded_wait")
        ran = np.where(log.flags("runtime_guessed"), 1, log.runtime)
        return float(np.where(wait < 0, log.submit, log.submit + wait + ran).max())

    def doubts(self, log: Workload) -> list[str]:
        """Why a replay of this log may not show the site."""
        return [*self.records.slurm.doubts(log), *self.records.doubts(log)] if self.records else []


@dataclass(frozen=True)
class SiteReplay:
    """What `read_site` returns."""

    workload: Workload
    policy: Policy
    omissions: list[Omission]


def read_site(
    folder: str | os.PathLike[str],
    slurm_conf: str | os.PathLike[str] | None = None,
    slurm_dumps: Iterable[str | os.PathLike[str]] = (),
) -> SiteReplay:
    """Read a Slurm site's folder as the commands do.

    Args:
        folder: The path of a site folder, or of a log if the other arguments name Slurm's files.
        slurm_conf: A slurm.conf to use in place of the folder's.
        slurm_dumps: Files with the output of `sacctmgr` or `sshare`, each in place of the folder's file of that kind.

    Returns:
        A site with the `workload` on its machine and the `policy`, both for `simulate`. Its `omissions` list what is
        not modelled, each with a `text` and the number of `jobs` that it can touch.

    Example:
        >>> import pathlib, schedlab
        >>> pathlib.Path("site").mkdir()
        >>> _ = pathlib.Path("site/slurm.conf").write_text("NodeName=n1 CPUs=8")
        >>> rows = ["JobID|Submit|ElapsedRaw|TimelimitRaw|NCPUS", *(f"{n}|2026-03-01T08:00:00|60|5|8" for n in (1, 2))]
        >>> _ = pathlib.Path("site/jobs.sacct").write_text("\\n".join(rows))
        >>> site = schedlab.read_site("site")
        >>> schedlab.simulate(site.workload, site.policy).metrics["max_wait"]
        60.0
    """
    dumps = [slurm_dumps] if isinstance(slurm_dumps, str | os.PathLike) else slurm_dumps
    conf = None if slurm_conf is None else Path(slurm_conf)
    site = Site(os.fspath(folder), {}, slurm_conf=conf, slurm_dumps=[Path(path) for path in dumps])
    site.require_slurm()
    placed = site.model.place(site.read())
    return SiteReplay(placed.from_start, policies.make(SLURM, site.settings), placed.omissions)
