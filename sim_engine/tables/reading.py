"""Finding a small table's header and columns."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import DataFile
from sim_engine.tables.delimited import TableHeader, TextTable
from sim_engine.tables.headers import find_header
from sim_engine.tables.lines import InputFile, open_log
from sim_engine.tables.numbers import NumberTable
from sim_engine.tables.spellings import plain

MAX_ROWS = 20_000_000


def as_name(text: str) -> str:
    """A name without the decimals that a spreadsheet adds to a whole number: 12.0 becomes 12."""
    return re.sub(r"^(\d+)\.0+$", r"\1", text)


def read_cells(
    file: DataFile,
    is_known: Callable[[str], bool],
    all_matter: bool = False,
    locate: Callable[[InputFile], TableHeader | None] = lambda source: None,
) -> NumberTable:
    """Read every column, under the file's own heading. If `locate` finds no header, `is_known` tells it from a title.

    Where columns share a heading, the first is read, or the file is refused if `all_matter`.
    """
    with open_log(file.path, file.content) as source:
        if not (header := locate(source) or find_header(source.head, is_known)):
            raise InputError(f"{file.path} has no header. Its first line must name the columns.")
        if all_matter and (repeated := [name for name, count in Counter(header.names).items() if name and count > 1]):
            raise InputError(f"{file.path}: several columns are called {excerpt(repeated[0])}. Rename them.")
        titles = tuple(line for number, line in source.head if number < header.line)
        batches, rows = [], 0
        for cells in TextTable(source, header, remedy="Mend it.").batches(dict.fromkeys(header.names)):
            batches.append(cells)
            if (rows := rows + len(cells)) > MAX_ROWS:
                raise InputError(f"{file.path} has more than {MAX_ROWS:,} rows. Keep those that are needed.")
    if not rows:
        raise InputError(f"{file.path} has no rows below its header.")
    columns = {name: pa.concat_arrays([cells.columns[name] for cells in batches]) for name in batches[0].columns}
    lines = np.concatenate([cells.lines for cells in batches])
    return NumberTable(file.path, lines, columns, remedy="Mend it.", delimiter=header.delimiter, titles=titles)


def read_columns(file: DataFile, names: Mapping[str, Collection[str]], optional: Collection[str] = ()) -> NumberTable:
    """The columns `names`, each found by its own name or by one of its others, whatever the case and punctuation."""
    spellings = {name: [*map(plain, (name, *others))] for name, others in names.items()}
    cells = read_cells(file, lambda heading: any(plain(heading) in some for some in spellings.values()))
    headings = {plain(heading): heading for heading in cells.columns}
    found = {name: next(filter(None, map(headings.get, some)), None) for name, some in spellings.items()}
    if missing := [name for name, heading in found.items() if heading is None and name not in optional]:
        present = excerpt(", ".join(cells.columns), 300)
        raise InputError(f"{file.path} has no column {' or '.join(missing)}; its columns are {present}.")
    columns = {name: cells.columns[heading] for name, heading in found.items() if heading is not None}
    return replace(cells, columns=columns)
