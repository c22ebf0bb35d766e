"""Preferential round robin, slowly: in slices on a machine, and as proven on one processor."""

import numpy as np

from tests.support.slow_machine import SlowMachine
from tests.support.slow_slurm import SlowPreemptive


class SlowRoundRobin(SlowPreemptive):
    key = SlowMachine.key

    def __init__(self, workload, machine, order, trust, cycle):
        SlowMachine.__init__(self, workload, machine, order)
        edges = [self.jobs[0].submit + number * cycle for number in range(100_000 // cycle)]
        self.turns = [(begin, begin + trust * cycle, False) for begin in edges]
        self.turns += [(begin + trust * cycle, begin + cycle, True) for begin in edges]
        self.turn, self.served, self.has_turns = (0, 0, False), {}, trust < 1

    def alarms(self):
        return [self.turn[1]] * bool(self.queue and self.running and self.has_turns)

    def may_go(self, job):
        if job not in self.running or not self.has_turns:
            return job in self.running
        costs, held = self.machine["preemption"], self.now - job.attempts[-1]
        done = held * job.stay.speed - costs.get("restart", 0) * (len(job.attempts) > 1)
        return held <= costs.get("restart", 0) + costs["saves_every"] or (done > 0 and done >= costs["saves_every"])

    def select(self):
        if not self.queue:
            return
        begin, end, is_fair = self.turn
        if is_fair and end <= self.now:
            self.served |= {job: end for job in self.running if job.attempts[-1] <= begin}
        self.turn = next(turn for turn in self.turns if turn[0] <= self.now < turn[1])
        key = (lambda job: self.served.get(job, job.eligible)) if self.turn[2] else self.key
        ranked = sorted(self.running + self.queue, key=lambda job: (key(job), job.row))
        for place, job in enumerate(ranked):
            if job in self.queue:
                self.make_room(job, [other for other in ranked[place + 1 :] if self.may_go(other)])
                self.try_start(job)


def shared_slowly(lengths, guesses, trust):
    """The ends of jobs that all share one processor from time 0."""
    left, ends, now = dict(enumerate(lengths)), np.zeros(len(lengths)), 0
    while left:
        favourite = min(left, key=lambda job: guesses[job])
        rates = {job: (1 - trust) / len(left) + trust * (job == favourite) for job in left}
        step, first = min((left[job] / rate, job) for job, rate in rates.items() if rate)
        ends[first] = now = now + step
        left = {job: work - step * rates[job] for job, work in left.items() if job != first}
    return ends
