"""`schedlab whatif`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from orchestrator.cli import options
from orchestrator.cli.options import LogOptions
from orchestrator.cli.sweep import DryRun, StudyOptions, print_plan
from orchestrator.output.terminal import print_json, running_users_code
from sim_engine.base.errors import InputError

_SCENARIOS = "A YAML file of scenarios. If it names its site, SITE may be left out."
_POLICY = "Today's policy: a preset or an agent's weights. Default: easy, or slurm with a site folder or Slurm's files."


def whatif(
    log: Annotated[str, Argument(metavar="SITE", help="A site folder, a log file, or the name of a public log.")],
    log_options: LogOptions,
    scenarios: Annotated[Path | None, Argument(metavar="SCENARIOS", help=_SCENARIOS)] = None,
    policy: Annotated[str | None, Option(metavar="NAME", help=_POLICY)] = None,
    changes: options.Changes = None,
    machine: options.MachineFile = None,
    slurm_conf: options.SlurmConf = None,
    slurm_dumps: options.SlurmDumps = None,
    plugins: options.Plugins = None,
    workers: options.Workers = None,
    out: options.Out = None,
    address: options.Address = None,
    user_names: options.UserNames = False,
    dry_run: DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Compare named changes to a site with today.

    What would more nodes, another limit or more demand do to the waits, and who would gain or lose? The command also
    finds the best purchase within a budget, and how much more demand the site can take. Repeat it to resume, or after
    adding a scenario, which runs only the new one.

    --set takes the keys of `schedlab simulate`, which then hold today and in every scenario, and the file's own keys,
    such as copies=4. The manual's page guide/what-if.md shows how to write the file, and reference/keys.md lists
    its keys.

    Example: `schedlab whatif mysite scenarios.yaml --out runs/next-year`
    """
    from orchestrator.driver import executor_for, run_study
    from sweeps.kinds.whatif.schema import WhatIfStudy

    site = log_options.site(log)
    given: dict[str, Any] = {"log": log if scenarios else None, "machine_size": site.machine_size, **site.reading}
    given |= {"policy": policy, "machine": machine and str(machine), "slurm_conf": slurm_conf and str(slurm_conf)}
    given |= {"slurm_dumps": [*map(str, slurm_dumps or ())], "plugins": [*map(str, plugins or ())]}
    of_site = {f"site.{key}": value for key, value in given.items() if value not in (None, [])}
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        with running_users_code():
            plan, path = StudyOptions(out=out, changes=changes).load(_file(log, scenarios), keys=of_site)
        if not isinstance(plan.study, WhatIfStudy):
            raise InputError(f"{log} has no key 'scenarios', so it is another kind of study. Use `schedlab sweep`.")
        with redirect_stdout(sys.stdout if dry_run else sys.stderr):
            print_plan(plan, path)
        if dry_run:
            content = {"folder": str(path), "scenarios": [{"name": name} for name in plan.study.changes]}
        else:
            with running_users_code():
                folder = run_study(plan, path, lambda: executor_for(plan, workers, address))
            from orchestrator.output.study_summary import present_answer
            from orchestrator.output.whatif_summary import check_none_failed

            answer, _ = present_answer(folder, user_names, is_printed=not as_json)
            content = answer.content() | {"folder": str(path)}
    if as_json:
        print_json(content)
    if not dry_run:
        check_none_failed(answer)


def _file(log: str, scenarios: Path | None) -> Path:
    """The file of scenarios, or the folder of an earlier run."""
    from sweeps.stored.folder import MANIFEST

    example = "as in `schedlab whatif mysite scenarios.yaml`."
    if scenarios is None:
        if Path(log).suffix.lower() not in (".yaml", ".yml") and not Path(log, MANIFEST).exists():
            raise InputError(f"give a file of scenarios after the site, {example}")
        return Path(log)
    if scenarios.is_dir() or Path(log).suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"give the site first and then the file of scenarios, {example}")
    return scenarios
