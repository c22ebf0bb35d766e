"""A maximum-weight matching of rows with columns, by the Hungarian method with shortest augmenting paths."""

import math

from sim_engine.native import Block, Floats, Ints, compiled

UNMATCHED = -1


class Matching(Block):
    """Every array is as long as `weight`, which needs room for (rows + 1) * (rows + columns + 1) items."""

    rows: int
    columns: int
    weight: Floats  # at column * rows + row; 0 where the two cannot be matched
    column_of: Ints  # per row: the answer

    row_price: Floats
    # Per column. After the real ones come `rows` more that are worth nothing, then one at which each path begins.
    price: Floats
    row_of: Ints
    distance: Floats
    before: Ints
    reached: Ints


@compiled
def _add_row(matching: Matching, first: int) -> None:
    origin = column = matching.columns + matching.rows
    for other in range(origin):
        matching.distance[other], matching.reached[other] = math.inf, 0
    matching.row_of[origin], matching.row_price[first] = first, 0.0
    while matching.row_of[column] != UNMATCHED:
        matching.reached[column], row = 1, matching.row_of[column]
        step, nearest = math.inf, origin
        for other in range(origin):
            if not matching.reached[other]:
                weight = matching.weight[other * matching.rows + row] if other < matching.columns else 0.0
                cost = -weight - matching.row_price[row] - matching.price[other]
                if cost < matching.distance[other]:
                    matching.distance[other], matching.before[other] = cost, column
                if matching.distance[other] < step:
                    step, nearest = matching.distance[other], other
        for other in range(origin + 1):
            if matching.reached[other]:
                matching.row_price[matching.row_of[other]] += step
                matching.price[other] -= step
            else:
                matching.distance[other] -= step
        column = nearest
    while column != origin:
        matching.row_of[column] = matching.row_of[matching.before[column]]
        column = matching.before[column]


@compiled
def match(matching: Matching) -> None:
    for column in range(matching.columns + matching.rows + 1):
        matching.price[column], matching.row_of[column] = 0.0, UNMATCHED
    for row in range(matching.rows):
        matching.column_of[row] = UNMATCHED
        _add_row(matching, row)
    for column in range(matching.columns):
        row = matching.row_of[column]
        if row != UNMATCHED and matching.weight[column * matching.rows + row] > 0:
            matching.column_of[row] = column
