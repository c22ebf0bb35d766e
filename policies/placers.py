"""Which of the nodes that have room a job gets. It matters only on a machine with shared nodes or several types."""

from policies.registry import Role, register_stage
from sim_engine.combinations.features import NODE_TYPES, SHARED_NODES
from sim_engine.combinations.rules import Unused
from sim_engine.core.batches import sort
from sim_engine.core.state import Batch, Placer, View
from sim_engine.native import address_of, compiled


@compiled
def _best_fit(stage: Placer, view: View, job: int, candidates: Batch) -> int:
    return sort(candidates)


@register_stage(Role.PLACE, "first-fit")
def _new_first_fit() -> Placer:
    """The first nodes, in the machine file's order."""
    return Placer()


_NO_CHOICE = Unused(
    "the machine has neither shared nodes nor several types to choose from", unless=(SHARED_NODES, NODE_TYPES)
)


@register_stage(Role.PLACE, "best-fit", rules=(_NO_CHOICE,))
def _new_best_fit() -> Placer:
    """The nodes on which the job leaves least unused."""
    return Placer(function=address_of(_best_fit))
