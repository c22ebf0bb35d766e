"""The decorator of placements."""

from typing import Any

from policies.registry import Role
from policies.stages.function import CALL, HOOKS, UserCode, decorator, register_code
from sim_engine.combinations.features import NODE_PLAN, NODE_TYPES, SHARED_NODES
from sim_engine.combinations.rules import Combination, Needs, Part
from sim_engine.programs.declarations import declares


def _has_no_node_map(own: Part, run: Combination) -> bool:
    from sim_engine.ledgers.node_map.building import can_be_mapped

    return not (run.find("backfill=slurm") and run.find(NODE_PLAN) and can_be_mapped(run.workload))


_NEEDS_CHOICE = Needs(
    (SHARED_NODES, NODE_TYPES, "interference", "failures"),
    "otherwise all free nodes are alike, and a placement would change nothing",
    "Describe the machine's nodes, or turn one of these effects on.",
    when=_has_no_node_map,
)


@declares
def placement(function: Any = None, *, name: str | None = None, chooses: bool = False, compiled: bool = True) -> Any:
    """Register a function of a job and a node as a stage in the role `place`. The job gets the lowest-scoring nodes.

    Args:
        function: It takes a `Job` and a `Node` that has room for it, then any parameters. It may be a class, as for
            `order`, which also hears of each node that a job has got, in `on_place(job, node)`.
        name: The stage's name in settings. The default is the function's name.
        chooses: With True it takes the list of all such nodes instead, and returns a list of those that it prefers.
        compiled: With False the code runs as plain Python.

    Example:
        >>> import schedlab
        >>> @schedlab.placement
        ... def spare_the_gpus(job, node):
        ...     return node.free_gpus
        >>> policy = schedlab.make("easy", place="spare_the_gpus")
    """
    from policies.stages.placers import ON_PLACE, placer_builder  # it imports every ledger, which most runs never need

    def declare(target: Any) -> None:
        arguments = {CALL: ("job", "nodes" if chooses else "node"), **HOOKS, ON_PLACE: ("job", "node")}
        code = UserCode(target, arguments, name=name, compiled=compiled)
        register_code(Role.PLACE, code, placer_builder(code, chooses), (_NEEDS_CHOICE,))

    return decorator(function, declare)
