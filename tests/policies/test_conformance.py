"""What every policy must satisfy. A stage or preset joins by being registered."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import policies
from policies.registry import PRESETS, STAGES
from policies.stage_settings import knows_the_future
from sim_engine import Simulation, generate_workload, read_machine, simulate
from tests.support.agents import some_weights
from tests.support.effects import effects_for
from tests.support.machines import with_columns
from tests.support.workloads import crowded, peak_use

policies.load(Path(__file__).parents[2] / "conf" / "example_policy.py")

CASES = {name: (name, {}) for name in PRESETS}
CASES |= {f"{role}={name}": ("easy", {role: name}) for role, kinds in STAGES.items() for name in kinds}
AGENTS = {name: some_weights(name) for name in ("dras-pg", "dql", "rlscheduler", "mrsch", "morl")}
CASES |= {name: (weights.reference("a.safetensors"), {}) for name, weights in AGENTS.items()}
CASES["backfill=agent"] = (CASES["morl"][0], {"backfill.sample": True, "backfill.preference": 0.1})
CASES |= {
    f"correct={name}": ("conservative", {"estimate": "last-two", "correct": name, "correct.reschedule": False})
    for name in STAGES["correct"]
}
CASES["correct=resubmit"] = ("conservative", {"estimate": "last-two", "correct": "resubmit"})
CASES["formula"] = ("easy", {"order": "-(wait/estimate)**a * size", "order.a": 2, "backfill.order": "random"})
CASES["weighted"] = ("easy", {"order": "weighted", "order.estimate": -1, "order.starvation": 300, "backfill.depth": 3})
CASES["backfill=catbatch"] = ("easy", {"backfill": "catbatch", "order": "category"})
for case, (name, settings) in CASES.items():  # a search keeps the rules whatever its budget
    budget = {"mcts": {"iterations": 4, "depth": 5}, "genetic": {"generations": 3}, "bbsched": {"generations": 10}}
    budget |= {"predictive": {"alternatives": 4, "scenarios": 2}, "oracle-predictive": {"alternatives": 4}}
    small = budget.get(policies.make(name, settings).settings["backfill"], {})
    CASES[case] = (name, settings | {f"backfill.{key}": value for key, value in small.items()})

TASK_ORDERS = [name for name, kind in STAGES["order"].items() if Path(kind.source).parent.name == "workflows"]

WORKLOADS = [crowded(1), crowded(2, count=300, machine_size=32), generate_workload(400, 64, load=0.9, seed=3)]
WORKLOADS = [with_columns(item, job_class=np.resize(["gpu", "capacity", ""], len(item))) for item in WORKLOADS]

pytestmark = [pytest.mark.parametrize("log", WORKLOADS), pytest.mark.parametrize("case", CASES)]


def sizes_tasks(policy):
    return "allocate" in policy.settings or policy.settings["backfill"] == "batch-list"


@pytest.fixture
def policy(case):
    return policies.make(*CASES[case])


@pytest.fixture
def effects(policy):
    return effects_for(policy)


@pytest.fixture
def workload(log, policy):
    """The stages of workflows get the jobs of each instant as one: moldable in part, or with some dependencies."""
    if policy.settings["backfill"] == "round-robin":
        return log.on(read_machine({"preemption": {"saves_every": 0}}))
    if sizes_tasks(policy):
        parallelism = np.resize([0, 3, 100], len(log))
        columns = {"depends_on": [""] * len(log), "parallelism": parallelism, "serial": 0.1 * (parallelism > 0)}
    elif policy.settings["order"] in TASK_ORDERS:
        columns = {"depends_on": np.where(np.arange(len(log)) % 4 == 1, np.roll(log.jobs["job_id"], 1).astype(str), "")}
    else:
        return log
    return with_columns(log, workflow=log.submit.astype(str), **columns)


@pytest.mark.parametrize("overrun", [False, True])
def test_schedule_is_possible_and_complete(policy, workload, effects, overrun):
    result = simulate(workload, policy, effects=effects, overrun=overrun)
    start, end = result.jobs["start"].to_numpy(), result.jobs["end"].to_numpy()
    assert peak_use(result.attempts) <= workload.machine_size
    assert (start >= workload.submit).all()
    assert result.jobs["job_id"] == workload.jobs["job_id"]
    sized = result.workload if sizes_tasks(policy) else workload
    if effects:
        assert result.metrics["jobs_killed"] == (0 if overrun else (sized.runtime > sized.limit).sum())
    else:
        ran = (
            end - workload.submit - result.jobs["wait"].to_numpy()
            if policy.settings["backfill"] == "round-robin"
            else end - start
        )
        assert ran == pytest.approx(sized.runtime if overrun else np.minimum(sized.runtime, sized.limit))


@pytest.mark.slow
def test_repeatable_also_after_pickling(policy, workload, effects):
    again = simulate(pickle.loads(pickle.dumps(workload)), pickle.loads(pickle.dumps(policy)), effects=effects, seed=5)
    assert simulate(workload, policy, effects=effects, seed=5).jobs == again.jobs


@pytest.mark.slow
def test_pausing_and_copying_change_nothing(policy, workload, effects):
    expected = simulate(workload, policy, effects=effects).jobs
    first = Simulation(workload, policy, effects=effects).run(until=workload.time_at(0.3))
    second = first.copy().run(until=workload.time_at(0.7))
    third = second.copy()
    assert second.result().jobs == expected
    del second
    assert third.result().jobs == expected
    assert first.result().jobs == expected


def attempts_by(result, moment):
    """Job, start and end of each attempt, as far as they are known at the moment."""
    rows = zip(*(result.attempts[name].to_pylist() for name in ("job_id", "start", "end")), strict=True)
    return sorted((job, start, min(end, moment)) for job, start, end in rows if start <= moment)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
@pytest.mark.slow
def test_blind_to_true_run_times_and_future_arrivals(policy, workload, effects, share):
    """Change all that has not happened by some moment; the decisions up to that moment must stay."""
    if knows_the_future(policy.settings):
        pytest.skip("an oracle says that it is not blind")
    result = simulate(workload, policy, effects=effects)
    jobs = result.jobs
    start, end = jobs["start"].to_numpy(), jobs["end"].to_numpy()
    moment = np.sort(start)[int(share * len(start))]
    least, rows = np.full(len(start), 0.5), {name: row for row, name in enumerate(jobs["job_id"].to_pylist())}
    for name, began, ended in attempts_by(result, moment):  # any run time above `least` is unfinished at the moment
        least[rows[name]] = max(least[rows[name]], ended - began + 0.5)
    least *= workload.limit / jobs["limit"].to_numpy()  # at the size that the job states
    if effects or policy.settings["backfill"] == "round-robin":  # a job may be further than any one attempt says
        least = workload.runtime
    others = least + np.random.default_rng(0).random(len(start)) * workload.limit
    table = workload.jobs.set_column(2, "runtime", [np.where(end > moment, others, workload.runtime)])
    arrived = int(np.searchsorted(workload.submit, moment, "right"))

    changed = simulate(workload.part(table.slice(0, arrived)), policy, effects=effects)
    assert attempts_by(changed, moment) == attempts_by(result, moment)
