"""`schedlab site show`."""

from typing import Annotated

from typer import Argument

from orchestrator.cli import options
from orchestrator.output.terminal import print_json


def show(
    folder: Annotated[str, Argument(metavar="FOLDER", help="A site folder, or a log if --slurm-conf is given.")],
    log_options: options.LogOptions,
    slurm_conf: options.SlurmConf = None,
    slurm_dumps: options.SlurmDumps = None,
    machine: options.MachineFile = None,
    as_json: options.Json = False,
) -> None:
    """Show what schedlab understands of a Slurm site.

    Which nodes, limits, weights, drains and reservations will a replay use? The output ends with the settings that are
    not modelled, ranked by the number of jobs that each can touch. Nothing is replayed.

    Example: `schedlab site show mysite`
    """
    from orchestrator.output.site_summary import print_site
    from sweeps.sites.summary import summarize_site

    site = log_options.site(folder, machine_file=machine, slurm_conf=slurm_conf, slurm_dumps=slurm_dumps or ())
    (print_json if as_json else print_site)(summarize_site(site))
