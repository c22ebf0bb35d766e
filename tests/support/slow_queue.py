"""The rules by which jobs reach, wait in and leave the queue, on the slow machine. Every question scans all jobs."""

import math

from tests.support.slow_machine import Reserved, SlowMachine


class SlowQueue(SlowMachine):
    """With arrays as predecessors, throttles, cancellations, limits on waiting jobs, and a recorded state."""

    def __init__(self, *arguments, **options):
        self.submitted, self.accruing, self.displaced = [], [], []  # the jobs that have such a place at present
        super().__init__(*arguments, **options)
        self.begins = self.jobs[0].resumed_at
        self.arrived, self.submitted_at, self.ages_from = [], {}, {}
        self.before = {job: list(self.predecessors(job)) for job in self.jobs}

    def predecessors(self, job):
        for name in (job.depends_on or "").split() if self.machine.get("dependencies") else ():
            named = [other for other in self.jobs if str(other.job_id) == name]
            yield from named or (own for own in self.jobs if str(own.array) == name and own.submit <= job.submit)

    def within_limits(self, job):
        tasks = sum(other.array == job.array for other in self.running)
        is_throttled = job.array_throttle and tasks >= job.array_throttle
        return not is_throttled and (self.recorded_start(job) < math.inf or super().within_limits(job))

    def recorded_start(self, job):
        return job.started_at if job.facts.get("started_at", -1) >= 0 else math.inf

    def cancelled_at(self, job):
        return job.submit + job.cancelled_after if job.facts.get("cancelled_after", -1) >= 0 else math.inf

    def may_submit(self, job):
        caps = (cap for cap in self.caps(job) if cap[0] == "submitted")
        has_room = all(sum(map(counts, self.submitted)) < most for _, most, counts in caps)
        return has_room and all(other in self.submitted_at for other in self.before[job])

    def may_accrue(self, job):
        caps = [cap[1:] for cap in self.caps(job) if cap[0] == "accruing" and self.machine.get("limit_rule") != "first"]
        if self.machine.get("limit_rule") == "first":
            sections = self.sections(job)
            own, accounts = ("qos", job.qos), [path for path in sections if path[:1] == ("accounts",)]
            always = [(path, prefix) for path in ((), ("partitions", job.partition)) for prefix in ("", "user_")]
            ranked = [(own, ""), (own, "account_"), (own, "user_"), (accounts[0], "")]
            ranked += [(path, prefix) for prefix in ("user_", "") for path in accounts]
            first = [(path, prefix) for path, prefix in ranked if f"{prefix}max_accruing" in sections[path]][:1]
            for path, prefix in always + first:
                same = {"": [], "account_": ["account"], "user_": ["user", *["account"] * (path in accounts)]}[prefix]

                def counts(peer, path=path, same=same):
                    is_covered = peer.qos == job.qos if path == own else path in self.sections(peer)
                    return is_covered and all(peer.facts[key] == job.facts[key] for key in same)

                caps.append((sections[path].get(f"{prefix}max_accruing", math.inf), counts))
        return all(sum(map(counts, self.accruing)) < most for most, counts in caps)

    def hand_out_places(self):
        def next_job(waiting, allows):
            return next(filter(allows, sorted(waiting, key=lambda job: job.row)), None)

        while job := next_job(set(self.arrived) - self.submitted_at.keys(), self.may_submit):
            self.submitted.append(job)
            self.submitted_at[job] = self.now
        while job := next_job(set(self.queue) - self.ages_from.keys(), self.may_accrue):
            self.accruing.append(job)
            self.ages_from[job] = self.now

    def ready_at(self, job):
        """When a job that has never been in the queue joins it."""
        ends = (other.end + job.think_time if other in self.finished else math.inf for other in self.before[job])
        return max([self.submitted_at.get(job, math.inf), *ends])

    def held(self):
        return [job for job in self.arrived if not (job.attempts or job in self.queue or job in self.finished)]

    def join(self, job):
        self.queue.append(job)
        job.eligible = self.now
        self.hand_out_places()

    def leave(self, job, *lists):
        for jobs in (self.queue, self.accruing, *lists):
            jobs[:] = [other for other in jobs if other is not job]
        self.submitted_at.setdefault(job, self.now)
        self.hand_out_places()

    def start(self, job, stay):
        super().start(job, stay)
        self.leave(job)

    def end(self, job):
        job.end = self.now
        self.finished.append(job)
        self.ended.append(job)
        self.leave(job, self.running, self.submitted)

    def sort_queue(self):
        self.queue.sort(key=lambda job: (-math.inf if job in self.displaced else self.key(job), job.row))

    def next_instant(self):
        times = [job.submit for job in self.jobs] + [self.begins]
        times += [self.cancelled_at(job) for job in self.arrived if job not in self.finished]
        times += [job.end for job in self.running] + [self.recorded_start(job) for job in self.arrived]
        if self.now >= self.begins:
            times += [job.stay.end for job in self.running]
            times += [time for _, stay in self.windows for time in (stay.begin, stay.end)]
            times += [(self.now // 300 + 1) * 300] if self.running and "run_minutes" in str(self.machine) else []
        return min([*(time for time in times if time > self.now), *map(self.ready_at, self.held())])

    def resume(self):
        """Put the jobs that run in the recorded state on the machine."""
        jobs, self.running = sorted(self.running, key=lambda job: (-job.size, job.row)), []
        for job in jobs:
            whole, left = job.estimate, job.started_at + job.estimate - self.now
            for job.estimate in (max(left, 1), 1):
                if stay := self.stay_at(job, self.now):
                    break
            if not stay:
                job.work, job.estimate, job.attempts = job.started_at + job.work - self.now, max(left, 1), []
                self.queue.append(job)
                self.displaced.append(job)
                continue
            if job.estimate != left:
                stay.takes = {own.place if isinstance(own, Reserved) else own: n for own, n in stay.takes.items()}
            job.stay, job.estimate, stay.begin, stay.end = stay, whole, job.started_at, self.now + left
            self.running.append(job)
            if left <= 0:
                self.extend(job)

    def run(self, select):
        """Each job's start and end, and the time from which it aged if it did so before it left the queue."""
        self.now, has_begun = -math.inf, False
        while len(self.finished) < len(self.jobs):
            self.now, self.ended = self.next_instant(), []
            self.upset = any(when == self.now for when, _ in self.windows)
            for job in [job for job in self.jobs if job in self.running and job.end == self.now]:
                self.end(job)
            if self.now >= self.begins and not has_begun:
                self.resume()
                has_begun = True
            for job in [job for job in self.running if has_begun and job.stay.end == self.now]:
                self.extend(job)
            for job in [job for job in self.arrived if job not in self.finished and self.cancelled_at(job) == self.now]:
                self.upset |= job in self.queue or job in self.running
                self.end(job)
            for job in [job for job in self.held() if self.ready_at(job) == self.now]:
                self.join(job)
            for job in [job for job in self.jobs if job.submit == self.now and job not in self.arrived]:
                self.arrived.append(job)
                if self.cancelled_at(job) == self.now:
                    self.end(job)
                self.hand_out_places()
                if job in self.held() and self.ready_at(job) == self.now:
                    self.join(job)
            for job in [job for job in self.arrived if self.recorded_start(job) == self.now and not job.attempts]:
                self.running.append(job)
                job.attempts, job.end = [self.now], min(self.now + job.work, self.cancelled_at(job))
                self.ages_from.setdefault(job, self.now)
                self.submitted += [job] * (job not in self.submitted)
                self.leave(job)
            if has_begun:
                self.sort_queue()
                select()
        return [((job.attempts or [job.end])[-1], job.end, self.ages_from.get(job)) for job in self.jobs]
