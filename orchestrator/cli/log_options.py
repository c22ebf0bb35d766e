"""The options that say how to read a log, for every command whose argument is one."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

from sim_engine.base.errors import InputError, excerpt

Format = Annotated[
    str | None,
    Option(
        "--format",
        metavar="NAME",
        help="swf, sacct, pbs, alcf, batsim, philly, alibaba or table. Default: known by content.",
    ),
]
Columns = Annotated[str | None, Option("--columns", metavar="A,B,...", help="The columns of a log without a header.")]
Maps = Annotated[
    list[str] | None,
    Option("--map", metavar="KEY=COLUMN", help="The column that holds KEY, as in limit=wall:min; may be repeated."),
]
Flops = Annotated[
    float | None, Option("--flops", metavar="N", help="Flop/s of one processor, for Batsim's parallel profiles.")
]


def reading_options(
    format: str | None = None, columns: str | None = None, maps: Sequence[str] | None = None, flops: float | None = None
) -> dict[str, Any]:
    """The options that were given, as keyword arguments of `read_workload`."""
    mapping: dict[str, str] = {}
    for text in maps or ():
        key, _, column = (part.strip() for part in text.partition("="))
        if not (key and column):
            raise InputError(f"--map {excerpt(text)} must have the form KEY=COLUMN, such as runtime=elapsed.")
        if mapping.setdefault(key, column) != column:
            raise InputError(f"--map gives {excerpt(key)} twice. Keep one.")
    given = {"format": format, "columns": columns, "mapping": mapping or None, "flops": flops}
    return {name: value for name, value in given.items() if value is not None}
