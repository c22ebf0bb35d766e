"""`schedlab simulate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli import options
from orchestrator.cli.log_options import LogOptions
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import FIGURE_FORMATS, TABLE_FORMATS, write_figure, write_table
from orchestrator.output.terminal import marked, print_json, running_users_code, warn

_POLICY_HELP = f"{options.POLICY_HELP} Default: easy, or slurm if Slurm's files are given."


def simulate(
    log: options.Log,
    log_options: LogOptions,
    policy: Annotated[str | None, Option(metavar="NAME", help=_POLICY_HELP)] = None,
    changes: options.Changes = None,
    machine: options.MachineFile = None,
    slurm_conf: options.SlurmConf = None,
    slurm_dumps: options.SlurmDumps = None,
    plugins: options.Plugins = None,
    jobs_out: options.JobsOut = None,
    evalys: Annotated[Path | None, Option(metavar="FILE", help="Write the schedule as a .csv for evalys.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Plot the replay, as .png, .pdf or .svg.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Replay one log under one scheduling policy.

    How long would these jobs wait, and how busy would the machine be?

    Besides the keys below, --set takes the settings of stages and effects that `schedlab list` shows, such as
    order=sjf or power.node_watts=300. machine.KEY changes a key of the machine file, and add.KEY adds synthetic demands
    to the jobs. The manual's page reference/keys.md lists those under `machine` and `workloads[].add`.

    Example: `schedlab simulate generated --policy sjf --set load=0.9`
    """
    from orchestrator.output.replay_summary import print_replay
    from sim_engine import evalys_table
    from sweeps.oneoff.replay import SingleReplay

    check_output_path(jobs_out, TABLE_FORMATS, force)
    check_output_path(evalys, (".csv",), force)
    check_output_path(plot, FIGURE_FORMATS, force)
    dumps = slurm_dumps or ()
    site = log_options.site(log, machine_file=machine, slurm_conf=slurm_conf, slurm_dumps=dumps, policy_name=policy)
    with running_users_code(plugins):
        replay = SingleReplay(site, changes or ())
        warn(replay.warnings)
        result = replay.run()
    title = f"{replay.policy.name} on {marked(replay.workload.name, replay.workload.synthetic)}"
    if jobs_out:
        write_table(result.jobs, jobs_out)
    if evalys:
        write_table(evalys_table(result), evalys, is_escaped=True)
    if plot:
        from sweeps.oneoff.schedule_figure import schedule_figure

        write_figure(partial(schedule_figure, result, title), plot)
    account = replay.account(result)
    if as_json:
        print_json({**account, **result.metrics, "classes": result.classes, "resources": result.resources})
    else:
        print_replay(title, account, result)
