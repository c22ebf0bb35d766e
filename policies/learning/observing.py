"""What the selectors of the environment and of all agents share, so that they see and choose alike."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from policies.learning.choices import Choices, new_choices
from policies.learning.observations import ObservationSpec
from policies.learning.observations.effects import SHOWN
from policies.learning.observations.observer import Observer
from policies.learning.rewards import Rewards
from policies.parameters import Duration
from policies.rules import OBSERVER_TRAITS
from sim_engine.combinations.rules import Caution, Combination, Part, Rule, Trait
from sim_engine.core.state import Batch, Effect, Selector
from sim_engine.workloads.workload import Workload

Starvation = Annotated[Duration, "A job in the window that has waited this long is chosen without asking the agent."]
Horizon = Annotated[Duration, "Except to backfill, no job is chosen over one submitted more than this earlier."]

_NO_OBSERVER = Observer(values=(), running=Batch.zeros(0))


class Observing(Selector):
    """A subclass's function calls `choices`, and at each decision calls `observer` and sets the action."""

    choices: Choices
    observer: Observer  # absent if nothing needs observations

    _spec: ObservationSpec | None = None
    _rewards: Rewards | None = None

    @classmethod
    def over(cls, window: int, starvation: float, horizon: float, **fields: Any) -> Self:
        return cls(choices=new_choices(window, starvation, horizon), observer=_NO_OBSERVER, **fields)

    def prepare(self, workload: Workload) -> None:
        if self._spec:
            self.observer = self._spec.observer(workload)
            self._listeners += self.observer._listeners
        if self._rewards:
            self._listeners += self._rewards.prepare(workload)

    def connect(self, effects: Mapping[str, Effect]) -> None:
        self.observer.connect(effects)


def effects_rules(observes_effects: Callable[[Part, Combination], str | None]) -> tuple[Rule, ...]:
    """The rules of an agent for which that function gives a name if it has the observation `effects`."""
    text = "{found} was trained to observe effects, and none is on"
    traits = (Trait(name, when=observes_effects) for name in OBSERVER_TRAITS)
    return *traits, Caution(text, unless=SHOWN, when=observes_effects)
