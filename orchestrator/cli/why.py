"""`schedlab why`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli import options
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import TABLE_FORMATS, write_table, writing_to
from orchestrator.output.terminal import print_json, replaying_with, warn
from sim_engine.base.atomic import write_file
from sim_engine.base.errors import InputError

_JOB = "A job's id, as 1234 or 1234_7, or the id of a whole array. Where an id repeats, 1234@1 is its first use."
_POLICY = f"{options.POLICY_HELP} Default: easy, or slurm with a site folder or Slurm's files."
_REPLAYED = "Explain the job's wait in the replay that `simulate` makes, and not its recorded wait."
_SCENARIOS = "Write scenarios that lift the main causes, as a .yaml file for `schedlab whatif`."


def why(
    site: Annotated[str, Argument(metavar="SITE", help="A site folder, a log file, or the name of a public log.")],
    log_options: options.LogOptions,
    job: Annotated[str | None, Argument(metavar="[JOB]", help=_JOB)] = None,
    policy: Annotated[str | None, Option(metavar="NAME", help=_POLICY)] = None,
    changes: options.Changes = None,
    machine: options.MachineFile = None,
    slurm_conf: options.SlurmConf = None,
    slurm_dumps: options.SlurmDumps = None,
    plugins: options.Plugins = None,
    replayed: Annotated[bool, Option("--replayed", help=_REPLAYED)] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a page with figures, as .html.")] = None,
    jobs_out: options.JobsOut = None,
    scenarios_out: Annotated[Path | None, Option(metavar="FILE", help=_SCENARIOS)] = None,
    user_names: options.UserNames = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Explain why jobs wait, at a whole site or for one job.

    For a site, the command splits all the waiting in the replay of `simulate` by cause, and shows who suffers it and
    what stood idle meanwhile. For a job, it follows what really happened, and shows what was in the job's way.

    --set takes the same keys as in `simulate`: those below, the settings of stages and effects, and machine.KEY.

    Example: `schedlab why mysite --out why.html`
    """
    from orchestrator.output.why_summary import print_answer
    from sweeps.sites.replay import SingleReplay
    from sweeps.why.asking import explain

    if scenarios_out and job is not None:
        raise InputError("--scenarios-out is for a whole site. Leave out either the job's id or this option.")
    check_output_path(out, (".html",), force)
    check_output_path(jobs_out, TABLE_FORMATS, force)
    check_output_path(scenarios_out, (".yaml", ".yml"), force)
    dumps = slurm_dumps or ()
    named = log_options.site(site, machine_file=machine, slurm_conf=slurm_conf, slurm_dumps=dumps, policy_name=policy)
    with replaying_with(plugins, policy, changes):
        replay = SingleReplay(named, changes or ())
        warn(replay.warnings)
        answer = explain(replay, job, user_names, replayed)
    if jobs_out:
        write_table(answer.jobs, jobs_out)
    if scenarios_out and not answer.scenarios:
        warn([f"there is no scenario to suggest, so {scenarios_out} is not written"])
    written = []
    for noun, path, text in (("Page", out, out and answer.page()), ("Scenarios", scenarios_out, answer.scenarios)):
        if path and text:
            with writing_to(path):
                write_file(path, text)
            written.append(f"{noun}: {path}")
    if as_json:
        print_json(answer.content)
    else:
        print_answer(answer)
    if written:
        print("", *written, sep="\n", file=sys.stderr if as_json else sys.stdout)
