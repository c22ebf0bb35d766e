"""From what the user has asked for to a checked plan and its folder. The commands and `schedlab.sweep` share it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.output.terminal import warn
from orchestrator.places import shipped_files
from orchestrator.store.store import check_folder, default_folder
from sim_engine import InputError
from sweeps.loading import load_plan, open_folder, reload_plan
from sweeps.session import Session
from sweeps.study.plan import Plan


class Request(NamedTuple):
    study: Path | dict[str, Any]  # a file, the folder of an earlier run, or the keys themselves
    out: Path | None = None
    trace: str | None = None
    trials: int | None = None
    agents: list[str] | None = None
    changes: Mapping[str, Any] = {}
    site_keys: Mapping[str, Any] = {}  # from the options of `whatif`

    def load(self, session: Session | None = None) -> tuple[Plan, Path]:
        study = self.study
        if isinstance(study, Path) and study.is_dir():
            if self.trace or self.agents or self.site_keys:
                given = "the site's options" if self.site_keys else "--trace and --agent"
                raise InputError(f"{given} cannot change the stored study in {study}. Name its YAML file.")
            plan, path = reload_plan(open_folder(study), self.trials, self.changes, session), self.out or study
        elif isinstance(study, Path) and study.suffix == ".py":
            raise InputError(f"{study} is a Python file, but a study is YAML. List it under a study's 'plugins'.")
        elif isinstance(study, Path) and not study.exists() and study in shipped_files():
            raise InputError(f"{study} is an example study that is not in this folder yet. `schedlab init` copies it.")
        else:
            changes = {**({"training.agents": self.agents} if self.agents else {}), **self.site_keys, **self.changes}
            changes |= {"search.trials": self.trials} if self.trials is not None else {}
            plan = load_plan(study, changes, self.trace, session)
            path = self.out or default_folder(plan)
        warn(f"{item['name']}: {warning}" for item in plan.workload_records() for warning in item["warnings"])
        check_folder(path, plan)
        return plan, path
