"""Numbers in place of names."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def codes(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Numbers from 1 by first appearance, and -1 for an empty text or a negative number."""
    known = pc.not_equal(column, "") if pa.types.is_string(column.type) else pc.greater_equal(column, 0)
    places = pc.index_in(column, column.filter(known).unique()).fill_null(-2)
    return places.to_numpy().astype(np.int64) + 1


def first_places(names: Any, ids: pa.ChunkedArray) -> NDArray[np.int64]:
    """For each name the first row that has it as its id, or -1."""
    rows = pc.index_in(names, ids.cast(pa.string()).combine_chunks())
    return rows.fill_null(-1).to_numpy().astype(np.int64)
