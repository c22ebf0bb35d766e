"""What is not modelled, and how many jobs it touches."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import policies
from sim_engine import InputError, Workload
from tests.support.machines import with_columns
from tests.support.slurm_sites import ENFORCED, site_with, table

CONF = f"""\
{ENFORCED}DefaultStoragePort=29001
TopologyPlugin=topology/tree
SchedulerParameters=defer,max_script_size=9,bf_contineu,bf_max_job_test=9
NodeName=n[1-4] CPUs=8
NodeName=sick CPUs=8 State=DRAIN
PartitionName=a Nodes=n[1-4] Default=YES AllowAccounts=dept ExclusiveUser=YES
PartitionName=b Nodes=n1,sick MaxNodes=1 DenyQos=small QOS=ofb
PartitionName=unused Nodes=n2 MaxCPUsPerNode=4
"""
ASSOC = table(
    "Account|User|ParentName|Share|GrpTRESMins|MaxTRES",
    "root|||1||",
    "dept||root|1|cpu=1000|cpu=4",
    "lab||dept|1||",
    "lab|ann||1||cpu=2",
    "other||root|1||",
)
QOS = table(
    "Name|Priority|MaxTRES|MinTRES|GrpWall", "normal|0|||", "small|0|cpu=6|gres/gpu=1|", "ofb|0|cpu=7||1-00:00:00"
)


def log_with(count=1, **columns):
    size = columns.pop("size", np.ones(count, int))
    return with_columns(
        Workload.from_arrays(submit=np.zeros(count), runtime=np.ones(count), size=size, machine_size=40), **columns
    )


def counts(site, log):
    return {item.text.partition(" (")[0]: item.jobs for item in site.omissions(log)}


def touched_by(job):
    """The items that touch one job, by the rules as the manual states them."""
    in_b, in_dept = job["partition"] == "b", job["account"] in ("dept", "lab")
    limits = [
        (in_b, "QOS small,ofb: MaxTRES", 7),
        (job["qos"] == "small", "QOS small,ofb: MaxTRES", 6),
        ((job["account"], job["user_name"]) == ("lab", "ann"), "associations in dept,lab: MaxTRES", 2),
        (in_dept, "associations in dept,lab: MaxTRES", 4),
    ]
    items = {
        **{text: job["size"] > most for _, text, most in [own for own in limits if own[0]][:1]},
        **{"SchedulerParameters=defer": True, "SchedulerParameters=bf_contineu": True},
        "TopologyPlugin=topology/tree": job["nodes"] > 1,
        "NodeName=sick: State=DRAIN": in_b,
        "PartitionName=a: AllowAccounts=dept": not in_b and not in_dept,
        "PartitionName=a: ExclusiveUser=YES": not in_b,
        "PartitionName=b: MaxNodes=1": in_b and job["nodes"] > 1,
        "PartitionName=b: DenyQos=small": in_b and job["qos"] == "small",
        "associations in dept: GrpTRESMins": in_dept,
        "QOS small: MinTRES": job["qos"] == "small" and not job["gpus"],
        "QOS ofb: GrpWall": in_b,
        "the option --switches of jobs": "switches" in job["other_options"],
        "heterogeneous jobs": job["other_options"] == "hetjob",
        "the option --tmp of jobs": "tmp" in job["other_options"],
        "constraints with counts or brackets": job["constraint"] in ("x*2", "[x|y]"),
        "the licence remote, of which slurm.conf gives no amount": job["license_remote"] > 0,
    }
    return [text for text, is_touched in items.items() if is_touched]


@pytest.mark.parametrize("seed", range(12))
def test_each_item_counts_the_jobs_that_it_touches(tmp_path, seed):
    random, count = np.random.default_rng(seed), [3, 100][seed % 2]
    choices = {
        **{"size": range(1, 9), "nodes": [1, 1, 2], "gpus": [0.0, 1.0], "license_remote": [0.0, 0.0, 2.0]},
        **{"partition": ["", "a", "b"], "qos": ["normal", "small"], "user_name": ["ann", "bob"]},
        **{"account": ["dept", "lab", "other", "new"], "constraint": ["", "x&y", "x*2", "[x|y]"]},
        "other_options": ["", "tmp", "switches,tmp", "hetjob"],
    }
    log = log_with(count, **{name: random.choice(own, count).tolist() for name, own in choices.items()})
    site = site_with(tmp_path, CONF, ASSOC, QOS)
    texts, jobs = np.unique([text for job in log.jobs.to_pylist() for text in touched_by(job)], return_counts=True)
    assert counts(site, log) == dict(zip(texts, jobs, strict=True))
    ranked = [item.jobs for item in site.omissions(log)]
    assert ranked == sorted(ranked, reverse=True)


def test_a_misspelt_name_points_to_the_right_one(tmp_path):
    site = site_with(tmp_path, "PriorityWeightFairShar=5\nPriorityFlags=NO_FAIRTREE\nSlurmdPort=1\nSomethingNew=2")
    assert [item.text.split()[-1] for item in site.omissions(log_with())] == [
        "NO_FAIR_TREE?)",
        "PriorityWeightFairshare?)",
    ]


@pytest.mark.parametrize(
    "conf",
    [
        "Prolog=/a\nEpilog=/b\nMaxJobCount=5\nTopologyPlugin=topology/none\nCompleteWait=0\nSuspendTime=-1",
        "SchedulerParameters=sched_interval=60,batch_sched_delay=3,max_rpc_cnt=0,preempt_strict_order",
        "PriorityType=priority/basic\nPriorityWeightAssoc=5\nPriorityFlags=INCR_ONLY",
        "JobSubmitPlugins=require_timelimit\nSelectTypeParameters=CR_Core,CR_CORE_DEFAULT_DIST_BLOCK",
        "NodeName=n1 TmpDisk=5\nPartitionName=p Nodes=n1 OverSubscribe=FORCE:1 AllowAccounts=ALL MinNodes=1 Hidden=YES",
    ],
)
def test_what_cannot_affect_a_start_is_not_listed(tmp_path, conf):
    assert site_with(tmp_path, conf, ASSOC, QOS).not_modelled == ()  # no limit is enforced


def test_power_saving_touches_the_jobs_of_nodes_that_are_not_spared(tmp_path):
    conf = "SuspendProgram=/a\nSuspendTime=60\nSuspendExcNodes=n1\nSuspendExcParts=c\nNodeName=n[1-3]\n"
    conf += "".join(f"PartitionName={name} Nodes=n{at}\n" for at, name in enumerate("abc", 1))
    assert counts(site_with(tmp_path, conf), log_with(6, partition=list("abbccc"))) == {"SuspendTime=60": 2}


def test_no_user_is_named(tmp_path):
    dump = table("Account|User|Partition|Share|GrpWall", "lab|ann||1|10", "lab|ann|a|1|")
    site = site_with(tmp_path, CONF, dump)
    log = log_with(3, account=["lab"] * 3, user_name=["ann", "ann", "bob"], partition=list("aba"))
    found = counts(site, log)
    assert (found["associations in lab: GrpWall"], found["associations in lab: Partition"]) == (2, 1)
    assert not [item for item in site.omissions(log) if "ann" in item.text]


RICH = f"""\
{CONF}PreemptType=preempt/qos PreemptMode=requeue PreemptExemptTime=1:00 PriorityWeightTRES=CPU=1,Mem=.5G DefMemPerCPU=9
SuspendProgram=a SuspendTime=5 SuspendExcNodes=n[1-2] MaxMemPerCPU=9 OverTimeLimit=9 PriorityFlags=ACCRUE_ALWAYS
NodeName=g1 CPUs=8 Gres=gpu:2,tmp:1G CpuSpecList=0-1 Features=a,b Weight=7
DownNodes=n[3-4] Reason=fan
PartitionName=g Nodes=g1 TRESBillingWeights="CPU=1,gres/gpu=2" GraceTime=9 LLN=YES DefaultTime=9 ReqResv=YES
"""
RICH_QOS = table(
    "Name|Priority|Preempt|PreemptMode|GraceTime|UsageFactor|GrpTRESRunMins|MaxSubmitPU|MaxTRESMins|MaxTRESPerNode|MaxWall",
    "a|1|b|cancel|00:01:00|1.5|cpu=9,mem=1G|3|cpu=9,billing=1|node=1,gres/gpu:t=1|10",
    "b|0|||||||||",
)
DAMAGE = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.text("=[]-+,.:|/ \n09eG²", max_size=3)), max_size=4)


@given(DAMAGE, st.sampled_from(range(4)))
@pytest.mark.slow
def test_damaged_files_give_omissions_or_a_clear_error(tmp_path_factory, damage, which):
    folder = tmp_path_factory.mktemp("site")
    texts = ["NodeName=g1 Name=gpu Type=t File=/dev/g[0-1] Count=2\n", RICH, ASSOC, RICH_QOS]
    for share, cut, insert in damage:
        at = int(share * len(texts[which]))
        texts[which] = texts[which][:at] + insert + texts[which][at + cut :]
    (folder / "gres.conf").write_text(texts[0])
    with contextlib.suppress(InputError) if damage else contextlib.nullcontext():
        site = site_with(folder, *texts[1:])
        policies.make("slurm", site.settings)
        log = log_with(2, partition=["g", "a"], qos=["a", "b"], account=["lab", "dept"], nodes=[1, 1])
        assert all(0 < item.jobs <= 2 for item in site.omissions(log))
