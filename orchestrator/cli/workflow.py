"""`schedlab workflow`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.log_options import LogOptions
from orchestrator.cli.options import POLICY_HELP, Changes, Force, JobsOut, Json, MachineFile, Plugins
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import TABLE_FORMATS, write_table
from orchestrator.output.terminal import marked, print_json, running_users_code, warn

_KNOWLEDGE = {"graph": "the whole graph", "run_times": "true run times", "model": "the true model"}


def workflow(
    file: Annotated[Path, Argument(metavar="FILE", help="A recorded run in WfFormat, or a workflow's YAML file.")],
    log_options: LogOptions,
    policy: Annotated[str, Option(metavar="NAME", help=POLICY_HELP)] = "expected-rank",
    machine: MachineFile = None,
    among: Annotated[str | None, Option(metavar="LOG", help="Share the machine with the jobs of this log.")] = None,
    changes: Changes = None,
    plugins: Plugins = None,
    jobs_out: JobsOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Schedule a workflow of dependent tasks.

    How long does the workflow take under this policy, either alone or among a log's batch jobs?

    Besides the keys below, --set takes the settings of stages and effects that `schedlab list` shows, such as
    allocate=amdahl. machine.KEY changes a key of the machine file.

    Example: `schedlab workflow montage.json --machine-size 48`
    """
    from orchestrator.output.replay_summary import not_run_sentence
    from sim_engine import InputError, Machine, Workload, read_machine
    from sweeps.oneoff.assignments import split_assignments
    from sweeps.oneoff.workflow import WorkflowReplay
    from sweeps.sites.machine import SiteMachine

    check_output_path(jobs_out, TABLE_FORMATS, force)
    machine_size = log_options.machine_size
    if among is None and log_options != LogOptions(machine_size):
        raise InputError("--format, --columns, --map and --flops say how to read the log of --among, which is missing.")
    with running_users_code(plugins):
        assignments = split_assignments(changes or ())
        on: Machine | Workload
        if among is None:
            on = SiteMachine.of(None, machine, assignments.machine).for_log(None) or read_machine({})
            if machine_size and on.processors not in (None, machine_size):
                raise InputError(f"--machine-size is {machine_size:,}, but the machine has {on.processors:,}. Omit it.")
            on = on if on.processors else read_machine(on.model_dump(exclude_defaults=True) | {"size": machine_size})
        else:
            site = log_options.site(among, machine_file=machine, machine_changes=assignments.machine)
            on = site.place(site.read())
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
