"""Finding silent corruption in a series of arrays by predicting each from those before, after Berrocal et al."""

import os
from collections import deque
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from sim_engine.base.documents import BadKeyError, Number, Section, Share, Whole, lower_case, validate
from sim_engine.base.errors import InputError
from sim_engine.models.detection.readings import Flags, Floats

PREDICTORS = {"last": (1,), "linear": (2, -1), "acceleration": (3, -3, 1)}  # weights, the newest state first
MAX_VALUES = 1 << 27  # per step

_ROUNDING = 8  # units in the last place by which a prediction of exact data can be off


class CorruptionSettings(Section):
    predictor: Annotated[Literal["last", "linear", "acceleration"], lower_case] = "acceleration"
    """How a value is predicted. With a, b and c for its last values, newest first, `last` is a, `linear` 2a - b, and
    `acceleration` 3a - 3b + c."""
    window: Whole = Field(default=5, ge=1, le=10_000)
    """The number of recent steps over which a process's largest prediction error is taken."""
    factor: Number = Field(default=3, ge=1, le=1e12)
    """A value raises an alarm if its error exceeds a radius: this many times that largest error, plus a tolerance."""
    tolerance: Share = 1e-6
    """The share of the last step's largest magnitude that is added to the radius."""
    processes: Whole = Field(default=1, ge=1)
    """The number of processes. Each owns an equal, contiguous part of the values, in row-major order."""
    replica_share: Share = 0
    """The share of the processes, those with the largest recent errors, that is listed in `replicas`."""
    every: Whole = Field(default=10, ge=1)
    """The steps between choices of replicas."""

    @property
    def warm_up(self) -> int:
        """Steps that pass before the first is judged."""
        return len(PREDICTORS[self.predictor]) + self.window


class Verdict(NamedTuple):
    """The judgement of one step. All but `prediction` have an item per process."""

    prediction: Floats
    radius: Floats  # infinite while an alarm's value is among those that the prediction uses
    error: Floats
    alarm: Flags
    replicated: Flags


class Detector:
    """Takes one state at a time. Each process owns an equal run of the values, in row-major order."""

    def __init__(self, settings: CorruptionSettings, values: int, precision: float) -> None:
        if settings.processes > values:
            raise BadKeyError(("processes",), f"it is {settings.processes:,}, but a step has only {values:,} values.")
        self.settings = settings
        self.edges = np.arange(settings.processes + 1) * values // settings.processes
        self._weights = PREDICTORS[settings.predictor]
        self._floor = max(settings.tolerance, _ROUNDING * precision)
        self._states: deque[Floats] = deque(maxlen=len(self._weights))
        self._errors: deque[Floats] = deque(maxlen=settings.window)
        self._resting_until = np.zeros(settings.processes, int)
        self._replicated = np.zeros(settings.processes, bool)
        self._step = 0

    def _largest(self, values: Floats) -> Floats:
        return np.maximum.reduceat(np.abs(values), self.edges[:-1])

    @np.errstate(all="ignore")  # a flipped exponent makes anything of a number
    def observe(self, state: NDArray[Any]) -> Verdict | None:
        """Judge the next state. Returns None during the warm-up."""
        values, verdict = np.array(state, np.float64).ravel(), None
        if len(self._states) == len(self._weights):
            prediction = np.zeros(len(values))
            for weight, earlier in zip(self._weights, self._states, strict=True):
                prediction += weight * earlier
            error = self._largest(values - prediction)
            if self._step >= self.settings.warm_up:
                verdict = self._judge(prediction, error)
            self._errors.append(np.where(np.isfinite(error), error, 0))
        self._states.appendleft(values)
        self._step += 1
        return verdict

    def _judge(self, prediction: Floats, error: Floats) -> Verdict:
        settings, step = self.settings, self._step
        recent, awake = np.max(self._errors, axis=0), self._resting_until <= step
        if (step - settings.warm_up) % settings.every == 0:
            hardest = np.argsort(-recent, kind="stable")[: round(settings.replica_share * settings.processes)]
            self._replicated = np.isin(np.arange(settings.processes), hardest)
        sizes = self._largest(self._states[0])
        floor = self._floor * sizes.max(where=awake & np.isfinite(sizes), initial=0)
        radius = np.where(awake, settings.factor * recent + floor, np.inf)
        alarm = awake & ~(error <= radius)
        self._resting_until[alarm] = step + 1 + len(self._weights)
        return Verdict(prediction, radius, error, alarm, self._replicated)


def _read_series(path: str | os.PathLike[str]) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # it refuses arrays of objects, so nothing is unpickled
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except Exception as error:  # NumPy lets the errors of Python's own parser through
        raise InputError(f"{path} is not a whole .npy file of numbers ({error}). Write it with numpy.save.") from None


def find_corruption(
    series: str | os.PathLike[str] | ArrayLike, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Find silently corrupted values in a series of arrays, by predicting each array from those before it.

    Args:
        series: An array of floats whose first axis is time, or the path of a `.npy` file that holds one.
        settings: The keys of `schedlab detect corruption`, such as `predictor` and `window`.

    Returns:
        A mapping with the `alarms`, and under `replicas` the processes to replicate whenever that choice changes.

    Example:
        >>> import schedlab
        >>> series = [[1.0, 2.0]] * 20 + [[1.0, 9.0]]
        >>> [(alarm["step"], alarm["index"]) for alarm in schedlab.find_corruption(series)["alarms"]]
        [(20, [1])]
    """
    chosen = validate(CorruptionSettings, settings or {})
    name, array = (series, _read_series(series)) if isinstance(series, str | os.PathLike) else ("the series", series)
    array = np.asarray(array)
    if array.dtype.kind != "f":
        raise InputError(f"{name} holds {array.dtype}. Give floats.")
    if not array.ndim or len(array) <= chosen.warm_up or not 1 <= array[0].size <= MAX_VALUES:
        raise InputError(
            f"{name} has the shape {array.shape}. Give more than {chosen.warm_up} steps along the first axis, "
            f"each of 1 to {MAX_VALUES:,} values."
        )
    precision = max(float(np.finfo(array.dtype).eps), float(np.finfo(np.float64).eps))
    detector = Detector(chosen, array[0].size, precision)
    alarms, replicas, before = [], [], np.zeros(chosen.processes, bool)
    for step, state in enumerate(array):
        if not (verdict := detector.observe(state)):
            continue
        for process in np.flatnonzero(verdict.alarm).tolist():
            own = slice(*detector.edges[process : process + 2])
            with np.errstate(all="ignore"):
                place = own.start + int(np.abs(np.ravel(state)[own] - verdict.prediction[own]).argmax())
            index = [int(part) for part in np.unravel_index(place, state.shape)] if state.ndim else []
            error, radius = float(verdict.error[process]), float(verdict.radius[process])
            alarms.append({"step": step, "process": process, "index": index, "error": error, "radius": radius})
        if (verdict.replicated != before).any():
            before = verdict.replicated
            replicas.append({"step": step, "processes": np.flatnonzero(before).tolist()})
    judged = len(array) - chosen.warm_up
    return {"settings": chosen.model_dump(), "steps_judged": judged, "alarms": alarms, "replicas": replicas}
