"""What an agent can observe before an action, as numbers from 0 to 1. The manual gives the layouts."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from policies.common.demands import PROCESSORS, resource_names
from policies.learning.observations import effects, history, processors, resources
from policies.learning.observations.observer import Observer
from sim_engine.base.errors import InputError
from sim_engine.core.state import Batch
from sim_engine.native import floats, ints
from sim_engine.workloads.workload import Workload

MAX_WINDOW = 4096


class Encoding(NamedTuple):
    sizes: Callable[[int, int], tuple[int, int]]  # (slots, resources) -> the lengths of a job's row and the context
    fill: Callable[..., int]
    block: type[Observer]
    fields: Callable[[Workload, tuple[str, ...]], dict[str, Any]]  # the values of the fields that `block` adds


ENCODINGS = {
    "running": Encoding(
        lambda slots, _: (4, 2 * slots + 3),
        processors.observe_running,
        processors.TraitObserver,
        processors.priority_bits,
    ),
    "nodes": Encoding(
        lambda slots, _: (4, 2 * slots), processors.observe_nodes, processors.TraitObserver, processors.priority_bits
    ),
    "jobs": Encoding(lambda *_: (8, 0), processors.observe_jobs, processors.TraitObserver, processors.job_traits),
    "resources": Encoding(
        lambda slots, count: (3 + count, 2 * count * (slots + 1)),
        resources.observe_resources,
        resources.ResourceObserver,
        resources.resource_fields,
    ),
    "history": Encoding(
        lambda *_: (history.PER_JOB, history.CONTEXT),
        history.observe_history,
        history.HistoryObserver,
        history.history_fields,
    ),
    "effects": Encoding(
        lambda *_: (effects.PER_JOB, effects.CONTEXT),
        effects.observe_effects,
        effects.EffectsObserver,
        effects.effect_fields,
    ),
}


def check_observation(name: str, effects_on: Collection[str]) -> None:
    if name == "effects" and not set(effects_on) & set(effects.SHOWN):
        raise InputError(
            f"the observation effects needs one of {', '.join(effects.SHOWN)}. Turn one on, or use history."
        )


class ObservationSpec(NamedTuple):
    """An observation by name, with its sizes."""

    observation: str
    window: int
    slots: int
    resources: tuple[str, ...] = (PROCESSORS,)

    @property
    def per_job(self) -> int:
        return ENCODINGS[self.observation].sizes(self.slots, len(self.resources))[0]

    @property
    def context(self) -> int:
        return ENCODINGS[self.observation].sizes(self.slots, len(self.resources))[1]

    @property
    def length(self) -> int:
        return self.window * self.per_job + self.context

    def observer(self, workload: Workload) -> Observer:
        """A fresh observer. Its `function` must still be set if compiled code is to call it."""
        for name in self.resources:
            if name not in resource_names(workload):
                raise InputError(
                    f"the agent observes the pool '{name}', which the machine of {workload.name} lacks. "
                    "Give it a machine with that pool, or train for this one."
                )
        encoding = ENCODINGS[self.observation]
        return encoding.block(
            values=floats(self.length),
            per_job=self.per_job,
            slots=self.slots,
            running=Batch(job=ints(), key=floats()),
            **encoding.fields(workload, self.resources),
        )
