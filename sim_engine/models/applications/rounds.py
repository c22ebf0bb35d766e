"""From a skeleton to arrays, with every receive matched to its send.

Without wildcards, the k-th receive from a rank with a tag takes the k-th such send, however the run goes.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sim_engine.base.documents import BadKeyError, Key
from sim_engine.base.errors import InputError, describe_failure
from sim_engine.models.applications.rank import (
    FROM_STORAGE,
    MAX_RANK_OPERATIONS,
    PUT,
    WAIT,
    Operations,
    Rank,
    Recording,
    World,
    too_many,
)
from sim_engine.native import Ints

SHOWN = 6  # of the reasons for a deadlock


class DeadlockError(BadKeyError):
    """A job can never end. `ranks` are those concerned."""

    def __init__(self, key: Key, problem: str, ranks: list[int]) -> None:
        super().__init__(key, problem)
        self.ranks = ranks


class JobRound(NamedTuple):
    """One round of a job."""

    operations: Ints
    starts: Ints  # by rank, and one past the last
    source: Ints  # this and the rest are by message
    target: Ints
    tag: Ints
    size: Ints


def deadlock(reasons: Iterable[str], count: int, ranks: Iterable[int]) -> DeadlockError:
    listed = "; ".join(itertools.islice(reasons, SHOWN)) + (f"; and {count - SHOWN:,} more" if count > SHOWN else "")
    ranks = sorted(set(ranks))
    return DeadlockError((), f"deadlock of {name_ranks(ranks)}: {listed}.", ranks)


def name_ranks(ranks: list[int]) -> str:
    """Words for some ranks, such as `ranks 0, 4-7`."""
    runs = [[rank for _, rank in run] for _, run in itertools.groupby(enumerate(ranks), lambda item: item[1] - item[0])]
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    shown = parts if len(parts) <= 20 else [*parts[:20], "..."]
    return f"{'ranks' if len(ranks) > 1 else 'rank'} {', '.join(shown)}"


def _drive(operations: Operations, me: Rank) -> None:
    operation = None
    with suppress(StopIteration):
        for _ in range(MAX_RANK_OPERATIONS):
            operation = operations.send(operation)
            try:
                me.check_yielded(operation)
            except InputError as error:
                operations.throw(error)  # so that the traceback names the skeleton's line
        raise too_many(MAX_RANK_OPERATIONS, "rank")


def expand(skeleton: Callable[[Rank], Operations], file: str, world: World) -> JobRound:
    """Run each rank's generator to its end, where the rank waits for all that is still open."""
    recording = Recording()
    for rank in range(world.ranks):
        me = Rank(rank, world, recording)
        try:
            _drive(skeleton(me), me)
            me.wait()
        except (Exception, SystemExit) as error:
            raise InputError(f"rank {rank}: {describe_failure(error, file)}" if file else str(error)) from error
        recording.end_rank()
    _check_collectives(recording)
    return _matched(recording)


def _check_collectives(recording: Recording) -> None:
    for members, tag in recording.tags.items():
        called = (recording.calls[tag].get(rank, []) for rank in members)
        for turn, calls in enumerate(itertools.zip_longest(*called), 1):
            if len(ways := dict.fromkeys(calls)) > 1:
                callers = {way: sorted(itertools.compress(members, (call == way for call in calls))) for way in ways}
                reasons = [
                    f"collective {turn} is {way or 'missing'} at {name_ranks(some)}" for way, some in callers.items()
                ]
                raise deadlock(reasons, len(reasons), members)


def _matched(recording: Recording) -> JobRound:
    sends, receives = np.array(recording.sends).reshape(-1, 4), np.array(recording.receives).reshape(-1, 3)
    awaited = np.flatnonzero((sends[:, 2] > PUT) | (sends[:, 2] < FROM_STORAGE))
    awaited, order = awaited[np.lexsort(sends[awaited, :3].T)], np.lexsort(receives.T)
    if not np.array_equal(sends[awaited, :3], receives[order]):
        raise _unmatched(sends[awaited, :3], receives)
    message_of = np.empty(len(order), np.int64)
    message_of[order] = awaited
    operations = np.array(recording.operations)
    receiving = operations < 0
    operations[receiving] = message_of[~(operations[receiving] >> 2)] << 2 | WAIT
    return JobRound(operations, np.array(recording.starts), *sends.T)


def _unmatched(sends: Ints, receives: Ints) -> DeadlockError:
    excess = Counter(map(tuple, sends.tolist()))
    excess.subtract(map(tuple, receives.tolist()))
    odd = sorted((*channel, count) for channel, count in excess.items() if count)

    def reason(source: int, target: int, tag: int, count: int) -> str:
        what = f"{abs(count):,} {'messages' if abs(count) > 1 else 'message'}" + (f" with tag {tag}" if tag else "")
        if count > 0:
            return f"rank {source} sends {what} that rank {target} never receives"
        return f"rank {target} waits for {what} that rank {source} never sends"

    return deadlock(itertools.starmap(reason, odd), len(odd), (rank for item in odd for rank in item[:2]))
