"""A year of sacct from a made-up Slurm site, with its slurm.conf and dumps.

Its scheduler shares no code with the engine, and differs as a real one would: priorities are always fresh, every event
brings a backfill pass, and each start comes a few seconds late.
"""

import bisect
import heapq
import math
from datetime import UTC, datetime

import numpy as np

from sim_engine import generate_workload

DAY = 86_400
BEGIN = 1_704_067_200  # 2024-01-01, a Monday
CORES = 16
SLOWER = 2  # than the generator's jobs, so that a year has few enough for a test
PARTITIONS = {"batch": (48, 1), "short": (16, 2)}  # nodes and priority
QOS = {"low": 0, "normal": 50, "high": 100}
MAINTENANCE = [(BEGIN + day * DAY, BEGIN + day * DAY + 12 * 3600) for day in range(30, 400, 60)]
POOR = {"Age": 100, "JobSize": 20_000, "Partition": 500, "QOS": 1000}  # the widest first, whatever the wait


def _free_for(profile, begin, length, nodes):
    """The first time from `begin` on with so many nodes for so long. `profile` is sorted (time, change)."""
    free = 0
    for at, (time, change) in enumerate(profile):
        free += change
        until = profile[at + 1][0] if at + 1 < len(profile) else math.inf
        if until > time and until > begin:
            if free < nodes:
                begin = until
            elif until >= begin + length:
                return begin
    raise AssertionError


def _schedule(jobs, capacity, weights, random):
    every = sum(nodes for nodes, _ in PARTITIONS.values())
    future, queue, running = sorted(jobs, key=lambda job: -job["eligible"]), [], []
    moments = sorted({job["eligible"] for job in jobs} | {end for _, end in MAINTENANCE})

    def priority(job):
        age = weights["Age"] * min(1, (now - job["eligible"]) / (7 * DAY))
        return age + weights["JobSize"] * job["nodes"] / every + weights["QOS"] * QOS[job["qos"]] / 100

    while moments:
        now = heapq.heappop(moments)
        running = [job for job in running if job["start"] + job["runtime"] > now]
        while future and future[-1]["eligible"] <= now:
            queue.append(future.pop())
        free = capacity - sum(job["nodes"] for job in running)
        profile = [(now, free), *((job["start"] + job["limit"], job["nodes"]) for job in running)]
        for begin, end in MAINTENANCE:
            profile += [(max(begin, now), -capacity), (end, capacity)] if now < end < now + 9 * DAY else []
        profile.sort()
        queue.sort(key=lambda job: (-priority(job), job["eligible"]))
        for at, job in enumerate(waiting := list(queue)):
            if not any(other["nodes"] <= free for other in waiting[at:]):
                break
            begin = _free_for(profile, now, job["limit"], job["nodes"])
            if begin <= now + DAY:
                bisect.insort(profile, (begin, -job["nodes"]))
                bisect.insort(profile, (begin + job["limit"], job["nodes"]))
            if begin == now:
                delay = int(random.integers(0, 5))
                job["start"], job["delay"], free = now, min(delay, job["runtime"] - 1), free - job["nodes"]
                running.append(job)
                queue.remove(job)
                heapq.heappush(moments, now + job["runtime"])


def _jobs(load, alike, random):
    for seed, (partition, (capacity, _)) in enumerate(PARTITIONS.items()):
        count = 0.93 * 2000 / (generate_workload(2000, capacity, load, 20, seed).submit[-1] / (365 * DAY / SLOWER))
        rows = generate_workload(int(count), capacity, load, 20, seed).jobs.to_pylist()
        jobs = []
        for row in rows:
            submit, held = (
                BEGIN + SLOWER * int(row["submit"]),
                int(random.random() < 0.08) * int(random.integers(600, DAY)),
            )
            job = {"nodes": row["size"], "runtime": SLOWER * int(row["runtime"]), "limit": SLOWER * int(row["limit"])}
            job |= {"user": row["user"], "qos": ["normal", "normal", "low", "high"][row["user"] % 4]}
            job |= {"nodes": 4, "runtime": 2700, "limit": 3600} if alike else {}
            jobs.append(job | {"partition": partition, "submit": submit, "eligible": submit + held})
        yield jobs, capacity


def write_site(folder, load=0.5, weights=POOR, alike=False):
    """Write a site folder, and return it. With `alike`, all jobs have one size and length."""
    folder.mkdir()
    random, everything = np.random.default_rng(0), []
    for jobs, capacity in _jobs(load, alike, random):
        _schedule(jobs, capacity, weights, random)
        everything += jobs

    def stamp(time):
        return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S")

    lines = ["JobID|User|Account|Partition|QOS|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|State|NNodes|NCPUS"]
    for number, job in enumerate(sorted(everything, key=lambda job: job["submit"]), 1000):
        times = job["submit"], job["eligible"], job["start"] + job["delay"], job["start"] + job["runtime"]
        who = f"person{job['user']}", f"project{job['user'] % 3}", job["partition"], job["qos"]
        sizes = job["runtime"] - job["delay"], job["limit"] // 60, "COMPLETED", job["nodes"], CORES * job["nodes"]
        lines.append("|".join(map(str, [number, *who, *map(stamp, times), *sizes])))
    (folder / "jobs.sacct").write_text("\n".join(lines) + "\n")
    conf = ["PriorityType=priority/multifactor", *(f"PriorityWeight{name}={own}" for name, own in weights.items())]
    conf += ["SelectType=select/cons_tres", "SchedulerParameters=bf_continue,bf_max_job_test=500"]
    for name, (nodes, priority) in PARTITIONS.items():
        conf.append(f"NodeName={name}[1-{nodes}] CPUs={CORES}")
        conf.append(f"PartitionName={name} Nodes={name}[1-{nodes}] MaxTime=4-0 PriorityJobFactor={priority}")
    (folder / "slurm.conf").write_text("\n".join(conf) + "\n")
    (folder / "qos.txt").write_text("Name|Priority\n" + "".join(f"{name}|{own}\n" for name, own in QOS.items()))
    shares = ["Account|User|Par Name|Share", "root|||1", *(f"project{number}||root|1" for number in range(3))]
    shares += [f"project{user % 3}|person{user}||1" for user in sorted({job["user"] for job in everything})]
    (folder / "assoc.txt").write_text("\n".join(shares) + "\n")
    return folder
