"""A research institute: preemption, licences, a deep account tree, and limits on minutes, submits and accrual."""

import math
import random
from collections.abc import Iterator

from benchmarks.recorder.site import RecordedSite, Submission, Variant

_SETTINGS = """\
PriorityType=priority/multifactor
PriorityWeightAge=6000
PriorityWeightFairshare=8000
PriorityWeightQOS=2000
PriorityWeightJobSize=1000
PriorityMaxAge=04:00:00
PriorityDecayHalfLife=04:00:00
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/nvme,license/solver
GresTypes=gpu,nvme
Licenses=solver:8
PreemptType=preempt/qos
PreemptMode=REQUEUE
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=2000
SchedulerType=sched/backfill
SchedulerParameters=bf_continue,bf_interval=30,bf_window=1440
"""
_HARDWARE = """\
NodeName=n[1-6] CPUs=16 RealMemory=64000
NodeName=w[1-2] CPUs=24 RealMemory=192000 Gres=nvme:2 Weight=10
NodeName=g[1-2] CPUs=16 RealMemory=128000 Gres=gpu:4 Weight=20
PartitionName=batch Nodes=n[1-6],w[1-2] Default=YES MaxTime=4:00:00 PriorityTier=2 \
TRESBillingWeights="CPU=1,Mem=0.25G,License/solver=4"
PartitionName=gpu Nodes=g[1-2] MaxTime=4:00:00 PriorityTier=2 TRESBillingWeights="CPU=1,GRES/gpu=8"
PartitionName=spare Nodes=n[1-6],w[1-2],g[1-2] MaxTime=4:00:00
"""
_GRES = """\
NodeName=g[1-2] Name=gpu File=/dev/null,/dev/zero,/dev/full,/dev/random
NodeName=w[1-2] Name=nvme Count=2 Flags=CountOnly
"""
_TREE = {  # each account's parent and shares
    "science": ("root", 6),
    "physics": ("science", 3),
    "lattice": ("physics", 3),
    "astro": ("physics", 1),
    "life": ("science", 2),
    "genomics": ("life", 1),
    "imaging": ("life", 2),
    "engineering": ("root", 3),
    "fluids": ("engineering", 2),
    "learning": ("engineering", 1),
    "guests": ("root", 1),
}
_KINDS = {  # the account that submits a kind of work, its submissions in 12 hours, and its median run time
    "mpi": ("lattice", 65, 1000),
    "threads": ("astro", 130, 700),
    "array": ("genomics", 14, 550),
    "burst": ("imaging", 10, 550),
    "solver": ("fluids", 130, 950),
    "gpu": ("learning", 110, 1150),
    "scavenger": ("guests", 150, 800),
    "spot": ("guests", 40, 600),
    "small": ("fluids", 40, 200),
}
_USERS = {account: [f"{account}1", f"{account}2"] for account, _, _ in _KINDS.values()}


def _accounts() -> Iterator[str]:
    yield "add qos scavenger priority=0 PreemptMode=requeue UsageFactor=0.5"
    yield "add qos spot priority=5 PreemptMode=cancel GraceTime=120"
    yield from (f"add account {name} parent={parent} fairshare={shares}" for name, (parent, shares) in _TREE.items())
    for account, users in _USERS.items():
        for shares, user in enumerate(users, 1):
            yield f"add user {user} account={account} fairshare={shares} qos=normal,scavenger,spot defaultqos=normal"


def _submissions(seed: int, hours: float, demand: float) -> Iterator[Submission]:
    draw, now = random.Random(seed), 0.0
    pick, counts = draw.choice, [count for _, count, _ in _KINDS.values()]
    rate = demand * sum(counts) / (12 * 3600)
    while (now := now + draw.expovariate(rate * (1 + 0.3 * math.sin(now / 3000)))) < hours * 3600:
        kind = draw.choices(list(_KINDS), counts)[0]
        account, _, median = _KINDS[kind]
        user = draw.choices(_USERS[account], [2, 1])[0]
        options = {
            "mpi": pick(["-n 12", "-n 20", "-n 28", "-n 44", "-n 10 -c 2", "-N 3 -n 26"]),
            "threads": pick(["-c 4", "-c 6", "-c 8", "-c 4 --mem=40000"]),
            "array": f"-c {pick([2, 3])} --array=1-{draw.randint(8, 24)}",
            "burst": "-c 2 --gres=nvme:1",
            "solver": f"-c 4 -L solver:{pick([1, 1, 2, 3])}",
            "gpu": f"-p gpu -c 3 --gres=gpu:{pick([1, 1, 1, 2, 2, 4])}",
            "scavenger": "-p spare --qos=scavenger " + pick(["-c 4", "-c 8", "-c 8", "-c 12", "-c 2 --gres=gpu:1"]),
            "spot": f"-p spare --qos=spot -c {pick([4, 8])}",
            "small": f"-c {pick([1, 2])}",
        }[kind]
        longest = 1500 if kind == "array" else 6000  # one task must fit in the running minutes
        if kind == "scavenger" and "gpu" in options:
            median //= 5  # longer ones are preempted for hours on end, by chance, and drown every other wait
        for number in range(draw.randint(8, 16) if kind == "burst" else 1):
            runtime = min(int(draw.lognormvariate(math.log(median), 0.6)) + 5, longest)
            wanted = runtime * pick([1.2, 2, 3]) + 60
            limit = next((minutes for minutes in (15, 30, 45, 60, 90, 120) if minutes * 60 > wanted), 180)
            patience = draw.expovariate(1 / 1500) if draw.random() < 0.03 else None
            follows = kind == "threads" and draw.random() < 0.15
            yield Submission(now + 5 * number, user, f"-t {limit} {options}", runtime, patience, follows)


def _operations(hours: float) -> list[tuple[float, str]]:
    return [
        (hours * 2000, "scontrol update NodeName=n4 State=DRAIN Reason=fan"),
        (hours * 2400, "scontrol update NodeName=n4 State=RESUME"),
    ]


SITE = RecordedSite(
    settings=_SETTINGS,
    hardware=_HARDWARE,
    gres=_GRES,
    users=[user for users in _USERS.values() for user in users],
    accounts=list(_accounts()),
    limits=[
        "modify qos normal set priority=10 Preempt=scavenger,spot MaxJobsAccruePerUser=3",
        "modify account physics set GrpTRES=cpu=72",
        "modify account genomics set GrpTRESRunMins=cpu=300",
        "modify user imaging1,imaging2 set MaxSubmitJobs=10",
    ],
    variants={
        "no-preemption": Variant("PreemptType=preempt/none\nPreemptMode=OFF"),
        "loose-minutes": Variant(limits=["modify account genomics set GrpTRESRunMins=cpu=3000"]),
        "tiers-few-licenses": Variant("PreemptType=preempt/partition_prio\nLicenses=solver:4"),
    },
    submissions=_submissions,
    operations=_operations,
)
