"""The state of a `NodeMap`. Nodes are numbered type after type, and a set of nodes is a row of `words` words."""

from sim_engine.core.state import Batch
from sim_engine.ledgers.layout import Planner
from sim_engine.native import Block, Floats, Ints

BITS = 63  # nodes per word; the sign is left clear
END = -1  # of a linked list


class NodeFacts(Block):
    """What never changes."""

    kind: Ints  # per node
    weight: Ints
    cores: Ints
    is_whole: Ints  # 1 if no two jobs may share it
    counter: Ints  # the planner's counter for it, by which effects know it
    of_type: Ints  # per type: a set


class Shapes(Block):
    """What the jobs of each group ask for. A job is made of equal tasks, and a node takes one or more of them."""

    nodes: Ints  # how many it needs; 0 for any number
    tasks: Ints
    part: Ints  # per group and resource. Cores and memory are for each task, and the others for each node.
    types: Ints  # a mask
    allowed: Ints  # where the set of these types' nodes begins in `sets`
    sets: Ints
    exclusive: Ints
    least_loaded: Ints
    reservation: Ints  # the advance reservation that it may use, or -1
    confined: Ints  # 1 if it stays in that reservation for as long as that lasts


class Request(Block):
    """The shape of the job in question."""

    group: int
    nodes: int
    tasks: int
    is_rigid: bool  # each node takes exactly one task
    exclusive: bool
    part: Ints


class Tenancies(Block):
    """What running jobs hold. Each node has a linked list of its claims, in the order of their planned ends.

    A job's claims lie together in a room whose length is a power of two. Vacant rooms are kept in a list per length.
    """

    free: Ints  # per node and resource
    head: Ints  # per node
    has_free_core: Ints  # a set

    # Per claim
    node: Ints
    end: Floats
    following: Ints
    amount: Ints  # per claim and resource

    vacant: Ints  # per power of two
    used: int  # how many claims have ever been given out


class BookingTable(Block):
    """The nodes that are booked, as a step function of time. Step `i` lasts from `time[i]` to `time[i + 1]`."""

    time: Floats
    booked: Ints  # per step: a set
    steps: int


class PoolBookings(Block):
    """The bookings that hold a part of some pool."""

    job: Ints
    begin: Floats
    end: Floats
    count: int


class Periods(Block):
    """Occurrences of maintenance periods and advance reservations, in the order in which they begin."""

    nodes: Ints  # per period: a set
    last_end: Floats  # per period

    # Per occurrence
    period: Ints
    begin: Floats
    end: Floats
    first: int  # those before this one are over
    begun: int  # those before this one have begun


class Offers(Block):
    """The nodes that have room for a job, in order, and the choice among them."""

    node: Ints
    tasks: Ints  # how many of the job's tasks it has room for
    count: int
    ranked: Batch  # scratch: places in this list

    # Per run of consecutive nodes that have the same weight
    run_first: Ints  # and one more
    run_tasks: Ints  # 0 once it has been used

    chosen: Ints  # places in this list
    chosen_tasks: Ints
    chosen_count: int
    nodes_left: int
    tasks_left: int


class NodeMap(Planner):
    """Of a planner's timelines it uses only those of the pools, and those in which effects enter failed nodes."""

    words: int
    scaled: int  # how many of the first resources are counted for each task
    resolution: float
    window: float

    facts: NodeFacts
    shapes: Shapes
    tenancies: Tenancies
    table: BookingTable
    booked_from: Floats  # per node: the begin of its first booking
    has_bookings: Ints  # a set
    pool_bookings: PoolBookings
    announced: Periods
    unannounced: Periods
    drained: Ints  # a set: the nodes that are out of service now, with no known end
    failed: Ints  # a set
    pin: Ints  # per job, or empty: where the set of nodes on which the record has it running begins in `pins`, or -1
    pins: Ints

    # Scratch
    request: Request
    usable: Ints  # a set
    future: Ints  # per resource
    offers: Offers
    planned: int  # the job for which EARLIEST has just been answered, or -1
    planned_inside: bool  # whether that start is inside its reservation
