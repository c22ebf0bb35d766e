"""A user's table of measured co-runs."""

from typing import NamedTuple

import numpy as np

from sim_engine.base.files import DataFile
from sim_engine.effects.slowdowns import SLOWDOWN_COLUMNS, read_slowdowns
from sim_engine.native import Floats, Ints
from sim_engine.tables import as_name, read_columns
from sim_engine.tables.cells import Cells

_COLUMNS = {"application": ("app",), "partner": ("corunner",), **SLOWDOWN_COLUMNS}


class Measurements(NamedTuple):
    """Per row: `application` took `slowdown` times as long beside `partner`. Both are places in `names`."""

    names: tuple[str, ...]
    application: Ints
    partner: Ints
    slowdown: Floats


def read_measurements(file: DataFile) -> Measurements:
    cells = read_columns(file, _COLUMNS, optional=SLOWDOWN_COLUMNS)
    slowdown = read_slowdowns(cells)
    places: dict[str, int] = {}
    application, partner = (_places(cells, name, places) for name in ("application", "partner"))
    return Measurements(tuple(places), application, partner, np.maximum(slowdown, 1))


def _places(cells: Cells, column: str, places: dict[str, int]) -> Ints:
    texts, codes = cells.distinct(column)
    names = [as_name(name) for name in texts.to_pylist()]
    if "" in names:
        cells.refuse(int((codes == names.index("")).argmax()), column, "which names no application")
    return np.array([places.setdefault(name, len(places)) for name in names], np.int64)[codes]
