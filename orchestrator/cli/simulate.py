"""`schedlab simulate`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.options import Changes, Force, JobsOut, Json, Plugins


def simulate(
    log: Annotated[str, Argument(metavar="LOG", help="A log's path or catalogue name, or 'generated'.")],
    policy: Annotated[str, Option(metavar="NAME", help="A preset, or a .py file that defines a policy.")] = "easy",
    machine_size: Annotated[
        int | None, Option(min=1, metavar="N", help="Processors. Default: as the log says.")
    ] = None,
    changes: Changes = None,
    plugins: Plugins = None,
    jobs_out: JobsOut = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the replay, as .png, .pdf or .svg.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Replay one log under one policy.

    --set takes the policy's settings, such as order=sjf or backfill.depth=2, and seed, overrun, max_events, load,
    start, end and warmup.
    """
    import policies
    from orchestrator.cli import output
    from sweeps.files import write_file
    from sweeps.single import SingleReplay

    output.check_target(jobs_out, output.JOB_FORMATS, force)
    output.check_target(plot, (".png", ".pdf", ".svg"), force)
    with redirect_stdout(sys.stderr):  # a policy file may print
        for path in plugins or ():
            policies.load(path)
        replay = SingleReplay(log, policy, machine_size, changes or ())
        output.warn(replay.workload.warnings)
        result = replay.run()
    title = f"{policy} on {replay.workload.name}" + " (synthetic)" * replay.workload.synthetic
    if jobs_out:
        output.write_jobs(result.jobs, jobs_out)
    if plot:
        from sweeps.report.schedule_figure import schedule_figure
        from sweeps.report.style import house_style

        with house_style(), output.writing_to(plot):
            write_file(plot, schedule_figure(result, title, plot.suffix[1:].lower()))

    account = replay.account()
    if as_json:
        output.print_json({**account, **result.metrics})
        return
    aside = "".join(f", {count:,} set aside as {reason}" for reason, count in account["set_aside"].items())
    print(f"{title}, {account['machine_size']:,} processors, offered load {account['load']:.2f}")
    print(f"{account['jobs_read']:,} jobs read: {account['jobs_simulated']:,} simulated{aside}\n")
    output.print_table(output.metrics_table(result.metrics))
