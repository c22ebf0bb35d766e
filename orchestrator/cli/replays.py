"""`schedlab simulate` and `schedlab workflow`, which each run one replay."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sim_engine
from orchestrator.cli import options
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import FIGURE_FORMATS, TABLE_FORMATS, write_figure, write_table
from orchestrator.output.terminal import marked, print_json, replaying_with, warn
from sim_engine import InputError

_POLICY_HELP = f"{options.POLICY_HELP} Default: easy, or slurm with a site folder or Slurm's files."
_KNOWLEDGE = {"graph": "the whole graph", "run_times": "true run times", "model": "the true model"}


def simulate(
    log: options.Log,
    log_options: options.LogOptions,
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
    from sim_engine.metrics.custom import CUSTOM_METRICS
    from sweeps.oneoff.replay import SingleReplay

    check_output_path(jobs_out, TABLE_FORMATS, force)
    check_output_path(evalys, (".csv",), force)
    check_output_path(plot, FIGURE_FORMATS, force)
    dumps = slurm_dumps or ()
    site = log_options.site(log, machine_file=machine, slurm_conf=slurm_conf, slurm_dumps=dumps, policy_name=policy)
    with replaying_with(plugins, policy, changes):
        replay = SingleReplay(site, changes or (), may_resample=True)
        warn(replay.warnings)
        result = replay.run()
        lacking = [metric for name, metric in CUSTOM_METRICS.items() if math.isnan(result.metrics[name])]
        warn(f"{metric.subject} returned NaN, so it has no value for these jobs" for metric in lacking)
    title = f"{replay.policy.name} on {marked(replay.workload.name, replay.workload.synthetic)}"
    if jobs_out:
        write_table(result.jobs, jobs_out)
    if evalys:
        write_table(sim_engine.evalys_table(result), evalys, is_escaped=True)
    if plot:
        from sweeps.oneoff.schedule_figure import schedule_figure

        write_figure(lambda: schedule_figure(result, title), plot)
    account = replay.account(result)
    if as_json:
        print_json({**account, **result.metrics, "classes": result.classes, "resources": result.resources})
    else:
        print_replay(title, account, result)


def workflow(
    file: Annotated[Path, Argument(metavar="FILE", help="A recorded run in WfFormat, or a workflow's YAML file.")],
    log_options: options.LogOptions,
    policy: Annotated[str, Option(metavar="NAME", help=options.POLICY_HELP)] = "expected-rank",
    machine: options.MachineFile = None,
    among: Annotated[
        str | None, Option(metavar="LOG", help="Share the machine with this log's or site's jobs.")
    ] = None,
    changes: options.Changes = None,
    plugins: options.Plugins = None,
    jobs_out: options.JobsOut = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Schedule a workflow of dependent tasks.

    How long does the workflow take under this policy, either alone or among a log's batch jobs?

    Besides the keys below, --set takes the settings of stages and effects that `schedlab list` shows, such as
    allocate=amdahl. machine.KEY changes a key of the machine file.

    Example: `schedlab workflow montage.json --machine-size 48`
    """
    from orchestrator.output.replay_summary import not_run_sentence
    from sweeps.oneoff.replay import WorkflowReplay, own_machine, split_assignments

    check_output_path(jobs_out, TABLE_FORMATS, force)
    if among is None and log_options != options.LogOptions(log_options.machine_size):
        raise InputError("--format, --columns, --map and --flops say how to read the log of --among, which is missing.")
    with replaying_with(plugins, policy, changes):
        assignments = split_assignments(changes or ())
        site = log_options.site(among or "", machine_file=machine, machine_changes=assignments.machine)
        on = own_machine(site) if among is None else site.place(site.read())
        replay = WorkflowReplay(file, on, policy, assignments)
        result = replay.run()
        account = replay.account(result)
        warn(account["warnings"])
    write_table(result.jobs, jobs_out)
    if as_json:
        print_json(account)
        return
    makespan, bound = account["makespan"], account["lower_bound"]
    title = f"{account['policy']} on {marked(account['workflow'], account['synthetic'])}"
    print(f"{title}, {account['machine_size']:,} processors")
    print(f"{account['tasks']:,} tasks, {account['failures']:,} failed attempts")
    print(f"Makespan {makespan:,.1f} s: {makespan / bound:.3f} times the lower bound of {bound:,.1f} s")
    if len(runs := account["run_makespans"]) > 1:
        print(f"{len(runs):,} runs took {sum(runs) / len(runs):,.1f} s on average")
    if account["batch_jobs"]:
        print(f"{account['batch_jobs']:,} batch jobs waited {account['batch_mean_wait']:,.1f} s on average")
    if account["work_not_run"]:
        print(not_run_sentence(account))
    if account["knows"]:
        print(f"The policy was told in advance: {' and '.join(_KNOWLEDGE[name] for name in account['knows'])}.")
