"""Pairs and malleable jobs on EASY, written to be obviously right. It shares no code with the engine.

Every job carries the work that it has left and that its plan has left, and all of it is advanced at every event.
"""

import math
from dataclasses import dataclass
from functools import cache


@dataclass(eq=False)
class Job:
    row: int
    submit: float
    work: float
    plan: float
    asked: int
    size: int
    partner: "Job | None" = None
    rate: float = 1.0
    halt: float = 0.0
    start: float = math.nan
    end: float = math.nan
    changed: float = math.nan


def slowdown(model, pressure, sensitivity, others):
    """Of a job beside others that have these pressures in all."""
    terms = list(zip(sensitivity, pressure, others, strict=True))
    if model == "threshold":
        return 1 + sum(s * max(0, u + v - 1) for s, u, v in terms)
    if model == "smooth":
        return math.prod(1 + s * u * v for s, u, v in terms)
    return 1 + sum(s * u * ((1 - u / 2) / max(0.05, 1 - (u + v) / 2) - 1) for s, u, v in terms)


def best_matching(weights):
    """The total and the pairs, by trying every way. `weights` maps pairs of any vertices to positive numbers."""

    @cache
    def best(left):
        if not left:
            return 0, ()
        first = min(left)
        options = [best(left - {first})]
        for pair, weight in weights.items():
            if first in pair and set(pair) <= left:
                total, pairs = best(left - set(pair))
                options.append((total + weight, (pair, *pairs)))
        return max(options)

    return best(frozenset(vertex for pair in weights for vertex in pair))


class SlowEasy:
    def __init__(self, workload):
        rows = enumerate(workload.jobs.to_pylist())
        self.jobs = [Job(at, j["submit"], j["runtime"], j["limit"], j["size"], j["size"]) for at, j in rows]
        self.machine_size, self.queue, self.running, self.now = workload.machine_size, [], [], 0.0

    def run(self):
        future = list(self.jobs)
        while future or self.running:
            ends = {job: self.now + job.halt + job.work / job.rate for job in self.running}
            now = min([*ends.values(), *(job.submit for job in future[:1])])
            for job in self.running:
                done = max(0, now - self.now - job.halt) * job.rate
                job.work, job.plan, job.halt = job.work - done, job.plan - done, max(0, job.halt - (now - self.now))
            self.now = now
            for job in [job for job in ends if ends[job] == now]:
                job.end = now
                self.running.remove(job)
                if job.partner:
                    job.partner.partner, job.partner.rate = None, 1.0
            while future and future[0].submit == now:
                self.queue.append(future.pop(0))
            self.schedule()
        return [job.start for job in self.jobs], [job.end for job in self.jobs]

    def planned_end(self, job):
        return self.now + job.halt + job.plan / job.rate

    def free(self, time=-math.inf):
        there = [job for job in self.running if self.planned_end(job) > time]
        sizes = [max(job.size, job.partner.size) / 2 if job.partner in there else job.size for job in there]
        return int(self.machine_size - sum(sizes))

    def reservation(self):
        if not self.queue:
            return math.inf, math.inf
        times = sorted([self.now, *map(self.planned_end, self.running)])
        return next(
            (time, self.free(time) - self.queue[0].size) for time in times if self.free(time) >= self.queue[0].size
        )

    def start(self, job):
        self.queue.remove(job)
        self.running.append(job)
        job.start = job.changed = self.now

    def easy(self):
        while self.queue and self.queue[0].size <= self.free():
            self.start(self.queue[0])
        for job in self.queue[1:]:
            shadow, spare = self.reservation()
            if job.size <= self.free() and (self.now + job.plan <= shadow or job.size <= spare):
                self.start(job)


class SlowCoschedule(SlowEasy):
    """The oracle. `true` gives a row's slowdown beside another."""

    def __init__(self, workload, true, window, limit):
        super().__init__(workload)
        self.true, self.window, self.limit = true, window, limit

    def pair(self, guest, host):
        guest.partner, host.partner = host, guest
        guest.rate, host.rate = 1 / self.true(guest.row, host.row), 1 / self.true(host.row, guest.row)

    def saving(self, guest, host):
        """Try the pair on the plan, and take it back."""
        head, (shadow, _) = self.queue[0], self.reservation()
        self.running.append(guest)
        self.pair(guest, host)
        allowed = self.free() >= 0 and (guest is head or self.free(shadow) >= head.size)
        allowed &= 1 / min(guest.rate, host.rate) <= self.limit
        together = min(job.plan / job.rate for job in (guest, host))
        area = together * max(guest.size, host.size) + sum(j.size * (j.plan - together * j.rate) for j in (guest, host))
        self.running.remove(guest)
        guest.partner, guest.rate, host.partner, host.rate = None, 1.0, None, 1.0
        return allowed * (guest.size * guest.plan + host.size * host.plan - area)

    def schedule(self):
        waiting = None
        while waiting != len(self.queue):
            self.easy()
            waiting, hosts = len(self.queue), [job for job in self.running if not job.partner]
            savings = {(g.row, h.row): self.saving(g, h) for g in self.queue[: self.window] for h in hosts}
            for rows in sorted(best_matching({pair: saving for pair, saving in savings.items() if saving > 0})[1]):
                guest, host = (self.jobs[row] for row in rows)
                if self.saving(guest, host) > 0:
                    self.start(guest)
                    self.pair(guest, host)


class SlowMalleable(SlowEasy):
    def __init__(self, workload, pause, payback=30, lend=False):
        super().__init__(workload)
        self.rows, self.pause, self.payback, self.lend, self.resizes = (
            workload.jobs.to_pylist(),
            pause,
            payback,
            lend,
            0,
        )

    def speed(self, job, size):
        row = self.rows[job.row]
        return 1 / ((1 - row["serial"]) / size + row["serial"] + row["communication"] * (size - 1))

    def gain(self, job, size):
        return max(0, self.speed(job, size + 1) - self.speed(job, size))

    def resize(self, job, size):
        if size != job.size:
            job.size, job.rate = size, self.speed(job, size) / self.speed(job, job.asked)
            if job.changed < self.now:
                job.halt, job.changed, self.resizes = job.halt + self.pause, self.now, self.resizes + 1

    def lacks_only_processors(self, job):
        return job.size > self.free()

    def admit(self):
        while self.queue and self.lacks_only_processors(self.queue[0]):
            sizes = {job: job.size for job in [*self.running, self.queue[0]]}
            while sum(sizes.values()) > self.machine_size:
                able = [job for job in sizes if sizes[job] > self.rows[job.row]["min_size"]]
                if not able:
                    return
                sizes[min(able, key=lambda job: (self.gain(job, sizes[job] - 1), job.row))] -= 1
            self.start(self.queue[0])
            for job, size in sizes.items():
                self.resize(job, size)

    def profit(self, job, size):
        saved = job.plan / job.rate * (1 - self.speed(job, job.size) / self.speed(job, size))
        return saved - self.payback * self.pause * (job.changed < self.now)

    def hand_out(self, jobs):
        """One processor at a time."""
        sizes, (shadow, spare) = {job: job.size for job in jobs}, self.reservation()
        for _ in range(self.free()):
            able = [
                job
                for job in jobs
                if sizes[job] < (self.rows[job.row]["max_size"] if self.lend or not self.queue else job.asked)
                and (self.gain(job, sizes[job]) > 0 or sizes[job] < job.asked)
                and (self.planned_end(job) <= shadow or spare > 0)
            ]
            if able:
                job = min(able, key=lambda job: (-self.gain(job, sizes[job]), job.row))
                sizes[job] += 1
                spare -= self.planned_end(job) > shadow
        return {job: size for job, size in sizes.items() if size > job.size}

    def schedule(self):
        self.admit()
        self.easy()
        self.admit()
        hopefuls = [job for job in self.running if self.profit(job, self.hand_out([job]).get(job, job.size)) > 0]
        while True:
            sizes = self.hand_out(hopefuls)
            losers = sorted(
                (job for job in sizes if self.profit(job, sizes[job]) <= 0), key=lambda j: self.profit(j, sizes[j])
            )
            if not losers:
                break
            hopefuls = [job for job in hopefuls if job not in losers[: math.ceil(len(losers) / 2)]]
        for job, size in sizes.items():
            self.resize(job, size)


class SlowMalleableWithPool(SlowMalleable):
    """On a machine with a burst buffer, and with `depth` reservations in each pass."""

    def __init__(self, workload, capacity, depth, **keys):
        super().__init__(workload, **keys)
        self.capacity, self.depth = capacity, depth

    def buffer(self, job):
        return self.rows[job.row]["burst_buffer"]

    def lacks_only_processors(self, job):
        return job.size > self.free() and sum(map(self.buffer, [job, *self.running])) <= self.capacity

    def earliest(self, job, reserved):
        """`reserved` has the begin, end and job of each reservation."""
        stays = [*((self.now, self.planned_end(other), other) for other in self.running), *reserved]
        moments = sorted({self.now, *(time for stay in stays for time in stay[:2])})

        def has_room(time):
            there = [job, *(other for begin, end, other in stays if begin <= time < end)]
            return sum(j.size for j in there) <= self.machine_size and sum(map(self.buffer, there)) <= self.capacity

        return next(t for t in moments if all(has_room(time) for time in moments if t <= time < t + job.plan))

    def reservation(self):
        if not self.queue:
            return math.inf, math.inf
        time = self.earliest(self.queue[0], [])
        return time, self.free(time) - self.queue[0].size

    def easy(self):
        reserved = []
        for job in list(self.queue):
            begin = self.earliest(job, reserved)
            if begin == self.now:
                self.start(job)
            elif len(reserved) < self.depth:
                reserved.append((begin, begin + job.plan, job))
