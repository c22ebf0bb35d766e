"""`schedlab site check`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli import options
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import writing_to
from orchestrator.output.terminal import marked, print_json, warn
from sim_engine.base.atomic import write_file

_POLICY = "The site's policy, if not Slurm's. Default: easy, or a preset that fits clearly better."
_MACHINE_OUT = "Write the calibrated model as a machine file, for the --machine of other commands."


def check(
    site: Annotated[str, Argument(metavar="SITE", help="A site folder, a log file, or the name of a public log.")],
    log_options: options.LogOptions,
    slurm_conf: options.SlurmConf = None,
    slurm_dumps: options.SlurmDumps = None,
    machine: options.MachineFile = None,
    policy: Annotated[str | None, Option(metavar="NAME", help=_POLICY)] = None,
    scheduler: options.Scheduler = "",
    changes: options.Changes = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a page with figures, as .html.")] = None,
    machine_out: Annotated[Path | None, Option(metavar="FILE", help=_MACHINE_OUT)] = None,
    user_names: options.UserNames = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Compare a replay of a site with the waits that it recorded.

    Can the model be trusted? If it cannot, which jobs are off, and which rule is likely missing? The command replays
    what `simulate` does, and adds downtime or caps that the site's files do not state if they clearly help.

    Besides the keys below, --set takes machine.KEY, which changes a key of the machine file, and the keys of effects.

    Example: `schedlab site check mysite --out check.html`
    """
    from orchestrator.output.check_summary import account_of, print_check
    from sim_engine.base.overrides import split_keys
    from sweeps.checking.site import SiteCheck

    check_output_path(out, (".html",), force)
    check_output_path(machine_out, (".yaml", ".yml"), force)
    of_machine, given = split_keys(options.changed_keys(changes), {"machine"})
    slurm = {"slurm_conf": slurm_conf, "slurm_dumps": slurm_dumps or ()}
    named = log_options.site(site, machine_file=machine, machine_changes=of_machine, policy_name=policy, **slurm)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        checked = SiteCheck(named, given, user_names, scheduler)
        workload, record = checked.model.workload, checked.record
        if as_json:
            warn(workload.warnings)
        else:
            print_check(workload, record)
        if out:
            from sweeps.checking.report import check_page

            title = f"Check of {marked(workload.name, workload.synthetic)}"
            with writing_to(out):
                write_file(out, check_page(record, title, list(workload.warnings)))
            print(f"Page: {out}")
        if machine_out:
            with writing_to(machine_out):
                write_file(machine_out, checked.machine_file())
            also = "" if named.policy else f" --policy {record.today}"
            print(f"To replay the calibrated model, use: --machine {machine_out}{also}")
    if as_json:
        about = {"policy": record.today, "scheduler": checked.scheduler or None}
        print_json({**account_of(workload), **about, **record.content()})
