"""What the settings of every effect have in common. They import nothing compiled until `build`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.documents import Section
from sim_engine.base.errors import InputError
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.core.state import Effect
    from sim_engine.effects.settings import Effects

AnyEffect = TypeVar("AnyEffect", bound="Effect")


class EffectSection(Section):
    """The first line of a subclass's docstring is its summary. Values are numbers, text or truth values.

    A study stores every key with its value, so nothing may depend on whether a default was spelt out.
    """

    columns: ClassVar[tuple[str, ...]] = ()  # of the workload, that it reads if they are there
    files: ClassVar[tuple[str, ...]] = ()  # the keys whose values are for `files.open_file`

    def is_changed(self, key: str) -> bool:
        """Whether it has another value than its default."""
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    def settled(self, workload: Workload, others: "Effects") -> Self:
        """Refuse what cannot work, and fill in what depends on the whole log, so that its windows agree.

        Settling again, for a window, changes nothing. Keys of a BadKeyError count from this section.
        """
        return self

    def notes(self, workload: Workload) -> list[str]:
        """What a reader of the results must know, such as which inputs are synthetic. The jobs are enlarged."""
        return []

    def refusals(self, workload: Workload, seed: int) -> dict[str, NDArray[np.bool_]]:
        """By reason, the jobs that could never start. They are set aside, and count as unfinished work."""
        return {}

    def foundations(self, workload: Workload, seed: int, others: "Effects") -> "dict[str, Callable[[], Effect]]":
        """How to make the effects that it may share with other sections. They are called before all others."""
        return {}

    def build(self, workload: Workload, seed: int, others: "Effects", built: "dict[str, Effect]") -> "Effect | None":
        """A fresh effect for one run, given those that come before it; none if another does the work."""
        return None


def refuse_beside(effects: Mapping[str, Any], name: str, by: str, reason: str) -> None:
    """For `connect`: the stage `by` cannot work with the effect of this name."""
    if name in effects:
        raise InputError(f"{by} cannot go with the effect '{name}', since {reason}. Drop one of the two.")


def needed(effects: Mapping[str, Any], name: str, kind: type[AnyEffect], by: str, example: str) -> AnyEffect:
    """For `connect`: the effect of this name, without which the stage `by` has nothing to act on."""
    if not isinstance(effect := effects.get(name), kind):
        raise InputError(f"{by} needs the effect '{name}'. Turn it on, as with --set {example}.")
    return effect
