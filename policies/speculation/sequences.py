"""After Aupy, Gainaru, Sun and others (2019, 2020): the sequence of requests with the least expected cost.

An attempt that asks for T seconds and uses t of them costs alpha * T + beta * t + gamma. Each attempt aims at one of
the distribution's values, its milestone, and may end with a checkpoint. A dynamic programme goes backwards over the
last checkpoint and the last milestone missed.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from policies.parameters import Duration, declared_parameters
from sim_engine.base.documents import Number, Seconds
from sim_engine.base.errors import InputError
from sim_engine.native import Block, Floats, Ints, compiled
from sim_engine.workloads.distributions import RuntimeDistribution, make_law


class Costs(NamedTuple):
    alpha: Annotated[Number, Field(ge=0, le=1e9), "The cost of a second that is requested."] = 1.0
    beta: Annotated[Number, Field(ge=0, le=1e9), "The cost of a second that is used; 0 bills only requests."] = 1.0
    gamma: Annotated[Seconds, "The fixed cost of each attempt."] = 0.0
    checkpoint: Annotated[Duration, "The time to save the work at the end of an attempt; `inf` never saves."] = math.inf
    restart: Annotated[Seconds, "The time to load the last checkpoint, in each later attempt."] = 0.0

    def check(self, prefix: str = "") -> None:
        if self.restart and self.checkpoint == math.inf:
            raise InputError(f"{prefix}restart is the time to load a checkpoint. Set {prefix}checkpoint too.")


class Programme(Block):
    alpha: float
    beta: float
    gamma: float
    checkpoint: float
    restart: float

    count: int
    value: Floats  # ascending
    tail: Floats  # the probability of this value or a later one; 0 at `count`

    # Costs leave out beta * the mean run time, which every sequence pays.
    after_saving: Floats  # per number of values that a checkpoint has passed: the least cost from then on
    after_missing: Floats  # per number of values passed, for one checkpoint
    aim: Ints  # and the next milestone then
    saving: Ints

    # The answer, per attempt
    milestone: Floats
    saves: Ints


@compiled
def _solve_from(programme: Programme, saved: int) -> float:
    """Fill `after_missing`, `aim` and `saving` for a checkpoint past `saved` values. Ties go to fewer attempts."""
    value, tail, count, beta = programme.value, programme.tail, programme.count, programme.beta
    shift = programme.restart - value[saved - 1] if saved else 0.0
    programme.after_missing[count] = 0.0
    for passed in range(count - 1, saved - 1, -1):
        best, aim, saving = math.inf, count - 1, False
        for at in range(count - 1, passed - 1, -1):
            request, short = shift + value[at], tail[at + 1]
            per_second = programme.alpha * tail[passed] + beta * short
            cost = per_second * request + programme.gamma * tail[passed] + beta * shift * (tail[passed] - short)
            if cost + programme.after_missing[at + 1] < best:
                best, aim, saving = cost + programme.after_missing[at + 1], at, False
            # Neither the attempt nor any after it may ask for more than the last value.
            if request + programme.checkpoint < value[count - 1] and programme.restart <= value[at] and at + 1 < count:
                cost += per_second * programme.checkpoint + programme.after_saving[at + 1]
                if cost < best:
                    best, aim, saving = cost, at, True
        programme.after_missing[passed], programme.aim[passed], programme.saving[passed] = best, aim, saving
    return programme.after_missing[saved]


@compiled
def solve(programme: Programme) -> int:
    """Fill `milestone` and `saves`, set `after_saving[0]` to the cost, and return the number of attempts."""
    for saved in range(programme.count - 1 if programme.checkpoint < math.inf else 0, -1, -1):
        programme.after_saving[saved] = _solve_from(programme, saved)
    attempts = passed = 0
    while passed < programme.count:
        aim, saving = programme.aim[passed], programme.saving[passed]
        programme.milestone[attempts], programme.saves[attempts] = programme.value[aim], saving
        attempts, passed = attempts + 1, aim + 1
        if saving:
            _solve_from(programme, passed)
    return attempts


class RequestSequence(NamedTuple):
    """The first three fields have one entry per attempt."""

    requests: tuple[float, ...]  # seconds to ask for, with the restart and the checkpoint
    milestones: tuple[float, ...]  # the longest run time that finishes in it
    saves: tuple[bool, ...]  # whether it ends with a checkpoint
    cost: float  # the expected cost of the whole sequence


def best_requests(values: Floats, probabilities: Floats, costs: Costs) -> RequestSequence:
    count = len(values)
    programme = Programme.zeros(count + 1, count=count, **costs._asdict())
    programme.value[:count] = values
    programme.tail[:count] = probabilities[::-1].cumsum()[::-1]
    attempts = solve(programme)
    milestones, saves = programme.milestone[:attempts].tolist(), programme.saves[:attempts].astype(bool).tolist()
    requests, shift = [], 0.0
    for milestone, saving in zip(milestones, saves, strict=True):
        requests.append(shift + milestone + (costs.checkpoint if saving else 0.0))
        shift = costs.restart - milestone if saving else shift
    cost = programme.after_saving[0] + costs.beta * (values @ probabilities)
    return RequestSequence(tuple(requests), tuple(milestones), tuple(saves), float(cost))


def optimal_requests(
    law: RuntimeDistribution | Mapping[str, Any],
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    gamma: Duration | str = 0.0,
    checkpoint: Duration | str = math.inf,
    restart: Duration | str = 0.0,
    points: int = 200,
) -> RequestSequence:
    """Find the sequence of time requests with the least expected cost, for a job whose run time is uncertain.

    A job that outlives its request is stopped, and submitted again with the next request.

    Args:
        law: The distribution of the run time, as a mapping with the key `law` and that distribution's own keys.
        alpha: The cost of a second that is requested.
        beta: The cost of a second that is used.
        gamma: The fixed cost of each attempt.
        checkpoint: The time to save the work at the end of an attempt. With `inf` nothing is saved.
        restart: The time to load the last checkpoint.
        points: A continuous distribution is rounded up to this many values.

    Returns:
        A named tuple with the `requests`, `milestones` and `saves` of the attempts, and their expected `cost`.

    Example:
        >>> import schedlab
        >>> law = {"law": "discrete", "values": [60, 600], "weights": [9, 1]}
        >>> schedlab.optimal_requests(law).requests
        (60.0, 600.0)
    """
    given = zip(declared_parameters(Costs), (alpha, beta, gamma, checkpoint, restart), strict=True)
    costs = Costs._make(item.check(item.name, value) for item, value in given)
    costs.check()
    return best_requests(*make_law(law).discretized(points), costs)
