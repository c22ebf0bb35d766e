"""Jobs that ran at a site, although their record could not be scheduled as it stands."""

import pytest

from sweeps.sites.site import read_site
from tests.support.site_folders import TWO_NODES, hours_waited, ran, waiting, write_folder

MIXED = """NodeName=n[1-3] CPUs=4 RealMemory=1000 Gres=gpu:a100:2
NodeName=big[1-2] CPUs=8 RealMemory=3000 Gres=gpu:a100:4
PartitionName=plain Nodes=ALL Default=YES
"""


def job(nodes, cpus, tres="", **fields):
    return ran(nodes=nodes, NCPUS=cpus, ReqTRES=f"cpu={cpus},node={nodes},{tres}".strip(","), **fields)


def test_a_job_whose_limit_was_extended_still_holds_its_nodes(tmp_path):
    conf = TWO_NODES.replace("Default=YES", "Default=YES MaxTime=120")
    write_folder(tmp_path, [ran(hours=3, nodes=2), ran(1), waiting(1, hours=3)], conf)
    assert hours_waited(tmp_path) == [0, 2]
    assert read_site(tmp_path).workload.set_aside == {"never_started": 1}
    assert any(text.startswith("1 jobs ran with a time limit above") for text in read_site(tmp_path).workload.warnings)


def test_a_proposed_max_time_still_refuses_jobs(tmp_path):
    write_folder(tmp_path, [ran(hours=3, nodes=2), ran(1)])
    (proposal := tmp_path / "new.conf").write_text(TWO_NODES.replace("Default=YES", "Default=YES MaxTime=120"))
    for log in (tmp_path, tmp_path / "jobs.sacct"):
        assert read_site(log, proposal).workload.set_aside == {"no_partition": 1}


@pytest.mark.parametrize("how", ["option", "partition", "linear"])
def test_a_job_that_had_unequal_whole_nodes_does_not_wait_for_large_ones(tmp_path, how):
    conf = {
        "partition": MIXED.replace("YES", "YES OverSubscribe=EXCLUSIVE"),
        "linear": f"{MIXED}SelectType=select/linear",
    }
    line = "sbatch --exclusive" if how == "option" else "sbatch"
    write_folder(tmp_path, [job(2, 16, SubmitLine=line), job(2, 12, SubmitLine=line)], conf.get(how, MIXED))
    assert read_site(tmp_path).workload.size.tolist() == [16, 8]
    assert hours_waited(tmp_path) == [0, 0]


@pytest.mark.parametrize(
    ("row", "column", "kept"),
    [
        (job(3, 3, "mem=5000M"), "memory", [3000 << 20]),
        (job(3, 3, "gres/gpu=8"), "gpus", [6]),
        (job(3, 3, "gres/gpu:a100=10,gres/gpu=10"), "gpus", [6]),
        (job(3, 18), "size", [12]),
        (job(2, 12), "size", [12]),  # two large nodes hold it
        (job(3, 21, "gres/gpu=11"), "gpus", []),  # no three nodes hold it
    ],
)
def test_a_job_that_fits_only_on_unequal_nodes_gets_what_the_smallest_holds(tmp_path, row, column, kept):
    write_folder(tmp_path, [job(1, 1), row], MIXED)
    assert read_site(tmp_path).workload.amounts(column).tolist()[1:] == kept
