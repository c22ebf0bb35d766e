"""Forecasts of a replay's hourly series, and their errors at rolling origins beside those of simpler methods."""

import itertools
import math
from collections.abc import Iterable
from typing import Annotated

import numpy as np
from pydantic import Field

from policies.forecasting.history import History
from policies.forecasting.holt_winters import new_holt_winters, rolling_forecasts
from policies.parameters import checked
from sim_engine.base.documents import Whole
from sim_engine.base.errors import InputError, excerpt
from sim_engine.metrics.workload_summary import Summary
from sim_engine.native import Floats
from sim_engine.replay.result import Result

PERIODS = (24, 168)
HORIZONS = (1, 6, 24, 168)
# The values of alpha, beta and gamma that are tried
GAINS = tuple(itertools.product((0.01, 0.003, 0.03, 0.1, 0.3, 0.9), (0.0, 0.01), (0.02, 0.1, 0.3)))

_Horizon = Annotated[Whole, Field(ge=1, le=8760)]  # hours
_UNSCORED = 2  # periods at the start


def holt_winters(values: Floats, period: int, horizon: int, most: float = math.inf) -> Floats:
    """At each origin, the forecast of the gains whose forecasts this far ahead have had the least squared error."""
    chosen, least = np.zeros(len(values)), np.full(len(values), math.inf)
    for gains in GAINS:
        forecasts = np.clip(rolling_forecasts(new_holt_winters(period, *gains), values, horizon), 0, most)
        known = np.zeros(len(values))
        known[horizon:] = ((forecasts[:-horizon] - values[horizon:]) ** 2).cumsum()
        chosen, least = np.where(known < least, forecasts, chosen), np.minimum(known, least)
    return chosen


def methods(values: Floats, period: int, horizon: int, most: float = math.inf) -> dict[str, Floats]:
    """Per method, item t forecasts hour t + `horizon` from the values up to hour t."""
    hours = np.arange(len(values))
    return {
        "holt_winters": holt_winters(values, period, horizon, most),
        "seasonal_naive": values[np.maximum(hours - (-horizon % period), 0)],
        "running_mean": values.cumsum() / (hours + 1),
        "last_value": values,
    }


def _score(values: Floats, period: int, horizon: int, most: float) -> Summary:
    forecasts, first = methods(values, period, horizon, most), _UNSCORED * period - 1
    errors = {name: made[first:-horizon] - values[first + horizon :] for name, made in forecasts.items()}
    origins = len(values[first + horizon :])
    return {
        "horizon": horizon,
        "forecast": float(forecasts["holt_winters"][-1]) if len(values) else None,
        "origins": origins,
        "rmse": {name: math.sqrt((error**2).mean()) if origins else None for name, error in errors.items()},
        "mae": {name: float(np.abs(error).mean()) if origins else None for name, error in errors.items()},
    }


def forecast(
    result: Result, until: float | str | None = None, *, period: int = 168, horizons: Iterable[int] = HORIZONS
) -> Summary:
    """Forecast a replay's hourly arrivals, work, utilisation and queue length, and score the earlier forecasts.

    Args:
        result: A replay, as `simulate` returns it.
        until: When the forecast is made, counted from the first submit. The default is the last submit.
        period: The length of the season, 24 or 168 hours.
        horizons: How many hours ahead to forecast.

    Returns:
        A dictionary. Under `series`, each series has one entry per horizon, with its `forecast` and the errors.

    Example:
        >>> import schedlab
        >>> result = schedlab.simulate(schedlab.generate_workload(jobs=500), schedlab.make("easy"))
        >>> list(schedlab.forecast(result, horizons=[1])["series"])
        ['jobs', 'work', 'utilization', 'queue']
    """
    if period not in PERIODS:
        raise InputError(f"period is {excerpt(period)}; give 24 or 168 hours.")
    listed = horizons if isinstance(horizons, Iterable) and not isinstance(horizons, str) else [horizons]
    hours = sorted({checked("horizon", _Horizon, horizon) for horizon in listed})
    history = History(result, until)
    series = {
        name: [_score(values, int(period), horizon, 1 if name == "utilization" else math.inf) for horizon in hours]
        for name, values in history.hourly().items()
    }
    return {"until": history.until, "period": int(period), "series": series}
