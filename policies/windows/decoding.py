"""From an order of the window's jobs to a plan, by earliest fit on processors and pools, and to that plan's cost."""

import math

from policies.common.demands import amount_of
from policies.common.waiting import waited
from policies.windows.window import Window
from sim_engine.base.units import HOUR
from sim_engine.core.jobs import earliest
from sim_engine.core.releases import count_below
from sim_engine.core.state import View
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Block, Floats, Ints, Stage, address_of, call_python, compiled, floats, inlined, ints, move


class PooledProfile(Block):
    """From `time[i]` on, `free[i * resources + r]` is free. `time[count]` is infinite.

    Unlike backfilling's `Profile` it holds every resource and never joins steps, since each plan is used once.
    """

    time: Floats
    free: Ints
    count: int


class Decoder(Stage):
    """`function(decoder, view, window, genes, first)` sets `cost`. It needs `survey` once for each window."""

    survey: Stage  # `function(survey, view, window, decoder)`
    cost: float
    penalty: float  # per hour of the longest wait
    base: PooledProfile  # beside the running jobs
    plan: PooledProfile
    ready: Floats  # per place in the window: its start if it went first
    least_cost: float  # if every job started then

    def prepare(self, resources: int) -> None:
        self.base, self.plan = _new_profile(resources), _new_profile(resources)


def _new_profile(resources: int) -> PooledProfile:
    return PooledProfile(time=floats(64), free=ints(64 * resources))


@inlined
def _slowdown(view: View, job: int, wait: float) -> float:
    return max(1.0, (wait + view.estimate[job]) / max(view.estimate[job], SLOWDOWN_BOUND))


@inlined
def _split(profile: PooledProfile, resources: int, step: int, time: float) -> None:
    """Make `step` begin at `time`, which lies after the step before it."""
    if profile.time[step] > time:
        move(profile.time, step + 1, step, profile.count + 1 - step)
        move(profile.free, step * resources, (step - 1) * resources, (profile.count + 1 - step) * resources)
        profile.time[step] = time
        profile.count += 1


@compiled
def _survey(stage: Stage, view: View, window: Window, decoder: Decoder) -> int:
    base, releases, resources = decoder.base, view.releases, window.pooled
    while len(base.time) < releases.count + 2 * window.count + 2:
        call_python(base, "grow")
        call_python(decoder.plan, "grow")
    base.count = releases.count + 1
    base.time[0], base.time[base.count] = view.now, math.inf
    for at in range(base.count * resources):
        base.free[at] = window.room[at] if at < resources else 0
    for at in range(releases.count):
        base.time[at + 1], base.free[(at + 1) * resources] = releases.time[at], releases.size[at]
    for at in range(view.running_count):
        job = view.running[at]
        step = min(1 + count_below(releases.time, releases.count, view.planned_end[job]), releases.count)
        for resource in range(1, resources):
            base.free[step * resources + resource] += amount_of(window.demands, job, resource)
    for at in range(resources, base.count * resources):
        base.free[at] += base.free[at - resources]

    slowdowns = longest = 0.0
    for at in range(window.count):  # this is how maintenance, nodes and effects enter the plan
        job = window.job[at]
        ready = earliest(view, job)
        ready = decoder.ready[at] = ready if ready < math.inf else base.time[base.count - 1]
        _split(base, resources, count_below(base.time, base.count, ready), ready)
        wait = waited(view, job, ready)
        slowdowns, longest = slowdowns + _slowdown(view, job, wait), max(longest, wait)
    decoder.least_cost = slowdowns / window.count + decoder.penalty * longest / HOUR
    return 0


@inlined
def _cost(decoder: Decoder, view: View, window: Window, genes: Ints, first: int, resources: int) -> float:
    base, plan, demands = decoder.base, decoder.plan, window.demands
    time, free, plan.count = plan.time, plan.free, base.count
    for at in range(base.count + 1):
        time[at] = base.time[at]
    for at in range(base.count * resources):
        free[at] = base.free[at]

    slowdowns = longest = 0.0
    for at in range(first, first + window.count):
        job = window.job[genes[at]]
        begin = stop = count_below(time, plan.count, decoder.ready[genes[at]])
        while stop == begin or time[stop] < time[begin] + view.estimate[job]:  # the last step has room for any job
            enough = True
            for resource in range(resources):
                enough &= free[stop * resources + resource] >= amount_of(demands, job, resource)
            stop += 1
            begin = begin if enough else stop
        _split(plan, resources, stop, time[begin] + view.estimate[job])
        for step in range(begin, stop):
            for resource in range(resources):
                free[step * resources + resource] -= amount_of(demands, job, resource)
        wait = waited(view, job, time[begin])
        slowdowns, longest = slowdowns + _slowdown(view, job, wait), max(longest, wait)
    return slowdowns / window.count + decoder.penalty * longest / HOUR


@compiled
def _decode(decoder: Decoder, view: View, window: Window, genes: Ints, first: int) -> int:
    """Plan the order that starts at `genes[first]`, whose genes are places in the window."""
    if window.pooled == 1:  # with a constant, the loops over resources vanish
        decoder.cost = _cost(decoder, view, window, genes, first, 1)
    else:
        decoder.cost = _cost(decoder, view, window, genes, first, window.pooled)
    return 0


def new_decoder(length: int, penalty: float) -> Decoder:
    return Decoder(
        function=address_of(_decode),
        survey=Stage(function=address_of(_survey)),
        penalty=penalty,
        base=_new_profile(0),
        plan=_new_profile(0),
        ready=floats(length),
    )
