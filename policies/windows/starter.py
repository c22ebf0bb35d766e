"""The one place where a search's jobs start or get reservations. It is reached by address, and so compiled once."""

import math

from policies.backfilling.profile import Profile, change, has_room_now, new_profile, place, reset
from sim_engine.core.jobs import fits, start
from sim_engine.core.ledger import book, within_limits
from sim_engine.core.state import View
from sim_engine.native import Stage, address_of, compiled


class Starter(Stage):
    profile: Profile  # holds the reservations, unless there is a ledger
    reserved: int  # jobs, in this pass


@compiled
def _offer(starter: Starter, view: View, job: int, reserves: bool) -> int:
    """Start a job and return 1, if it fits and delays no reservation. If not, it may get one."""
    size, end = view.size[job], view.now + view.estimate[job]
    uses_profile = starter.reserved > 0 and not view.has_ledger
    if fits(view, job) and (not uses_profile or has_room_now(starter.profile, size, end)):
        start(view, job)
        if uses_profile:
            change(starter.profile, view.now, end, -size)
        return 1
    if reserves and within_limits(view, job):
        if view.has_ledger:
            book(view, job)
        else:
            if not uses_profile:
                reset(starter.profile, view)
            place(starter.profile, view, job, math.inf)
        starter.reserved += 1
    return 0


def new_starter() -> Starter:
    return Starter(function=address_of(_offer), profile=new_profile())
