"""`schedlab tune`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from orchestrator.cli.log_options import Columns, Flops, Format, Maps, reading_options
from orchestrator.cli.options import (
    Address,
    Changes,
    Json,
    MachineFile,
    MachineSize,
    Out,
    SlurmConf,
    SlurmDumps,
    Trials,
    UserNames,
    Workers,
)

if TYPE_CHECKING:
    from sweeps.sites.site import Site
    from sweeps.tuning.advice import Advice
    from sweeps.tuning.diff_file import DiffFile
    from sweeps.tuning.record import TuningRecord

_GROUPS_SHOWN = 20


def tune(
    log: Annotated[str, Argument(metavar="LOG", help="The site's log: a path or a catalogue name.")],
    slurm_conf: SlurmConf = None,
    slurm_dumps: SlurmDumps = None,
    machine: MachineFile = None,
    machine_size: MachineSize = None,
    policy: Annotated[
        str | None, Option(metavar="NAME", help="Today's policy, if it is not Slurm's. Default: the closest preset.")
    ] = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
    trials: Trials = None,
    workers: Workers = None,
    out: Out = None,
    address: Address = None,
    changes: Changes = None,
    user_names: UserNames = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Stop after comparing the replay with the log.")] = False,
    as_json: Json = False,
) -> None:
    """Find Slurm settings that serve a log's users better.

    --set takes the keys of a study file, such as objectives or space.order.qos=null, and machine.KEY.
    """
    from orchestrator.cli import output
    from orchestrator.cli.publishing import report_and_track
    from orchestrator.driver import executor_for, run_study
    from orchestrator.store.store import check_folder, default_folder
    from sim_engine.base.documents import parse_assignments
    from sweeps.oneoff.workload_tables import set_aside_text
    from sweeps.report.entries import Results
    from sweeps.sites.site import Site
    from sweeps.tuning.advice import Advice
    from sweeps.tuning.search import prepare_search

    given = parse_assignments(changes or ()) | ({"search.trials": trials} if trials else {})
    of_machine = {key: given.pop(key) for key in list(given) if key.partition(".")[0].lower() == "machine"}
    reading = reading_options(log_format, columns, maps, flops)
    site = Site(log, reading, machine_size, machine, slurm_conf, slurm_dumps or (), policy, of_machine)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        plan, record = prepare_search(site, given)
        path, workload = out or default_folder(plan), plan.workloads[0]
        check_folder(path, plan)
        warnings = [*workload.warnings, *site.warnings]
        output.warn(warnings)
        aside = set_aside_text(workload.set_aside)
        title = workload.name + " (synthetic)" * workload.synthetic
        print(f"{title}: {len(workload):,} of {workload.jobs_read:,} jobs{aside}")
        _print_match(record)
        content = record.content()
        if not dry_run:
            print(f"\nSearching with {plan.trials:,} trials; results in {path}", flush=True)
            folder = run_study(plan, path, lambda: executor_for(plan, workers, address))
            with output.writing_to(path):
                record.write(path)
            links = report_and_track(folder, user_names)
            advice = Advice(Results(folder), user_names)
            diff = _diff_for(advice, site, path)
            _print_advice(advice, diff)
            print("", *links, sep="\n")
            content = advice.content() | {"folder": str(path), "diff": diff and diff.content()}
    if as_json:
        about = {"workload": workload.name, "synthetic": workload.synthetic, "machine_size": workload.machine_size}
        account = {"jobs_read": workload.jobs_read, "jobs_simulated": len(workload), "set_aside": workload.set_aside}
        output.print_json({**about, **account, "warnings": warnings, **content})


def _print_match(record: "TuningRecord") -> None:
    from orchestrator.cli.output import print_table
    from sweeps.tuning.report import findings, group_match_table, match_table, match_verdict

    if record.steps:
        print("\nThe replay of today's settings against the recorded waits\n")
        print_table(match_table(record))
    if record.groups:
        print()
        print_table(group_match_table(record, _GROUPS_SHOWN))
        if len(record.groups) > _GROUPS_SHOWN:
            print(f"--json has all {len(record.groups):,} groups.")
    print("", *findings(record), match_verdict(record), sep="\n", flush=True)


def _diff_for(advice: "Advice", site: "Site", folder: Path) -> "DiffFile | None":
    """The advice stands without it, so a failure only warns."""
    from orchestrator.cli.output import warn
    from policies.slurm.patching import NoDiffError
    from sweeps.tuning.diff_file import save_diff

    try:
        return save_diff(advice, site, folder)
    except (NoDiffError, OSError) as error:
        warn([f"the diff was not written ({error})"])
        return None


def _print_advice(advice: "Advice", diff: "DiffFile | None") -> None:
    from orchestrator.cli.output import print_table
    from sweeps.tuning.report import cautions, changes_of, group_table, option_table, tallies

    if advice.options:
        print(f"\nPoints of the front against today on the held-out period, with {advice.level:.1%} intervals\n")
        print_table(option_table(advice))
    if option := advice.featured:
        print(f"\nWho gains and who loses with {option.label}\n")
        print_table(group_table(option))
        print("", *tallies(option), sep="\n")
    if option := advice.recommended:
        if diff:
            print(f"\nFor {option.label}, change slurm.conf as this diff does:\n\n{diff.shown}")
            print(f"To apply it: {diff.command}")
        else:
            if advice.record.site_settings and advice.record.no_diff:
                print(f"\nThere is no diff, since {advice.record.no_diff}.")
            text, changes = changes_of(advice, option)
            print(f"\n{text}\n", *changes, sep="\n    ")
        for caution in cautions(option):
            print(caution)
    print(f"\n{advice.conclusion}")
