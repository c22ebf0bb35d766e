"""`schedlab simulate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli.log_options import Columns, Flops, Format, Maps, reading_options
from orchestrator.cli.options import (
    Changes,
    Force,
    JobsOut,
    Json,
    Log,
    MachineFile,
    MachineSize,
    Plugins,
    SlurmConf,
    SlurmDumps,
)
from orchestrator.cli.targets import claim


def simulate(
    log: Log,
    policy: Annotated[
        str | None,
        Option(metavar="NAME", help="A preset, a .py file or weights. Default: easy, or slurm with its files."),
    ] = None,
    machine_size: MachineSize = None,
    machine: MachineFile = None,
    slurm_conf: SlurmConf = None,
    slurm_dumps: SlurmDumps = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
    changes: Changes = None,
    plugins: Plugins = None,
    jobs_out: JobsOut = None,
    evalys: Annotated[Path | None, Option(metavar="FILE", help="Write the .csv that evalys reads.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the replay, as .png, .pdf or .svg.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Replay one log under one policy.

    --set takes the policy's settings, such as order=sjf or backfill.depth=2, and seed, overrun, unknown_limit,
    max_events, load, start, end, warmup, add.KEY and machine.KEY. It also takes the keys of effects, such as power.cap.
    """
    from orchestrator.cli import output
    from sweeps.oneoff.replay import SingleReplay
    from sweeps.oneoff.workload_tables import set_aside_text
    from sweeps.sites.site import Site

    claim(jobs_out, output.TABLE_FORMATS, force)
    claim(evalys, (".csv",), force)
    claim(plot, output.FIGURE_FORMATS, force)
    reading = reading_options(log_format, columns, maps, flops)
    site = Site(log, reading, machine_size, machine, slurm_conf, slurm_dumps or (), policy)
    with output.running_users_code(plugins):
        replay = SingleReplay(site, changes or ())
        output.warn(replay.warnings)
        result = replay.run()
    title = f"{replay.policy.name} on {replay.workload.name}" + " (synthetic)" * replay.workload.synthetic
    if jobs_out:
        output.write_table(result.jobs, jobs_out)
    if evalys:
        from sim_engine import evalys_table

        output.write_table(evalys_table(result), evalys, is_escaped=True)
    if plot:
        from sweeps.oneoff.schedule_figure import schedule_figure

        output.write_figure(partial(schedule_figure, result, title), plot)

    account = replay.account(result)
    if as_json:
        output.print_json({**account, **result.metrics, "classes": result.classes, "resources": result.resources})
        return
    aside = set_aside_text(account["set_aside"])
    print(f"{title}, {account['machine_size']:,} processors, offered load {account['load']:.2f}")
    print(f"{account['jobs_read']:,} jobs read: {account['jobs_simulated']:,} simulated{aside}")
    print(f"{output.not_run_sentence(result.metrics)}\n")
    output.print_table(output.metrics_table(result.metrics))
    if "eligible" in result.jobs.column_names:
        print(f"\n{output.hold_sentence(result.metrics)}")
    print(f"\n{output.ratio_sentence(result.metrics)}")
    if (of_effects := output.effects_table(result.metrics)).rows:
        print()
        output.print_table(of_effects)
    if result.classes:
        print()
        output.print_table(output.class_table(result.classes))
    if count := result.metrics["interruptions"]:
        print(f"\n{count:,} interruptions lost {result.metrics['lost_work']:,.0f} processor-seconds.")
    if result.resources:
        print("\nUtilisation: " + ", ".join(f"{name} {share:.1%}" for name, share in result.resources.items()))
