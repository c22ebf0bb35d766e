"""How many flipped bits the detector finds in a solver of the heat equation."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Share, Whole, validate
from sim_engine.models.detection.corruption import PREDICTORS, CorruptionSettings, Detector
from sim_engine.models.detection.readings import Floats, Ints
from sim_engine.streams import stream

BITS = 64
HARMFUL = 1e-4  # a flip that moves a value by more than this share of the largest

_DIFFUSION = 0.2  # the explicit scheme is stable up to 0.25


class FlipSettings(CorruptionSettings):
    processes: Whole = Field(default=16, ge=1)
    replica_share: Share = 0.25
    side: Whole = Field(default=64, ge=8, le=256)
    """Values along each side of the plate."""
    steps: Whole = Field(default=400, ge=10, le=2000)
    """The number of steps of the solver."""
    flips: Whole = Field(default=2000, ge=1, le=100_000)
    """How many values are drawn. Each bit of each is flipped."""
    seed: Whole = Field(default=0, ge=0)
    """The seed with which those values are drawn."""

    @property
    def first_step(self) -> int:
        """The first step that every predictor judges."""
        return self.window + max(map(len, PREDICTORS.values()))

    @model_validator(mode="after")
    def _long_enough(self) -> Self:
        if self.steps <= self.first_step:
            raise BadKeyError(("steps",), f"it is {self.steps}, and the warm-up takes {self.first_step}. Raise it.")
        return self


def heat_series(side: int, steps: int) -> Floats:
    """A plate with edges at 1 that cools, while a small torch circles on it. Near the torch, values change sharply."""
    y, x = np.mgrid[:side, :side] / (side - 1)
    series = np.empty((steps, side, side))
    series[0] = 1 + np.sin(np.pi * x) * np.sin(np.pi * y)
    for step in range(1, steps):
        plate, angle = series[step - 1], step / 25
        torch = 0.5 * np.exp(-((x - 0.5 - 0.15 * np.cos(angle)) ** 2 + (y - 0.3 - 0.15 * np.sin(angle)) ** 2) / 0.03**2)
        flow = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:] - 4 * plate[1:-1, 1:-1]
        series[step] = plate
        series[step, 1:-1, 1:-1] += _DIFFUSION * flow + torch[1:-1, 1:-1]
    return series


def flipped(values: Floats, bit: int) -> Floats:
    return (values.view(np.uint64) ^ np.uint64(1 << bit)).view(np.float64)


def watch(series: Floats, settings: CorruptionSettings, step: Ints, place: Ints) -> tuple[Floats, float]:
    """Rows of the prediction, the radius and whether there is a replica at some values, and the false alarms' share."""
    detector = Detector(settings, series[0].size, float(np.finfo(np.float64).eps))
    process = np.searchsorted(detector.edges, place, side="right") - 1
    seen, alarms = np.empty((3, len(step))), []
    for now, state in enumerate(series):
        if verdict := detector.observe(state):
            due = np.flatnonzero(step == now)
            owner = process[due]
            seen[:, due] = verdict.prediction[place[due]], verdict.radius[owner], verdict.replicated[owner]
            alarms.append(verdict.alarm.mean())
    return seen, float(np.mean(alarms))


@np.errstate(all="ignore")
def flip_bits(settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Each flip is alone in an otherwise clean run, and counts as found only in the step where it happens."""
    given = validate(FlipSettings, settings or {})
    series, random = heat_series(given.side, given.steps), np.random.default_rng(stream(given.seed, "flips"))
    step = random.integers(given.first_step, given.steps, given.flips)
    place = random.integers(given.side**2, size=given.flips)
    true = series.reshape(given.steps, -1)[step, place]
    wrong = np.array([flipped(true, bit) for bit in range(BITS)])
    harmful = ~(np.abs(wrong - true) <= HARMFUL * series.max(axis=(1, 2))[step])

    detectors = {}

    def add(name: str, found: Any, false_alarms: float) -> None:
        recall = {"recall": float(found.mean()), "harmful_recall": float(found[harmful].mean())}
        detectors[name] = recall | {"false_alarms": false_alarms, "recall_by_bit": found.mean(axis=1).tolist()}

    for name in sorted(PREDICTORS, key=given.predictor.__eq__):  # the chosen one last, which then gets the replicas
        variant = given.model_copy(update={"predictor": name})
        (prediction, radius, replicated), rate = watch(series, variant, step, place)
        found = np.isfinite(radius) & ~(np.abs(wrong - prediction) <= radius)
        add(name, found, rate)
    if share := round(given.replica_share * given.processes) / given.processes:
        add("with random replicas", found + (~found) * share, rate)  # the expectation
        add("with chosen replicas", found | (replicated > 0), rate)
    return {"settings": given.model_dump(), "synthetic": True, "detectors": detectors}
