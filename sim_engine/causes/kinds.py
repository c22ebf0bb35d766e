"""The causes for which a job waits, and the reasons for which a resource stands idle."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from sim_engine.machine.limits import MINUTES, SUBMITTED
from sim_engine.machine.resources import GRES, LICENSE, TYPED_GPUS

_TRES = {"size": "cpu", "cores": "cpu", "memory": "mem", "nodes": "node", "gpus": "gres/gpu", "burst_buffer": "bb"}
_TRES_PREFIXES = {TYPED_GPUS: "gres/gpu:", GRES: "gres/", LICENSE: "license/"}
_KEYS = {"jobs": "max_running", "size": "max_in_use", SUBMITTED: "max_submitted"}


class Kind(StrEnum):
    """The kinds of cause. docs/models/causes.md says how they are told apart."""

    BEFORE_REPLAY = "before_replay"  # the job waited before the recorded state from which the replay begins
    HELD = "held"  # the log shows a hold, or a begin time
    REQUEUE = "requeue"  # the pause after a preemption, before the job may join the queue again
    DEPENDENCY = "dependency"
    THROTTLE = "throttle"  # of its array
    LIMIT = "limit"
    RESERVATION = "reservation"
    MAINTENANCE = "maintenance"  # also a site's reservation of all nodes that no job uses
    DRAIN = "drain"  # a period that was not announced
    FAILURE = "failure"  # nodes are under repair
    RESOURCE = "resource"  # the nodes that it may use have too little free in total, or a pool has
    FRAGMENTED = "fragmented"  # they have enough in total, but not where the job could use it
    GATE = "gate"  # it has room, but an effect such as a power cap refuses it
    PRIORITY = "priority"  # it has room, but the scheduler keeps that for another job
    SCHEDULER = "scheduler"  # it has room and no other job is in its way: it waits for a cycle, or lies beyond one


class Use(IntEnum):
    """What a resource is doing. All but the first two are idle time while jobs wait."""

    USED = 0  # jobs hold it
    NO_JOBS = 1  # no job waits
    RESERVED = 2  # its node is reserved, drained or failed, or is kept free for a period that is about to begin
    PRIORITY = 3  # waiting jobs have room on it, but it is kept for a job of higher priority
    SCHEDULER = 4  # waiting jobs have room on it, and the scheduler has not come to them
    GATE = 5  # an effect refuses the jobs that have room on it
    TOO_FEW = 6  # the jobs that want it need more of it than is free
    FRAGMENTED = 7  # it is spread over the nodes in pieces that the jobs cannot use
    STRANDED = 8  # the jobs that want it lack another resource
    LIMIT = 9  # the jobs that want it have room on it, but are at a limit or a throttle
    HELD = 10  # the jobs that want it are held, or wait for other jobs
    UNWANTED = 11  # no waiting job can use it, or it is more than they ask for


@dataclass(frozen=True)
class Cause:
    """One cause of waiting. Equal causes of different replays compare equal. Fields that do not apply are empty.

    Attributes:
        kind: The kind of cause.
        name: The partition or QOS of a limit, the reservation, the nodes of a drain or of maintenance, or the effect
            of a gate. It is never a user or an account.
        resource: What is short, as `cores`, `memory`, `gpus:a100`, `gres_nvme`, `license_ansys` or another pool. For
            a limit, what it counts: also `jobs`, `size` (processors), `submitted`, `nodes`, `billing`, or running
            minutes, as `minutes:cores`.
        node_types: The types of node on which a resource is short or fragmented.
        section: Where a limit is set: `machine`, `partitions`, `qos`, `accounts` or `user_limits`.
        scope: Whether a limit counts all of its jobs together (""), or those of each `user` or `account`.
        account: The account that has the limit.
        user: The user whose own limit it is, within that account.
        most: The value of the limit.

    Example:
        >>> cause = Cause(Kind.LIMIT, "normal", "gpus", section="qos", scope="user", most=4)
        >>> cause.key, cause.slurm_limit
        (('qos', 'normal', 'user_max_resources', 'gpus'), 'MaxTRESPerUser gres/gpu')
    """

    kind: Kind
    name: str = ""
    resource: str = ""
    node_types: tuple[str, ...] = ()
    section: str = ""
    scope: str = ""
    account: str = ""
    user: str = ""
    most: float = 0.0

    @property
    def key(self) -> tuple[str, ...]:
        """The path of a limit's key in a machine file. It holds the names of the account and the user."""
        if self.kind != Kind.LIMIT:
            return ()
        owner = {
            "machine": (),
            "accounts": ("accounts", self.account),
            "user_limits": ("accounts", self.account, "user_limits", self.user),
        }.get(self.section, (self.section, self.name))
        prefix = f"{self.scope}_" if self.scope else ""
        if self.resource in _KEYS:
            return (*owner, prefix + _KEYS[self.resource])
        key = "max_run_minutes" if self.resource.startswith(MINUTES) else "max_resources"
        return (*owner, prefix + key, self.resource.removeprefix(MINUTES))

    @property
    def slurm_limit(self) -> str:
        """The name that `sacctmgr` has for a limit, followed by its TRES if it has one."""
        if self.kind != Kind.LIMIT:
            return ""
        is_of_association = self.section in ("accounts", "user_limits")
        ending = "" if is_of_association or not self.scope else f"Per{self.scope.title()}"
        pattern = f"{'Max' if self.scope else 'Grp'}{{}}{ending}"
        if self.resource in ("jobs", SUBMITTED):
            return pattern.format("Jobs" if self.resource == "jobs" else "SubmitJobs")
        counted = "TRESRunMins" if self.resource.startswith(MINUTES) else "TRES"
        return f"{pattern.format(counted)} {_tres(self.resource.removeprefix(MINUTES))}"


def _tres(resource: str) -> str:
    for prefix, spelt in _TRES_PREFIXES.items():
        if resource.startswith(prefix):
            return spelt + resource.removeprefix(prefix)
    return _TRES.get(resource, resource)
