"""The order and the selector `deadline`, as docs/models/deadlines.md states them. It shares no code with the engine."""

import math

from tests.support.slow_machine import SlowMachine


def blend(runs, guess):
    """The mean of 1 / run time, with the weight 1 for the guess and for the latest run, and 0.6 times less each."""
    weights = [0.6**back for back in range(len(runs))]
    rates = [1 / max(run, 10) for run in reversed(runs)]
    return (guess + sum(weight * rate for weight, rate in zip(weights, rates, strict=True))) / (1 + sum(weights))


class SlowDeadlines(SlowMachine):
    def __init__(self, workload, machine, settings, **options):
        super().__init__(workload, machine, **options)
        self.settings, self.machine_size = settings, workload.machine_size
        self.overtakings = []  # for each job that went first or was the head: how much later than the oldest it came

    def typical(self, job, time):
        past = sorted((other for other in self.finished if other.end <= time), key=lambda o: (o.end, o.row))
        of_user = [other for other in past if other.user == job.user]
        alike = [other for other in of_user if (other.size, other.limit) == (job.size, job.limit)]
        rate = 1 / max(job.limit, 10) + 1 / 240
        if job.user >= 0:
            rate = blend([other.end - other.attempts[-1] for other in of_user], rate)
        return 1 / blend([other.end - other.attempts[-1] for other in alike], rate)

    def key(self, job):
        share = job.size / self.machine_size
        terms = {
            "bias": 1,
            "limit": math.log(job.limit / 3600),
            "history": math.log(self.typical(job, job.submit) / 600),
            "size": math.log(share / 0.1),
            "wide": share,
        }
        patience = sum(self.settings[f"order.{name}"] * term for name, term in terms.items())
        return job.submit + self.settings["order.horizon"] / (1 + math.exp(-patience))

    def length(self, job):
        return round(math.sqrt(job.limit * self.typical(job, self.now)), 9)

    def free_processors(self):
        return self.machine_size - sum(job.size for job in self.running)

    def allowed(self):
        return [job for job in self.queue if self.within_limits(job)]

    def note(self, job):
        self.overtakings.append(job.submit - min(other.submit for other in (job, *self.allowed())))

    def sweep(self, is_looked_at, is_wanted, on_start):
        rest = list(self.queue)
        while window := [job for job in rest if is_looked_at(job)][: self.settings["backfill.window"]]:
            rest, waiting = rest[rest.index(window[-1]) + 1 :], len(self.queue)
            for job in sorted(filter(is_wanted, window), key=lambda job: (self.length(job), job.row)):
                if self.try_start(job):
                    on_start(job)
            if len(self.queue) == waiting:
                return

    def cost(self, job):
        penalty = self.settings["backfill.readiness"] * (self.earliest(job).begin - self.now)
        return self.key(job) + min(penalty, self.settings["order.horizon"])

    def by_deadline(self):
        own = {key.removeprefix("backfill."): value for key, value in self.settings.items()}
        if not self.allowed():
            return
        until = self.key(self.allowed()[0]) + own["grace"] * own["order.horizon"]
        self.sweep(
            lambda job: job.size <= self.free_processors() and self.now + job.estimate <= until,
            lambda job: self.length(job) <= own["brief"] * math.sqrt(job.size / self.machine_size),
            self.note,
        )
        while window := self.allowed()[: own["window"]]:
            self.note(head := min(window, key=self.cost))
            if not self.try_start(head):
                least = max(own["wide"] * self.machine_size, self.free_processors() + 1)
                for job in [head, *[job for job in window if job is not head and job.size >= least][:1]]:
                    self.booked[job] = self.earliest(job)
                self.sweep(
                    lambda job: self.within_limits(job) and self.stay_at(job, self.now), lambda _: True, lambda _: None
                )
                self.booked = {}
                return
