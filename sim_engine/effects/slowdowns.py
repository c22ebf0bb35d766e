"""The columns in which a user's table says how much longer a job took beside other jobs than alone."""

import numpy as np

from sim_engine.base.errors import InputError
from sim_engine.native import Floats
from sim_engine.tables.cells import Cells
from sim_engine.tables.spellings import DURATION, NUMBER, Spelling

SLOWDOWN_COLUMNS = {"slowdown": (), "solo": ("solo_time",), "joint": ("joint_time",)}
_LEAST, _MOST = 0.5, 100  # beyond these a slowdown is more likely a speed, a loss or a percentage


def read_slowdowns(cells: Cells, may_lack: bool = False) -> Floats:
    """The slowdown in each row. With `may_lack`, a job that was not timed gets NaN."""

    def positive(column: str, spelling: Spelling) -> Floats:
        values = cells.numbers(column, spelling)
        cells.refuse_any(~((values > 0) | np.isnan(values) & may_lack), column, "which is not a positive number")
        return values

    if "slowdown" in cells.columns:
        column, slowdown = "slowdown", positive("slowdown", NUMBER)
    elif {"solo", "joint"} <= cells.columns.keys():
        joint, solo = positive("joint", DURATION), positive("solo", DURATION)
        problem = "so that the joint time has nothing to be compared with"
        cells.refuse_any(np.isnan(solo) & ~np.isnan(joint), "solo", problem)
        column, slowdown = "joint", joint / solo
    else:
        raise InputError(f"{cells.path} needs the column slowdown, or both solo and joint, the two run times.")
    problem = f"but the joint time must be from {_LEAST} to {_MOST} times the solo time"
    cells.refuse_any((slowdown < _LEAST) | (slowdown > _MOST), column, problem)
    return slowdown
