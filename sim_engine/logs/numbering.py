"""Numbers in place of names, for the files that cannot or must not hold them."""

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


def predecessor_rows(names: Any, after: NDArray[np.int64], ids: pa.ChunkedArray) -> NDArray[np.int64]:
    """The row of each job that the job in row `after` names, or -1 if the log lacks it.

    As in a replay, that is the latest earlier row with this id. If there are only later ones, it is the first.
    """
    coded = ids.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    wanted = np.asarray(pc.index_in(names, coded.dictionary).fill_null(-1), np.int64)
    keys = np.sort(coded.indices.to_numpy().astype(np.int64) * len(ids) + np.arange(len(ids)))  # by id, then by row
    first, following = np.searchsorted(keys, [wanted * len(ids), wanted * len(ids) + after])
    known = (wanted >= 0) & np.asarray(pc.not_equal(names, ""))
    return np.where(known, keys[np.maximum(first, following - 1)] % len(ids), -1)
