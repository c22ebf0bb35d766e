"""The observer's own state. It never changes anything that the run's schedule depends on.

A *cohort* is the waiting jobs that are so alike that they always wait for the same cause.
"""

from sim_engine.causes.picture import Calendar, Occupancy, Shapes
from sim_engine.native import Block, Floats, Ints

# Where a cohort's jobs wait
IN_QUEUE, ON_HOLD, REQUEUED, DEPENDENT, UNSUBMITTED, STANCES = range(6)

# The first numbers of causes. `Numbering` says where the others begin.
BEFORE_REPLAY, HELD, REQUEUE, DEPENDENCY, THROTTLE, THROTTLE_WITHOUT_ROOM, PRIORITY, SCHEDULER, FIRST_GATE = range(9)


class Numbering(Block):
    """Where the numbers of each kind of cause begin."""

    of_period: Ints  # per period, and one more for failures: its cause
    first_pool: int
    first_shortage: int  # each mask has a cause for each resource, and then one for fragmentation
    first_limit: int  # each counter of running jobs has two: the second is for a job that has no room either
    first_license: int  # the counters from this one on stand for pools, and are no limits
    first_submit_limit: int  # by counter of submitted jobs


class Cohorts(Block):
    """Per cohort. Each keeps the time that it has spent on each cause, and a job's share is the gain while it waits."""

    template: Ints  # its jobs' entry in `Jobs.likeness`, times STANCES, plus their stance
    estimate: Floats
    size: Ints
    sibling: Ints  # the next cohort of the same template, or the next vacant one
    member: Ints  # one of its jobs
    members: Ints
    measured: Ints
    weight: Floats
    watched: Ints

    cause: Ints
    since: Floats
    first_entry: Ints
    entry: Ints  # the one of its present cause
    shape: Ints  # the shape, `Use` and short resource under which its jobs count in `Idleness.demand`
    use: Ints
    short: Ints

    # What the last look has found, on the route on which its jobs are nearest to a start
    route: Ints
    rank: Ints
    found: Ints  # a cause
    detail: Ints  # the counter of a limit or throttle, or the period

    place: Ints  # in `active`
    active: Ints
    active_count: int
    vacant: int
    used: int


class Entries(Block):
    """Linked lists of seconds by cause: a cohort's sums, and the copy that a job takes of them as it joins."""

    cause: Ints
    seconds: Floats
    following: Ints
    vacant: int
    used: int


class Waited(Block):
    """The result. A job may have several entries for one cause."""

    job: Ints
    cause: Ints
    seconds: Floats
    count: int


class Jobs(Block):
    # Per route
    shape: Ints
    limit_row: Ints
    closes: Ints  # the types of node on which the job may keep others from starting
    next_route: Ints  # of the same job

    # Per job
    likeness: Ints  # the same for jobs that differ at most in their estimates
    is_measured: Ints
    weight: Floats
    is_watched: Ints
    cohort: Ints
    before: Ints  # its neighbours among the cohort's members
    after: Ints
    first_entry: Ints
    runs_as: Ints  # its shape while it runs, else -1
    first_claim: Ints

    first_cohort: Ints  # per template
    is_passed: Ints  # per node of the dependencies that stands for an array: 1 once its successors know of its end


class Idleness(Block):
    demand: Floats  # per `Use`, mask and resource: what the waiting jobs ask for
    askers: Ints  # per `Use` and mask: how many amounts are in those sums
    left: Floats  # scratch per type and resource
    wanted: Ints  # scratch per resource: a set of types
    machine: Floats  # per type and resource
    seconds: Floats  # per type, resource and `Use`, in the present bin


class Observation(Block):
    now: float  # up to which time has been accounted for
    looks: int
    advance: int  # the address of `loop.advance`
    has_news: bool  # a watched job's cause may have changed
    minds_estimates: bool  # jobs with different estimates may wait for different causes
    gates: Ints  # the numbers of the effects that may refuse a start

    numbering: Numbering
    shapes: Shapes
    occupancy: Occupancy
    calendar: Calendar
    cohorts: Cohorts
    entries: Entries
    waited: Waited
    jobs: Jobs
    idleness: Idleness
    in_bin: Floats  # per cause: the seconds of the measured jobs in the present bin
    weighted_in_bin: Floats
    crowd: Floats  # scratch per mask
    kept_claims: Ints  # scratch

    hold_begin: Floats  # ascending
    hold_job: Ints

    # How many of each the observer has seen
    holds: int
    arrived: int
    finished: int
    interrupted: int
    joined: int
    running: int
    disruptions: int
