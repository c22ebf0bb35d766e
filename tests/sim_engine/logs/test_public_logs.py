"""Every public log against the counts that come with it, and through every format that can be written."""

import time

import pytest

from sim_engine import InputError, read_workload, write_workload
from tests.support.workloads import plain_digest

XDMOD = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,ExitCode,State,"
    "NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
AWS = (
    "State,JobID,ReqCPUS,ReqMem,ReqNodes,Constraints,Submit,Eligible,Start,Elapsed,Suspended,End,ExitCode,"
    "DerivedExitCode,AllocNodes,NCPUS,MaxDiskRead,MaxDiskWrite,MaxPages,MaxRSS,MaxVMSize,CPUTime,UserCPU,SystemCPU,"
    "TotalCPU,Partition"
)
ROWS = {
    "alcf/cqgym_train.swf": 3000,
    "alcf/lumos_mira.csv.gz": 22_508,
    "alcf/lumos_thetagpu.csv.gz": 22_606,
    "alcf/theta_2022.swf.gz": 23_911,
    "alcf/theta_2023.swf.gz": 8401,
    "batsim/kth_burstbuffer_io-aware-1000.json": 1000,
    "batsim/old_medium_late.json": 801,
    "batsim/v5_example_workload_hpc_seed1_jobs250.json": 250,
    "batsim/v5_test_walltime.json": 44,
    "gpu/openb_pod_list_default.csv": 8152,
    "gpu/philly_df_schedule.csv.gz": 151_816,
    "sacct/aws_array.txt": 16,
    "sacct/aws_sacct-output-v2.txt": 878,
    "sacct/nrel_eagle_sample.csv": 1000,
    "sacct/xdmod_accounting-logs-with-job-arrays.log": 1 + 3 + 2 + 4 + 4 + 9,
    "sacct/xdmod_pozidriv.log.gz": 11_704,
    "swf/CEA-Curie-2011-2.1-cln.swf.gz": 312_826,
    "swf/CTC-SP2-1996-3.1-cln.swf.gz": 77_222,
    "swf/HPC2N-2002-2.2-cln.swf.gz": 202_871,
    "swf/KTH-SP2-1996-2.1-cln.swf.gz": 28_476,
    "swf/LLNL-Thunder-2007-1.1-cln.swf.gz": 121_039,
    "swf/NASA-iPSC-1993-3.1-cln.swf.gz": 18_239,
    "swf/RICC-2010-2.swf.gz": 447_794,
    "swf/SDSC-BLUE-2000-4.2-cln.swf.gz": 243_306,
    "swf/SDSC-SP2-1998-4.2-cln.swf.gz": 59_715,
    "swf/UniLu-Gaia-2014-1.swf.gz": 51_987,
    "swf/metacentrum-wagap-2013.swf.gz": 17_900,
    "swf/synthetic-lublin_256.swf.gz": 10_000,
}


def load(data, name):
    columns = XDMOD if "xdmod" in name else AWS if "aws" in name else None
    return read_workload(data / name, columns=columns, flops=1e9)


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.slow
def test_loads_and_survives_conversion(data, tmp_path, name):
    whole = load(data, name)
    assert whole.jobs_read == ROWS[name]
    part = whole.part(whole.jobs.slice(0, 3000))  # the text formats are slower
    for ending, workload in {"parquet": whole, "swf": part, "json": part, "csv": part}.items():
        write_workload(workload, tmp_path / f"out.{ending}")
        again = read_workload(tmp_path / f"out.{ending}")
        assert (plain_digest(again), again.synthetic, again.local_epoch) == (
            plain_digest(workload.released if ending in ("swf", "json") else workload),  # these two have no holds
            whole.synthetic,
            whole.local_epoch,
        )
        assert ending != "parquet" or (again.jobs, again.set_aside) == (whole.jobs, whole.set_aside)


def test_logs_without_a_finished_job(data):
    with pytest.raises(InputError, match=r"no row can be replayed \(never_started: 2\)"):
        load(data, "sacct/aws_start_none.txt")
    with pytest.raises(InputError, match=r"\(never_started: 1, still_running: 1\)"):
        load(data, "sacct/xdmod_non-ended-job-state.log")


def test_known_counts(data):
    slurm = load(data, "sacct/xdmod_pozidriv.log.gz")
    assert slurm.set_aside == {"never_started": 419, "no_runtime": 1031 - 419}
    assert (slurm.runtime > slurm.limit).sum() == 9
    assert load(data, "sacct/aws_sacct-output-v2.txt").set_aside["job_step"] == 395
    assert read_workload("alibaba-gpu").set_aside == {"never_started": 897}
    assert (read_workload("theta-gpu").user_number < 0).sum() == 19_206
    mira = read_workload("mira-2018")
    assert (mira.machine_size, (mira.runtime > mira.limit).sum()) == (49_152, 4261)
    assert time.asctime(time.gmtime(read_workload("kth-sp2").local_epoch)) == "Mon Sep 23 14:00:31 1996"


def test_requested_memory_agrees_with_tres(data):
    path = data / "sacct/xdmod_pozidriv.log.gz"
    from_tres = read_workload(path, columns=XDMOD).jobs["memory"].to_numpy()
    alone = read_workload(path, columns=XDMOD.replace("ReqTRES,AllocTRES", "Flags,Reason")).jobs["memory"].to_numpy()
    assert (abs(alone - from_tres) <= 0.01 * from_tres).mean() > 0.99
