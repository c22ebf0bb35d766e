"""A log, its machine and its scheduler, as the command line names them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from policies.registry import PRESETS
from policies.slurm.site import SlurmSite, read_slurm
from sim_engine import InputError, Workload, generate_workload, read_workload
from sweeps.sites.machine import SiteMachine

GENERATED = "generated"
SLURM = "slurm"  # the preset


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
    def slurm(self) -> SlurmSite | None:
        return read_slurm(self.slurm_conf, self.slurm_dumps) if self.slurm_conf or self.slurm_dumps else None

    @cached_property
    def machine(self) -> SiteMachine:
        return SiteMachine.of(self.slurm, self.machine_file, self.machine_changes)

    @property
    def policy(self) -> tuple[str, dict[str, Any]] | None:
        """A name and its settings, if anything says which policy runs."""
        if self.slurm and (self.policy_name or SLURM).lower() == SLURM:
            return SLURM, {**PRESETS[SLURM].settings, **self.slurm.settings}
        return (self.policy_name, {}) if self.policy_name else None

    def read(self, seed: int = 0) -> Workload:
        """The log, not yet on its machine."""
        machine = self.machine.for_log(None)
        size = (machine and machine.processors) or self.machine_size
        if self.machine_size not in (None, size):
            problem = f"--machine-size is {self.machine_size:,}, but the machine has {size:,} processors."
            raise InputError(f"{problem} Omit --machine-size.")
        if self.log == GENERATED and not os.path.exists(self.log):
            return generate_workload(machine_size=size or 256, seed=seed)
        return read_workload(self.log, size, **self.reading)

    def place(self, log: Workload) -> Workload:
        return self.machine.place(log)
