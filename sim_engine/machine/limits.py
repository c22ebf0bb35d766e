"""The keys of partitions, QOS and accounts, and of the limits that they put on running jobs."""

from typing import Annotated, Literal

from pydantic import Field

from sim_engine.base.documents import Number, Seconds, Section, Whole
from sim_engine.machine.node_types import Capacity, Count, Names

ROOT = "root"  # the account above all others
# What a limit may count, besides running "jobs", their "size" and other resources
SUBMITTED, ACCRUING = "submitted", "accruing"
MINUTES = "minutes:"  # the prefix of a resource's running minutes
JOB_LIMITS = ("job_max_resources", "job_max_per_node", "job_max_minutes")

Priority = Annotated[Whole, Field(ge=0, lt=2**32)]
Shares = Priority | Literal["parent"]
Amounts = dict[str, Annotated[Capacity, Field(gt=0)]]
JobAmounts = dict[str, Capacity]
Weight = Annotated[Number, Field(ge=0)]
PreemptMode = Literal["never", "requeue", "cancel", "suspend"]


class RunningLimits(Section):
    """Limits on what runs at once, both for all the jobs that the section covers and for each user's jobs."""

    max_running: Count | None = None
    """The most of its jobs that may run at once. Absent: any number."""
    max_in_use: Count | None = None
    """The most processors that its jobs may hold at once. Absent: any number."""
    user_max_running: Count | None = None
    """As `max_running`, for each user."""
    user_max_in_use: Count | None = None
    """As `max_in_use`, for each user."""
    max_resources: Amounts = Field(default_factory=dict)
    """The most of [another resource](../models/machines.md#usage-limits) that its jobs may hold at once, as `gpus:
    8`."""
    user_max_resources: Amounts = Field(default_factory=dict)
    """As `max_resources`, for each user."""
    max_run_minutes: Amounts = Field(default_factory=dict)
    """A limit on what its running jobs hold, times the minutes that are left of their time limits, as `cores: 6000`."""
    user_max_run_minutes: Amounts = Field(default_factory=dict)
    """As `max_run_minutes`, for each user."""
    max_submitted: Count | None = None
    """The most of its jobs that may wait or run at once. A further job is submitted when one of them ends."""
    user_max_submitted: Count | None = None
    """As `max_submitted`, for each user."""
    max_accruing: Count | None = None
    """The most of its waiting jobs that gain priority from their age at once. Absent: all."""
    user_max_accruing: Count | None = None
    """As `max_accruing`, for each user."""

    def limits(self) -> dict[tuple[str, str], float]:
        """The limits that are set, by scope ("" for all jobs, "user" or "account") and by what they count."""
        found: dict[tuple[str, str], float | None] = {}
        for scope, prefix in (("", ""), ("user", "user_"), ("account", "account_")):
            keys = vars(self)
            found[scope, "jobs"] = keys.get(f"{prefix}max_running")
            found[scope, "size"] = keys.get(f"{prefix}max_in_use")
            found[scope, SUBMITTED] = keys.get(f"{prefix}max_submitted")
            found[scope, ACCRUING] = keys.get(f"{prefix}max_accruing")
            for kind, key in (("", "max_resources"), (MINUTES, "max_run_minutes")):
                found |= {(scope, kind + name): most for name, most in keys.get(prefix + key, {}).items()}
        return {key: most for key, most in found.items() if most}


class Partition(RunningLimits):
    nodes: Names = ()
    """The types of node that it may use. Absent: all. Partitions may overlap."""
    min_size: Count = 1
    """The smallest job that it accepts, in processors."""
    max_size: Count | None = None
    """The largest job that it accepts, in processors. Absent: any size."""
    max_nodes: Count | None = None
    """The most nodes for one job. It is a [limit on single jobs](../models/machines.md#limits-on-single-jobs), which
    binds only in a what-if."""
    max_time: Seconds | None = Field(default=None, gt=0)
    """The longest time that a job may request, and the limit of its jobs that request none. Absent: any time."""
    priority: Priority = 1
    """Its priority in the [`multifactor` order](../models/slurm.md#priority), which divides it by the highest
    priority."""
    tier: Whole = Field(default=1, ge=0, le=65535)
    """In the `multifactor` order, the jobs of a higher tier go first."""
    qos: str | None = None
    """A QOS whose limits cover its jobs too. Partitions that name the same one share its counts."""
    billing: dict[str, Weight] = Field(default_factory=dict)
    """What fair share charges for a second of each resource, as `{cores: 1, gpus: 8}`. Memory is charged by the
    gigabyte. Absent: 1 for each processor."""
    memory_per_core: Capacity = 0
    """The memory, for each processor, of its jobs that state none."""
    memory_per_gpu: Capacity = 0
    """As `memory_per_core`, for each GPU. It takes precedence for jobs that have GPUs."""
    memory_per_node: Capacity = 0
    """As `memory_per_core`, for each node."""
    exclusive: bool = False
    """Whether the backfill stage `slurm` gives its jobs whole nodes, even where the nodes are shared."""
    least_loaded: bool = False
    """Whether the backfill stage `slurm` puts its jobs on the shared nodes that have the most free cores."""
    preempt_mode: PreemptMode | None = None
    """What happens to its jobs when they are preempted by partition. Absent: `preemption.mode`."""
    grace: Seconds = 0
    """How long its jobs run on after they have been chosen for preemption by partition."""


class UsageLimits(RunningLimits):
    """What a QOS, an account or one user of an account may do."""

    max_time: Seconds | None = Field(default=None, gt=0)
    """The limit of its jobs that request no time, unless their partition's is shorter. Longer requests still run,
    except in a what-if that lowers it."""
    job_max_resources: JobAmounts = Field(default_factory=dict)
    """The most that one job may ask for, as `{cores: 64, gpus: 4}`. It is a
    [limit on single jobs](../models/machines.md#limits-on-single-jobs), which binds only in a what-if."""
    job_max_per_node: JobAmounts = Field(default_factory=dict)
    """As `job_max_resources`, on each of the job's nodes."""
    job_max_minutes: JobAmounts = Field(default_factory=dict)
    """As `job_max_resources`, times the minutes of the job's time limit."""


class Qos(UsageLimits):
    account_max_running: Count | None = None
    """As `max_running`, for each account."""
    account_max_in_use: Count | None = None
    """As `max_in_use`, for each account."""
    account_max_resources: Amounts = Field(default_factory=dict)
    """As `max_resources`, for each account."""
    account_max_run_minutes: Amounts = Field(default_factory=dict)
    """As `max_run_minutes`, for each account."""
    account_max_submitted: Count | None = None
    """As `max_submitted`, for each account."""
    account_max_accruing: Count | None = None
    """As `max_accruing`, for each account."""
    usage_factor: Weight = 1
    """The factor by which its jobs' usage is multiplied, for fair share and for `max_run_minutes`."""
    preempts: Names = ()
    """The QOS whose jobs its jobs may preempt, under `preemption.by: qos`."""
    preempt_mode: PreemptMode | None = None
    """What happens to its jobs when they are preempted by QOS. Absent: `preemption.mode`."""
    grace: Seconds = 0
    """How long its jobs run on after they have been chosen for preemption by QOS."""
    exempt: Seconds | None = None
    """How long its jobs run before they may be preempted. Absent: `preemption.exempt`."""
    no_reserve: bool = False
    """Whether the backfill stage `slurm` makes no reservations for its jobs."""
    before_partition: bool = False
    """Whether, under `limit_rule: first`, its limits take precedence over those of the partition's QOS."""
    lifts_max_time: bool = False
    """Whether its jobs may request more than their partition's `max_time`."""
    lifts_max_nodes: bool = False
    """Whether its jobs may have more than their partition's `max_nodes`."""
    priority: Priority = 0
    """Its priority in the [`multifactor` order](../models/slurm.md#priority), which divides it by the highest
    priority."""


class MachineAccount(UsageLimits):
    parent: str = ROOT
    """The account above it. An account's limits also cover those below it, and those of `root` every job."""
    shares: Shares = 1
    """Its [fair share](../models/slurm.md#priority) among its siblings. With `parent`, its children count as its
    parent's."""
    users: dict[str, Shares] = Field(default_factory=dict)
    """Each user's shares, or `parent` to use the account's own. A user who is not listed has one share."""
    user_limits: dict[str, UsageLimits] = Field(default_factory=dict)
    """The limits of one user's jobs in this account."""
    usage: dict[str, Weight] = Field(default_factory=dict)
    """Each user's fair-share usage from before the log, in billed seconds, as it stood at `usage_time`."""
