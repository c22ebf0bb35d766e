"""What an agent can observe before an action, as numbers from 0 to 1 and users' features. See the manual."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from policies.common.demands import PROCESSORS, resource_names
from policies.learning.observations import effects, history, processors, resources
from policies.learning.observations.features import with_features
from policies.learning.observations.observer import Observer
from sim_engine.base.documents import Whole, lower_case
from sim_engine.base.errors import InputError
from sim_engine.core.state import Batch
from sim_engine.native import address_of, floats, ints
from sim_engine.workloads.workload import Workload

MAX_WINDOW = 4096
MAX_INPUTS = 1_000_000  # of a network
MAX_FEATURES = 256

ENCODINGS = {
    "running": processors.RUNNING,
    "nodes": processors.NODES,
    "jobs": processors.JOBS,
    "resources": resources.RESOURCES,
    "history": history.HISTORY,
    "effects": effects.EFFECTS,
}
ObservationName: Any = Annotated[Literal[*ENCODINGS], lower_case]
WindowSize = Annotated[Whole, Field(ge=2, le=MAX_WINDOW)]
Slots = Annotated[Whole, Field(ge=1, le=MAX_INPUTS)]


def check_observation(name: str, effects_on: Collection[str]) -> None:
    if name == "effects" and not set(effects_on) & set(effects.SHOWN):
        shown = ", ".join(effects.SHOWN)
        raise InputError(f"the observation effects needs one of {shown}. Turn one on, or use history.")


class ObservationSpec(NamedTuple):
    """An observation by name, with its sizes."""

    observation: str
    window: int
    slots: int
    resources: tuple[str, ...] = (PROCESSORS,)
    features: tuple[str, ...] = ()  # users', which end each job's row

    @property
    def spacing(self) -> int:
        """The numbers per feature. `nodes` consists of pairs, so there each feature is followed by a 0."""
        return 2 if self.observation == "nodes" else 1

    @property
    def per_job(self) -> int:
        return ENCODINGS[self.observation].sizes(self.slots, len(self.resources))[0] + self.spacing * len(self.features)

    @property
    def context(self) -> int:
        return ENCODINGS[self.observation].sizes(self.slots, len(self.resources))[1]

    @property
    def length(self) -> int:
        return self.window * self.per_job + self.context

    def observer(self, workload: Workload) -> Observer:
        if self.features:
            inner = self._replace(features=()).observer(workload)
            return with_features(inner, self.features, self.spacing, self.length, workload)
        for name in self.resources:
            if name not in resource_names(workload):
                raise InputError(
                    f"the agent observes the pool '{name}', which the machine of {workload.name} lacks. "
                    "Give it a machine with that pool, or train for this one."
                )
        encoding = ENCODINGS[self.observation]
        return encoding.block(
            function=address_of(encoding.fill),
            values=floats(self.length),
            per_job=self.per_job,
            slots=self.slots,
            running=Batch(job=ints(), key=floats()),
            **encoding.fields(workload, self.resources),
        )
