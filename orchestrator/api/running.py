"""What `schedlab.sweep` does."""

import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from orchestrator.api.arguments import plain, sampler_name, whole
from orchestrator.api.guest import as_guest, in_pythons_words
from orchestrator.api.request import Request
from orchestrator.driver import executor_for, run_study
from orchestrator.output.plan_summary import print_plan
from orchestrator.progress import silenced
from sim_engine import InputError, Workload
from sweeps.kinds.workloads import given_workloads
from sweeps.session import Session


def run(
    keys: Mapping[str, Any],
    sampler: Any,
    workers: int | None,
    address: str | None,
    fail_fast: bool,
    dry_run: bool,
    quiet: bool,
) -> Path:
    """`keys` are the arguments that decide the plan. Return the study's folder."""
    workloads: dict[str, Workload] = {}
    with as_guest(), Session() as session, given_workloads(workloads), in_pythons_words(), silenced(quiet):
        workers, address = whole("workers", workers, 0), address or os.environ.get("RAY_ADDRESS")
        request, own = _request(workloads, **keys), None if sampler is None or isinstance(sampler, str) else sampler
        if sampler is not None:
            name = sampler if own is None else sampler_name(own)
            request = request._replace(changes={**request.changes, "search.sampler": name})
        plan, path = request.load(session)
        if dry_run or not quiet:
            with redirect_stdout(sys.stdout if dry_run else sys.stderr):
                print_plan(plan, path)
        if not dry_run:
            folder = run_study(plan, path, lambda: executor_for(plan, workers, address), fail_fast, own)
            from orchestrator.output.study_summary import check_has_results, report_and_track

            if (links := report_and_track(folder)) and not quiet:
                print(*links, sep="\n", file=sys.stderr)
            check_has_results(folder)
    return path


def _request(
    workloads: dict[str, Workload], study: Any, out: Any, trace: Any, trials: Any, agents: Any, changes: Any
) -> Request:
    if not isinstance(study, str | os.PathLike | Mapping):
        raise InputError(f"the study is a {type(study).__name__}; give a path, or a mapping with a study file's keys.")
    if not isinstance(changes or {}, Mapping) or not all(isinstance(key, str) for key in changes or ()):
        raise InputError("changes must map dotted keys to values, as in changes={'search.population': 20}.")
    if not isinstance(trace, str | os.PathLike | Workload | None):
        raise InputError(f"trace is a {type(trace).__name__}; give one log or Workload. Several go under 'workloads'.")
    return Request(
        plain(study, workloads) if isinstance(study, Mapping) else Path(study).expanduser(),
        None if out is None else Path(out).expanduser(),
        plain(trace, workloads),
        whole("trials", trials, 1),
        [agents] if isinstance(agents, str) else agents and list(agents),
        plain(changes or {}, workloads),
    )
