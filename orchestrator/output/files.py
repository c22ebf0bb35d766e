"""Writing tables and figures to the files that a user names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sim_engine.base.atomic import replacing, write_file
from sim_engine.base.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

TABLE_FORMATS = (".csv", ".parquet")
FIGURE_FORMATS = (".png", ".pdf", ".svg")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def write_table(table: "pa.Table", path: Path | None, is_escaped: bool = False) -> None:
    """Write the table, if there is a path. In CSV, text that a spreadsheet would run as a formula is escaped."""
    if path is None:
        return
    from pyarrow import csv, parquet

    with writing_to(path), replacing(path) as partial:
        if path.suffix.lower() == ".csv":
            csv.write_csv(table if is_escaped else _escaped(table), partial)
        else:
            parquet.write_table(table, partial)


def _escaped(table: "pa.Table") -> "pa.Table":
    import pyarrow as pa

    from sim_engine.tables.spellings import escape_cell, escape_column

    for place, values in enumerate(table.columns):
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if kind in (pa.string(), pa.large_string()):
            table = table.set_column(place, table.column_names[place], escape_column(values.cast(kind)))
    return table.rename_columns(list(map(escape_cell, table.column_names)))


def write_figure(draw: "Callable[[], Figure]", path: Path) -> None:
    """Call `draw` in the house style, and write its figure in the format that the file's suffix names."""
    from sweeps.report.style import house_style, render

    with house_style(), writing_to(path):
        write_file(path, render(draw(), path.suffix[1:].lower()))
