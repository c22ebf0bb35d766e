"""The options that say how to read a log."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from orchestrator.output.terminal import warn
from sim_engine.base.errors import InputError, excerpt

if TYPE_CHECKING:
    from sim_engine import Workload
    from sweeps.sites.site import Site

_FORMAT = "The log's format: swf, sacct, pbs, alcf, batsim, philly, alibaba or table. Default: detected from the file."
_MAP = "Read a job's KEY from this column of the log, with an optional unit, as in limit=wall:min; may be repeated."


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
        workload = self.site(log).read()
        warn(workload.warnings)
        return workload
