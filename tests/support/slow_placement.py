"""`interference-aware` as its page states it, first come, first served, on the slow model of the links."""

import math

import numpy as np

from sim_engine.interconnect.topologies import build_topology
from sim_engine.streams import stream
from tests.support.slow_links import slow_slowdowns


def draw(seed, index):
    """SplitMix64."""
    bits = (seed + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return ((bits ^ bits >> 31) >> 11) / 2**53


def closest(free, need):
    return min((free[at : at + need] for at in range(len(free) - need + 1)), key=lambda run: run[-1] - run[0])


def drawn(free, need, size, nodes, job, turn=0):
    def key(node):
        is_whole = sum(other // size == node // size for other in free) == size
        return not is_whole, draw(stream(0, "policy") ^ (turn + 1), job * nodes + node // size)

    return sorted(sorted(free, key=key)[:need])


class SlowAware:
    """No job may reach its limit."""

    def __init__(self, workload, keys, neighbors, scatter, draws, wait, patience):
        self.log, self.keys, self.weight, self.draws = workload, keys, neighbors, draws
        self.scatter, self.wait, self.patience = scatter, wait, patience
        self.held, self.done, self.slowdown, self.start, self.deadline, self.wakes = {}, {}, {}, {}, {}, set()

    def slowdowns(self, held):
        return slow_slowdowns(self.keys, self.log, {job: np.array(nodes) for job, nodes in held.items()})

    def planned(self, job):
        return (self.log.limit[job] - self.done[job]) * self.slowdown[job]

    def harm(self, job, nodes):
        after, estimate = self.slowdowns(self.held | {job: nodes}), self.log.limit[job]
        lost = sum(
            len(theirs) * min(estimate * after[job], self.planned(other)) * (1 - self.slowdown[other] / after[other])
            for other, theirs in self.held.items()
        )
        return len(nodes) * estimate * (after[job] - 1) + self.weight * lost

    def starts_now(self, job, now):
        need, count = self.log.size[job], self.log.machine_size
        free = [node for node in range(count) if not any(node in nodes for nodes in self.held.values())]
        if need > len(free):
            return False
        per_router, routers, _ = build_topology(self.keys.topology).grid
        sizes, draws = (per_router * routers, per_router, 1), self.draws * (need > 1)
        candidates = [closest(free, need)]
        candidates += [drawn(free, need, size, count, job, turn) for turn in range(draws) for size in sizes]
        harms, slack = np.array([self.harm(job, nodes) for nodes in candidates]), 1e-9 * need * self.log.limit[job]
        scores = harms - self.scatter * need * self.log.limit[job] * np.array([0, *[0, 0, 1] * draws])
        best = np.argmax(scores <= scores.min() + slack)
        pause = min(map(self.planned, self.held), default=math.inf)
        deadline = self.deadline.get(job, now + self.patience)
        if now + pause <= deadline and harms[best] > self.wait * need * pause + slack and need > 1:
            self.deadline[job] = deadline
            self.wakes.add(now + pause)
            return False
        self.held[job], self.done[job], self.start[job] = candidates[best], 0, now
        self.slowdown = self.slowdowns(self.held)
        return True

    def starts(self):
        log, now = self.log, -math.inf
        while len(self.start) < len(log):
            ends = {job: now + (log.runtime[job] - self.done[job]) * self.slowdown[job] for job in self.held}
            before, now = now, min(time for time in (*log.submit, *ends.values(), *self.wakes) if time > now)
            for job, end in ends.items():
                self.done[job] += (now - before) / self.slowdown[job]
                if end == now:
                    del self.held[job]
            self.slowdown = self.slowdowns(self.held)
            while (job := len(self.start)) < len(log) and log.submit[job] <= now and self.starts_now(job, now):
                pass
        return list(self.start.values())
