"""The order `pbs` and the text of its formula must give the same schedule."""

import math

import numpy as np
import pytest

import policies
from policies.orders.pbs import job_sort_formula
from sim_engine import Workload, read_workload, simulate, write_workload
from tests.support import logs
from tests.support.slow_pbs import formula_value, pbs_starts


@pytest.mark.parametrize("seed", range(12))
def test_the_printed_formula_schedules_as_the_replay_does(seed):
    random = np.random.default_rng(seed)
    runtime, size = random.integers(1, 4000, 70), random.choice([1, 2, 3, 4, 8, 11, 16], 70)
    submit, limit = random.integers(0, 900, 70).cumsum(), -(-runtime // 1800) * 1800 * random.integers(1, 4, 70)
    factors = {f"order.{name}": round(random.uniform(-1, 1), 1) for name in ("wait", "walltime", "size")}
    more = {"order.starvation": [math.inf, 7200.5][seed % 2], "backfill.depth": [1, 2, 5][seed % 3]}
    policy = policies.make("easy", {"order": "pbs", **factors, **more})
    log = Workload.from_arrays(submit=submit, runtime=runtime, size=size, limit=limit, machine_size=16)
    names = "submit", "runtime", "ncpus", "walltime"
    jobs = [dict(zip(names, row, strict=True)) for row in np.array([submit, runtime, size, limit]).T.tolist()]
    starts = simulate(log, policy).jobs["start"].to_pylist()
    assert starts == pbs_starts(jobs, 16, job_sort_formula(policy.settings, "ncpus", 1), more["backfill.depth"])
    assert starts != simulate(log, policies.make("easy")).jobs["start"].to_pylist()


def test_values_that_single_precision_cannot_tell_apart_go_by_arrival():
    limits = [10, 10_000_001, 10_000_000]
    log = Workload.from_arrays(submit=[0, 1, 2], runtime=[10] * 3, size=[1] * 3, limit=limits, machine_size=1)
    policy = policies.make("easy", {"order": "pbs", "order.wait": 0, "order.walltime": -1})
    formula = job_sort_formula(policy.settings, "ncpus", 1)
    assert formula_value(formula, walltime=limits[1]) == formula_value(formula, walltime=limits[2])
    assert simulate(log, policy).jobs["start"].to_pylist() == [0, 10, 20]


def test_a_job_gains_nothing_by_requesting_nothing():
    settings = policies.make("easy", {"order": "pbs", "order.walltime": -1, "order.size": -1}).settings
    formula = job_sort_formula(settings, "nodect", 86_400)
    silent, longest = ({"walltime": walltime, "nodect": nodes} for walltime, nodes in ((0, 0), (86_400, 1)))
    assert formula_value(formula, eligible_time=5, **silent) == formula_value(formula, eligible_time=5, **longest) < 0


ALCF = "JOB_NAME,COBALT_JOBID,MACHINE_NAME,QUEUED_TIMESTAMP,WALLTIME_SECONDS,RUNTIME_SECONDS,NODES_USED\n"


@pytest.mark.parametrize(
    ("content", "from_pbs"),
    [
        (logs.pbs(logs.JOBS), True),
        (logs.sacct(logs.JOBS), False),
        (ALCF + "9.new,0,new,2024-03-01 00:00:00,3600,60,8\n", True),
        (ALCF + "9.polaris,,Polaris,2024-03-01 00:00:00,3600,60,8\n", True),
        (ALCF + "9.theta,9,theta,2020-03-01 00:00:00,3600,60,8\n", False),
    ],
    ids=lambda _: "",
)
def test_a_log_tells_of_pbs_and_a_conversion_keeps_that(tmp_path, content, from_pbs):
    (tmp_path / "log").write_text(content)
    log = read_workload(tmp_path / "log")
    assert log.from_pbs == from_pbs
    for name in ("out.csv", "out.parquet"):
        write_workload(log, tmp_path / name)
        assert read_workload(tmp_path / name).from_pbs == from_pbs
