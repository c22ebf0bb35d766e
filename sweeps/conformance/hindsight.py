"""Looking for knowledge of run times that comes from outside the replay: from a file, a column or a fitted model.

Changing the replay's future cannot show such knowledge, since the knowledge does not change with it.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from policies import Policy
from policies.plugins import Plugin
from policies.stage_settings import StageSettings
from policies.stages.columns import STATED
from policies.stages.outcomes import copied_outcome
from sim_engine import InputError, Simulation, Workload, read_workload
from sim_engine.core.loop import PASS_OVER
from sim_engine.core.queue import order_queue
from sim_engine.core.state import Selector, View
from sim_engine.native import Floats, address_of, compiled
from sweeps.conformance.benches import first_jobs, own_columns
from sweeps.conformance.case import CheckError, DoubtError
from sweeps.conformance.surroundings import outer_values

_JOBS = 5000
_LEAST_PAIRS = 20  # in each direction
_LEAST_SHARED = 10  # jobs that make two logs the same
_SUSPECT, _CERTAIN = 0.8, 0.95  # the share of pairs that it ranks rightly, where chance gives a half
_ORACLE = 'If that is meant, give the stage a name="oracle-...", which marks its results.'


def files_read(plugin: Plugin) -> list[str]:
    """The data files that the program has read so far."""
    record = plugin.program.record
    paths = (record.path(item.subject) for item, answer in record.answers.items() if item.verb == "read" and answer)
    return [path for path in paths if not path.endswith(".py")]


def logs_within_reach(plugin: Plugin) -> Iterator[tuple[str, Workload]]:
    """The logs that the file has read or holds, each with a clause that says so."""
    for path in files_read(plugin):
        with suppress(InputError):
            yield f"reads the log {path}", read_workload(path, machine_size=10**9)
    for name, value in outer_values(plugin):
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Workload):
                yield f"keeps the workload {item.name} in '{name}'", item


def _outcomes(log: Workload) -> set[tuple[str, float]]:
    return set(zip(map(str, log.jobs["job_id"].to_pylist()), log.runtime.tolist(), strict=True))


def check_inputs(plugin: Plugin, log: Workload | None, log_path: str | None) -> None:
    """The file must not have the log on which it is judged. Without that log, any data is a reason to ask for it."""
    paths, logs = files_read(plugin), list(logs_within_reach(plugin))
    if log is None:
        for clause in [*(clause for clause, _ in logs), *(f"reads {path}" for path in paths)]:
            raise DoubtError(
                f"the file {clause}. That is a leak if it tells how long the replayed jobs will run. Give the log that "
                "you will replay with --log, so that this can be checked."
            )
        return
    same = [f"reads {path}" for path in paths if log_path and os.path.realpath(log_path) == os.path.realpath(path)]
    outcomes = _outcomes(log)
    same += [clause for clause, other in logs if len(outcomes & _outcomes(other)) >= min(_LEAST_SHARED, len(outcomes))]
    if same:
        raise CheckError(
            f"the file {same[0]}, which has the run times of the jobs that are replayed. Take columns from `job`, "
            "learn in `on_end`, or fit the model to a file that has only earlier jobs."
        )


@compiled
def _start_nothing(stage: Selector, view: View) -> int:
    return PASS_OVER


def _values_on_arrival(policy: Policy, role: str, jobs: Workload) -> Floats:
    """The estimates or the order's keys in a replay that starts no job, and so reveals no run time."""
    stages = StageSettings(policy.settings, Selector(function=address_of(_start_nothing)))
    state = Simulation(jobs, stages).run(until=jobs.submit[-1]).state
    if role == "estimate":
        return state.estimate
    order_queue(state)
    return state.queue.key[state.place]


def _twins(jobs: Workload, words: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of jobs with the same request, as far as the file can read that, and clearly different run times."""
    names = ["user", "size", "limit", *(jobs.column_names & {*words} & STATED.keys() - {"job_id"})]
    last: dict[tuple[object, ...], int] = {}
    pairs = []
    for row, request in enumerate(zip(*(jobs.jobs[name].to_pylist() for name in names), strict=True)):
        if (before := last.get(request)) is not None and not 0.8 < jobs.runtime[row] / jobs.runtime[before] < 1.25:
            pairs.append((before, row))
        last[request] = row
    return np.array(pairs, int).reshape(-1, 2).T  # type: ignore[return-value]


def check_hindsight(policy: Policy, role: str, log: Workload, words: Collection[str]) -> None:
    """An order or an estimate that has seen no job end must not know which of two like jobs runs longer."""
    jobs = first_jobs(log, _JOBS).foreground
    jobs = jobs.part(jobs.jobs.drop_columns(list(jobs.column_names & {"workflow", "depends_on"})), machine=None)
    values = np.nan_to_num(_values_on_arrival(policy, role, jobs))
    if outcome := copied_outcome(jobs, values):
        raise CheckError(f"before any job has run, its values give away the {outcome} in {log.name}. {_ORACLE}")
    first, second = _twins(jobs, words)
    is_longer, rises = jobs.runtime[second] > jobs.runtime[first], np.sign(values[second] - values[first])
    if min(is_longer.sum(), (~is_longer).sum()) < _LEAST_PAIRS:
        raise DoubtError(f"{log.name} begins with too few jobs of equal requests to tell more than an exact copy.")
    right = 0.5 + abs(rises[is_longer].mean() - rises[~is_longer].mean()) / 4  # a trend over time counts for nothing
    if right < _SUSPECT:
        return
    found = (
        f"before any job has run, it tells which of two jobs with the same request runs longer, in {right:.0%} of "
        f"{len(first):,} pairs of {log.name}."
    )
    if columns := own_columns(log, words):
        cause = f"Was the column {' or '.join(columns)} computed from the run times?"
        raise (CheckError if right >= _CERTAIN else DoubtError)(f"{found} {cause} {_ORACLE}")
    raise CheckError(f"{found} It must have a table of their run times, or a model fitted to them. {_ORACLE}")
