"""The search for the most demand that a site can take. docs/models/capacity.md describes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from sweeps.kinds.whatif.capacity.goal import STOPPED, Goal, Reading
from sweeps.kinds.whatif.capacity.probes import (
    Anchor,
    Finding,
    Probe,
    Rounds,
    jackknife_variance,
    log_wait,
    logs_left_out,
    mean_wait,
    reach_of,
)
from sweeps.scenarios.change import Change
from sweeps.scenarios.demand import Demand

_BELOW = (0.1, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9)
LADDER = (*_BELOW, 1, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3, 4, 5, 7, 10, 15, 25, 50, 100)

_SCOUTS = 2  # replicas that climb the ladder from its foot; the others begin where these have stopped
_CONTEXT = 0.8  # a factor that is replayed only for the figure
_FINE, _FINER = 1.06, 1.025  # the ratio down to which a bracket is halved; the second where the backlog grows
_WIDEST = math.log(3)  # an interval that reaches further says nothing

Bound = Literal["wait", "backlog", "none", "always"]


class _Crossing(NamedTuple):
    factor: float
    bound: Bound  # what sets it; "none" if no factor exceeds the limit, and "always" if every one does


@dataclass
class _Curve:
    """One replica's readings by factor. Its draws are nested, so its wait rises about steadily."""

    limit: float
    readings: dict[float, Reading] = field(default_factory=dict)

    def is_behind(self, factor: float) -> bool:
        return self.readings[factor].falls_behind

    def is_fine(self, factor: float) -> bool:
        return not (self.readings[factor].wait > self.limit or self.is_behind(factor))

    def reached(self, factor: float) -> float:
        """A short log may miss a factor, since its jobs and arrays stay whole."""
        work, base = self.readings[factor].work, self.readings[1].work
        return work / base if work > 0 and base > 0 else factor

    def bracket(self) -> tuple[float | None, float | None]:
        """Going away from 1, the factors on either side of the first change between fine and not."""
        factors = sorted(self.readings)
        if self.is_fine(1):
            high = next((own for own in factors if own > 1 and not self.is_fine(own)), None)
            return max(own for own in factors if own < (high or math.inf)), high
        low = next((own for own in reversed(factors) if own < 1 and self.is_fine(own)), None)
        return low, min(own for own in factors if own > (low or 0))

    def next_rung(self, ladder: list[float], first: float = 0) -> float | None:
        low, high = self.bracket()
        between = [own for own in ladder if (low or 0) < own < (high or math.inf)]
        if not between:
            return None
        return between[-1] if high else max(between[0], first)

    def next_factor(self, ladder: list[float], first: float) -> float | None:
        low, high = self.bracket()
        if (rung := self.next_rung(ladder, first)) or low is None or high is None:
            return rung
        return (
            float(f"{math.sqrt(low * high):.4g}") if high / low > (_FINER if self.is_behind(high) else _FINE) else None
        )

    def crossing(self) -> _Crossing:
        low, high = self.bracket()
        if low is None or high is None:
            return _Crossing(self.reached(low or high or 1), "none" if low else "always")
        if self.is_behind(high):
            return _Crossing(
                self.reached(low), "wait" if self.limit < self.readings[high].wait < math.inf else "backlog"
            )
        waits = log_wait([self.readings[own].wait for own in (low, high)])
        return _Crossing(float(np.interp(log_wait(self.limit), waits, [*map(self.reached, (low, high))])), "wait")


@dataclass(frozen=True)
class HeadroomSearch:
    """Each replica finds the factor at which it exceeds the limit, and the answer comes from all of those."""

    base: Change
    goal: Goal
    limit: float
    replicas: int
    most_factor: float
    about: dict[str, Any]  # the question, for the record
    has_range: bool  # whether the log has enough jobs for an interval
    key = "headroom"

    @property
    def changes_to_check(self) -> list[Change]:
        return [self._at(_BELOW[-1])]

    def _at(self, factor: float) -> Change:
        assert self.goal.demand_of
        if factor == 1:
            return self.base
        demand = Demand(factor=factor, **self.goal.demand_of.model_dump())
        return self.base.model_copy(update={"demand": (*self.base.demand, demand)})

    def run(self) -> Rounds[Finding]:
        ladder = [float(factor) for factor in LADDER if factor <= self.most_factor]
        curves, failed = [_Curve(self.limit) for _ in range(self.replicas)], list[float]()

        def replay(wanted: list[tuple[int, float]]) -> Rounds[None]:
            readings = yield [Probe(self._at(factor), replica, self.goal) for replica, factor in wanted]
            for (replica, factor), reading in zip(wanted, readings, strict=True):
                curves[replica].readings[factor] = reading or STOPPED
                failed.extend([] if reading else [factor])

        yield from replay([(at, 1.0) for at in range(len(curves))])
        if failed or all(math.isnan(curve.readings[1].wait) for curve in curves):
            outcome = "failed" if failed else "no_jobs"
            return Finding({}, self.about | {"outcome": outcome, "factor": None, "replays": len(curves), "curve": []})
        if 2 * sum(curve.readings[1].falls_behind for curve in curves) <= len(curves):  # chance alone flags a few
            for curve in (own for own in curves if math.isfinite(own.readings[1].wait)):
                curve.readings[1] = curve.readings[1]._replace(growth=0.0, load=0.0)
        today: Sequence[Reading | None] = [curve.readings[1] for curve in curves]
        if extra := [Probe(Change(), at, self.goal) for at in range(len(curves)) if self.base != Change()]:
            today = yield extra
        anchor, scouts = Anchor.of([reading or STOPPED for reading in today]), curves[:_SCOUTS]
        for curve in curves:
            curve.limit = anchor.on_replicas(self.limit)
        while wanted := [(at, rung) for at, own in enumerate(scouts) if (rung := own.next_rung(ladder))]:
            yield from replay(wanted)
        first = min(own.bracket()[0] or 0 for own in scouts)
        while wanted := [(at, factor) for at, own in enumerate(curves) if (factor := own.next_factor(ladder, first))]:
            yield from replay(wanted)
        if wanted := [(at, _CONTEXT) for at, own in enumerate(scouts) if own.is_fine(1)]:
            yield from replay(wanted)
        answer = _answer(curves, anchor) | ({} if self.has_range else {"low": None, "high": None})
        counts = {"replays": sum(len(own.readings) for own in curves) + len(extra), "failed_replays": len(failed)}
        record = self.about | answer | counts | _curve_records(curves, anchor)
        factor = answer["factor"] or 1
        if answer["outcome"] not in ("wait", "backlog") or factor == 1:
            return Finding({}, record)
        return Finding({f"headroom {factor - 1:+,.0%}": self._at(factor)}, record)


def _answer(curves: list[_Curve], anchor: Anchor) -> dict[str, Any]:
    crossings, base = [curve.crossing() for curve in curves], [curve.readings[1] for curve in curves]
    bounds, logs = [own.bound for own in crossings], np.log([own.factor for own in crossings])
    is_behind, wait = any(reading.falls_behind for reading in base), mean_wait(base)
    found = {"base_wait": anchor.shown(wait), "base_falls_behind": is_behind, "low": None, "high": None}
    if 2 * bounds.count("always") >= len(curves):
        return found | {"outcome": "always", "factor": None}
    if set(bounds) == {"none"}:
        return found | {"outcome": "none", "factor": _rounded_down(math.exp(logs.min()))}
    centre, ceiling = math.exp(logs.mean()), min(map(_last_to_keep_up, curves))
    is_met = wait <= curves[0].limit and not is_behind
    factor = min(max(centre, 1) if is_met else min(centre, 0.99), ceiling)
    is_backlog = 2 * bounds.count("backlog") >= len(curves) or factor < centre / _FINE
    nearest = [curve.readings[own] for curve in curves for own in _by_distance(curve, centre)[:1]]
    of_period = 0.0 if is_backlog else jackknife_variance(logs_left_out(nearest)) * _flatness(curves, centre) ** 2
    reach = reach_of(logs.var(ddof=1) + of_period, nearest)
    if reach <= _WIDEST:
        low, high = min(centre * math.exp(-reach), factor), min(max(centre * math.exp(reach), factor), ceiling)
        high = high if is_met else min(high, 1)
        found |= {"low": _rounded_down(low), "high": _rounded_down(high)}
    return found | {"outcome": "backlog" if is_backlog else "wait", "factor": _rounded_down(factor)}


def _last_to_keep_up(curve: _Curve) -> float:
    """The factor up to which the backlog is known not to grow, if it is known to grow at a higher one."""
    low = curve.bracket()[0]
    behind = [own for own in curve.readings if own > (low or 0) and curve.is_behind(own)]
    below = [own for own in curve.readings if own < min(behind, default=0)]
    return curve.reached(max(below)) if below else math.inf


def _by_distance(curve: _Curve, centre: float) -> list[float]:
    usable = [own for own, reading in curve.readings.items() if math.isfinite(reading.wait)]
    return sorted(usable, key=lambda own: abs(math.log(own / centre)))


def _flatness(curves: list[_Curve], centre: float) -> float:
    """Near the answer, the change in the logarithm of the factor for each unit of that of the wait."""
    rise, run = 0.0, 0.0
    for curve in curves:
        factors = _by_distance(curve, centre)
        if len(near := [own for at, own in enumerate(factors) if at < 2 or abs(math.log(own / centre)) <= 0.2]) > 1:
            x, y = np.log([*map(curve.reached, near)]), log_wait([curve.readings[own].wait for own in near])
            rise, run = rise + (x - x.mean()) @ (y - y.mean()), run + x.var() * len(x)
    return float(run / rise) if rise > 0 else math.inf


def _rounded_down(factor: float) -> float:
    """To the digits that a sentence shows, so that none promises more than was found."""
    scale = 100 if factor < 2 else 10
    return max(math.floor(factor * scale + 0.05), 1) / scale


def _curve_records(curves: list[_Curve], anchor: Anchor) -> dict[str, Any]:
    points = []
    for factor in sorted({factor for curve in curves for factor in curve.readings}):
        having = [curve for curve in curves if factor in curve.readings]
        readings = [curve.readings[factor] for curve in having]
        points.append(
            {
                "factor": factor,
                "reached": float(np.mean([curve.reached(factor) for curve in having])),
                "wait": anchor.shown(mean_wait(readings)),
                "waits": [anchor.shown(reading.wait) for reading in readings],
                "falls_behind": [curve.is_behind(factor) for curve in having],
            }
        )
    by_replica = [curve.crossing().factor for curve in curves]
    return {"factor_by_replica": by_replica, "curve": points}
