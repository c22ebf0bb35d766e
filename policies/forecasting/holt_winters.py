"""Additive Holt-Winters smoothing of a series with one value per hour."""

from sim_engine.native import Block, Floats, compiled, floats, inlined


class HoltWinters(Block):
    alpha: float  # the gains of the level, the trend and the season
    beta: float
    gamma: float
    level: float
    trend: float
    season: Floats  # per hour of the period
    hours: int  # observed so far


class _Rolling(Block):
    model: HoltWinters
    values: Floats
    forecasts: Floats
    horizon: int


def new_holt_winters(period: int, alpha: float, beta: float, gamma: float) -> HoltWinters:
    return HoltWinters(alpha=alpha, beta=beta, gamma=gamma, season=floats(period))


@compiled
def observe(model: HoltWinters, value: float) -> None:
    """Take the next hour. The first period sets the level to its mean, and the season to the differences from that."""
    season, period = model.season, len(model.season)
    at, passed = model.hours % period, model.hours // period
    model.hours += 1
    if passed == 0:
        model.level += (value - model.level) / model.hours
        season[at] = value
        for hour in range(period if model.hours == period else 0):
            season[hour] -= model.level
        return
    before = model.level
    model.level = model.alpha * (value - season[at]) + (1 - model.alpha) * (before + model.trend)
    model.trend = model.beta * (model.level - before) + (1 - model.beta) * model.trend
    gain = max(model.gamma, 1 / (passed + 1))  # or a low gamma would keep the noise of the first period for months
    season[at] = gain * (value - model.level) + (1 - gain) * season[at]


@inlined
def predict(model: HoltWinters, horizon: int) -> float:
    """The value of the hour that lies `horizon` after the last one observed. During the first period, the mean."""
    period = len(model.season)
    if model.hours < period:
        return model.level
    return model.level + horizon * model.trend + model.season[(model.hours + horizon - 1) % period]


@compiled
def _roll(rolling: _Rolling) -> None:
    for hour in range(len(rolling.values)):
        observe(rolling.model, rolling.values[hour])
        rolling.forecasts[hour] = predict(rolling.model, rolling.horizon)


def rolling_forecasts(model: HoltWinters, values: Floats, horizon: int) -> Floats:
    """Item t forecasts hour t + `horizon` from the values up to hour t."""
    rolling = _Rolling(model=model, values=values, forecasts=floats(len(values)), horizon=horizon)
    _roll(rolling)
    return rolling.forecasts
