"""What an agent can see at a choice, as numbers from 0 to 1. docs/learning.md has the layouts."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from policies.demands import PROCESSORS, resource_names
from policies.learning import encodings, gauges, history, scarcity
from policies.learning.observer import Observer
from sim_engine.base.errors import InputError
from sim_engine.core.state import Batch
from sim_engine.native import floats, ints
from sim_engine.workloads.workload import Workload

MAX_WINDOW = 4096


class Encoding(NamedTuple):
    sizes: Callable[[int, int], tuple[int, int]]  # of a job's row and of the context, from the slots and resources
    fill: Callable[..., int]
    block: type[Observer]
    fields: Callable[[Workload, tuple[str, ...]], dict[str, Any]]  # those that the block adds


ENCODINGS = {
    "running": Encoding(
        lambda slots, _: (4, 2 * slots + 3), encodings.observe_running, encodings.TraitObserver, encodings.priority_bits
    ),
    "nodes": Encoding(
        lambda slots, _: (4, 2 * slots), encodings.observe_nodes, encodings.TraitObserver, encodings.priority_bits
    ),
    "jobs": Encoding(lambda *_: (8, 0), encodings.observe_jobs, encodings.TraitObserver, encodings.job_traits),
    "resources": Encoding(
        lambda slots, resources: (3 + resources, 2 * resources * (slots + 1)),
        scarcity.observe_resources,
        scarcity.ResourceObserver,
        scarcity.resource_fields,
    ),
    "history": Encoding(
        lambda *_: (history.PER_JOB, history.CONTEXT),
        history.observe_history,
        history.HistoryObserver,
        history.history_fields,
    ),
    "effects": Encoding(
        lambda *_: (gauges.PER_JOB, gauges.CONTEXT), gauges.observe_effects, gauges.Gauges, gauges.gauge_fields
    ),
}


def check_observation(name: str, effects: Collection[str]) -> None:
    """`effects` are the names of those that are on."""
    if name == "effects" and not set(effects) & set(gauges.SHOWN):
        raise InputError(
            f"the observation effects needs one of {', '.join(gauges.SHOWN)}. Turn one on, or use history."
        )


class Sight(NamedTuple):
    """An encoding with its sizes fixed."""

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
        """A fresh one, whose `function` is still to be set if compiled code is to call it."""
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
