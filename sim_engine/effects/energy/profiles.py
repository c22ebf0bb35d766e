"""What a scheduler expects a waiting job to draw, after Wallace et al. (SC 2016)."""

import math

import numpy as np

from sim_engine.core.state import State
from sim_engine.effects.energy.jobs import application_columns
from sim_engine.effects.energy.model import Consumption, PowerModel
from sim_engine.native import Floats, Ints, Stage, address_of, compiled, floats, inlined, ints
from sim_engine.workloads.arrays import groups
from sim_engine.workloads.workload import Workload

BATCH = 3  # samples that make a profile, and that are tested against it together
SIGNIFICANCE = 0.05

_LEVELS = 3  # application, user, project
_PANELS = 32


class Profiles(Stage):
    """`function(profiles, state, consumption, job)` learns from a finished job. It is absent if nothing is learned.

    Sample 2p is profile p, and sample 2p + 1 holds its runs that are still to be tested.
    """

    model: PowerModel
    margin: float
    declared: Floats  # per job, if profiles are exact
    profile: Ints  # per job and level; -1 where the log does not say
    count: Ints  # per sample
    mean: Floats
    squares: Floats  # sum of the squared distances from the mean


@inlined
def _best_sample(profiles: Profiles, job: int) -> int:
    for at in range(job * _LEVELS, (job + 1) * _LEVELS if profiles.function else 0):
        if profiles.profile[at] >= 0 and profiles.count[2 * profiles.profile[at]]:
            return 2 * profiles.profile[at]
    return -1


@inlined
def _variance(profiles: Profiles, sample: int) -> float:
    return profiles.squares[sample] / (profiles.count[sample] - 1)


@compiled
def expected_watts(profiles: Profiles, job: int) -> float:
    """The best guess for one of the job's nodes."""
    if len(profiles.declared):
        return profiles.declared[job]
    sample = _best_sample(profiles, job)
    return profiles.mean[sample] if sample >= 0 else profiles.model.node_watts


@compiled
def safe_watts(profiles: Profiles, job: int) -> float:
    """What a cap plans for on one of the job's nodes."""
    if len(profiles.declared):
        return profiles.declared[job]
    sample, most = _best_sample(profiles, job), profiles.model.max_watts
    if sample < 0:
        return most
    return min(most, profiles.mean[sample] + profiles.margin * math.sqrt(_variance(profiles, sample)))


@compiled
def welch_p(difference: float, variance: float, count: int, other_variance: float, other_count: int) -> float:
    """The two-sided p-value. With t = sqrt(df) tan(x), Student's density becomes a power of cos(x)."""
    one, other = variance / count, other_variance / other_count
    if one + other == 0:
        return 1.0 if difference == 0 else 0.0
    share = one / (one + other)
    df = 1 / (share * share / (count - 1) + (1 - share) * (1 - share) / (other_count - 1))
    width = math.atan(min(abs(difference) / math.sqrt(one + other), 20.0) / math.sqrt(df)) / _PANELS
    area = 0.0
    for at in range(_PANELS + 1):  # Simpson's rule
        area += (1 if at % _PANELS == 0 else 2 + 2 * (at % 2)) * math.cos(at * width) ** (df - 1)
    return 1 - area * width / 3 * 2 * math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(math.pi)


@inlined
def _pool(profiles: Profiles, sample: int, count: int, mean: float, squares: float) -> None:
    before, distance = profiles.count[sample], mean - profiles.mean[sample]
    profiles.count[sample] += count
    profiles.mean[sample] += distance * (count / (before + count))
    profiles.squares[sample] += squares + distance * distance * before * count / (before + count)


@inlined
def _forget(profiles: Profiles, sample: int) -> None:
    profiles.count[sample], profiles.mean[sample], profiles.squares[sample] = 0, 0.0, 0.0


@compiled
def _learn(profiles: Profiles, state: State, consumption: Consumption, job: int) -> int:
    """Add a finished job to its profiles, and return whether an estimate may have changed."""
    changed = False
    for at in range(job * _LEVELS, (job + 1) * _LEVELS):
        old, new = 2 * profiles.profile[at], 2 * profiles.profile[at] + 1
        if old < 0:
            continue
        _pool(profiles, new, 1, consumption.watts[job], 0.0)
        if profiles.count[new] < BATCH:
            continue
        count, shift = profiles.count[old], profiles.mean[new] - profiles.mean[old]
        if count and welch_p(shift, _variance(profiles, old), count, _variance(profiles, new), BATCH) <= SIGNIFICANCE:
            _forget(profiles, old)
        _pool(profiles, old, BATCH, profiles.mean[new], profiles.squares[new])
        _forget(profiles, new)
        changed = True
    return changed


def new_profiles(model: PowerModel, margin: float, declared: Floats | None) -> Profiles:
    """Profiles that assume each node's peak power, unless watts are `declared` or `begin_learning` is called."""
    return Profiles.zeros(0, model=model, margin=margin, declared=floats(0) if declared is None else declared)


def begin_learning(profiles: Profiles, workload: Workload) -> None:
    names, project = workload.texts("account" if "account" in workload.jobs.column_names else "group")
    levels = [
        groups(*application_columns(workload), workload.size),
        workload.user_number,
        np.where(np.array([name != "" for name in names])[project], project, -1),
    ]
    firsts = np.cumsum([0, *(level.max() + 1 for level in levels)])
    profiles.profile = np.where(np.column_stack(levels) < 0, -1, np.column_stack(levels) + firsts[:-1]).ravel()
    profiles.count, profiles.mean, profiles.squares = ints(2 * firsts[-1]), *np.zeros((2, 2 * firsts[-1]))
    profiles.function = address_of(_learn)
