"""Small workloads for tests."""

from dataclasses import replace

import numpy as np

import policies
from sim_engine import Workload, simulate


def jobs(machine_size, *rows):
    """Each row is (submit, runtime, size[, limit[, user]]). Jobs are cut at their limits."""
    full = [(*row, *(row[1], -1)[len(row) - 3 :]) for row in rows]
    submit, runtime, size, limit, user = zip(*full, strict=True)
    return Workload.from_arrays(
        submit=submit, runtime=runtime, size=size, limit=limit, user=user, machine_size=machine_size
    ).under(overrun=False)


def crowded(seed, count=40, machine_size=8, span=None):
    """Few distinct values, so that submits, ends and keys tie all the time. Some jobs are cut at their limits."""
    random = np.random.default_rng(seed)
    runtime = random.choice([10, 20, 30, 50, 80, 200], count)
    return Workload.from_arrays(
        submit=1000 + 10 * random.integers(0, span or random.choice([1, count // 2, 2 * count]), count),
        runtime=runtime,
        size=np.minimum(random.choice([1, 1, 2, 3, 4, machine_size // 2, machine_size], count), machine_size),
        limit=np.maximum(10, runtime + random.choice([-120, -10, 0, 0, 10, 30, 100], count)),
        user=random.integers(1, 4, count),
        machine_size=machine_size,
    ).under(overrun=False)


def starts(workload, name="easy", settings=None, **options):
    return simulate(workload, policies.make(name, settings), **options).jobs["start"].to_pylist()


def peak_use(attempts):
    """The most processors in use at once."""
    start, end, size = (attempts[name].to_numpy() for name in ("start", "end", "size"))
    changes = sorted([*zip(start, size, strict=True), *zip(end, -size, strict=True)])
    return max(np.cumsum([change for _, change in changes]))


def plain_digest(workload):
    """Of the columns that every format keeps."""
    jobs = workload.under(unknown_limit="runtime").jobs.select(["job_id", "submit", "runtime", "size", "limit", "user"])
    return replace(workload, jobs=jobs, refused=None).digest


def untied(seed, count=50, machine_size=16, load=1.5):
    """No two times are equal, so that rounding decides nothing, and no job reaches its limit."""
    random = np.random.default_rng(seed)
    runtime, size = random.uniform(10, 200, count), 1 + (machine_size * random.random(count) ** 2).astype(int)
    return Workload.from_arrays(
        submit=random.uniform(0, runtime @ size / machine_size / load, count),
        runtime=runtime,
        size=size,
        limit=runtime * random.uniform(1.1, 3, count),
        user=random.integers(1, 5, count),
        machine_size=machine_size,
    )
