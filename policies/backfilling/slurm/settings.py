"""The parameters of the backfill stage `slurm`, under the names that they have in SchedulerParameters."""

from typing import Annotated, NamedTuple

from pydantic import Field

from policies.parameters import Duration
from sim_engine.base.documents import Whole
from sim_engine.base.units import DAY, MINUTE

_Count = Annotated[Whole, Field(ge=0)]


class SchedulerSettings(NamedTuple):
    bf_interval: Annotated[
        Duration,
        "After any event, start or change of order, a cycle runs at the next multiple of this time. 0 means at once.",
    ] = 30.0
    bf_window: Annotated[Duration, "A job that cannot start within this time gets no reservation."] = DAY
    bf_max_job_test: Annotated[_Count, "How many jobs a cycle tests. 0 switches backfilling off."] = 500
    bf_max_job_user: Annotated[_Count, "How many jobs of one user a cycle tests. 0 means all."] = 0
    queue_depth: Annotated[Whole, Field(ge=1), "How many jobs are tried in order at each event."] = 100
    bf_max_job_array_resv: Annotated[
        _Count, "A cycle reserves for this many tasks of an array, at least one, and skips the rest."
    ] = 20
    bf_node_space_size: Annotated[
        _Count,
        "A cycle stops once its reservations begin or end at about this many different times. "
        "0 means `bf_max_job_test`.",
    ] = 0
    bf_resolution: Annotated[Duration, "The step to which the times of a reservation of nodes are rounded."] = MINUTE
    bf_max_job_part: Annotated[_Count, "How many jobs of one partition a cycle tests. 0 means all."] = 0
    bf_max_job_user_part: Annotated[_Count, "The same for one user's jobs in one partition."] = 0
    bf_max_job_assoc: Annotated[_Count, "The same per user and account, in place of `bf_max_job_user`."] = 0
    bf_max_job_start: Annotated[_Count, "A cycle ends once it has started this many jobs. 0 means never."] = 0
    bf_job_part_count_reserve: Annotated[_Count, "How many jobs of one partition get a reservation. 0 means all."] = 0
    bf_min_age_reserve: Annotated[Duration, "A job that has waited for less holds no other job back."] = 0.0
    bf_min_prio_reserve: Annotated[_Count, "A job of a lower priority holds no other job back."] = 0
    bf_one_resv_per_job: Annotated[bool, "A job that lists several partitions gets a reservation in only one."] = False
    bf_licenses: Annotated[bool, "Reserve licences. Otherwise a job that lacks one is passed over."] = False
    test_time: Annotated[Duration, "How long a cycle takes to test a job. With 0, no cycle runs out of time."] = 0.0
    bf_max_time: Annotated[Duration, "The longest time that a cycle may take. 0 means `bf_interval`."] = 0.0
    bf_continue: Annotated[bool, "A cycle goes on even if jobs arrive or end while it pauses."] = False
    bf_yield_interval: Annotated[Duration, "How long a cycle works before it pauses."] = 2.0
    bf_yield_sleep: Annotated[Duration, "How long it pauses."] = 0.5
    partition_job_depth: Annotated[_Count, "How many jobs of one partition are tried in order. 0 means all."] = 0
    assoc_limit_stop: Annotated[
        bool, "A job that a usage limit holds closes its partition to the main scheduler's later jobs."
    ] = False
