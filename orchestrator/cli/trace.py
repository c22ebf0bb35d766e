"""`schedlab trace`: the commands that work on logs."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sim_engine
from orchestrator.cli.options import POLICY_HELP, Changes, Force, Json, Log, LogOptions, MachineFile, Plugins, UserNames
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.output.files import writing_to
from orchestrator.output.terminal import marked, print_json, print_table, running_users_code, warn
from sim_engine.base.atomic import write_file
from sim_engine.base.errors import InputError, excerpt, suggest

_TERMINAL_ROWS = 5
_FORECAST_VERSION = 1  # of the object that `forecast --json` prints


def inspect(
    log: Log,
    log_options: LogOptions,
    as_json: Json = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write an HTML page with plots here.")] = None,
    user_names: UserNames = False,
    force: Force = False,
) -> None:
    """Summarise a log.

    What is in this log, and can it be replayed? This shows the jobs that would be set aside, the load, the daily and
    weekly cycles, the sizes and time limits, and the busiest users.

    Example: `schedlab trace inspect kth-sp2 --out kth-summary`
    """
    from sim_engine.metrics.workload_summary import summarize
    from sweeps.oneoff import workload_tables as tables

    if out:
        from sweeps.oneoff.workload_page import page_files, write_workload_page

        for path in page_files(out):
            check_output_path(path, None, force)
    workload = log_options.read(log)
    summary = summarize(workload, user_names)
    if out:
        with writing_to(out):
            page = write_workload_page(out, workload, summary)
    if as_json:
        print_json(summary)
        return
    print(tables.title(summary))
    for lines in (tables.account_lines, tables.load_lines, tables.cycle_lines, tables.size_lines, tables.limit_lines):
        print(*lines(summary), sep="\n")
    groups = tables.group_tables(summary, _TERMINAL_ROWS)
    for table in (tables.spread_table(summary), tables.class_table(summary), *groups.values()):
        print()
        print_table(table, wrap=True)
    if out:
        print(f"\nPlots: {page}")


def generate(
    log: Log,
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write, as .parquet, .swf, .csv or .json.")],
    log_options: LogOptions,
    jobs: Annotated[int | None, Option(metavar="N", help="The number of jobs. Default: as in the log.")] = None,
    load: Annotated[float | None, Option(metavar="X", help="The offered load. Default: as in the log.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Each seed gives a different workload.")] = 0,
    force: Force = False,
) -> None:
    """Generate a synthetic workload that resembles a log.

    Use this command to get more jobs, or another load, than the log has. It also shows how close the imitation is.

    Example: `schedlab trace generate kth-sp2 like-kth.swf --load 0.85`
    """
    from sim_engine.logs.writing import check_output, write_workload
    from sim_engine.synthetic.fitting.closeness import distances, traits
    from sweeps.oneoff.workload_tables import closeness_tables

    check_output(out, force=True)
    check_output_path(out.expanduser(), None, force)
    real = log_options.read(log)
    synthetic = sim_engine.fit_workload(real).generate(jobs, load, seed)
    warn(write_workload(synthetic, out, force=force))
    made = f"{len(synthetic):,} synthetic jobs for {synthetic.machine_size:,} processors"
    print(f"Wrote {out}: {made} ({synthetic.name})")
    for table in closeness_tables(distances(real, synthetic), traits(real), traits(synthetic)):
        print()
        print_table(table)


def convert(
    log: Log,
    out: Annotated[
        Path, Argument(metavar="OUT", help="The file to write: .parquet, .swf, .json (Batsim) or .csv; .gz may follow.")
    ],
    log_options: LogOptions,
    anonymize: Annotated[bool, Option("--anonymize", help="Replace all names and ids with numbers.")] = False,
    batsim_version: Annotated[int, Option(min=4, max=5, metavar="N", help="Batsim's version, for .json.")] = 5,
    force: Force = False,
) -> None:
    """Convert a log to another format.

    The name of OUT chooses the format. Jobs that cannot be replayed are left out, and counted.

    Example: `schedlab trace convert jobs.sacct jobs.swf --anonymize`
    """
    from sim_engine.logs.writing import check_output, write_workload
    from sweeps.oneoff.workload_tables import set_aside_text

    site = log_options.site(log)  # a wrong option is reported before a wrong output
    check_output(out, force=True, batsim_version=batsim_version)
    check_output_path(out.expanduser(), None, force)
    workload = site.finished_jobs()
    warn(workload.warnings)
    notes = write_workload(workload, out, anonymize=anonymize, batsim_version=batsim_version, force=force)
    aside = set_aside_text(workload.set_aside)
    labelled = marked(str(out), workload.synthetic) + (" (anonymised)" if anonymize else "")
    print(f"{workload.jobs_read:,} jobs read: {len(workload):,} written to {labelled}{aside}")
    for note in notes:
        print(f"Note: {note}.")


def get(name: Annotated[str, Argument(metavar="NAME", help="A name from `schedlab list`, such as kth-sp2.")]) -> None:
    """Download a public log.

    This prints the log's path, and downloads nothing twice. The log's credit and terms of use go to standard error.

    Example: `schedlab trace get kth-sp2`
    """
    from sim_engine.logs.catalogue import CATALOGUE, download, find

    if (entry := CATALOGUE.get(name.lower())) is None:
        raise InputError(f"{excerpt(name)} is not the name of a public log. {suggest(name, CATALOGUE)}")
    if path := find(entry):
        print(entry.notice, file=sys.stderr)
    print(path or download(entry))


def forecast(
    log: Log,
    log_options: LogOptions,
    policy: Annotated[str | None, Option(metavar="NAME", help=f"{POLICY_HELP} Default: easy.")] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Use only this much of the log, such as 200d. Default: all.")
    ] = None,
    period: Annotated[int, Option(metavar="HOURS", help="The cycle to model: 24 (daily) or 168 (weekly).")] = 168,
    horizons: Annotated[
        list[int] | None,
        Option("--horizon", metavar="HOURS", help="Hours to look ahead; may be repeated. Default: 1, 6, 24, 168."),
    ] = None,
    half_life: Annotated[
        str, Option(metavar="TIME", help="A job this old counts half as much. With inf, all count alike.")
    ] = "7d",
    clusters: Annotated[int, Option(metavar="N", help="The largest number of clusters of similar jobs.")] = 8,
    threshold: Annotated[float, Option(metavar="X", help="Report drifts above X standard deviations.")] = 8.0,
    as_json: Json = False,
    user_names: UserNames = False,
    changes: Changes = None,
    plugins: Plugins = None,
    machine: MachineFile = None,
) -> None:
    """Measure how well a log's hourly activity can be forecast.

    How predictable is this workload? The command replays the log and scores forecasts of it. It also shows the users,
    the clusters of similar jobs, and the times at which the workload drifts. --set works as for `schedlab simulate`.

    Example: `schedlab trace forecast kth-sp2 --until 200d`
    """
    import policies
    from policies.forecasting.scoring import HORIZONS
    from sweeps.oneoff.forecast_tables import sections
    from sweeps.oneoff.replay import SingleReplay

    with running_users_code(plugins):
        site = log_options.site(log, machine_file=machine, policy_name=policy)
        replay = SingleReplay(site, changes or ())
        warn(replay.warnings)
        result = replay.run()
    found = policies.characterize(
        result, until, half_life=half_life, clusters=clusters, threshold=threshold, names=user_names
    )
    found |= policies.forecast(result, until, period=period, horizons=horizons or HORIZONS)
    if as_json:
        print_json({"version": _FORECAST_VERSION, **replay.account(), **found})
        return
    print(f"{replay.policy.name} on {marked(replay.workload.name, replay.workload.synthetic)}")
    for heading, table in sections(found):
        print(f"\n{heading}")
        if table.rows:
            print_table(table)


def learn(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Earlier runs of one workflow, in WfFormat.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .yaml file to write.")],
    force: Force = False,
) -> None:
    """Learn a model of a workflow from recorded runs.

    `schedlab workflow` can then draw new runs from the model, with varying tasks and run times.

    Example: `schedlab trace learn run1.json run2.json --out model.yaml`
    """
    import yaml

    check_output_path(out, (".yaml", ".yml"), force)
    model = sim_engine.learn_workflow(runs)
    with writing_to(out):
        write_file(out, yaml.safe_dump(model, default_flow_style=None, sort_keys=False, width=120))
    print(f"Wrote {out}: {len(model['tasks']):,} types of task, from {len(runs):,} runs.")
