"""`schedlab trace forecast`."""

from typing import Annotated

from typer import Option

from orchestrator.cli.log_options import LogOptions
from orchestrator.cli.options import POLICY_HELP, Changes, Json, Log, MachineFile, Plugins, UserNames
from orchestrator.output.terminal import marked, print_json, print_table, running_users_code, warn

_VERSION = 1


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
        print_json({"version": _VERSION, **replay.account(), **found})
        return
    print(f"{replay.policy.name} on {marked(replay.workload.name, replay.workload.synthetic)}")
    for heading, table in sections(found):
        print(f"\n{heading}")
        if table.rows:
            print_table(table)
