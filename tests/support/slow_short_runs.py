"""Test runs on a count of processors, as the manual words them. It shares no code with the engine."""

import math

from tests.support.slow_model import SlowModel


class SlowShortRuns(SlowModel):
    def __init__(self, workload, length, delay, first, give_up, restartable, **options):
        super().__init__(workload, **options)
        self.backfill_order = options.get("backfill_order")
        self.length, self.first, self.give_up = length, first, give_up
        self.allowance = dict.fromkeys(self.jobs, delay)
        self.untested = {job for job in self.jobs if restartable[job.row]}
        self.batch, rows = {}, workload.jobs.to_pylist()
        for job, row, before in zip(self.jobs, rows, [None, *rows], strict=False):
            is_like = before and all(row[name] == before[name] for name in ("user", "size", "limit"))
            is_together = is_like and row["submit"] - before["submit"] <= 60
            self.batch[job] = self.batch[self.jobs[job.row - 1]] if is_together else job.row
        self.failed = dict.fromkeys(self.batch.values(), 0)
        self.in_test, self.stopped, self.outcome, self.lost = set(), {}, dict.fromkeys(self.jobs, ""), 0

    def starts(self):
        future = list(self.jobs)
        while future or self.running:
            ends = [min(job.start + job.runtime, job.planned_end) for job in self.running]
            self.now, self.reserved = min(ends + [job.submit for job in future[:1]]), {}
            self.end_jobs()
            while future and future[0].submit == self.now:
                self.queue.append(future.pop(0))
            self.queue = self.sorted(self.queue, self.order)
            for job in self.stopped:
                done = self.now - job.start
                job.estimate = next((time - done for time in (job.estimate, job.limit) if time > done), 60)
            if self.first and sum(job.size for job in self.queue) > self.free() and self.candidates(self.free()):
                self.start_heads_that_go_first()
                self.round()
            if self.backfill == "none":
                self.start_heads()
            else:
                self.reserve_and_backfill()
            for job, estimate in self.stopped.items():
                job.estimate, self.outcome[job] = estimate, "stopped"
                self.lost += job.size * (self.now - job.start)
            self.stopped, self.reserved = {}, {}
            self.round()
        return [job.start for job in self.jobs]

    def end_jobs(self):
        for job in [job for job in self.running if job.start + job.runtime == self.now]:
            self.running.remove(job)
            if job in self.in_test and self.failed[self.batch[job]] < self.give_up:
                self.failed[self.batch[job]] = -math.inf
        for job in [job for job in self.running if job.planned_end == self.now]:
            if job in self.in_test:
                self.running.remove(job)
                self.in_test.remove(job)
                self.queue.append(job)
                self.stopped[job] = job.estimate
                self.failed[self.batch[job]] += 1
            else:
                overdue = self.now - (job.start + job.limit)
                job.planned_end = job.start + job.limit if overdue < 0 else self.now + max(60, overdue)
        self.stopped = dict(sorted(self.stopped.items(), key=lambda item: item[0].row))

    def sorted(self, jobs, order):
        """The queue keeps the order of the whole estimates."""
        return super().sorted(jobs, order) if order else jobs

    def start(self, job):
        began = job.start
        super().start(job)
        if self.stopped.pop(job, None):
            job.start, self.outcome[job] = began, "went on"

    def free(self, time=None):
        return self.machine_size - sum(job.size for job in self.running if job.planned_end > (time or self.now))

    def earliest(self, job):
        return min(
            time for time in [self.now, *(own.planned_end for own in self.running)] if self.free(time) >= job.size
        )

    def candidates(self, free):
        jobs = [job for job in self.queue if job in self.untested and self.failed[self.batch[job]] < self.give_up]
        return sorted((job for job in jobs if job.size <= free), key=lambda job: (-self.batch[job], job.row))

    def start_heads(self):
        while self.queue and self.queue[0].size <= self.free():
            self.start(self.queue[0])

    def start_heads_that_go_first(self):
        while self.queue and (head := self.queue[0]).size <= self.free():
            if self.allowance[head] < self.length:
                self.start_heads()
            elif head in self.stopped:
                self.start(head)
            else:
                break

    def round(self):
        if not self.queue:
            return
        head, kept = self.queue[0], 0
        begin = self.earliest(head)
        spare = self.free(begin) - head.size
        for job in self.stopped:
            is_in_time = self.now + job.estimate <= begin
            if job is not head and kept + job.size <= self.free() and (is_in_time or job.size <= spare):
                kept, spare = kept + job.size, spare - (0 if is_in_time else job.size)
        latest = begin + self.allowance[head]
        self.start_tests(head, kept, lambda job, end: end <= latest)
        after = self.earliest(head)
        self.allowance[head] -= after - begin
        self.start_tests(head, kept, lambda job, end: end <= after or job.size <= self.free(after) - head.size)

    def start_tests(self, head, kept, may_start):
        for job in self.candidates(self.machine_size):
            end = self.now + min(self.length, job.limit)
            if job is not head and job.size <= self.free() - kept and may_start(job, end):
                self.start(job)
                self.untested.remove(job)
                self.in_test.add(job)
                job.planned_end, self.outcome[job] = end, "ended"
