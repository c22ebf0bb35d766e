"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from orchestrator.output.terminal import warn
from sim_engine.base.errors import InputError, excerpt

if TYPE_CHECKING:
    from sim_engine import Workload
    from sweeps.sites.site import Site

Folder = Annotated[Path, Argument(metavar="DIR", help="The folder of a finished study.")]
Log = Annotated[
    str,
    Argument(metavar="LOG", help="A log file, a site folder, a public log's name, or 'generated' for synthetic jobs."),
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
SlurmConf = Annotated[
    Path | None,
    Option(metavar="FILE", help="Take the machine and the policy from this slurm.conf, and not from a site folder's."),
]
_DUMP = (
    "Accounts, QOS, node events or reservations, as printed by sacctmgr or sshare. The file replaces a site folder's "
    "file of that kind; may be repeated."
)
SlurmDumps = Annotated[
    list[Path] | None,
    Option("--slurm-dump", metavar="FILE", help=_DUMP),
]
WORKERS_HELP = "The number of worker processes. With 0, the simulations run in this process."
Workers = Annotated[int | None, Option(min=0, max=100_000, metavar="N", help=f"{WORKERS_HELP} Default: one per CPU.")]
Address = Annotated[
    str | None, Option(metavar="RAY", envvar="RAY_ADDRESS", help="Run on the Ray cluster at HOST:PORT, or 'auto'.")
]
UserNames = Annotated[bool, Option("--user-names", help="Show the real names of users and accounts, not pseudonyms.")]
Scheduler = Annotated[
    str,
    Option(metavar="NAME", show_default=False, help="The site's scheduler, slurm or pbs, if the log does not tell."),
]
POLICY_HELP = "A preset from `schedlab list`, a Python file, or an agent's weights."
_FORMAT = "The log's format: swf, sacct, pbs, alcf, batsim, philly, alibaba or table. Default: detected from the file."
_MAP = "Read a job's KEY from this column of the log, with an optional unit, as in limit=wall:min; may be repeated."


def changed_keys(changes: list[str] | None, trials: int | None = None) -> dict[str, Any]:
    """The dotted keys that --set and --trials change, with their values."""
    from sim_engine.base.documents import parse_assignments

    return parse_assignments(changes or ()) | ({"search.trials": trials} if trials else {})


@dataclass(frozen=True)
class LogOptions:
    machine_size: Annotated[
        int | None, Option(min=1, metavar="N", help="The number of processors. Default: the number in the log.")
    ] = None
    format: Annotated[str | None, Option("--format", metavar="NAME", help=_FORMAT)] = None
    columns: Annotated[str | None, Option(metavar="A,B,...", help="Name the columns of a log without a header.")] = None
    maps: Annotated[list[str] | None, Option("--map", metavar="KEY=COLUMN", help=_MAP)] = None
    flops: Annotated[
        float | None, Option(metavar="N", help="The flop/s of one processor, for Batsim logs with parallel profiles.")
    ] = None

    def site(self, log: str, **others: Any) -> "Site":
        """The log with these options. `others` are further fields of `Site`."""
        from sweeps.sites.site import Site

        mapping: dict[str, str] = {}
        for text in self.maps or ():
            key, _, column = (part.strip() for part in text.partition("="))
            if not (key and column):
                raise InputError(f"--map {excerpt(text)} must have the form KEY=COLUMN, such as runtime=elapsed.")
            if mapping.setdefault(key, column) != column:
                raise InputError(f"--map gives {excerpt(key)} twice. Keep one.")
        given = {"format": self.format, "columns": self.columns, "mapping": mapping or None, "flops": self.flops}
        return Site(log, {key: value for key, value in given.items() if value is not None}, self.machine_size, **others)

    def read(self, log: str) -> "Workload":
        """Read the log, and print its warnings."""
        workload = self.site(log).finished_jobs()
        warn(workload.warnings)
        return workload
