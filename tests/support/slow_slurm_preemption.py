"""Preemption by QOS or by partition, written from docs/models/slurm.md."""

import math


class SlowSlurmPreemption:
    """Mixed into a `SlowSlurm`."""

    def __init__(self, *arguments, **options):
        self.requeued, self.grace_ends, self.wake_ups, self.stopped = {}, {}, set(), {}
        super().__init__(*arguments, **options)
        self.rules = self.machine["preemption"]

    def section(self, job):
        if self.rules["by"] == "qos":
            return self.machine["qos"].get(job.qos, {})
        return self.partition_of(job)

    def depth(self, job, qos=None):
        above = [
            name for name, own in self.machine.get("qos", {}).items() if (qos or job.qos) in own.get("preempts", ())
        ]
        return max((1 + self.depth(job, name) for name in above if self.rules["by"] == "qos"), default=0)

    def mode(self, job):
        return self.section(job).get("preempt_mode", self.rules.get("mode", "requeue"))

    def exempt(self, job):
        return self.section(job).get("exempt", self.rules.get("exempt", 0))

    def may_preempt(self, job, victim):
        if self.mode(victim) == "never":
            return False
        if self.rules["by"] == "qos":
            return victim.qos in self.section(job).get("preempts", ())
        return self.section(job).get("tier", 1) > self.section(victim).get("tier", 1)

    def victims_of(self, job):
        return [
            own
            for own in self.running
            if self.may_preempt(job, own) and self.now >= own.attempts[-1] + self.exempt(own)
        ]

    def without(self, victims, ask, *arguments):
        running, self.running = self.running, [own for own in self.running if own not in victims]
        answer, self.running = ask(*arguments), running
        return answer

    def earliest(self, job):
        return self.without(self.victims_of(job), super().earliest, job)

    def runs(self, job):
        return list(zip(job.attempts, [*self.stopped.get(job, ()), job.end], strict=False))

    def start(self, job, stay):
        super().start(job, stay)
        self.grace_ends.pop(job, None)
        if self.exempt(job) and self.mode(job) != "never":
            self.wake_ups.add(self.now + self.exempt(job))

    def try_start(self, job, usable=None):
        if super().try_start(job, usable):
            return True

        def rank(victim):
            worth = self.section(victim).get(*(("priority", 0) if self.rules["by"] == "qos" else ("tier", 1)))
            usual = victim.attempts[-1] if self.rules.get("youngest_first") else (-worth, -victim.nodes)
            return (1, 0, -victim.row) if victim in self.grace_ends else (0, usual, -victim.row)

        victims = sorted(self.victims_of(job), key=rank)
        if not (self.within_limits(job) and self.without(victims, self.stay_at, job, self.now, usable)):
            return False
        for spared in list(victims):
            if self.without([own for own in victims if own is not spared], self.stay_at, job, self.now, usable):
                victims.remove(spared)
        for victim in victims:
            if grace := self.section(victim).get("grace"):
                self.wake_ups.add(self.grace_ends.setdefault(victim, self.now + grace))
        if any(self.grace_ends.get(victim, 0) > self.now for victim in victims):
            return False
        for victim in victims:
            self.stop(victim)
        return super().try_start(job, usable)

    def stop(self, job):
        self.running.remove(job)
        if self.mode(job) == "cancel":
            job.end = self.now
            self.finished.append(job)
            return
        job.end = math.inf
        self.stopped.setdefault(job, []).append(self.now)
        if self.mode(job) == "suspend":
            done = self.now - job.attempts[-1]
            job.work, job.estimate = job.work - done, max(job.estimate - done, 1)
            self.queue.append(job)
        else:
            self.requeued[job] = self.now + 121

    def alarms(self):
        return {*super().alarms(), *self.wake_ups, *self.requeued.values()}

    def select(self):
        for job in [job for job, time in self.requeued.items() if time == self.now]:
            job.eligible = self.requeued.pop(job)
            self.queue.append(job)
        self.at_event = True
        super().select()
