"""Which of the nodes that have room a job gets. It matters only on a machine with shared nodes or several types."""

from policies.registry import STAGES, StageKind, register
from sim_engine.core.batches import sort
from sim_engine.core.state import Batch, Placer
from sim_engine.native import address_of, compiled


@compiled
def _best_fit(stage: Placer, candidates: Batch) -> int:
    return sort(candidates)


register(STAGES["place"], StageKind("first-fit", "The first nodes, in the machine file's order.", (), Placer, __file__))
register(
    STAGES["place"],
    StageKind(
        "best-fit",
        "The nodes on which the job leaves least unused.",
        (),
        lambda: Placer(function=address_of(_best_fit)),
        __file__,
    ),
)
