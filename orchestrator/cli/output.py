"""Printing and saving what commands produce."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from sim_engine import InputError
from sim_engine.base.atomic import replacing, to_json, write_file
from sim_engine.metrics.definitions import BOUNDS, OVERALL, SIZE_CLASSES
from sweeps.evaluation.equal_work import NotRun, share_text
from sweeps.report.table import Table, metric_cell

TABLE_FORMATS = (".csv", ".parquet")
FIGURE_FORMATS = (".png", ".pdf", ".svg")
ELIGIBLE_WAITS = ("mean_eligible_wait", "p99_eligible_wait", "max_eligible_wait")


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"Warning: {message.rstrip('.')}.", file=sys.stderr)


@contextmanager
def running_users_code(plugins: Iterable[Path] | None = None) -> Iterator[None]:
    """Load these policy files. What any file of the user's prints in the block stays out of the command's output."""
    with redirect_stdout(sys.stderr):
        for path in plugins or ():
            import policies

            policies.load(path)
        yield


def print_json(content: Mapping[str, Any]) -> None:
    print(to_json(content))


def print_table(table: Table, wrap: bool = False) -> None:
    """Where the terminal is narrow, headings break at their separators and text wraps; a number is never cut."""
    console = Console(markup=False, highlight=False, emoji=False)
    texts, header = table.texts, list(table.header)

    def width() -> int:
        columns = zip(header, *texts, strict=True)
        return sum(2 + max(len(line) for text in column for line in text.split("\n")) for column in columns)

    if not console.is_terminal:
        console.width = 120 if wrap else width()
    elif width() > console.width and not wrap:
        header = [text.replace("_", "_\n").replace(".", ".\n") for text in header]
        console.width = max(console.width, width())
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, (text, numeric) in enumerate(zip(header, table.numeric, strict=True)):
        shown.add_column(text, justify="right" if numeric else "left", no_wrap=place == 0, overflow="fold")
    for row in texts:
        shown.add_row(*row)
    console.print(shown)


def metrics_table(metrics: Mapping[str, float]) -> Table:
    suffixes = ["", *(f"_{name}" for name in SIZE_CLASSES)]
    rows: Any = [
        [item.name, *(metric_cell(item.name, metrics[item.name + end]) for end in suffixes)] for item in OVERALL
    ]
    return Table(["metric", "all jobs", *SIZE_CLASSES], rows)


def not_run_sentence(metrics: Mapping[str, float]) -> str:
    shares = NotRun(*(metrics[name] for name in NotRun._fields))
    work, jobs = map(share_text, shares)
    text = f"Work not run: {work}" + (f", with {jobs} of the jobs set aside." if shares.jobs_not_run else ".")
    if shares.differs_from(NotRun(0, 0)):
        text += " That shortens the other waits, so compare only with a run that leaves out as much."
    return text


def hold_sentence(metrics: Mapping[str, float]) -> str:
    mean, p99, longest = (metric_cell(name, metrics[name]).text for name in ELIGIBLE_WAITS)
    return (
        "The waits include the holds that the log shows. Counted from each job's release, "
        f"the mean wait is {mean}, the 99th percentile {p99} and the longest {longest}."
    )


def ratio_sentence(metrics: Mapping[str, float]) -> str:
    if math.isnan(metrics["makespan_ratio"]):
        return "There are no ratios to the lower bounds, since those are of all the work."
    makespan, response, *ratios = (metric_cell(item.name, metrics[item.name]).text for item in BOUNDS)
    return (
        f"The makespan is {ratios[0]} times its lower bound of {makespan}, "
        f"and the mean response {ratios[1]} times its bound of {response}."
    )


def effects_table(metrics: Mapping[str, float]) -> Table:
    from sim_engine.effects.registry import METRICS  # it imports Numba, which some commands do without

    names = [name for name, value in metrics.items() if METRICS[name].needs and not math.isnan(value)]
    rows: Any = [[name, metric_cell(name, metrics[name])] for name in names]
    return Table(["metric", "value"], rows)


def class_table(classes: Mapping[str, Mapping[str, float]]) -> Table:
    rows: Any = [[name, *(metric_cell(*item) for item in figures.items())] for name, figures in classes.items()]
    return Table(["class", *next(iter(classes.values()))], rows)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def write_table(table: pa.Table, path: Path, is_escaped: bool = False) -> None:
    """In CSV, text that a spreadsheet would take for a formula gets an apostrophe, unless it `is_escaped` already."""
    import pyarrow.csv
    import pyarrow.parquet

    with writing_to(path), replacing(path) as partial:
        if path.suffix.lower() == ".csv":
            pyarrow.csv.write_csv(table if is_escaped else _escaped(table), partial)
        else:
            pyarrow.parquet.write_table(table, partial)


def _escaped(table: pa.Table) -> pa.Table:
    from sim_engine.tables.formulas import escape_column

    def column(values: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        return escape_column(values.cast(kind)) if kind in (pa.string(), pa.large_string()) else values

    return pa.table([column(values) for values in table.columns], table.column_names)


def write_figure(draw: Callable[[str], bytes], path: Path) -> None:
    """`draw` is given the name of the file's format."""
    from sweeps.report.style import house_style

    with house_style(), writing_to(path):
        write_file(path, draw(path.suffix[1:].lower()))
