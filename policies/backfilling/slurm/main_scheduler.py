"""Slurm's main scheduler, which starts jobs strictly in order within each partition."""

from policies.backfilling.slurm.allowances import is_spent, spend
from policies.backfilling.slurm.preempting import clears_room, note_start, restore_victims
from policies.backfilling.slurm.state import SlurmSelector, holds_others_back, is_marked
from policies.backfilling.slurm.tries import job_of, route_at
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import EVERY_TYPE, IS_SHUT_OUT, ask, restrict_types, within_limits
from sim_engine.core.state import View
from sim_engine.native import compiled, inlined


@inlined
def _closes_partition(stage: SlurmSelector, view: View, place: int, route: int, job: int) -> bool:
    """A job that waits for its reservation, or for nodes to come back into service, holds up no other."""
    if is_marked(stage.names_reservation, route) or not holds_others_back(stage, view, place, job):
        return False
    return not (view.has_ledger and ask(view, IS_SHUT_OUT, job))


@compiled
def start_in_order(stage: SlurmSelector, view: View, depth: int) -> None:
    """Try `depth` jobs in order. One that cannot start closes its partition's nodes to the rest."""
    tries, preempting, usable = stage.tries, stage.preempting, stage.all_types
    stage.passes += 1
    this_pass = stage.passes
    for place in range(tries.first, tries.stop):
        route = route_at(tries, view, place)
        if route < 0 or is_spent(stage.array_in_main, route, this_pass):
            continue
        if is_spent(stage.partition_in_main, route, this_pass):
            continue
        spend(stage.partition_in_main, route, this_pass, 1)
        job = job_of(tries, route)
        is_open = stage.types[route] & usable != 0
        is_allowed = is_open and within_limits(view, job)
        if is_allowed and (clears_room(preempting, view, route, job) if preempting.is_on else fits(view, job)):
            start(view, job)
            note_start(preempting, view, route, job)
        else:
            spend(stage.array_in_main, route, this_pass, 1)
            is_blocking = is_allowed or (is_open and stage.stops_at_limits)
            if is_blocking and _closes_partition(stage, view, place, route, job):
                usable &= ~stage.types[route]
                restrict_types(view, usable)
        depth -= 1
        if depth == 0 or usable == 0:
            break
    restore_victims(preempting, view)
    restrict_types(view, EVERY_TYPE)
