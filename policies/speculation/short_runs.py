"""Short test runs, after Perkovic and Keleher: many jobs with long limits end at once, and need not wait for that.

A round of tests comes before each pass and another after it. The *head* is the first waiting job that no usage limit
holds. Each job has an allowance of time by which tests may postpone its reservation while it is the head.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from policies.backfilling.greedy import start_heads
from policies.parameters import Duration
from policies.registry import Role, register_stage
from policies.speculation.untested import Untested, count_outcomes, list_new_jobs, new_untested, next_untested, unlist
from sim_engine.base.documents import Share, Whole
from sim_engine.base.units import DAY
from sim_engine.combinations.features import needs_node_plan
from sim_engine.combinations.rules import Combination, Conflicts, Needs, OnlyEffects, Part, Trait, Unused
from sim_engine.core.jobs import earliest, fits, start
from sim_engine.core.ledger import count_towards_limits, within_limits
from sim_engine.core.plan import BackfillPlan, begin_plan, clear_plan, fits_plan, new_plan, reserve, use_spare
from sim_engine.core.queue import GAP, order_queue, reorder_after_starts
from sim_engine.core.releases import free_at
from sim_engine.core.short_runs import offer_to_go_on, settle_tests, start_test, stop_test
from sim_engine.core.state import QUEUED, Batch, State, Tester, View
from sim_engine.native import ROOM, Floats, address_of, cast, compiled, floats, inlined, ints
from sim_engine.workloads.restarts import restartable
from sim_engine.workloads.workload import Workload

MOST_REFUSALS = 100  # a search for tests ends after so many jobs that have free processors, but cannot start


class ShortRuns(Tester):
    length: float
    first: bool
    untested: Untested
    plan: BackfillPlan  # holds the head's reservation during a round
    allowance: Floats  # per job: what is left of it
    slowest: float  # the speed of the slowest node

    _delay: float
    _share: float

    def prepare(self, workload: Workload) -> None:
        jobs, machine = len(workload), workload.machine
        self.untested = new_untested(
            workload, np.flatnonzero(restartable(workload, self._share)), self.untested.give_up
        )
        self.began, self.nodes, self.went_on = np.full(jobs, -math.inf), ints(jobs), ints(jobs)
        self.key, self.credit = floats(jobs), floats(jobs)
        # A job that is a moment late for the gap before a maintenance period loses the whole gap.
        self.allowance = np.where(workload.on_demand, 0.0, 0.0 if machine and machine.periods else self._delay)
        if needs_node_plan(workload):
            from sim_engine.ledgers.fingerprint import nodes_of

            kinds = workload.requests.types.values()
            self.slowest = min(kind.speed for kind in kinds)
            if len(kinds) > 1 or any(kind.shared for kind in kinds):
                self.nodes_of = address_of(nodes_of)


@inlined
def _head(view: View) -> int:
    for slot in range(view.queue.first, view.queue.stop):
        if view.queue.size[slot] != GAP and within_limits(view, view.queue.job[slot]):
            return view.queue.job[slot]
    return -1


@inlined
def _all_have_processors(view: View) -> bool:
    queue, left = view.queue, view.free
    if queue.count > left:
        return False
    for slot in range(queue.first, queue.stop):
        left -= queue.size[slot] if queue.size[slot] != GAP else 0
        if left < 0:
            return False
    return True


@inlined
def _leaves_quota(view: View, job: int, head: int) -> bool:
    """Whether the usage limits would still let the head start beside the job."""
    if not view.has_limits:
        return True
    count_towards_limits(view, job, 1)
    is_within = within_limits(view, head)
    count_towards_limits(view, job, -1)
    return is_within


@inlined
def _kept_to_go_on(stage: ShortRuns, view: View, head: int, begin: float) -> int:
    """The processors of the tests that have just stopped, and could go on without delaying the head's start."""
    kept, spare = 0, free_at(view, begin) - view.size[head]
    for at in range(stage.stopped.stop):
        job = stage.stopped.job[at]
        if job >= 0 and job != head and view.status[job] == QUEUED and kept + view.size[job] <= view.free:
            if view.now + view.estimate[job] <= begin:
                kept += view.size[job]
            elif view.size[job] <= spare:
                kept, spare = kept + view.size[job], spare - view.size[job]
    return kept


@compiled
def _start_tests(stage: ShortRuns, view: View, head: int, longest: float, kept: int) -> None:
    """Start each test of at most `longest` seconds that fits beside the plan, and leaves `kept` processors free."""
    untested, refusals = stage.untested, 0
    job = next_untested(untested, view, 0, view.free - kept)
    while job >= 0 and refusals < MOST_REFUSALS:
        estimate = view.estimate[job]
        seconds = view.estimate[job] = min(view.limit[job], stage.length)
        has_room = job != head and seconds <= longest and fits_plan(stage.plan, view, job)
        if has_room and _leaves_quota(view, job, head):
            use_spare(stage.plan, view, job)
            view.estimate[job] = estimate
            unlist(untested, job)
            start_test(view, job, seconds)
        else:
            view.estimate[job], refusals = estimate, refusals + 1
        job = next_untested(untested, view, untested.rank[job] + 1, view.free - kept)


@inlined
def _round(stage: ShortRuns, view: View, head: int) -> None:
    """Start the tests that end within the head's allowance, and then those that leave its reservation as it is."""
    begin = earliest(view, head)
    longest = (begin + stage.allowance[head] - view.now) * stage.slowest
    kept = _kept_to_go_on(stage, view, head, begin)
    if longest > 0:
        _start_tests(stage, view, head, longest, kept)
        stage.allowance[head] -= earliest(view, head) - begin if begin < math.inf else 0.0
    if longest < stage.length:
        begin_plan(stage.plan, view)
        reserve(stage.plan, view, head)
        _start_tests(stage, view, head, math.inf, kept)
        clear_plan(stage.plan, view)


@inlined
def _start_heads_that_go_first(stage: ShortRuns, view: View) -> None:
    """A head makes way for tests, unless its allowance is used up or its own test can go on."""
    queue = view.queue
    while queue.count and fits(view, queue.job[queue.first]):
        head = queue.job[queue.first]
        if stage.allowance[head] * stage.slowest < stage.length:
            start_heads(view)
        elif stage.credit[head]:
            start(view, head)
            reorder_after_starts(view)
        else:
            return


@compiled
def _short_runs(stage: ShortRuns, view: View, after: bool) -> int:
    view.queue.stale |= view.queue.outdated
    if not after:
        count_outcomes(stage.untested, cast(view, State))
    if stage.stopped.stop and after:
        settle_tests(stage, view)
    elif stage.stopped.stop:
        offer_to_go_on(stage, view)
    if not after and (not stage.first or _all_have_processors(view)):
        return 0
    list_new_jobs(stage.untested, cast(view, State))
    if next_untested(stage.untested, view, 0, view.free) < 0:
        return 0
    order_queue(view)
    if not after:
        _start_heads_that_go_first(stage, view)
    head = _head(view)
    if head >= 0:
        _round(stage, view, head)
    return 0


def _tests_nothing(own: Part, run: Combination) -> bool:
    return not restartable(run.workload, own["share"]).any()


_RULES = (
    Needs(
        ("backfill=easy", "backfill=deadline", "backfill=replan", "backfill=first-fit", "backfill=none"),
        "the others make promises or choices of their own, which a test could break",
        "Choose one of those in place of backfill={backfill}, or leave out test_runs.",
    ),
    Conflicts(("resize", "migrate", "throttle"), "a test could then outlast the time that it was given"),
    Conflicts("correct=resubmit", "both stop jobs in order to learn their run times"),
    Conflicts("a power cap", "the cap plans with whole runs, and does not know that a test will be stopped"),
    OnlyEffects(
        ("power", "price", "carbon"), "any other effect would take a test that goes on for a job that starts anew"
    ),
    Trait("interruptions of jobs"),
    Unused("no job is restartable", when=_tests_nothing),
)


@register_stage(Role.TEST_RUNS, "short", rules=_RULES)
def _build(
    length: Annotated[Duration, Field(ge=1), "How long a test lasts, unless the job's limit is shorter."] = 90.0,
    delay: Annotated[Duration, Field(le=DAY), "By how much all tests together may postpone a reservation."] = 1800.0,
    first: Annotated[bool, "Whether tests come before backfilling. If not, they get only what it leaves."] = True,
    give_up: Annotated[Whole, Field(ge=1), "Tests of a batch of like jobs end if so many fail and none succeeds."] = 8,
    share: Annotated[Share, "The share of jobs that are restartable, unless the column `restartable` says."] = 1.0,
) -> ShortRuns:
    """Run each waiting job briefly on free processors. This assumes that jobs can be stopped and restarted unharmed."""
    stage = ShortRuns.zeros(
        0,
        function=address_of(_short_runs),
        stop=address_of(stop_test),
        stopped=Batch.zeros(ROOM),
        length=length,
        first=first,
        untested=Untested.zeros(0, give_up=give_up),
        plan=new_plan(holds_many=False),
        slowest=1.0,
    )
    stage._delay, stage._share = delay, share
    return stage
