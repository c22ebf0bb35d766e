"""How a selector holds reservations, and finds the jobs that can start without delaying them.

A pass calls `begin_plan`, then `reserve`, `next_candidate`, `fits_plan` and `start_in_plan` as it likes, and at last
`clear_plan`. A selector whose reservations outlive the pass calls `resume_plan` at the next one instead.

Only this module knows where reservations are kept. If the machine has a ledger, they are there. Otherwise several
reservations are cut from a `Profile`, and a single one is described by two numbers: `shadow` and `spare`.
"""

import math

from sim_engine.core.hooks import announce, permitted
from sim_engine.core.jobs import earliest, fits, start
from sim_engine.core.ledger import BOOK, CLEAR, RELEASE, SEEK, TAKE, UNBOOK, ask, record, tell
from sim_engine.core.profile import CATCH_UP, HAS_ROOM, OCCUPY, PLACE, REBUILD, REMOVE, Profile, serve_profile
from sim_engine.core.queue import GAP, find_within
from sim_engine.core.releases import add_release, drop_release, free_at, time_when_free
from sim_engine.core.state import View
from sim_engine.core.timelines import Timelines
from sim_engine.native import ROOM, Block, address_of, call_stage, floats, inlined, ints


class BackfillPlan(Block):
    holds_many: bool  # it may hold more than one reservation
    screens: bool  # it always sets `shadow` and `spare`, with which `next_candidate` skips most of the queue

    count: int  # the reservations that it holds
    shadow: float  # the start of the first one. A job that runs past that time must fit in `spare` processors.
    spare: int
    in_profile: bool
    profile: Profile


def _new_profile(function: int) -> Profile:
    free = Timelines.zeros(1, time=floats(2 * ROOM), value=ints(2 * ROOM))
    free.time[0] = -math.inf  # REBUILD comes before any other request, and fills in the rest
    return Profile(function=function, free=free)


_NO_PROFILE = _new_profile(0)  # a stand-in that nothing reads, shared by all plans of a single reservation


def new_plan(*, holds_many: bool, screens: bool = False, is_tunable: bool = False) -> BackfillPlan:
    """An empty plan. If it `holds_many`, its selector must set `books_many`, to get a ledger that can do so too.

    `is_tunable` says that `holds_many` follows a parameter. The code for both cases is then compiled at once.
    """
    function = address_of(serve_profile) if holds_many or is_tunable else 0
    profile = _new_profile(function) if holds_many else _NO_PROFILE
    return BackfillPlan(holds_many=holds_many, screens=screens, shadow=math.inf, spare=GAP, profile=profile)


@inlined
def _ask_profile(plan: BackfillPlan, view: View, request: int, job: int, held: float) -> bool:
    """Pass a request to the profile and return its answer. True if the reservations are not kept there."""
    return not plan.in_profile or call_stage(plan.profile, view, request, job, held) == 1


@inlined
def begin_plan(plan: BackfillPlan, view: View) -> None:
    """Prepare an empty plan for its first reservation."""
    plan.in_profile = plan.holds_many and not view.has_ledger
    _ask_profile(plan, view, REBUILD, 0, math.inf)


@inlined
def resume_plan(plan: BackfillPlan, view: View) -> None:
    """Go on with the reservations of the last pass. They are valid only if `view.disruptions` has not changed."""
    _ask_profile(plan, view, CATCH_UP, 0, math.inf)


@inlined
def clear_plan(plan: BackfillPlan, view: View) -> None:
    """Give up every reservation."""
    if plan.count:
        tell(view, CLEAR, 0)
    plan.count, plan.shadow, plan.spare, plan.in_profile = 0, math.inf, GAP, False


@inlined
def refusals_last(plan: BackfillPlan, view: View) -> bool:
    """Whether a job that the plan has refused will be refused in later passes too, as long as jobs only arrive."""
    return not (plan.holds_many or view.is_gated or view.has_limits or view.ledger.plans)


@inlined
def fits_plan(plan: BackfillPlan, view: View, job: int) -> bool:
    """Whether a job can start now and delay no reservation."""
    if view.now + view.estimate[job] > plan.shadow and view.size[job] > plan.spare:
        return False
    return fits(view, job) and _ask_profile(plan, view, HAS_ROOM, job, math.inf)


@inlined
def next_candidate(plan: BackfillPlan, view: View, slot: int) -> int:
    """The first slot of the queue from `slot` on whose job passes `fits_plan`, or -1."""
    while True:
        if view.has_ledger and view.ledger.seeks:
            slot = ask(view, SEEK, slot)
        else:
            slot = find_within(view, slot, view.free, plan.shadow, plan.spare)
        if slot < 0 or fits_plan(plan, view, view.queue.job[slot]):
            return slot
        slot += 1


@inlined
def use_spare(plan: BackfillPlan, view: View, job: int) -> None:
    """Count a job that is about to start against a single reservation."""
    if view.now + view.estimate[job] > plan.shadow:
        plan.spare -= view.size[job]


@inlined
def start_in_plan(plan: BackfillPlan, view: View, job: int) -> None:
    """Start a job that has passed `fits_plan`."""
    use_spare(plan, view, job)
    _ask_profile(plan, view, OCCUPY, job, math.inf)
    start(view, job)


@inlined
def start_reserved(plan: BackfillPlan, view: View, job: int) -> None:
    """Start a job whose reservation begins now, and which `fits`."""
    plan.count -= 1
    start(view, job)


@inlined
def pretend_start(plan: BackfillPlan, view: View, job: int) -> None:
    """In a look-ahead copy with a single reservation, take a job's resources but leave it in the queue."""
    use_spare(plan, view, job)
    view.free -= view.size[job]
    add_release(view.releases, view.now + view.estimate[job], view.size[job])
    record(view, TAKE, job)


@inlined
def undo_start(view: View, job: int) -> None:
    """Give back what `pretend_start` took."""
    view.free += view.size[job]
    drop_release(view.releases, view.now + view.estimate[job], view.size[job])
    record(view, RELEASE, job)


@inlined
def move_reservation(plan: BackfillPlan, view: View, job: int, held: float) -> float:
    """Move a job's reservation from the start `held` to its earliest slot, and return the new start."""
    if plan.in_profile:
        call_stage(plan.profile, view, PLACE, job, held)
        begin = plan.profile.last_start
    elif view.has_ledger:
        ask(view, BOOK, job)
        begin = view.ledger.time
    else:
        begin = permitted(view, job, time_when_free(view, view.size[job]))
    announce(view, job, begin)
    return begin


@inlined
def _note_shadow(plan: BackfillPlan, view: View, job: int, begin: float) -> None:
    if plan.count == 1 and (plan.screens or not (plan.in_profile or view.has_ledger)):
        plan.shadow, plan.spare = begin, free_at(view, begin) - view.size[job]
        if view.has_ledger and view.ledger.top_speed != 1:  # on fast nodes, a job needs less than its estimate
            plan.shadow = (view.now + (begin - view.now) * view.ledger.top_speed) * (1 + 1e-12)


@inlined
def reserve(plan: BackfillPlan, view: View, job: int) -> float:
    """Reserve a waiting job's earliest slot beside the other reservations, and return its start."""
    begin = move_reservation(plan, view, job, math.inf)
    plan.count += 1
    _note_shadow(plan, view, job, begin)
    return begin


@inlined
def release(plan: BackfillPlan, view: View, job: int, held: float) -> None:
    """Give up a job's reservation, which starts at `held`. The plan must be one that `holds_many`."""
    _ask_profile(plan, view, REMOVE, job, held)
    tell(view, UNBOOK, job)
    announce(view, job, math.inf)
    plan.count -= 1


@inlined
def reserve_by(plan: BackfillPlan, view: View, job: int, latest: float) -> float:
    """As `reserve`, if the job can start by the time `latest`. Otherwise reserve nothing, and return infinity."""
    if view.has_ledger and earliest(view, job) > latest:  # asking a ledger costs less than booking and releasing
        return math.inf
    begin = move_reservation(plan, view, job, math.inf)
    plan.count += 1
    if begin > latest:
        release(plan, view, job, begin)
        return math.inf
    _note_shadow(plan, view, job, begin)
    return begin
