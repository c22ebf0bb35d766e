"""A synthetic workload: users who repeat a few applications, in bursts, mostly on weekdays and in daytime."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, check_count
from sim_engine.base.units import HOUR, MINUTE
from sim_engine.streams import stream
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.cycles import MONDAY, Cycle
from sim_engine.workloads.job_table import check_machine_size
from sim_engine.workloads.workload import Workload

MAX_JOBS = 50_000_000
GOLDEN_STEP = (math.sqrt(5) - 1) / 2  # its multiples fill a circle evenly, however many are taken

_APPLICATIONS_PER_USER = 6
_MEAN_BURST = 3.0  # jobs of one application submitted in a row
_BURST_GAP = 2 * MINUTE
_SHIFT_WEEKS = 0.4
_SERIAL_SHARE = 0.25
_POWER_OF_TWO_SHARE = 0.75
_FAILING_SHARE = 0.12  # jobs that end within minutes, whatever they asked for
_LIMITS = np.array([5, 10, 15, 30, 60, 120, 180, 240, 360, 480, 720, 1080, 1440, 2880]) * MINUTE


def check_load(load: float) -> None:
    if not 0.01 <= load <= 100:
        raise InputError(f"the load is {load}; give a number from 0.01 to 100, such as 0.8.")


def generate_workload(
    jobs: int = 20_000, machine_size: int = 256, load: float = 0.8, users: int = 100, seed: int = 0
) -> Workload:
    """Generate a synthetic workload. Time 0 is a Monday's midnight, and times are whole seconds.

    Args:
        jobs: The number of jobs.
        machine_size: The number of processors.
        load: The offered load, where 1 would keep the machine just full.
        users: The number of users.
        seed: The same seed gives the same jobs.

    Example:
        >>> import schedlab
        >>> schedlab.generate_workload(jobs=500, machine_size=64)
        <Workload generated: 500 jobs on 64 processors>
    """
    check_machine_size(machine_size)
    check_count("jobs", jobs, 2, MAX_JOBS)
    check_count("users", users, 1, 1_000_000)
    check_load(load)
    random = np.random.default_rng(stream(seed, "workload"))

    applications = users * _APPLICATIONS_PER_USER
    size = _sizes(random, applications, machine_size)
    typical = np.clip(np.exp(random.normal(math.log(40 * MINUTE), 1.5, applications)) * size**0.1, 20, 10 * HOUR)
    asked = typical * np.exp(np.abs(random.normal(0.9, 0.7, applications)))
    limit = _LIMITS[np.minimum(np.searchsorted(_LIMITS, asked), len(_LIMITS) - 1)]

    activity = 1 / np.arange(1, users + 1) ** 0.8
    burst: NDArray[np.int64] = np.cumsum(random.random(jobs) < 1 / _MEAN_BURST, dtype=np.int64)
    bursts = burst[-1] + 1
    user = random.choice(users, bursts, p=activity / activity.sum())
    application = (user * _APPLICATIONS_PER_USER + random.integers(_APPLICATIONS_PER_USER, size=bursts))[burst]

    runtime = typical[application] * np.exp(random.normal(0, 0.6, jobs))
    failing = random.random(jobs) < _FAILING_SHARE
    runtime[failing] = np.minimum(runtime[failing], np.exp(random.normal(math.log(30), 1.0, failing.sum())))
    runtime = np.ceil(np.minimum(runtime, limit[application]))

    work = np.bincount(burst, runtime * size[application]).astype(np.float64)
    span = float(work.sum() / (machine_size * load))
    workload = Workload.from_arrays(
        submit=_submit_times(random, burst, work, span),
        runtime=runtime,
        size=size[application],
        limit=limit[application],
        user=user[burst] + 1,
        machine_size=machine_size,
        name="generated",
    )
    numbered = set_columns(workload.jobs, {"job_id": np.arange(1, jobs + 1)})
    return replace(workload, jobs=numbered, synthetic=True, local_epoch=MONDAY)


def _sizes(random: np.random.Generator, count: int, machine_size: int) -> NDArray[np.int64]:
    """A quarter serial; the rest spread over the logarithm of size, thinning towards the whole machine."""
    exponent = 1 + random.beta(1.3, 2.2, count) * (math.log2(machine_size) - 1)
    exponent = np.where(random.random(count) < _POWER_OF_TWO_SHARE, np.rint(exponent), exponent)
    size = np.clip(np.rint(2**exponent), 1, machine_size).astype(np.int64)
    return np.where(random.random(count) < _SERIAL_SHARE, 1, size)


def _submit_times(
    random: np.random.Generator, burst: NDArray[np.int64], work: NDArray[np.float64], span: float
) -> NDArray[np.float64]:
    """Bursts begin with daily and weekly cycles. The first job comes at 0, and the last at `span`.

    Were bursts independent, a few huge ones would overload some months, which real users avoid by holding back. So
    bursts of like work are spread evenly, by the golden ratio, and then each is shifted at random by days.
    """
    hours = np.arange(7 * 24) + 0.5
    cycle = Cycle((1 + 0.7 * np.cos(2 * np.pi * (hours - 14) / 24)) * np.where(hours < 5 * 24, 1, 0.45))
    total = cycle.weeks_by(np.array(span))
    even = total * (random.random() + np.argsort(np.argsort(work, kind="stable")) * GOLDEN_STEP)
    begins = cycle.clock_after((even + random.normal(0, _SHIFT_WEEKS, len(work))) % total)

    gaps = np.cumsum(random.exponential(_BURST_GAP, len(burst)))
    submit = np.floor((begins[burst] + gaps - gaps[np.searchsorted(burst, burst)]) % span)
    first = submit.argmin()
    submit[first] = -1
    submit[submit.argmax()], submit[first] = math.ceil(span), 0
    return submit
