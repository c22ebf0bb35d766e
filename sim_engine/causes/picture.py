"""The observer's picture of the machine.

A *shape* is what a job asks of nodes and pools in one partition, and a *mask* is a set of node types. A *place* is one
node where the ledger tells nodes apart, and otherwise all the whole nodes of a type.
"""

from sim_engine.effects.resilience.outages import Outages
from sim_engine.native import Block, Floats, Ints

END = -1  # of a linked list

# The values of `Shapes.short`, besides the number of a resource or, after those, of a pool
NOTHING = -1

# The entries of a shape in `Shapes.room`
NODES, TASKS, NODES_IN_SERVICE, TASKS_IN_SERVICE, ROOMS = range(5)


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
