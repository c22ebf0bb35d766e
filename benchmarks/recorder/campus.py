"""A campus cluster: shared nodes, two types of GPU, features, overlapping partitions and caps for each user."""

import math
import random
from collections.abc import Iterator

from benchmarks.recorder.site import RecordedSite, Submission, Variant

_SETTINGS = """\
PriorityType=priority/multifactor
PriorityWeightAge=2000
PriorityWeightFairshare=10000
PriorityWeightQOS=3000
PriorityWeightJobSize=1000
PriorityWeightTRES=CPU=500,GRES/gpu=1500
PriorityMaxAge=12:00:00
PriorityDecayHalfLife=06:00:00
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100
GresTypes=gpu
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=2000
SchedulerType=sched/backfill
SchedulerParameters=bf_continue,bf_interval=30,bf_window=1440
"""
_HARDWARE = """\
NodeName=c[1-4] CPUs=16 RealMemory=64000 Features=intel
NodeName=c[5-8] CPUs=16 RealMemory=64000 Features=amd
NodeName=m1 CPUs=16 RealMemory=256000 Features=intel Weight=10
NodeName=a[1-2] CPUs=16 RealMemory=128000 Gres=gpu:a100:4 Weight=20
NodeName=v1 CPUs=16 RealMemory=128000 Gres=gpu:v100:4 Weight=15
PartitionName=cpu Nodes=c[1-8],m1 Default=YES MaxTime=4:00:00
PartitionName=short Nodes=c[7-8],v1 MaxTime=30 PriorityTier=2
PartitionName=gpu Nodes=a[1-2],v1 MaxTime=4:00:00 TRESBillingWeights="CPU=1,GRES/gpu=8"
"""
_GRES = """\
NodeName=a[1-2] Name=gpu Type=a100 File=/dev/null,/dev/zero,/dev/full,/dev/random
NodeName=v1 Name=gpu Type=v100 File=/dev/null,/dev/zero,/dev/full,/dev/random
"""
_SHARES = {"phys": 4, "bio": 2, "ml": 3, "class": 1}
_USERS = {account: [f"u{3 * place + number}" for number in (1, 2, 3)] for place, account in enumerate(_SHARES)}


def _accounts() -> Iterator[str]:
    yield "add qos high priority=100 MaxJobsPerUser=2"
    for account, shares in _SHARES.items():
        yield f"add account {account} fairshare={shares}"
        yield from (f"add user {user} account={account} qos=normal,high defaultqos=normal" for user in _USERS[account])


def _submissions(seed: int, hours: float, demand: float) -> Iterator[Submission]:
    draw, now = random.Random(seed), 0.0
    pick = draw.choice
    while (now := now + draw.expovariate(demand / (125 - 60 * math.sin(now / 4000)))) < hours * 3600:
        kind = draw.choices(["mpi", "array", "chain", "gpu", "small", "urgent"], [13, 5, 14, 27, 36, 5])[0]
        account = {"mpi": "phys", "array": "bio", "chain": "bio", "gpu": "ml"}.get(kind, "class")
        user = draw.choices(_USERS[account], [6, 3, 1])[0]
        median, options = {
            "mpi": (1100, f"-N{pick([1, 1, 2, 2, 4])} --ntasks-per-node=16" + pick(["", "", " -C intel", " -C amd"])),
            "array": (600, f"-c{pick([1, 2, 4])} --array=1-{draw.randint(10, 50)}" + pick(["", "", "%8"])),
            "chain": (700, pick(["-c4", "-c8 --mem=48000", "-c4 --mem=120000"])),
            "gpu": (1500, f"-p gpu -c4 --gres=gpu:{pick(['', 'a100:', 'a100:'])}{pick([1, 1, 1, 2, 4])}"),
            "small": (200, f"-c{pick([1, 2, 4, 8])}"),
            "urgent": (400, "-c4 --qos=high"),
        }[kind]
        runtime = min(int(draw.lognormvariate(math.log(median), 0.9)) + 5, 9000)
        limit = next((minutes for minutes in (15, 30, 60, 120) if minutes * 60 > runtime * pick([1.1, 2, 4])), 240)
        if kind == "small" and limit <= 30 and draw.random() < 0.5:
            options += " -p cpu,short"
        patience = draw.expovariate(1 / 1500) if draw.random() < 0.05 else None
        yield Submission(now, user, f"-t {limit} {options}", runtime, patience, kind == "chain" and runtime % 2 == 1)


def _operations(hours: float) -> list[tuple[float, str]]:
    course = "Reservation=course StartTime=now+5hours Duration=60 Nodes=c[1-2] Users=root"
    return [
        (hours * 1080, "scontrol update NodeName=c3 State=DRAIN Reason=disk"),
        (hours * 1500, f"scontrol create reservation {course}"),
        (hours * 1800, "scontrol update NodeName=c3 State=RESUME"),
    ]


SITE = RecordedSite(
    settings=_SETTINGS,
    hardware=_HARDWARE,
    gres=_GRES,
    users=[user for users in _USERS.values() for user in users],
    accounts=list(_accounts()),
    limits=["modify qos normal set priority=10 MaxTRESPerUser=cpu=80,gres/gpu=6"],
    variants={
        "small-first": Variant(
            "PriorityWeightJobSize=30000\nPriorityFavorSmall=YES\nPriorityWeightAge=500\nPriorityWeightFairshare=2000"
        ),
        "age-only": Variant(
            "PriorityWeightFairshare=0\nPriorityWeightQOS=0\nPriorityWeightJobSize=0\nPriorityWeightTRES=CPU=0"
        ),
        "tight-caps": Variant(limits=["modify qos normal set MaxTRESPerUser=cpu=32,gres/gpu=3"]),
        "no-caps": Variant(limits=["modify qos normal set MaxTRESPerUser=cpu=-1,gres/gpu=-1"]),
    },
    submissions=_submissions,
    operations=_operations,
)
