"""From an order of the window's jobs to a plan, by earliest fit on processors and pools, and to that plan's cost."""

import math

from policies.common.demands import amount_of
from policies.common.waiting import waited
from policies.windows.window import Window
from sim_engine.base.units import HOUR
from sim_engine.core.jobs import earliest
from sim_engine.core.releases import count_below
from sim_engine.core.state import View
from sim_engine.core.timelines import Timelines, restart, split, step_at, timeline_fields
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import Block, Floats, Ints, compiled, floats, inlined, ints, shared


class Decoder(Block):
    penalty: float  # per hour of the longest wait
    base: Timelines  # what the running jobs leave free, with a value in each step for processors and for each pool
    plan: Timelines  # likewise, less the jobs that are planned so far
    ready: Floats  # per place in the window: its start if it went first
    least_cost: float  # the cost if every job started at its `ready` time

    def prepare(self, resources: int) -> None:
        for lines in (self.base, self.plan):
            lines.value = ints(len(lines.time) * resources)


@inlined
def _slowdown(view: View, job: int, wait: float) -> float:
    return max(1.0, (wait + view.estimate[job]) / max(view.estimate[job], SLOWDOWN_BOUND))


@compiled
def load_window(decoder: Decoder, view: View, window: Window) -> None:
    """Prepare to `decode` orders of this window."""
    base, releases, resources = decoder.base, view.releases, window.pooled
    restart(base, releases.count + 1, window.count)
    restart(decoder.plan, releases.count + 1, 2 * window.count)
    base.time[0] = view.now
    for at in range(base.stop[0] * resources):
        base.value[at] = window.room[at] if at < resources else 0
    for at in range(releases.count):
        base.time[at + 1], base.value[(at + 1) * resources] = releases.time[at], releases.size[at]
    for at in range(view.running_count):
        job = view.running[at]
        step = min(1 + count_below(releases.time, releases.count, view.planned_end[job]), releases.count)
        for resource in range(1, resources):
            base.value[step * resources + resource] += amount_of(window.demands, job, resource)
    for at in range(resources, base.stop[0] * resources):
        base.value[at] += base.value[at - resources]

    slowdowns = longest = 0.0
    for at in range(window.count):  # this is how maintenance, nodes and effects enter the plan
        job = window.job[at]
        ready = earliest(view, job)
        ready = decoder.ready[at] = ready if ready < math.inf else base.time[base.stop[0] - 1]
        step = step_at(base, 0, ready)
        if base.time[step] < ready:
            split(base, 0, step, ready, resources)
        wait = waited(view, job, ready)
        slowdowns, longest = slowdowns + _slowdown(view, job, wait), max(longest, wait)
    decoder.least_cost = slowdowns / window.count + decoder.penalty * longest / HOUR


@inlined
def _cost(decoder: Decoder, view: View, window: Window, genes: Ints, first: int, resources: int) -> float:
    base, plan, demands = decoder.base, decoder.plan, window.demands
    time, free, steps = plan.time, plan.value, base.stop[0]
    plan.stop[0] = steps
    for at in range(steps + 1):
        time[at] = base.time[at]
    for at in range(steps * resources):
        free[at] = base.value[at]

    slowdowns = longest = 0.0
    for at in range(first, first + window.count):
        job = window.job[genes[at]]
        begin = stop = step_at(plan, 0, decoder.ready[genes[at]])
        while stop == begin or time[stop] < time[begin] + view.estimate[job]:  # the last step has room for any job
            enough = True
            for resource in range(resources):
                enough &= free[stop * resources + resource] >= amount_of(demands, job, resource)
            stop += 1
            begin = begin if enough else stop
        if time[stop] > time[begin] + view.estimate[job]:
            split(plan, 0, stop - 1, time[begin] + view.estimate[job], resources)
        for step in range(begin, stop):
            for resource in range(resources):
                free[step * resources + resource] -= amount_of(demands, job, resource)
        wait = waited(view, job, time[begin])
        slowdowns, longest = slowdowns + _slowdown(view, job, wait), max(longest, wait)
    return slowdowns / window.count + decoder.penalty * longest / HOUR


@shared
def decode(decoder: Decoder, view: View, window: Window, genes: Ints, first: int) -> float:
    """The cost of the order that starts at `genes[first]`, whose genes are places in the window."""
    if window.pooled == 1:  # with a constant, the loops over resources vanish
        return _cost(decoder, view, window, genes, first, 1)
    return _cost(decoder, view, window, genes, first, window.pooled)


def new_decoder(length: int, penalty: float) -> Decoder:
    base, plan = (Timelines(**timeline_fields([0], room=32)) for _ in range(2))
    return Decoder(penalty=penalty, base=base, plan=plan, ready=floats(length))
