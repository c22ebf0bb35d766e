"""`schedlab.sweep` and `schedlab.open_study`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.api.study import StudyResult
from sim_engine import Workload


def sweep(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    sampler: Any = None,
    trials: int | None = None,
    trace: str | os.PathLike[str] | Workload | None = None,
    changes: Mapping[str, Any] | None = None,
    agents: Sequence[str] | None = None,
    address: str | None = None,
    fail_fast: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> StudyResult:
    """Run, resume or extend a study, as the command `schedlab sweep` does, and return its results.

    The study may name any stage, effect or metric that this process has defined, as in a notebook's cell.

    Args:
        study: A study's YAML file, the folder of an earlier run, or a mapping with the keys of a study file. In a
            mapping, workloads, machines and policies may also be objects, and paths start at the working folder.
        out: The folder for the results. The default is `runs/NAME-HASH`.
        workers: The number of Ray's workers. The default is one per CPU, and with 0 the simulations run in this
            process. If this process has started Ray already, the study uses that Ray and leaves it running.
        sampler: The name of a sampler, or any of Optuna's sampler objects. The study works on a copy of it.
        trials: The number of trials.
        trace: A log or a `Workload` to use in place of the study's workloads.
        changes: Dotted keys of the study with their values, as for `--set`.
        agents: The agents to train in place of the study's.
        address: The Ray cluster to run on, as `HOST:PORT` or `auto`. The default is the variable `RAY_ADDRESS`.
        fail_fast: Stop at the first simulation that fails.
        dry_run: Only check the study, and print what it would run. The result then has nothing but its `path`.
        quiet: Show no progress. Failures and warnings still go to standard error.

    Example:
        >>> import schedlab
        >>> keys = {"space": {"order": ["fcfs", "sjf"]}, "search": {"sampler": "grid"}, "tracking": {"enabled": False}}
        >>> study = schedlab.sweep(keys, "first", trace=schedlab.generate_workload(jobs=100), workers=0, dry_run=True)
        ... # doctest: +ELLIPSIS
        Workload generated (synthetic): 100 of 100 jobs ...
        Results go to first
    """
    from orchestrator.api.running import run

    keys = {"study": study, "out": out, "trace": trace, "trials": trials, "agents": agents, "changes": changes}
    return StudyResult(run(keys, sampler, workers, address, fail_fast, dry_run, quiet))


def open_study(folder: str | os.PathLike[str]) -> StudyResult:
    """Open the folder of a study of any kind, from this release or an earlier one. None of its Python files is run.

    Args:
        folder: The folder that `sweep` has written.

    Example:
        >>> import schedlab
        >>> keys = {"policy": "sjf", "baselines": [], "periods": {"train": 1}, "tracking": {"enabled": False}}
        >>> _ = schedlab.sweep(keys, "sjf", trace=schedlab.generate_workload(jobs=100), workers=0, quiet=True)
        >>> schedlab.open_study("sjf").trials["train_jobs"].to_pylist()
        [100.0]
    """
    study = StudyResult(folder)
    _ = study.name  # which reads the manifest
    return study
