"""What stood idle while jobs waited, and why."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sim_engine.causes.kinds import Use
from sim_engine.causes.results import Idle
from sim_engine.native import Floats
from sweeps.questions.names import Names
from sweeps.questions.words import listed, share_words
from sweeps.report.table import printable

WHILE_WAITING = [use for use in Use if use > Use.NO_JOBS]
USES = {  # a name for tables, and a clause that can follow "because"
    Use.USED: ("in use", ""),
    Use.NO_JOBS: ("no job waited", ""),
    Use.RESERVED: ("reserved or drained", "their nodes are reserved or drained"),
    Use.PRIORITY: ("kept for higher priority", "they are kept for a job of higher priority"),
    Use.SCHEDULER: ("scheduler's delay", "the scheduler has not yet come to the jobs that fit"),
    Use.GATE: ("refused by an effect", "an effect refuses the jobs that fit"),
    Use.TOO_FEW: ("jobs need more at once", "the waiting jobs need more of them at once"),
    Use.FRAGMENTED: ("fragmented", "they are spread over the nodes in pieces that are too small"),
    Use.STRANDED: ("jobs lack another resource", "the waiting jobs lack another resource"),
    Use.LIMIT: ("jobs at a limit or throttle", "the jobs that want them are at a limit or a throttle"),
    Use.HELD: ("jobs held or dependent", "the jobs that want them are held or wait for other jobs"),
    Use.UNWANTED: ("no waiting job asks for it", "the jobs that wait at those times do not ask for them"),
}

_NOTABLE = 0.005  # of the capacity
_MOST_TOLD = 3
_ONLY = 0.95  # of what stands idle; a reason with this share is the only one


class Stock(NamedTuple):
    """One resource on some nodes. `seconds` has a row for each bin of time, and a column for each `Use`."""

    name: str
    resource: str
    partition: str
    capacity: float
    seconds: Floats

    @property
    def shares(self) -> Floats:
        return self.seconds.sum(axis=0) / max(self.seconds.sum(), 1e-300)

    @property
    def idle_share(self) -> float:
        """The share that stood idle while jobs waited."""
        return float(self.shares[WHILE_WAITING].sum())

    @property
    def reasons(self) -> list[tuple[Use, float]]:
        """The reasons for that, largest first, each with its share of the capacity."""
        shares = self.shares
        return sorted(((use, float(shares[use])) for use in WHILE_WAITING if shares[use] > 0), key=lambda own: -own[1])

    def content(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "resource": self.resource,
            "partition": self.partition or None,
            "capacity": self.capacity,
            "idle_while_jobs_waited": self.idle_share,
            "shares": {use.name.lower(): float(share) for use, share in zip(Use, self.shares, strict=True)},
        }


def stocks_of(idle: Idle, bins: slice, names: Names) -> list[Stock]:
    """Each resource of the machine, with the cores of each partition and the GPUs of each type."""

    def stock(place: int, types: list[str], resource: str, partition: str = "") -> Stock:
        own = np.isin(idle.node_types, types)
        name = names.resource(resource) + (f" in {partition}" if partition else "")
        capacity, seconds = float(idle.capacity[own, place].sum()), idle.seconds[bins, own, place].sum(axis=1)
        return Stock(name, resource, partition, capacity, seconds)

    def of_resource(place: int, resource: str) -> Iterator[Stock]:
        types = [name for name, amount in zip(idle.node_types, idle.capacity[:, place], strict=True) if amount]
        typed: dict[str, list[str]] = {}
        for name in types:
            typed.setdefault(names.with_gpu_type(resource, [name]), []).append(name)
        yield stock(place, types, names.with_gpu_type(resource, types))
        yield from (stock(place, own, name) for name, own in typed.items() if own != types and name != resource)
        for name, partition in names.machine.partitions.items() if resource == "cores" else ():
            if partition.nodes and set(partition.nodes) != set(types):
                yield stock(place, list(partition.nodes), resource, printable(name))

    found = [own for place, resource in enumerate(idle.resources) for own in of_resource(place, resource)]
    return [own for own in found if own.capacity]


def idle_sentences(stocks: list[Stock]) -> list[str]:
    """Of the cores, and of the GPUs of each type."""
    typed = [own for own in stocks if own.resource.startswith("gpus:")]
    gpus = sorted(typed or (own for own in stocks if own.resource == "gpus"), key=lambda own: -own.capacity)
    told = [own for own in (*stocks[:1], *gpus)[:_MOST_TOLD] if own.idle_share > _NOTABLE]
    if not told:
        return ["Next to nothing stands idle while jobs wait."]
    amounts = listed([f"{share_words(own.idle_share)} of the {own.name}" for own in told])
    opening, by_reason = f"On average, {amounts} stand idle while jobs wait", dict[Use, list[str]]()
    for own in told:
        by_reason.setdefault(own.reasons[0][0], []).append(f"the {own.name}")
    if all(own.reasons[0][1] > _ONLY * own.idle_share for own in told) and len(by_reason) == 1:
        return [f"{opening}, because {USES[told[0].reasons[0][0]][1]}."]
    reasons = [
        f"{f'For {listed(names)}, the' if len(by_reason) > 1 else 'The'} main reason is that {USES[use][1]}."
        for use, names in by_reason.items()
    ]
    return [" ".join([f"{opening}.", *reasons])]
