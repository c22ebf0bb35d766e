"""`schedlab tune`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli import options
from orchestrator.cli.options import LogOptions
from orchestrator.output.files import writing_to
from orchestrator.output.terminal import print_json, warn


def tune(
    log: Annotated[str, Argument(metavar="SITE", help="A site folder, a log file, or the name of a public log.")],
    log_options: LogOptions,
    slurm_conf: options.SlurmConf = None,
    slurm_dumps: options.SlurmDumps = None,
    machine: options.MachineFile = None,
    policy: Annotated[
        str | None, Option(metavar="NAME", help="The site's policy, if not Slurm's. Default: as in `site check`.")
    ] = None,
    scheduler: options.Scheduler = "",
    limits: Annotated[bool, Option("--limits", help="Also search the site's limits for which jobs wait.")] = False,
    only_limits: Annotated[
        bool, Option("--only-limits", help="Search those limits, and leave the order of the queue as it is.")
    ] = False,
    trials: options.Trials = None,
    workers: options.Workers = None,
    out: options.Out = None,
    address: options.Address = None,
    changes: options.Changes = None,
    user_names: options.UserNames = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Stop after comparing the replay with the log.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find settings and limits that would shorten a site's waits.

    Which change to the scheduler would have served this log's users better? The command first makes the check of
    `schedlab site check`, and then searches for better settings on that model. A Slurm site gets changes to its
    priorities and backfilling. A PBS site gets a job_sort_formula, which is untested on a real PBS.

    --set takes the keys of a study file, such as objectives or machine.user_max_running. space.order.size=null leaves a
    setting out of the search, and space.machine.KEY adds a limit to it. The manual's page reference/keys.md lists the
    keys.

    Example: `schedlab tune mysite --out runs/mysite`
    """
    from orchestrator.driver import executor_for, run_study
    from orchestrator.output.advice_summary import print_advice, print_binding_limits
    from orchestrator.output.check_summary import account_of, print_check
    from orchestrator.output.study_summary import report_and_track
    from orchestrator.store.store import check_folder, default_folder
    from policies.slurm.patching import NoDiffError
    from sim_engine.base.overrides import split_keys
    from sweeps.report.entries import Results
    from sweeps.tuning.advice import Advice
    from sweeps.tuning.diff_file import save_diff
    from sweeps.tuning.search import Scope, prepare_search

    of_machine, given = split_keys(options.changed_keys(changes, trials), {"machine"})
    slurm = {"slurm_conf": slurm_conf, "slurm_dumps": slurm_dumps or ()}
    site = log_options.site(log, machine_file=machine, machine_changes=of_machine, policy_name=policy, **slurm)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        scope: Scope = "limits" if only_limits else "both" if limits else "order"
        plan, record = prepare_search(site, given, user_names, not dry_run, scheduler, scope)
        path, workload = out or default_folder(plan), plan.workloads[0]
        if not dry_run:
            check_folder(path, plan)
        print_check(workload, record)
        print_binding_limits(record)
        content = record.content() | record.about_the_search()
        if not dry_run:
            print(f"\nSearching with {plan.trials:,} trials. Results go to {path}", flush=True)
            folder = run_study(plan, path, lambda: executor_for(plan, workers, address))
            with writing_to(path):
                record.write(path)
            links = report_and_track(folder, user_names)
            advice = Advice(Results(folder), user_names)
            try:
                diff = save_diff(advice, site, path)
            except (NoDiffError, OSError) as error:  # the advice is useful without the diff
                warn([f"the diff was not written ({error})"])
                diff = None
            print_advice(advice, diff)
            print("", *links, sep="\n")
            content = advice.content() | {"folder": str(path), "diff": diff and diff.content()}
    if as_json:
        print_json({**account_of(workload), **content})
