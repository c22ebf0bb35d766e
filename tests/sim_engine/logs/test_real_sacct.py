"""The command that the errors recommend, and sacct's other layouts, on a real Slurm."""

import pytest

from sim_engine import InputError, read_workload
from sim_engine.logs.attempts import merge_preempted
from sim_engine.logs.formats.sacct import COMMAND
from tests.support.accounted_slurm import accounted_slurm
from tests.support.system import until

CONF = """\
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=10
GresTypes=gpu
Licenses=matlab:4
AccountingStorageTRES=gres/gpu,license/matlab
AccountingStorageEnforce=associations,qos
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=n[1-2] Features=ib CPUs=8 RealMemory=4000 Gres=gpu:2
PartitionName=normal Nodes=ALL Default=YES
PartitionName=short Nodes=ALL MaxTime=20
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
ACCOUNTS = ["add qos high", "add account physics", "add user ada,bo account=physics qos=normal,high defaultqos=normal"]
GRES = {"gres.conf": "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"}
SUBMISSIONS = [
    ("ada", "-N2 -n6 -t 1-02:03:00 --mem=1536M --gres=gpu:1 -L matlab:2 --qos=high -J 'a|b' --wrap 'srun sleep 2'"),
    ("bo", "-p short -t 5 --array=1-2 --mem-per-cpu=100M -c2 --wrap 'sleep 2; exit 1'"),
    ("bo", "--begin=now+2 --wrap 'sleep 2 | cat\ntrue'"),
    ("ada", "-t 7 --wrap 'sleep 600'"),
    ("ada", "-t 7 --array=1-5 --exclusive --nodes=2 --wrap true"),
]
OTHER_OUTPUTS = {
    **dict.fromkeys(
        ["squeue", "squeue -l", "squeue -o %all", "squeue --json", "scontrol show job"], "output of squeue"
    ),
    "squeue -O JobID,Partition,SubmitTime,StartTime,EndTime,NumCPUs": "output of squeue",
    "scontrol show config": "output of scontrol show config",
    "scontrol show partition": "what scontrol shows",
    "sinfo": "nodes or partitions",
    "sacctmgr -P show assoc": "output of sacctmgr",
    "sacct -anP -o JobID,Submit,Elapsed,AllocTRES": "sacct output without a header",
}
FIELDS = "JobID,User,Partition,Submit,Start,End,Elapsed,Timelimit,State,NNodes,NCPUS,ReqMem"
WHOLE_QUEUE = f"{FIELDS},JobIDRaw,Eligible,ReqTRES,AllocTRES,NodeList,Constraints,Priority,Reason"
WIDE_TIMES = FIELDS.replace("Submit,Start,End", "Submit%24,Start%24,End%24")


def whole_queue_of(slurm, path):
    """Cancel the waiting array, preempt the running job, and submit jobs that wait for different reasons."""
    slurm.run("scancel", "--state=PENDING", "--user=ada")

    def submit(options):
        return slurm.run("bash", "-c", f"sbatch --parsable -t 9 {options} --wrap 'sleep 600'", user="bo").strip()

    urgent = submit("-p urgent -n16 -C 'ib|ib'")
    for options in (f"--depend=afterok:{urgent} --array=1-3%2", "-H", "-d afterok:2", "-p normal,short -N2 -c8"):
        last = submit(options)

    def has_all():
        jobs, fields = ",".join(map(str, range(1, int(last) + 1))), f"{WHOLE_QUEUE},SubmitLine"
        path.write_text(text := slurm.run("sacct", "-aXDP", "--noconvert", "-j", jobs, "-o", fields))
        return all(sign in text for sign in ("PREEMPTED", "CANCELLED", "RUNNING")) and text.count("PENDING") == 5

    until(has_all, 60, path.read_text)
    return merge_preempted(read_workload(path, 16, whole_queue=True))


def check_whole_queue(workload):
    assert workload.set_aside == {"never_started": 2, "preempted_attempt": 1}
    preempted, *cancelled, urgent, task, _, _, offered = workload.jobs.slice(4).to_pylist()
    assert (preempted["recorded_lost"] > 0, preempted["background"]) == (True, "never_started")
    assert [(job["cancelled_after"] > 0, job["exclusive"], job["nodes"]) for job in cancelled] == [(True, True, 2)] * 5
    expected = {"nodes": 2, "task_cores": 1, "any_nodes": True, "constraint": "ib|ib", "recorded_hosts": "n[1-2]"}
    assert urgent | expected | {"runtime_guessed": True} == urgent
    assert (task["depends_on"], task["eligible"], task["array_throttle"]) == (urgent["job_id"], -1, 2)
    assert (offered["partitions"], offered["size"], offered["cancelled_after"]) == ("normal,short", 16, -1)


@pytest.mark.slow
def test_what_a_real_sacct_prints(tmp_path):
    with accounted_slurm(CONF, ["ada", "bo"], ACCOUNTS, GRES) as slurm:
        for user, options in SUBMISSIONS:
            slurm.run("bash", "-c", f"sbatch {options}", user=user)

        def states():
            return sorted(slurm.run("sacct", "-aXnP", "-o", "State").split())

        until(lambda: states() == ["COMPLETED"] * 2 + ["FAILED"] * 2 + ["PENDING", "RUNNING"], 60, states)
        slurm.run("bash", "-c", COMMAND)
        workload = read_workload(slurm.work / "jobs.sacct", 16)

        def export(options, **reading):
            (tmp_path / "dump").write_text(slurm.run("bash", "-c", f"{options} -a"))
            return read_workload(tmp_path / "dump", 16, **reading)

        others = [
            export(f"sacct -o {FIELDS}"),
            export(f"sacct -p -o {FIELDS},JobName,AllocTRES"),
            export(f"sacct -P --delimiter=';' --units=K -o {FIELDS}"),
            export(f"TZ=Asia/Tokyo SLURM_TIME_FORMAT=%FT%T%z sacct -P -o {WIDE_TIMES}"),
            export(f"sacct -nP -o {FIELDS}", columns=FIELDS),
            export(COMMAND.removesuffix(" > jobs.sacct").replace("standard", "%s")),
        ]
        every_field = export("sacct -P -o ALL")
        as_json = export("sacct --json -S now-1days")
        for command, kind in OTHER_OUTPUTS.items():
            (tmp_path / "other").write_text(slurm.run("bash", "-c", command))
            with pytest.raises(InputError, match=kind):
                read_workload(tmp_path / "other")
        with pytest.raises(InputError, match=r"cannot be replayed without Submit, Elapsed\. Export the log with"):
            export("sacct")
        queue = whole_queue_of(slurm, tmp_path / "queue")

    check_whole_queue(queue)
    assert workload.set_aside == {"never_started": 1, "still_running": 1}
    jobs = workload.jobs.sort_by("job_id").to_pydict()
    assert all(2 <= runtime < 30 for runtime in jobs["runtime"])
    assert all(eligible >= submit for eligible, submit in zip(jobs["eligible"], jobs["submit"], strict=True))
    wanted = {
        "job_id": ["1", "2_1", "2_2", "3"],
        "size": [6, 2, 2, 1],
        "limit": [93780, 300, 300, 93780],
        "limit_unknown": [False, False, False, True],
        "user_name": ["ada", "bo", "bo", "bo"],
        "account": ["physics"] * 4,
        "partition": ["normal", "short", "short", "normal"],
        "qos": ["high", "normal", "normal", "normal"],
        "state": ["COMPLETED", "FAILED", "FAILED", "COMPLETED"],
        "nodes": [2, 1, 1, 1],
        "gpus": [2, 0, 0, 0],
        "memory": [megabytes << 20 for megabytes in (3072, 200, 200, 10)],
        "license_matlab": [2, 0, 0, 0],
    }
    assert {name: jobs[name] for name in wanted} == wanted
    same = ["job_id", "runtime", "limit", "size", "nodes", "memory", "recorded_wait", "user_name", "state"]
    for other in (every_field, as_json):
        whole = [*wanted, "submit", "eligible", "runtime", "recorded_wait"]
        assert other.jobs.sort_by("job_id").select(whole).to_pydict() == {name: jobs[name] for name in whole}
    assert (others[3].utc_offset, sorted(others[3].submit)) == (9 * 3600, sorted(as_json.submit))
    assert as_json.set_aside == workload.set_aside
    for other in others:
        assert other.jobs.sort_by("job_id").select(same).to_pydict() == {name: jobs[name] for name in same}
    assert others[0].set_aside["job_step"] >= 5
