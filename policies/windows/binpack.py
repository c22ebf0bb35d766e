"""Bin packing: again and again, the job whose demands point most nearly the way of what is free."""

import math
from typing import Annotated

from pydantic import Field

from policies.common.demands import share_of
from policies.registry import Role, register_stage
from policies.windows.selector import Patience, Windowed, WindowLength, windowed
from policies.windows.window import MARGIN, Window, WindowSearch
from sim_engine.core.state import View
from sim_engine.native import address_of, compiled


@compiled
def _best_fit(search: WindowSearch, view: View, window: Window) -> int:
    best, window.picks = -1.0, 1
    for at in range(window.candidates):
        job, score = window.candidate[at], 0.0
        for column in range(window.pooled):
            if window.room[column]:  # a pool may have no capacity
                score += share_of(window.demands, job, column) * (window.room[column] / window.demands.capacity[column])
        if score > best * MARGIN:
            best, window.pick[0] = score, job
    return 0


@register_stage(Role.BACKFILL, "binpack")
def _build(window: Annotated[WindowLength, Field(le=10_000)] = 20, patience: Patience = math.inf) -> Windowed:
    """Of the first `window` jobs, start the one that fits best until none fits; then EASY."""
    return windowed(WindowSearch(function=address_of(_best_fit), picks_one=True), window, patience)
