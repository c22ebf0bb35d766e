"""The observer's own state. It never changes anything that the run's schedule depends on.

A *shape* is what a job asks of nodes and pools in one partition, and a *mask* is a set of node types. A *place* is one
node where the ledger tells nodes apart, and otherwise all the whole nodes of a type. A *cohort* is the waiting jobs
that are so alike that they always wait for the same cause.
"""

from sim_engine.effects.resilience.outages import Outages
from sim_engine.native import Block, Floats, Ints

END = -1  # of a linked list

# Where a cohort's jobs wait
IN_QUEUE, ON_HOLD, REQUEUED, DEPENDENT, UNSUBMITTED, STANCES = range(6)

# The first numbers of causes. `Numbering` says where the others begin.
BEFORE_REPLAY, HELD, REQUEUE, DEPENDENCY, THROTTLE, THROTTLE_WITHOUT_ROOM, PRIORITY, SCHEDULER, FIRST_GATE = range(9)

# The values of `Shapes.short`, besides the number of a resource or, after those, of a pool
NOTHING = -1

# The entries of a shape in `Shapes.room`
NODES, TASKS, NODES_IN_SERVICE, TASKS_IN_SERVICE, ROOMS = range(5)


class Numbering(Block):
    """Where the numbers of each kind of cause begin."""

    of_period: Ints  # per period, and one more for failures: its cause
    first_pool: int
    first_shortage: int  # each mask has a cause for each resource, and then one for fragmentation
    first_limit: int  # each counter of running jobs has two: the second is for a job that has no room either
    first_license: int  # the counters from this one on stand for pools, and are no limits
    first_submit_limit: int  # by counter of submitted jobs


class Shapes(Block):
    """A job is made of equal tasks, as in `node_map.layout.Shapes`."""

    resources: int
    scaled: int  # how many of the first resources a node needs for each task, if it may take several
    precedence: Ints  # the resources, in the order in which they count as the one that is short
    types: Ints  # per mask

    # Per shape
    mask: Ints
    nodes: Ints  # 0 for any number
    fewest: Ints
    tasks: Ints
    part: Ints  # and per resource
    pool: Ints  # and per pool
    need: Floats  # and per resource: what the job takes in all, or for each processor if nodes are only counted
    leading: Ints  # the first resource in `precedence` that it asks for
    needs_idle: Ints
    takes_whole: Ints  # 1 if it never shares a node
    is_simple: Ints  # 1 if it fits as soon as enough nodes have room for enough tasks
    reservation: Ints
    confined: Ints

    # Kept only for the first `active_count` of `active`, which are those of waiting jobs
    cohorts: Ints  # how many use it
    room: Ints  # what the places that have room for it can take
    short: Ints
    looked: Ints  # the look at which `short` was found
    place: Ints  # in `active`
    active: Ints
    active_count: int


class Claims(Block):
    """What running jobs hold, in a linked list for each job."""

    place: Ints
    nodes: Ints
    amount: Ints  # and per resource; 0 where whole nodes are counted
    following: Ints
    vacant: int
    used: int


class Occupancy(Block):
    """What is free, whatever has been planned for it."""

    counts_nodes: bool  # else each processor is a node, and there is one place
    is_mapped: bool  # the ledger is a `NodeMap`
    memory: int  # the number of this resource, or 0 if the machine has none
    pool_free: Ints
    claims: Claims
    of_counter: Ints  # per counter of a `Planner`: its place
    by_room: Ints  # scratch: how many nodes can take each number of tasks

    # Per place
    kind: Ints
    count: Ints  # its nodes
    idle: Ints  # the nodes that `free` holds for; always 1 for a single node
    out: Ints  # those of them that are out of service
    free: Ints  # and per resource

    # Per type
    first: Ints  # its first place; there is one more entry
    is_counted: Ints
    is_shared: Ints
    capacity: Ints  # and per resource, of one node
    total: Ints  # and per resource: what is free
    total_out: Ints  # the part of that which is out of service
    total_stranded: Ints  # the part of the rest whose node has no core or no memory left


class Upcoming(Block):
    """The announced occurrences that will take nodes which none before them takes, in the order of their beginnings."""

    period: Ints
    begin: Floats
    gain: Ints  # and per mask: how many such nodes
    count: int


class Calendar(Block):
    """Which nodes the periods and failures take."""

    is_used: bool
    is_stale: bool
    next_edge: float  # the next time at which an occurrence begins or ends
    longest: float  # `upcoming` covers a job that starts before that edge and runs for this long
    upcoming: Upcoming

    # Per period; each has shares, which are some nodes of one place
    first_share: Ints
    share_place: Ints
    share_nodes: Ints
    takes: Ints  # and per type: its nodes. A last row has the nodes that have failed.
    last_end: Floats

    # Per occurrence, in the order of their beginnings
    period: Ints
    begin: Floats
    end: Floats
    begun: int
    announced: Ints  # the numbers of those that are announced
    announced_begun: int
    live: Ints  # the first `live_count` have begun and not ended
    live_count: int
    live_later: Ints  # scratch

    # Per place
    taken: Ints
    failed: Ints
    taken_later: Ints  # scratch
    most_taken: Ints  # scratch

    # Per type
    closed: Ints  # scratch: nodes
    largest: Ints  # the live period that takes most of its nodes, or -1

    # Per mask
    nodes: Ints
    open_now: Ints
    next_begin: Floats  # of an upcoming occurrence that takes some of its nodes
    slowest: Floats  # the speed of its slowest type; a last entry has that of the machine

    outages: Outages
    outages_seen: int
    condition: Ints  # per node, of the effect `failures`; empty without it
    place_of_node: Ints
    failed_seen: Ints  # a copy of `NodeMap.failed`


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
