"""The operations that a skeleton's rank can yield, and the form in which they are recorded.

Sends are eager, so a receive only names the message that a later wait is for. A recording therefore needs just three
kinds of operation: compute, post and wait.
"""

import functools
import math
import operator
import sys
from array import array
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.units import parse_amount
from sim_engine.models.applications import collectives
from sim_engine.models.applications.collectives import ALLREDUCES, NOBODY
from sim_engine.models.applications.settings import MAX_CYCLES, parse_seconds
from sim_engine.streams import stream

MAX_MESSAGE = 1 << 40  # bytes
MAX_TAG = (1 << 31) - 1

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


class World(NamedTuple):
    """What all ranks of a job share."""

    ranks: int
    ranks_per_group: int
    io_nodes: int
    scale: float
    cycle_ns: float
    seed: int


@dataclass(slots=True, eq=False)
class Operation:
    """What a skeleton yields. An operation that does not block is also the request that `wait` takes."""

    name: str


Operations = Generator[Operation, Any, None]


class Rank:
    """Sizes are bytes or text such as `4K`, and times are seconds or text such as `10us`.

    An operation is recorded when it is made. `check_yielded` ensures that operations are yielded in that order.
    """

    def __init__(self, rank: int, world: World, recording: Recording) -> None:
        self.rank, self.ranks = rank, world.ranks
        self.ranks_per_group, self.io_nodes = world.ranks_per_group, world.io_nodes
        self._world, self._recording = world, recording
        self._open: dict[Operation, int] = {}
        self._made: Operation | None = None
        self._transfers = 0

    @functools.cached_property
    def random(self) -> np.random.Generator:
        """A random generator of this rank's own."""
        return np.random.default_rng(stream(self._world.seed, f"rank {self.rank}"))

    def grid(self, axes: int) -> tuple[int, ...]:
        """The sides of the ranks as a grid that is as nearly a cube as can be. The first runs fastest."""
        return _sides(self.ranks, _whole(axes, "the number of axes", 21, 1))

    def neighbor(self, sides: Sequence[int], axis: int, step: int) -> int:
        """The rank so many steps along an axis of a periodic grid."""
        if math.prod(sides) != self.ranks:
            raise InputError(f"a grid of {'x'.join(map(str, sides))} does not hold {self.ranks:,} ranks.")
        stride = math.prod(sides[: _whole(axis, "the axis", len(sides))])
        here = self.rank // stride % sides[axis]
        return self.rank + ((here + step) % sides[axis] - here) * stride

    def compute(self, time: float | str) -> Operation:
        cycles = parse_seconds(time) * self._world.scale * 1e9 / self._world.cycle_ns
        if cycles > MAX_CYCLES:
            raise InputError(f"a time of {excerpt(time)} is more than {MAX_CYCLES:,} cycles. Times are seconds.")
        if round(cycles):
            self._recording.add(COMPUTE, round(cycles))
        return self._make("compute")

    def isend(self, target: int, size: float | str, tag: int = 0) -> Operation:
        return self._make("isend", self._send(target, size, _whole(tag, "the tag", MAX_TAG)))

    def irecv(self, source: int, tag: int = 0) -> Operation:
        return self._make("irecv", self._receive(source, tag))

    def put(self, target: int, size: float | str) -> Operation:
        """Like `isend`, for a message that needs no receive."""
        return self._make("put", self._send(target, size, PUT))

    def send(self, target: int, size: float | str, tag: int = 0) -> Operation:
        self._recording.add(WAIT, self._send(target, size, _whole(tag, "the tag", MAX_TAG)))
        return self._make("send")

    def recv(self, source: int, tag: int = 0) -> Operation:
        self._recording.add(WAIT, self._receive(source, tag))
        return self._make("recv")

    def wait(self, *requests: Operation | Iterable[Operation]) -> Operation:
        """Wait for these requests or lists of requests. Without an argument, wait for all that are open."""
        for some in requests:
            for request in some if isinstance(some, Iterable) else [some]:
                if not isinstance(request, Operation) or request not in self._open:
                    raise InputError("wait takes what this rank's isend, irecv and put gave, and each only once.")
                self._recording.add(WAIT, self._open.pop(request))
        if not requests:
            for number in self._open.values():
                self._recording.add(WAIT, number)
            self._open.clear()
        return self._make("wait")

    def barrier(self, among: Iterable[int] | None = None) -> Operation:
        return self._collective("barrier", collectives.barrier, 0, among)

    def broadcast(self, size: float | str, root: int = 0, among: Iterable[int] | None = None) -> Operation:
        return self._collective("broadcast", collectives.broadcast, size, among, root)

    def reduce(self, size: float | str, root: int = 0, among: Iterable[int] | None = None) -> Operation:
        return self._collective("reduce", collectives.reduce, size, among, root)

    def allreduce(
        self, size: float | str, algorithm: str = "recursive-doubling", among: Iterable[int] | None = None
    ) -> Operation:
        if algorithm not in ALLREDUCES:
            raise InputError(f"there is no allreduce {excerpt(algorithm)}. {suggest(algorithm, ALLREDUCES)}")
        return self._collective(f"{algorithm} allreduce", ALLREDUCES[algorithm], size, among)

    def alltoall(self, size: float | str, among: Iterable[int] | None = None) -> Operation:
        """`size` goes to each other member."""
        return self._collective("alltoall", collectives.all_to_all, size, among)

    def write(self, size: float | str, io_node: int | None = None) -> Operation:
        return self._transfer("write", self._bytes(size), 0, io_node)

    def read(self, size: float | str, io_node: int | None = None) -> Operation:
        return self._transfer("read", 0, self._bytes(size), io_node)

    def check_yielded(self, yielded: object) -> None:
        if self._made is None or yielded is not self._made:
            raise InputError(f"it yields {excerpt(yielded)}, not a new operation such as me.send(1, 64).")
        self._made = None

    def _make(self, name: str, request: int | None = None) -> Operation:
        if self._made:
            raise InputError(f"{self._made.name} was called and not yielded. Put 'yield' before it.")
        self._made = Operation(name)
        if request is not None:
            self._open[self._made] = request
        return self._made

    def _bytes(self, size: float | str) -> int:
        amount = size if type(size) in (int, float) and size >= 0 else parse_amount(size)  # type: ignore[operator]
        if (scaled := float(amount) * self._world.scale) > MAX_MESSAGE:
            raise InputError(f"a size of {excerpt(size)} is more than 1 TiB.")
        return round(scaled)

    def _send(self, target: int, size: float | str, tag: int) -> int:
        return self._recording.send(self.rank, _whole(target, "the target", self.ranks), tag, self._bytes(size))

    def _receive(self, source: int, tag: int) -> int:
        source, tag = _whole(source, "the source", self.ranks), _whole(tag, "the tag", MAX_TAG)
        return self._recording.receive(source, self.rank, tag)

    def _transfer(self, name: str, out: int, back: int, io_node: int | None) -> Operation:
        """The answer is the message after the request. A rank goes round the I/O nodes, unless it names one."""
        if not self.io_nodes:
            raise InputError(f"{name} needs I/O nodes, and the mix has none. Set io_nodes.")
        server = (self.rank + self._transfers) % self.io_nodes if io_node is None else io_node
        server = _whole(server, "the I/O node", self.io_nodes)
        self._transfers += 1
        self._recording.send(self.rank, server, TO_STORAGE, out)
        self._recording.add(WAIT, self._recording.message(server, self.rank, FROM_STORAGE, back))
        return self._make(name)

    def _collective(
        self,
        name: str,
        steps: Callable[[int, int, int], collectives.Steps],
        size: float | str,
        among: Iterable[int] | None,
        root: int | None = None,
    ) -> Operation:
        recording, rank, amount = self._recording, self.rank, self._bytes(size)
        members: Sequence[int] = range(self.ranks)
        if among is not None:
            listed = tuple(_whole(member, "a member", self.ranks) for member in among)
            if len(set(listed)) < len(listed):
                raise InputError(f"{name} is among {excerpt(listed)}, which names a rank twice.")
            members = members if listed == tuple(members) else listed
        for who, what in ((rank, "the caller"), (root, "the root")):
            if who is not None and who not in members:
                raise InputError(f"{name} is among {excerpt(members)}, without {what}, {excerpt(who)}.")
        tag = recording.tags.setdefault(members, FIRST_COLLECTIVE - len(recording.tags))
        call = name if name == "barrier" else f"{name} of {amount:,} bytes"
        if root is not None:
            call += f" with root {root}"
        recording.calls.setdefault(tag, {}).setdefault(rank, []).append(sys.intern(call))
        count, first = len(members), 0 if root is None else members.index(root)
        for target, part, source in steps((members.index(rank) - first) % count, count, amount):
            if target != NOBODY:
                recording.add(WAIT, recording.send(rank, members[(target + first) % count], tag, part))
            if source != NOBODY:
                recording.add(WAIT, recording.receive(members[(source + first) % count], rank, tag))
        return self._make(name)


def _whole(value: Any, what: str, below: int, least: int = 0) -> int:
    try:
        if least <= (number := operator.index(value)) < below:
            return number
    except TypeError:
        pass
    raise InputError(f"{what} is {excerpt(value)}, and must be a whole number from {least} to {below - 1:,}.")


@functools.cache
def _sides(ranks: int, axes: int) -> tuple[int, ...]:
    """Of all ways to write `ranks` as a product, the one whose largest factors are least, smallest first."""
    if axes == 1:
        return (ranks,)
    small = [side for side in range(1, math.isqrt(ranks) + 1) if ranks % side == 0]
    return min((tuple(sorted((side, *_sides(ranks // side, axes - 1)))) for side in small), key=lambda s: s[::-1])
