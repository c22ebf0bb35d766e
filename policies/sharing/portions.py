"""Sharing out a gain or a loss of processors among jobs, so that the sum of their speed-ups is the highest."""

from sim_engine.core.events import pop, push
from sim_engine.core.state import Events
from sim_engine.effects.malleability.effect import Elasticity, time_on
from sim_engine.native import ROOM, Block, Ints, compiled, inlined


class Portions(Block):
    job: Ints  # the first `count` take part
    count: int
    size: Ints  # per job: its size so far
    goal: Ints  # per job: the size that it may reach
    heap: Events


def new_portions(jobs: int) -> Portions:
    return Portions.zeros(jobs, heap=Events.zeros(ROOM))


@inlined
def enter(portions: Portions, job: int, size: int, goal: int) -> None:
    portions.job[portions.count], portions.size[job], portions.goal[job] = job, size, goal
    portions.count += 1


@inlined
def _gain(elasticity: Elasticity, job: int, size: int) -> float:
    """The speed-up that one more processor adds. It never rises with the size, and a linear curve gives exactly 1."""
    if size + 1 > elasticity.parallelism[job]:
        return max(0.0, 1 / time_on(elasticity, job, size + 1) - 1 / time_on(elasticity, job, size))
    serial, communication = elasticity.serial[job], elasticity.communication[job] * size
    area, next_area = 1 + (serial + communication) * (size - 1), 1 + serial * size + communication * (size + 1)
    return max(0.0, 1 - serial - communication * (size + 1)) / (area * next_area)


@compiled
def _offer(portions: Portions, elasticity: Elasticity, job: int, step: int) -> None:
    """Rank the job by the last processor of its next step."""
    size, goal = portions.size[job], portions.goal[job]
    if goal > size:
        push(portions.heap, -_gain(elasticity, job, min(size + step, goal) - 1), 0, job)
    elif goal < size:
        push(portions.heap, _gain(elasticity, job, max(size - step, goal)), 0, job)


@compiled
def share_out(portions: Portions, elasticity: Elasticity, amount: int) -> None:
    """Move sizes towards their goals, all up or all down, by `amount` in all or as far as they go.

    The outcome is that of moving one processor at a time where most is gained or least is lost, with ties to the
    earlier job. But while n jobs have n * step to share, the best step of any is certain to be part of that outcome,
    so the time taken follows the logarithm of the amount.
    """
    heap, jobs = portions.heap, portions.count
    while amount > 0 and jobs > 0:
        step, heap.count = max(1, amount // (2 * jobs)), 0
        for at in range(portions.count):
            _offer(portions, elasticity, portions.job[at], step)
        while heap.count and amount > heap.count * (step - 1):
            job = heap.code[0]
            pop(heap)
            change = max(-step, min(portions.goal[job] - portions.size[job], step))
            portions.size[job] += change
            amount -= abs(change)
            _offer(portions, elasticity, job, step)
        jobs = heap.count
