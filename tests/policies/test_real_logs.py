import gzip
import re

import pyarrow.csv
import pytest

import policies
from sim_engine import read_workload, simulate
from tests.support.workloads import peak_use

LOGS = {
    "cqgym_train": "data/alcf/cqgym_train.swf",
    "lublin_256": "data/swf/synthetic-lublin_256.swf.gz",
    "kth_no_ties": "reference/kth_no_ties.swf.gz",
}


def test_every_start_time_of_other_simulators(reference):
    files = sorted(reference.glob("*.*.csv.gz"))
    assert len(files) >= 7
    for file in files:
        log, policy = file.name.split(".")[:2]
        workload = read_workload(reference.parent / LOGS[log])
        ours = simulate(workload, policies.make(policy), overrun=False, unknown_limit="runtime").jobs
        theirs = pyarrow.csv.read_csv(file)
        ours, theirs = ({row["job_id"]: row["start"] for row in table.to_pylist()} for table in (ours, theirs))
        assert ours.keys() == theirs.keys(), file.name
        assert [(job, ours[job], theirs[job]) for job in ours if ours[job] != theirs[job]][:5] == [], file.name


@pytest.mark.parametrize(
    ("log", "published"), [("kth-sp2", 92.6), ("sdsc-sp2", 87.9), ("ctc-sp2", 49.6), ("sdsc-blue", 36.5)]
)
def test_easy_is_within_three_percent_of_gaussier_et_al(data, log, published):
    result = simulate(read_workload(log), policies.make("easy"))
    assert result.metrics["mean_bounded_slowdown"] == pytest.approx(published, rel=0.03)


@pytest.mark.slow
def test_every_swf_log_replays_and_accounts_for_every_row(data):
    files = sorted([*data.glob("*/*.swf"), *data.glob("*/*.swf.gz")])
    assert len(files) >= 15
    for file in files:
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        workload = read_workload(file)
        assert workload.jobs_read == len(re.findall(rb"(?m)^[ \t]*\d", text)), file.name
        result = simulate(workload, policies.make("easy"))
        assert result.metrics["jobs"] == workload.jobs_read - sum(workload.set_aside.values())
        assert peak_use(result.attempts) <= workload.machine_size
        assert result.jobs["wait"].to_numpy().min() >= 0
