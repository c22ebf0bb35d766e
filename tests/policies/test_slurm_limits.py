"""Limits and preemption, from the dumps of `sacctmgr` to the keys of a machine."""

import itertools
from dataclasses import replace

import pytest

import policies
from policies.slurm.limit_commands import limit_command
from sweeps.kinds.replay.machine_keys import MachineKeys, key_of, value_at
from tests.support.accounted_slurm import accounted_slurm
from tests.support.machines import with_columns
from tests.support.slurm_sites import ENFORCED, SIX_NODES, site_with, table
from tests.support.workloads import jobs

GB = 2**30


def stated(section):
    return section.model_dump(exclude_defaults=True)


CONF = """\
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
PriorityType=priority/multifactor
PriorityWeightTRES=CPU=100,Mem=.5,gres/gpu:a100=9
AccountingStorageEnforce=limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/nvme,license/Matlab
GresTypes=gpu,nvme
Licenses=Matlab:4
PreemptType=preempt/qos
PreemptMode=REQUEUE
PreemptExemptTime=5
DefMemPerCPU=100
NodeName=DEFAULT CPUs=16 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000
NodeName=a1 Gres=gpu:a100:2,nvme:2K CpuSpecList=0,1,2
NodeName=c1 Features=intel,ib CoreSpecCount=1 Weight=5
PartitionName=DEFAULT PreemptMode=REQUEUE
PartitionName=cpu Nodes=c1 Default=YES MaxTime=60 LLN=YES GraceTime=20 DefMemPerNode=500
PartitionName=gpu Nodes=ALL TRESBillingWeights="CPU=1,Mem=0.25G,GRES/gpu=8,license/matlab=3" DefMemPerGPU=900
"""
GRES = "NodeName=a1 Name=gpu Type=a100 File=/dev/null,/dev/zero\nNodeName=a1 Name=nvme Count=2K Flags=CountOnly\n"
ACCOUNTS = [
    "add qos low gracetime=90 preemptmode=cancel preemptexempttime=10 usagefactor=0.5 flags=NoReserve",
    "add qos high priority=5 preempt=low",
    "add account lab grpsubmit=20 maxsubmit=5 maxjobsaccrue=2 grpjobsaccrue=3 grptresrunmins=cpu=6000",
    "add account sub parent=lab",
    "add user ann account=sub",
]
LIMITS = {
    "GrpTRES": "cpu=10,mem=20G,node=2,billing=5000,gres/gpu:a100=1,gres/nvme=2048,license/matlab=2",
    "GrpTRESRunMins": "cpu=100000,mem=2048000",
    **{"GrpJobs": 3, "GrpSubmitJobs": 4, "GrpJobsAccrue": 5, "MaxJobsPerUser": 6, "MaxJobsPerAccount": 7},
    **{"MaxSubmitJobsPerUser": 8, "MaxSubmitJobsPerAccount": 9},
    **{"MaxJobsAccruePerUser": 10, "MaxJobsAccruePerAccount": 11},
    **{"MaxTRESPerUser": "cpu=12", "MaxTRESPerAccount": "node=13"},
    **{"MaxTRESRunMinsPU": "cpu=14", "MaxTRESRunMinsPA": "gres/gpu=15"},
}
LOW = {"grace": 90, "preempt_mode": "cancel", "exempt": 600, "usage_factor": 0.5, "no_reserve": True}
HIGH = {
    **{"priority": 5, "preempts": ("low",), "max_in_use": 10},
    "max_resources": {
        "memory": 20 * GB,
        "nodes": 2,
        "billing": 5000,
        "gpus:a100": 1,
        "gres_nvme": 2048,
        "license_Matlab": 2,
    },
    "max_run_minutes": {"cores": 100_000, "memory": 2000 * GB},
    **{"max_running": 3, "max_submitted": 4, "max_accruing": 5, "user_max_running": 6, "account_max_running": 7},
    **{"user_max_submitted": 8, "account_max_submitted": 9, "user_max_accruing": 10, "account_max_accruing": 11},
    **{"user_max_in_use": 12, "account_max_resources": {"nodes": 13}},
    **{"user_max_run_minutes": {"cores": 14}, "account_max_run_minutes": {"gpus": 15}},
}


@pytest.fixture(scope="module")
def slurm():
    with accounted_slurm(CONF, ["ann"], ACCOUNTS, {"gres.conf": GRES}) as running:
        running.run("sacctmgr", "-i", "modify", "qos", "high", "set", *(f"{key}={it}" for key, it in LIMITS.items()))
        yield running


def printed(slurm, command):
    (slurm.work / "printed").write_text(slurm.run("bash", "-c", command))
    return slurm.work / "printed"


@pytest.mark.slow
def test_the_qos_that_slurm_prints(slurm):
    fields = ",".join(["Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageFactor", *LIMITS])
    site = policies.read_slurm(slurm.folder / "slurm.conf", printed(slurm, f"sacctmgr -P show qos format={fields}"))
    assert {name: stated(qos) for name, qos in site.machine.qos.items()} == {"normal": {}, "low": LOW, "high": HIGH}
    narrow = policies.read_slurm(slurm.folder / "slurm.conf", printed(slurm, "sacctmgr show qos"))
    assert narrow.machine.qos["high"].max_run_minutes == {"cores": 100_000}
    assert "QOS high: the end of GrpTRESRunMin, which is cut short" in narrow.not_modelled


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "sacctmgr -P show assoc format=Account,User,ParentName,Share,GrpSubmit,MaxSubmit,MaxJobsAccrue,GrpJobsAccrue,"
        "GrpTRESRunMins",
        "sacctmgr dump test file=flat >/dev/null; cat flat",
    ],
)
def test_the_associations_that_slurm_prints(slurm, command):
    accounts = policies.read_slurm(None, printed(slurm, command)).machine.accounts
    assert stated(accounts["sub"]) == {"parent": "lab", "users": {"ann": 1}}
    assert stated(accounts["lab"]) == {
        **{"max_submitted": 20, "user_max_submitted": 5, "user_max_accruing": 2, "max_accruing": 3},
        "max_run_minutes": {"cores": 6000},
    }


@pytest.mark.slow
@pytest.mark.parametrize("option", ["", "-o"])
def test_what_scontrol_shows_gives_the_machine_of_the_file(slurm, option):
    file = policies.read_slurm(slurm.folder / "slurm.conf")
    command = f"scontrol show config; scontrol {option} show nodes; scontrol {option} show partitions"
    shown = policies.read_slurm(printed(slurm, command))
    assert (stated(shown.machine), shown.not_modelled) == (stated(file.machine), file.not_modelled)
    assert shown.settings.items() >= file.settings.items()
    assert f"TRES=cpu={file.machine.processors}," in slurm.run("scontrol", "show", "partition", "gpu")


ADVISED = {
    ("qos", "high", "user_max_in_use"): 24,
    ("qos", "high", "max_resources", "memory"): 30 * GB,
    ("qos", "high", "max_resources", "gpus:a100"): 2,
    ("qos", "high", "max_resources", "gres_nvme"): None,
    ("qos", "high", "max_resources", "license_Matlab"): 3,
    ("qos", "high", "max_run_minutes", "memory"): 1000 * GB,
    ("qos", "high", "user_max_run_minutes", "gpus"): 30,
    ("qos", "high", "user_max_running"): None,
    ("qos", "high", "account_max_submitted"): 90,
    ("qos", "high", "user_max_accruing"): 1,
    ("qos", "low", "user_max_resources", "gpus"): 1,
    ("qos", "low", "max_time"): 90_000,
    ("qos", "low", "job_max_resources", "nodes"): 1,
    ("qos", "low", "job_max_per_node", "cores"): 4,
    ("qos", "low", "job_max_minutes", "cores"): 400,
    ("accounts", "lab", "user_max_submitted"): 7,
    ("accounts", "sub", "max_in_use"): 8,
    ("accounts", "sub", "shares"): 4,
    ("accounts", "sub", "user_limits", "ann", "user_max_running"): 2,
    ("partitions", "cpu", "max_time"): 1800,
    ("partitions", "gpu", "max_nodes"): 1,
}


@pytest.mark.slow
def test_the_commands_of_advice_make_its_changes_and_undo_them(slurm):
    per_job = "MaxWall,MaxTRESPerJob,MaxTRESPerNode,MaxTRESMinsPerJob"
    commands = {
        "conf": "scontrol show config; scontrol -o show nodes; scontrol -o show partitions",
        "qos": f"sacctmgr -P show qos format=Name,Priority,{per_job},{','.join(LIMITS)}",
        "assoc": "sacctmgr -P show assoc format=Account,User,ParentName,Share,GrpTRES,MaxJobs,MaxSubmit",
    }

    def machine():
        conf, *dumps = (printed(slurm, own).rename(slurm.work / name) for name, own in commands.items())
        return policies.read_slurm(conf, dumps).machine

    today = machine()
    advice = [
        limit_command(path, value_at(today, path), value, "" if "shares" in path else "test")
        for path, value in ADVISED.items()
    ]
    log = with_columns(jobs(1, (0, 1, 1)), user_name=["ann"], account=["sub"])
    wanted = MachineKeys(replace(log, machine=today)).changed(
        {key_of(path): "unlimited" if value is None else value for path, value in ADVISED.items()}
    )
    slurm.run("sh", "-ec", "\n".join(command.do for command in advice))
    assert stated(machine()) == stated(wanted) != stated(today)
    slurm.run("sh", "-ec", "\n".join(command.undo for command in advice))
    assert stated(machine()) == stated(today)


@pytest.mark.slow
def test_the_billing_that_slurm_charges(slurm):
    job = slurm.run("sbatch", "--parsable", "-H", "-pgpu", "-c2", "--mem=8G", "--gres=gpu:1", "-LMatlab", "--wrap=true")
    weights = policies.read_slurm(slurm.folder / "slurm.conf").machine.partitions["gpu"].billing
    amounts = {"cores": 2, "memory": 8, "gpus": 1, "license_Matlab": 1}
    assert f"billing={sum(weights[name] * amounts[name] for name in amounts):g}," in slurm.run(
        "scontrol", "show", "job", job.strip()
    )


def test_the_qos_in_a_flat_file(tmp_path):
    """Only later releases than the one that the tests run write them."""
    low = "QOS - 'low':Flags='NoReserve':GraceTime=90:PreemptMode='cancel':PreemptExemptTime=600:UsageFactor=0.500000"
    high = "QOS - 'high':Preempt='low,gone':Priority=5" + "".join(f":{key}={it}" for key, it in LIMITS.items())
    for text in (
        high.replace("PU", "PerUser").replace("PA", "PerAccount"),
        high.replace("PerUser", "PU").replace("PerAccount", "PA"),
    ):
        qos = site_with(tmp_path, ENFORCED + "Licenses=Matlab", table(low, text)).machine.qos
        assert (stated(qos["low"]), stated(qos["high"])) == (LOW, HIGH)


def test_headings_for_one_resource(tmp_path):
    qos = table("Name|Priority|GrpCPUs|GrpMem|GrpNodes|MaxCPURunMinsPU", "a|0|10|1024|3|60")
    assert stated(site_with(tmp_path, ENFORCED, qos).machine.qos["a"]) == {
        **{"max_in_use": 10, "max_resources": {"memory": GB, "nodes": 3}},
        "user_max_run_minutes": {"cores": 60},
    }


@pytest.mark.parametrize(("text", "factor"), [("0,500000", 0.5), ("5.0E-01", 0.5), ("1,500", 1), ("nan", 1)])
def test_a_usage_factor_that_a_spreadsheet_has_saved(tmp_path, text, factor):
    site = site_with(tmp_path, SIX_NODES, table("Name|Priority|UsageFactor", f"a|0|{text}"))
    assert (site.machine.qos["a"].usage_factor, bool(site.not_modelled)) == (factor, factor == 1)


def test_a_licence_is_spelt_as_in_the_log(tmp_path):
    site = site_with(tmp_path, ENFORCED + "Licenses=Matlab:4", table("Name|Priority|GrpTRES", "a|0|license/matlab=2"))
    for name in ("license_matlab", "license_MATLAB"):
        machine = site.machine_for(with_columns(jobs(1, (0, 1, 1)), **{name: [1.0]}))
        assert (machine.pools, machine.qos["a"].max_resources) == ({name: 4}, {name: 2})


def test_dumps_add_up_in_any_order(tmp_path):
    """`lab` repeats the limit of root, and differs from `dept` in between."""
    flat = table("Account|User|Share|MaxJobs", "root||1|9", "dept||2|5", "lab||3|9", "lab|ann|4|9", "lab|bob|1|2")
    shares = table("Account|User|RawShares", "root||", " dept||2", "  lab||3", "   lab|ann|4", "   lab|bob|1")
    more = table("Account|User|Share|MaxSubmit|MaxJobs", "lab|||7|", "lab|bob||3|")
    for dumps in itertools.permutations((flat, shares, more, "Account|User|Share\n")):
        site = site_with(
            tmp_path, ENFORCED, *dumps, table("Name|Priority|GrpJobs", "a|1|2"), table("Name|Priority", "A|3")
        )
        assert site.not_modelled == ()
        assert stated(site.machine.qos["a"]) == {"priority": 3, "max_running": 2}
        assert stated(site.machine.accounts["lab"]) == {
            **{"parent": "dept", "shares": 3, "users": {"ann": 4, "bob": 1}},
            **{"user_max_running": 9, "user_max_submitted": 7},
            "user_limits": {"bob": {"user_max_running": 2, "user_max_submitted": 3}},
        }
    assert "ParentName" in site_with(tmp_path, SIX_NODES, flat).not_modelled[0]


BY_QOS, BY_TIER = "PreemptType=preempt/qos\n", "PreemptType=preempt/partition_prio\n"


@pytest.mark.parametrize(
    ("conf", "expected", "noted"),
    [
        (BY_QOS, {}, ()),
        (BY_QOS + "PreemptMode=OFF", {}, ()),
        ("PreemptMode=GANG", {}, ("PreemptMode=GANG",)),
        (BY_QOS + "PreemptMode=GANG", {"by": "qos", "mode": "never"}, ("PreemptMode=GANG",)),
        (BY_TIER + "PreemptMode=suspend,gang", {"by": "partition", "mode": "suspend"}, ()),
        (
            BY_QOS + "PreemptMode=REQUEUE,WITHIN\nPreemptExemptTime=5",
            {"by": "qos", "exempt": 300},
            ("PreemptMode=WITHIN",),
        ),
        (BY_QOS + "PreemptMode=REQUEUE\nPreemptParameters=youngest_first", {"by": "qos", "youngest_first": True}, ()),
        (
            BY_QOS + "PreemptMode=REQUEUE\nSchedulerParameters=preempt_youngest_first",
            {"by": "qos", "youngest_first": True},
            (),
        ),
        (BY_QOS + "PreemptMode=CHECKPOINT", {}, ("PreemptMode=CHECKPOINT, which cannot be read",)),
    ],
)
def test_preemption(tmp_path, conf, expected, noted):
    site = site_with(tmp_path, conf, table("Name|Priority", "normal|0"))
    assert (stated(site.machine.preemption), site.not_modelled) == (expected, noted)


@pytest.mark.parametrize(("requeue", "mode"), [(1, "requeue"), (0, "cancel")])
def test_a_job_that_may_not_be_requeued_is_cancelled(tmp_path, requeue, mode):
    conf = f"{BY_TIER}PreemptMode=REQUEUE\nJobRequeue={requeue}\n{SIX_NODES}"
    conf += "PartitionName=a Nodes=ALL PreemptMode=requeue GraceTime=30\nPartitionName=b Nodes=ALL PreemptMode=OFF"
    machine = site_with(tmp_path, conf, table("Name|Priority|PreemptMode", "a|0|requeue", "b|0|cluster")).machine
    assert [(own.preempt_mode, own.grace) for own in machine.partitions.values()] == [
        (None, 0),
        (mode, 30),
        ("never", 0),
    ]
    assert [machine.preemption.mode, *(qos.preempt_mode for qos in machine.qos.values())] == [mode, mode, None]
