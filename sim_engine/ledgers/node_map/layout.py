"""The state of a `NodeMap`. Nodes are numbered type after type, and a set of nodes is a row of `words` words."""

from sim_engine.core.state import Batch
from sim_engine.ledgers.layout import Planner
from sim_engine.native import Block, Floats, Ints

END = -1  # of a linked list


class NodeFacts(Block):
    """What never changes."""

    kind: Ints  # per node
    weight: Ints  # its place among the distinct weights
    cores: Ints
    speed: Floats
    is_whole: Ints  # 1 if no two jobs may share it
    counter: Ints  # the planner's counter for it, by which effects know it
    of_type: Ints  # per type: a set
    starts_weight: Ints  # a set: the nodes whose weight is not that of the one before


class Shapes(Block):
    """What the jobs of each group ask for. A job is made of equal tasks, and a node takes one or more of them."""

    nodes: Ints  # how many it needs; 0 for any number
    fewest: Ints  # no fewer nodes can hold it
    tasks: Ints
    part: Ints  # per group and resource. Cores and memory are for each task, and the others for each node.
    types: Ints  # a mask
    slowest: Floats  # the least speed of these types
    allowed: Ints  # where the set of these types' nodes begins in `sets`
    sets: Ints
    exclusive: Ints
    needs_idle: Ints  # 1 if a task fits beside no other job
    least_loaded: Ints
    reservation: Ints  # the advance reservation that it may use, or -1
    confined: Ints  # 1 if it stays in that reservation for as long as that lasts


class Request(Block):
    """The shape of the job in question."""

    group: int
    nodes: int
    fewest: int
    tasks: int
    is_rigid: bool  # each node takes exactly one task
    needs_idle: bool
    allowed: int
    part: Ints


class Tenancies(Block):
    """What running jobs hold. Each node has a linked list of its claims, in the order of their planned ends.

    A job's claims lie together in a room whose length is a power of two. Vacant rooms are kept in a list per length.
    """

    free: Ints  # per node and resource
    head: Ints  # per node
    free_cores: Floats  # per node, once more, for comparing many at once
    times: Floats  # per node: when it is idle. The second half is scratch for the ready times of one request.
    is_idle: Ints  # a set
    is_crowded: Ints  # a set: the nodes that have several claims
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

    # What `remove_booked` has learnt: a span that begins before `bound_until[i]` gets at most the set `bound[i]`.
    bound: Ints
    bound_until: Floats  # descending
    bounds: int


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


class Choice(Block):
    """The nodes that a job gets, and scratch for choosing them."""

    chosen: Ints  # a set
    tasks: Ints  # per chosen node, unless the request is rigid
    nodes_left: int
    tasks_left: int

    room_for: Ints  # per node with room: how many tasks it can take
    ranked: Batch

    # Per run of consecutive nodes that have room and the same weight
    run_first: Ints
    run_stop: Ints
    run_tasks: Ints
    run_key: Ints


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
    pool_bookings: PoolBookings
    announced: Periods
    unannounced: Periods
    drained: Ints  # a set: the nodes that are out of service now, with no known end
    failed: Ints  # a set
    pin: Ints  # per job, or empty: where the set of nodes on which the record has it running begins in `pins`, or -1
    pins: Ints

    # Scratch
    request: Request
    usable: Ints  # a set: the nodes that nothing but running jobs keeps from the request
    room: Ints  # a set: those of them that have room
    ready_group: int  # the group whose ready times are known, or -1
    ready_first: int  # where they begin in `Tenancies.times`
    future: Ints  # per resource
    choice: Choice
    planned: int  # the job for which EARLIEST has just been answered, or -1
    planned_inside: bool  # whether that start is inside its reservation
