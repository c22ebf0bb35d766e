"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Folder = Annotated[Path, Argument(metavar="DIR", help="The folder of a finished study.")]
Log = Annotated[
    str, Argument(metavar="LOG", help="A log file, the name of a public log, or 'generated' for a synthetic workload.")
]
Trials = Annotated[int | None, Option(min=1, metavar="N", help="The number of trials (the key search.trials).")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The folder for the results. Default: runs/NAME-HASH.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
JobsOut = Annotated[Path | None, Option(metavar="FILE", help="Write a row for each job, as .csv or .parquet.")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE", help="Load your stages from a Python file; may be repeated.")
]
Force = Annotated[bool, Option("--force", help="Overwrite existing output files.")]
MachineFile = Annotated[Path | None, Option("--machine", metavar="FILE", help="A YAML file describing the machine.")]
SlurmConf = Annotated[Path | None, Option(metavar="FILE", help="Take the machine and the policy from a slurm.conf.")]
SlurmDumps = Annotated[
    list[Path] | None,
    Option("--slurm-dump", metavar="FILE", help="Shares or QOS, as printed by sacctmgr or sshare; may be repeated."),
]
WORKERS_HELP = "The number of worker processes. With 0, the simulations run in this process."
Workers = Annotated[int | None, Option(min=0, max=100_000, metavar="N", help=f"{WORKERS_HELP} Default: one per CPU.")]
Address = Annotated[
    str | None, Option(metavar="RAY", envvar="RAY_ADDRESS", help="Run on the Ray cluster at HOST:PORT, or 'auto'.")
]
UserNames = Annotated[bool, Option("--user-names", help="Show the real names of users and accounts, not pseudonyms.")]
POLICY_HELP = "A preset from `schedlab list`, a Python file, or an agent's weights."


def changed_keys(changes: list[str] | None, trials: int | None = None) -> dict[str, Any]:
    """The dotted keys that --set and --trials change, with their values."""
    from sim_engine.base.documents import parse_assignments

    return parse_assignments(changes or ()) | ({"search.trials": trials} if trials else {})
