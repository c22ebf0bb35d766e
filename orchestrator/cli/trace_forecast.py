"""`schedlab trace forecast`."""

from typing import Annotated

from typer import Option

from orchestrator.cli.log_options import Columns, Flops, Format, Maps, reading_options
from orchestrator.cli.options import Changes, Json, Log, MachineFile, MachineSize, Plugins, UserNames

_VERSION = 1


def forecast(
    log: Log,
    policy: Annotated[
        str | None, Option(metavar="NAME", help="A preset, a .py file or weights. Default: easy.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Know only this long after the first submit. Default: to the last.")
    ] = None,
    period: Annotated[int, Option(metavar="HOURS", help="The length of the season: 24 or 168.")] = 168,
    horizons: Annotated[
        list[int] | None,
        Option("--horizon", metavar="HOURS", help="How far ahead; may be repeated. Default: 1, 6, 24 and 168."),
    ] = None,
    half_life: Annotated[
        str, Option(metavar="TIME", help="In this time a job's weight halves; inf forgets nothing.")
    ] = "7d",
    clusters: Annotated[int, Option(metavar="N", help="The most clusters of jobs.")] = 8,
    threshold: Annotated[float, Option(metavar="X", help="The drift test's threshold, in standard deviations.")] = 8.0,
    as_json: Json = False,
    user_names: UserNames = False,
    changes: Changes = None,
    plugins: Plugins = None,
    machine_size: MachineSize = None,
    machine: MachineFile = None,
    log_format: Format = None,
    columns: Columns = None,
    maps: Maps = None,
    flops: Flops = None,
) -> None:
    """Show how well a log's hours can be forecast.

    This replays the log, and also shows its users, clusters and drifts.

    --set takes what it takes for simulate.
    """
    import policies
    from orchestrator.cli import output
    from policies.forecasting.scoring import HORIZONS
    from sweeps.oneoff.forecast_tables import sections
    from sweeps.oneoff.replay import SingleReplay
    from sweeps.sites.site import Site

    with output.running_users_code(plugins):
        site = Site(log, reading_options(log_format, columns, maps, flops), machine_size, machine, policy_name=policy)
        replay = SingleReplay(site, changes or ())
        output.warn(replay.warnings)
        result = replay.run()
    found = policies.characterize(
        result, until, half_life=half_life, clusters=clusters, threshold=threshold, names=user_names
    )
    found |= policies.forecast(result, until, period=period, horizons=horizons or HORIZONS)
    if as_json:
        output.print_json({"version": _VERSION, **replay.account(), **found})
        return
    print(f"{replay.policy.name} on {replay.workload.name}" + " (synthetic)" * replay.workload.synthetic)
    for heading, table in sections(found):
        print(f"\n{heading}")
        if table.rows:
            output.print_table(table)
