"""A node as the author of a placement sees it."""

import functools
from collections.abc import Callable
from typing import Any, Self


@functools.total_ordering
class Node:
    """A node that has room for a job, as a `@placement` sees it. It is valid only during that call.

    Where nothing tells the whole nodes of a type apart, the type's first node stands for all of its free ones.

    Attributes:
        number: Nodes are numbered from 0, type after type.
        type: The name of its type in the machine's description.
        speed: The speed of that type.
        shared: Whether several jobs may use it.
        count: How many free nodes it stands for.
        cores: Its cores. `memory`, `gpus`, `ssd` and `gres_NAME` are its other resources.
        free_cores: Those of them that are free for the job. `free_memory` and so on are the same for the others.
        router: The number of its router, with the effect `interference`.
        group: The number of its group of routers, with the same effect.
        last_failure: When it last failed, or minus infinity, with the effect `failures`.

    Example:
        >>> import schedlab
        >>> @schedlab.placement
        ... def emptiest(job, node: schedlab.Node):
        ...     return -node.free_cores
    """

    def __init__(self, number: int, attribute: Callable[[int, str], Any]) -> None:
        self.number, self._attribute = number, attribute

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._attribute(self.number, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.number == other.number

    def __lt__(self, other: Self) -> bool:
        return self.number < other.number

    def __hash__(self) -> int:
        return self.number

    def __repr__(self) -> str:
        return f"Node(number={self.number}, type={self.type!r})"
