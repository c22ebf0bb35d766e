"""What every policy must satisfy, by the checks of `schedlab check`. A stage or preset joins by being registered."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import policies
from policies.registry import PRESETS, STAGES
from sim_engine import generate_workload, read_machine
from sweeps.conformance import replays
from sweeps.conformance.case import Case, NotApplicableError
from tests.support.agents import some_weights
from tests.support.effects import effects_for
from tests.support.machines import with_columns
from tests.support.workloads import crowded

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
CASES["deadline with test runs"] = ("deadline", {"test_runs": "short", "test_runs.length": 25})
CASES["formula"] = ("easy", {"order": "-(wait/estimate)**a * size", "order.a": 2, "backfill.order": "random"})
CASES["weighted"] = ("easy", {"order": "weighted", "order.estimate": -1, "order.starvation": 300, "backfill.depth": 3})
CASES["backfill=deadline"] = ("deadline", {"order.horizon": 600, "backfill.brief": 100, "backfill.window": 5})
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


@pytest.fixture
def replay(workload, policy, effects):
    return Case(workload, policy, effects)


@pytest.mark.parametrize("overrun", [False, True])
def test_schedule_is_possible_and_complete(replay, policy, workload, effects, overrun):
    result = replays.check_schedule(replay, overrun)
    assert result.jobs["job_id"] == workload.jobs["job_id"]
    sized = result.workload if sizes_tasks(policy) else workload
    if effects:
        assert result.metrics["jobs_killed"] == (0 if overrun else (sized.runtime > sized.limit).sum())
    else:  # the suite allows a preempted job any cost of restarting, and these have none
        start, end, wait = (result.jobs[name].to_numpy() for name in ("start", "end", "wait"))
        ran = end - workload.submit - wait if policy.settings["backfill"] == "round-robin" else end - start
        assert ran == pytest.approx(sized.runtime if overrun else np.minimum(sized.runtime, sized.limit))


@pytest.mark.slow
def test_repeatable_also_after_pickling(replay):
    replay = replace(replay, seed=5)
    replays.check_repeatable(replay, replay.simulation().result())


@pytest.mark.slow
def test_pausing_and_copying_change_nothing(replay):
    replays.check_copies(replay)


@pytest.mark.slow
def test_blind_to_true_run_times_and_future_arrivals(replay):
    try:
        replays.check_blind(replay)
    except NotApplicableError as reason:
        pytest.skip(str(reason))
