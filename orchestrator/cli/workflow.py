"""`schedlab workflow` and `schedlab trace learn`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.log_options import Columns, Flops, Format, Maps, reading_options
from orchestrator.cli.options import Changes, Force, JobsOut, Json, MachineFile, MachineSize, Plugins
from orchestrator.cli.targets import claim

_KNOWLEDGE = {"graph": "the whole graph", "run_times": "true run times", "model": "the true model"}


def workflow(
    file: Annotated[Path, Argument(metavar="FILE", help="A run in WfFormat, or a dynamic workflow's YAML file.")],
    policy: Annotated[str, Option(metavar="NAME", help="A preset, a .py file or weights.")] = "expected-rank",
    machine_size: MachineSize = None,
    machine: MachineFile = None,
    among: Annotated[str | None, Option(metavar="LOG", help="Run among the batch jobs of this log.")] = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
    changes: Changes = None,
    plugins: Plugins = None,
    jobs_out: JobsOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Schedule a workflow, alone or among batch jobs.

    --set takes the policy's settings, such as allocate=amdahl, and runs, at, every, seed, history, mtbf and
    speedup.KEY. It also takes machine.KEY and the keys of effects.
    """
    from orchestrator.cli import output
    from sim_engine import InputError, Machine, Workload, read_machine
    from sweeps.oneoff.assignments import split_assignments
    from sweeps.oneoff.workflow import WorkflowReplay
    from sweeps.sites.machine import SiteMachine
    from sweeps.sites.site import Site

    claim(jobs_out, output.TABLE_FORMATS, force)
    if among is None and (log_format or columns or maps or flops):
        raise InputError("--format, --columns, --map and --flops say how to read the log of --among, which is missing.")
    with output.running_users_code(plugins):
        assignments = split_assignments(changes or ())
        on: Machine | Workload
        if among is None:
            on = SiteMachine.of(None, machine, assignments.machine).for_log(None) or read_machine({})
            if machine_size and on.processors not in (None, machine_size):
                raise InputError(f"--machine-size is {machine_size:,}, but the machine has {on.processors:,}. Drop it.")
            on = on if on.processors else read_machine(on.model_dump(exclude_defaults=True) | {"size": machine_size})
        else:
            reading = reading_options(log_format, columns, maps, flops)
            site = Site(among, reading, machine_size, machine, machine_changes=assignments.machine)
            on = site.place(site.read())
        replay = WorkflowReplay(file, on, policy, assignments)
        result = replay.run()
        account = replay.account(result)
        output.warn(account["warnings"])
    if jobs_out:
        output.write_table(result.jobs, jobs_out)

    if as_json:
        output.print_json(account)
        return
    makespan, bound = account["makespan"], account["lower_bound"]
    title = f"{account['policy']} on {account['workflow']}" + " (synthetic)" * account["synthetic"]
    print(f"{title}, {account['machine_size']:,} processors")
    print(f"{account['tasks']:,} tasks, {account['failures']:,} failed attempts")
    print(f"Makespan {makespan:,.1f} s: {makespan / bound:.3f} times the lower bound of {bound:,.1f} s")
    if len(runs := account["run_makespans"]) > 1:
        print(f"{len(runs):,} runs took {sum(runs) / len(runs):,.1f} s on average")
    if account["batch_jobs"]:
        print(f"{account['batch_jobs']:,} batch jobs waited {account['batch_mean_wait']:,.1f} s on average")
    if account["work_not_run"]:
        print(output.not_run_sentence(account))
    if account["knows"]:
        print(f"The scheduler was given {' and '.join(_KNOWLEDGE[name] for name in account['knows'])}.")


def learn(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Earlier runs of one workflow, in WfFormat.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .yaml file to write.")],
    force: Force = False,
) -> None:
    """Learn a dynamic workflow from earlier runs."""
    import yaml

    from orchestrator.cli import output
    from sim_engine import learn_workflow
    from sim_engine.base.atomic import write_file

    claim(out, (".yaml", ".yml"), force)
    model = learn_workflow(runs)
    with output.writing_to(out):
        write_file(out, yaml.safe_dump(model, default_flow_style=None, sort_keys=False, width=120))
    print(f"Wrote {out}: {len(model['tasks']):,} types of task, from {len(runs):,} runs.")
