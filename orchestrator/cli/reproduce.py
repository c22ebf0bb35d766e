"""`schedlab reproduce`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.options import WORKERS_HELP, Address
from orchestrator.errors import RunError
from orchestrator.output.terminal import print_table, warn
from sim_engine.base.errors import InputError

CLAIMS = Path("conf/reproduce/claims.yaml")
_WORKERS_HELP = f"{WORKERS_HELP} Default: 0, or one per CPU with --full or --address."


def reproduce(
    claims: Annotated[Path, Argument(metavar="CLAIMS", help="The YAML file that lists the claims.")] = CLAIMS,
    only: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Run only these comparisons, separated by commas.")
    ] = None,
    full: Annotated[bool, Option("--full", help="Run the studies at full size, which takes much longer.")] = False,
    workers: Annotated[int | None, Option(min=0, max=100_000, metavar="N", help=_WORKERS_HELP)] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the results. Default: runs/reproduce[-full].")
    ] = None,
    address: Address = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the comparisons and list them.")] = False,
) -> None:
    """Compare published claims with schedlab's results.

    Do the gains that the papers report also appear in schedlab? Comparisons that already have a result are not run
    again.

    Example: `schedlab reproduce --dry-run`
    """
    from orchestrator.driver import executor_for
    from orchestrator.places import RUNS
    from orchestrator.reproduction import CSV, MARKDOWN, Reproduction
    from sweeps.report.table import Table
    from sweeps.reproduction import table
    from sweeps.reproduction.claims import PublishedClaims

    if claims == CLAIMS and not claims.exists():
        raise InputError(f"{claims} is not in this folder. Copy it with `schedlab init`, or name a file of claims.")
    read = PublishedClaims(claims)
    chosen = read.chosen([name.strip().lower() for names in only or () for name in names.split(",")])
    work = Reproduction(read, out or RUNS / ("reproduce-full" if full else "reproduce"), full)
    for comparison in chosen:
        work.prepare(comparison)
    warn(f"{name} lacks data: {problem}" for name, problem in work.missing.items())
    if dry_run:
        methods = {item.name: ", ".join(dict.fromkeys(row.method for row in item.rows)) for item in chosen}
        listed = [[item.name, item.study or f"the probe {item.probe}", methods[item.name]] for item in chosen]
        print_table(Table(["comparison", "what it runs", "methods tested"], listed), wrap=True)
        return

    if workers is None and not (full or address):
        workers = 0  # starting Ray for each small study would cost more than it saves
    work.run(lambda plan: executor_for(plan, workers, address))
    lines = [line for line in work.lines() if line.comparison in {item.name for item in chosen}]
    shown = [
        [name, table.measure_text(row), table.claim_text(row), table.result_text(row, found), verdict]
        for (name, row, found), verdict in zip(lines, map(table.verdict_text, lines), strict=True)
    ]
    print_table(Table(["comparison", "measure", "claim", "schedlab", "verdict"], shown), wrap=True)
    counts = Counter(row[-1].partition(";")[0].partition(":")[0] for row in shown)
    print(f"\n{'; '.join(f'{verdict}: {count}' for verdict, count in counts.most_common())}")
    print(f"The source of each claim, and why results differ: {work.path / MARKDOWN}, {work.path / CSV}")
    if old := work.from_other_code():
        warn([f"the table leaves out the stored results of {', '.join(old)}, which come from other code or libraries"])
    if work.failures:
        raise RunError(f"{len(work.failures)} rows failed. The first error: {next(iter(work.failures.values()))}")
