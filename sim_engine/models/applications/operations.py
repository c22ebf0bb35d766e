"""A job's operations as they are written down, rank after rank.

Sends are eager, so a receive does nothing but name the message that a later wait is for. That leaves three operations.
"""

from array import array
from collections.abc import Sequence

from sim_engine.base.errors import InputError

MAX_OPERATIONS = 10_000_000  # of a job, in one round
MAX_RANK_OPERATIONS = 1_000_000  # that one generator yields

COMPUTE, POST, WAIT, END = range(4)  # an operation is value << 2 | kind; the value is cycles, or a message

# Tags from 0 are the skeleton's own. Messages with these need no receive, and collectives have the tags below them.
PUT, TO_STORAGE, FROM_STORAGE = -1, -2, -3
FIRST_COLLECTIVE = -4


def too_many(limit: int, whose: str) -> InputError:
    return InputError(
        f"it passes the limit of {limit:,} operations for a {whose}. "
        "Write one round and repeat it with the job's 'rounds', or use fewer ranks."
    )


class Recording:
    """A request is the number of a message, or the complement of the number of a receive."""

    def __init__(self) -> None:
        self.operations, self.starts = array("q"), [0]
        self.sends = array("q")  # source, target, tag and bytes of each; an I/O node's number stands for its rank
        self.receives = array("q")  # source, target and tag of each
        self.tags: dict[Sequence[int], int] = {}  # by the members of a collective
        self.calls: dict[int, dict[int, list[str]]] = {}  # the collectives that were called, by tag and rank

    def add(self, kind: int, value: int) -> None:
        if len(self.operations) >= MAX_OPERATIONS:
            raise too_many(MAX_OPERATIONS, "job")
        self.operations.append(value << 2 | kind)

    def end_rank(self) -> None:
        self.operations.append(END)
        self.starts.append(len(self.operations))

    def message(self, source: int, target: int, tag: int, size: int) -> int:
        self.sends.extend((source, target, tag, size))
        return len(self.sends) // 4 - 1

    def send(self, source: int, target: int, tag: int, size: int) -> int:
        self.add(POST, message := self.message(source, target, tag, size))
        return message

    def receive(self, source: int, target: int, tag: int) -> int:
        self.receives.extend((source, target, tag))
        return -(len(self.receives) // 3)
