"""The observations and actions of an agent from outside, which the environment and `@agent` must agree on."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from policies.common.demands import PROCESSORS, resource_names
from policies.learning.observations import ENCODINGS, MAX_FEATURES, ObservationSpec
from policies.learning.signals import feature_named
from policies.parameters import Duration, checked
from sim_engine.base.documents import Whole
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.overrides import flatten
from sim_engine.workloads.workload import Workload

MAX_OBSERVATION = 10_000_000  # numbers

Count = Annotated[Whole, Field(ge=1)]


class Interface(NamedTuple):
    observation: str
    window: int
    slots: int
    features: tuple[str, ...]
    starvation: float
    horizon: float
    settings: Mapping[str, Any]  # flat

    @classmethod
    def read(
        cls, observation: Any, window: Any, slots: Any, features: Any, starvation: Any, horizon: Any, settings: Any
    ) -> Self:
        """Check a user's options. The features and stages that they name may still be declared later."""
        if observation not in tuple(ENCODINGS):
            raise InputError(f"there is no observation {excerpt(observation)}. {suggest(observation, ENCODINGS)}")
        if settings and not isinstance(settings, Mapping):
            raise InputError(f"settings is {excerpt(settings)}; give keys with values, as in {{'order': 'sjf'}}.")
        if any(key.partition(".")[0] == "backfill" for key in flatten(settings or {})):
            raise InputError("settings: the agent takes the place of 'backfill'. Set estimate, order or place.")
        is_list = isinstance(features, Iterable) and not isinstance(features, str)
        names = tuple(features) if is_list else () if features is None else (features,)
        for name in names:
            if not isinstance(name, str):
                feature_named(name)
        if isinstance(features, set | frozenset) or len(set(names)) < len(names) or len(names) > MAX_FEATURES:
            raise InputError(f"features is {excerpt(features)}; give a list of up to {MAX_FEATURES} different names.")
        sizes = checked("window", Count, window), checked("slots", Count, slots)
        guards = checked("starvation", Duration, starvation), checked("horizon", Duration, horizon)
        return cls(observation, *sizes, names, *guards, flatten(settings or {}))

    def spec(self, workload: Workload) -> ObservationSpec:
        for name in self.features:
            feature_named(name)
        slots = workload.machine_size if self.observation == "nodes" else self.slots
        resources = resource_names(workload) if self.observation == "resources" else (PROCESSORS,)
        spec = ObservationSpec(self.observation, self.window, slots, resources, self.features)
        if spec.length > MAX_OBSERVATION:
            raise InputError(f"an observation would have over {MAX_OBSERVATION:,} numbers. Choose a smaller one.")
        return spec


def shape_of(spec: ObservationSpec) -> tuple[int, ...]:
    columns = {"nodes": 2, "jobs": spec.per_job}.get(spec.observation)
    return (spec.length // columns, columns) if columns else (spec.length,)


def place_in(action: Any, window: int) -> int | None:
    """The place that an action names: a whole number of Python's or of an array library's. None for anything else."""
    try:
        place = action if type(action) is int else np.asarray(action).tolist()
    except (ValueError, TypeError, RuntimeError):  # it is ragged, or a tensor that NumPy cannot read
        return None
    return place if type(place) is int and 0 <= place < window else None
