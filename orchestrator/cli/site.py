"""`schedlab site`: the commands that work on a Slurm site's folder."""

from typer import Typer

from orchestrator.cli.command import add_commands
from orchestrator.cli.site_check import check
from orchestrator.cli.site_dump import dump
from orchestrator.cli.site_show import show


def add_site_commands(group: Typer) -> None:
    add_commands(group, dump, show)
    add_commands(group, check, keys="sweeps.checking.site:CheckOptions")
