"""A study's jobs on the machine of a trial or a baseline that changes it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import BadKeyError
from sim_engine.machine.resources import IN_BYTES
from sweeps.kinds.replay.machine_keys import MachineKeys, value_at
from sweeps.scenarios.refitting import Refitted, refit
from sweeps.scenarios.waits import SOURCE
from sweeps.study.workload_plan import NARROWED

_KEPT = 4  # machines; a batch has the simulations of one trial or a few


class ChangedMachines:
    """The machines that candidates make of one workload's. It keeps the latest, since each serves many segments."""

    def __init__(self, log: Workload) -> None:
        self._log, self._keys = log, MachineKeys(log)
        self._machines: dict[str, Machine] = {}
        self._typed: dict[str, Any] = {}

    def machine(self, changes: Mapping[str, Any]) -> Machine:
        if (name := repr(changes)) not in self._machines:
            self._machines = dict([*self._machines.items()][1 - _KEPT :]) | {name: self._keys.changed(changes)}
        return self._machines[name]

    def refitted(self, changes: Mapping[str, Any], segment: Workload | None = None) -> Refitted:
        """The whole log, or a segment of it. Jobs that the machine would refuse are narrowed or split."""
        return refit(self._log if segment is None else segment, self.machine(changes))

    def with_all_work(self, changes: Mapping[str, Any], segment: Workload | None = None) -> Workload:
        """Like `refitted`, but it refuses a machine on which some job cannot run in any form.

        Leaving a job out shortens the waits of the others, so such a machine could win a search by doing less.
        """
        log, placed = self._log if segment is None else segment, self.refitted(changes, segment)
        is_lost = np.bincount(placed.rows, minlength=len(log)) == 0
        if count := np.count_nonzero(is_lost if log.background is None else is_lost & ~log.background):
            settings = ", ".join(f"{key}={value}" for key, value in changes.items())
            raise InputError(
                f"with {settings}, {count:,} jobs of {log.name} could not run in any form. To see what leaving jobs "
                "out would do, use `schedlab whatif`."
            )
        return placed.workload

    def typed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Check the values, and return them as the machine has them. A count of a resource is an integer.

        A machine is made only if some value is new, so the corners of a large space cost little.
        """
        if any(repr(pair) not in self._typed for pair in changes.items()):
            machine = self.machine(changes)
            for pair in changes.items():
                path = self._keys.path(pair[0])
                value = value_at(machine, path)
                is_count = len(path) > 1 and ("max_" in path[-2] or path[-1] == "gpus") and path[-1] not in IN_BYTES
                if path[0] == "nodes" and path[-1] == "count":  # a type without nodes is gone
                    value = value or 0
                self._typed[repr(pair)] = int(value) if is_count and value and value % 1 == 0 else value
        return {pair[0]: self._typed[repr(pair)] for pair in changes.items()}


def on_hardware(log: Workload, changes: Mapping[str, Any], has_other_machines: bool) -> Workload:
    """The same jobs on a machine with these keys. One that is too wide there runs narrower, for longer.

    `has_other_machines` says whether trials or baselines will change that machine again.
    """
    machines = ChangedMachines(log)
    try:
        workload, placed = machines.with_all_work(changes), machines.refitted(changes)
    except BadKeyError:
        raise
    except InputError as error:
        raise BadKeyError((next(iter(changes)),), str(error)) from None
    if len(workload) > len(log) and has_other_machines:
        problem = f"some jobs of {log.name} must be split to run there, so no trial or baseline can change the machine"
        raise BadKeyError((next(iter(changes)),), f"{problem} as well. Drop their keys of the machine.")
    if len(workload) == len(log) and SOURCE in workload.column_names:
        workload = replace(workload, jobs=workload.jobs.drop_columns(SOURCE))
    warnings = [*log.warnings, *placed.warnings]
    if count := np.count_nonzero(placed.is_touched):
        warnings.append(f"{count:,} of {len(log):,} jobs {NARROWED}, so their slowdowns there are of other run times")
    return replace(workload, warnings=tuple(warnings))
