import json

import pytest

from sim_engine import InputError

PROFILES = {
    "ten": {"type": "delay", "delay": 10},
    "fails": {"type": "DelayProfile", "delay": 2.5, "ret": 1},
    "v4": {"type": "composed", "seq": ["ten", "ten"], "repeat": 3},
    "v5": {"type": "SequentialCompositionProfile", "seq": ["v4", "total"]},
    "each": {"type": "parallel_homogeneous", "cpu": 8e9, "com": 1, "bb": 100},
    "total": {"type": "parallel_homogeneous_total", "cpu": 8e9, "com": 0},
    "spread": {
        "type": "ParallelTaskHomogeneousProfile",
        "cpu": 8e9,
        "generation_strategy": "DefinedAmountsSpreadUniformly",
    },
    "vector": {"type": "ParallelTaskProfile", "cpu": [1e9, 6e9, 0, 0], "com": [0] * 16},
    "loop": {"type": "composed", "seq": ["ten", "loop"]},
    "mpi": {"type": "smpi", "trace": "x"},
}


def batsim(*jobs):
    jobs = [{"id": f"j{number}", "subtime": 0, "res": 4, "profile": "ten"} | job for number, job in enumerate(jobs)]
    return json.dumps({"nb_res": 8, "jobs": jobs, "profiles": PROFILES}, indent=1)


def test_delays_and_limits(read):
    workload = read(batsim({"walltime": -1}, {"profile": "fails"}, {"profile": "v4", "walltime": 30}, {"res": 0}))
    assert (workload.runtime.tolist(), workload.limit.tolist()) == ([10, 2.5, 60], [30, 30, 30])
    assert workload.jobs["state"].to_pylist() == ["COMPLETED", "FAILED", "COMPLETED"]
    assert (workload.machine_size, workload.set_aside, workload.synthetic) == (8, {"no_size": 1}, False)


def test_parallel_profiles_need_a_speed(read):
    text = batsim(*({"profile": name} for name in ("each", "total", "spread", "vector", "v5")))
    with pytest.raises(InputError, match=r"job 1 \(id 'j0'\): in profile 'each', .*--flops"):
        read(text)
    workload = read(text, flops=2e9)
    assert workload.runtime.tolist() == [4, 1, 1, 3, 61]
    assert (workload.jobs["burst_buffer"].to_pylist(), workload.synthetic) == ([400, 0, 0, 0, 0], True)
    assert any("communication is left out" in warning for warning in workload.warnings)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (batsim({}, {"profile": "loop"}), "job 2 .* contains itself"),
        (batsim({"profile": "mpi"}), "'smpi', whose run time only a simulated platform can tell"),
        (batsim({"profile": "none"}), "'none' is not among the profiles"),
        (batsim({"res": 1.5}), "'res' is 1.5, which is not a whole number"),
        (batsim({"subtime": "now"}), "'subtime' is 'now'"),
        (batsim({"walltime": float("nan")}), "'walltime' is nan"),
        (batsim({})[:40], r"line \d, column \d+: this is not valid JSON"),
        (batsim(), "holds no jobs"),
        ('{"jobs": ' + "[" * 100_000, "nests too deeply"),
        ('{"tasks": {}}', "not a Batsim workload"),
        (batsim({}) + batsim({}), "a second JSON document begins here"),
        ('[{"node": 1}]', "job 1: .* not a job of the Philly trace"),
    ],
    ids=lambda _: "",
)
def test_bad_documents(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def test_philly_attempts(read):
    def attempt(start, end, *servers):
        times = {"start_time": f"2017-10-07 01:{start}:00", "end_time": end and f"2017-10-07 01:{end}:00"}
        return times | {"detail": [{"ip": "m1", "gpus": ["gpu"] * gpus} for gpus in servers]}

    job = {"status": "Pass", "vc": "ee9e8c", "jobid": "a_1", "submitted_time": "2017-10-07 01:10:00", "user": "123456"}
    attempts = [[attempt(11, 15, 8, 8), attempt(17, 30, 4)], [], [attempt(20, None, 1)]]
    workload = read(json.dumps([job | {"attempts": tried} for tried in attempts], indent=4))
    jobs = workload.jobs.to_pydict()
    assert (jobs["size"], jobs["nodes"], jobs["runtime"], jobs["recorded_wait"]) == (
        [16, 4],
        [2, 1],
        [240, 780],
        [60, 120],
    )
    assert workload.set_aside == {"never_started": 1, "still_running": 1}


def test_profiles_that_only_communicate_take_no_time(read):
    profiles = {
        "talk": {"type": "ParallelTaskProfile", "com": [0, 1e6, 1e6, 0]},
        "all": {"type": "parallel_homogeneous", "com": 1e6},
        "write": {"type": "parallel_homogeneous_pfs", "bytes_to_write": 1e9},
        "both": {"type": "composed", "seq": ["ten", "talk", "write"]},
    }
    content = json.loads(batsim(*({"profile": name} for name in profiles)))
    workload = read(json.dumps(content | {"profiles": PROFILES | profiles}))
    assert (workload.runtime.tolist(), workload.set_aside) == ([10], {"no_runtime": 3})
    assert "communication is left out" in workload.warnings[0]
