"""Everything that a run knows. Times are seconds on the log's clock; sizes are processors.

A job is its index in arrival order, so the smaller index wins a tie.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NoReturn

import pyarrow as pa

from sim_engine.base.errors import PolicyError
from sim_engine.core.places import Places
from sim_engine.native import Block, Floats, Ints, Stage, Stages
from sim_engine.workloads.on_machine.limits import GROUP, HOLDING_MINUTES, OTHER_MINUTES, SECTIONS, SIZE, THROTTLE

if TYPE_CHECKING:
    from sim_engine.workloads.workload import Workload

# The values of `View.status`
FUTURE = 0  # the job has not arrived
QUEUED = 1
RUNNING = 2
FINISHED = 3
HELD = 4  # it has arrived, but waits outside the queue for the jobs that it depends on, or for its submission

# The values of `Interruptions.test`, which is 0 for any other attempt
TEST_STOPPED = 1
TEST_WENT_ON = 2  # the job started again at once, and kept its work


class Batch(Block):
    """Jobs to score: a scorer sets `key[i]` for `job[i]`, for `first <= i < stop`."""

    job: Ints
    key: Floats
    first: int
    stop: int


class Queue(Batch):
    """Waiting jobs in slots `first` to `stop`, ascending by (key, job). A job that leaves makes a gap."""

    size: Ints  # per slot; GAP where the slot is empty
    estimate: Floats  # per slot
    least_size: Ints  # per group of slots: lower bounds, which let a search skip the group
    least_estimate: Floats
    loose: Ints  # per group: 1 if its bounds may be lower than they need to be
    count: int  # waiting jobs
    stale: bool  # keys have changed with time since the last sort
    outdated: bool  # the order's own state has changed, so the queue becomes stale before the next pass
    reorders: int  # counts the sorts that have moved a job


class Releases(Block):
    """Processors that running jobs plan to free, summed by planned end, ascending."""

    time: Floats
    size: Ints
    count: int
    cursor: int  # where the last query stopped; the next one usually wants a place close by
    passed: int  # sum of `size` before the cursor


class Events(Block):
    """A binary heap ordered by (time, code)."""

    time: Floats
    code: Ints
    count: int


class Interruptions(Block):
    """Attempts that ended without finishing their job. A job's last attempt is its `start` and `end`."""

    job: Ints
    start: Floats
    end: Floats
    size: Ints  # processors held at the end
    estimate: Floats  # the estimate that the attempt ran with
    lost: Floats  # processor-seconds that the interruption cost the job
    test: Ints
    count: int


class Resizes(Block):
    """Changes to what running jobs hold, earliest first."""

    job: Ints
    start: Floats  # when the attempt started
    time: Floats
    size: Ints  # processors held before the change
    released: Ints  # negative if the job grew
    count: int


class Progress(Block):
    """Per job, what effects have done to its current attempt. Without effects, at most `unfinished` is kept."""

    pace: Floats  # the factors of its rate: one for each effect, and a last one for the speed of its nodes
    resumes: Floats  # the end of its current pause
    saved: Floats  # seconds of work that checkpoints have saved
    asked: Ints  # its size in the queue, if it now holds another number of processors; else 0
    unfinished: Floats  # seconds of work that were left when it was killed, cancelled or given up on
    undone: float  # the effects' answer to UNDONE
    kills_delayed: bool  # a delay does not stretch a job's limit


class Dependencies(Stage):
    """What holds jobs outside the queue: `function(stage, state, news, job)`; `core.arrivals` lists the news.

    A node is a job or, past the last job, the tasks of an array. Its successors are `successor[first[node] :
    first[node + 1]]`.
    """

    first: Ints
    successor: Ints
    unfinished: Ints  # per node: its predecessors that have not finished, and 1 while a limit keeps it from submission
    unsubmitted: Ints  # per node: its predecessors that are not submitted, and 1 until it arrives; then negative
    think_time: Floats  # per job: the pause between the end of its last predecessor and its joining the queue
    cancelled_at: Floats  # per job; empty if no job is cancelled
    submitted: Places
    accruing: Places
    hidden: Ints  # per job: 1 for a workflow's task, which is revealed only as it joins the queue
    failures: Ints  # per job: the attempts that are still to fail
    whole_work: Floats  # per job: what an attempt after a failure has to do
    queued: int  # how many jobs have joined the queue
    joined: Ints  # empty, unless an observer or a tester wants those jobs: the nth is at n modulo the length


class UsageCounters(Stage):
    """Caps on what may run at once, laid out as in `JobCounters`. `function(stage, state)` updates running minutes."""

    row: Ints  # per job. It alone ties a job to its limits, so swapping two entries swaps two routes.
    rows: Ints
    factor: Floats
    first: Ints
    counter: Ints
    field: Ints
    left: Ints  # per counter: what the cap still allows
    updated: float  # the time from which running jobs hold their minutes
    needs_timer: bool  # some cap is on running minutes, and their timer is not set

    def shortage(self, job: int, size: int, limit: float) -> str | None:
        """Which kind of cap holds a waiting job, if any does."""
        row = self.rows[self.row[job] :]
        first = self.first[row[GROUP] * SECTIONS :]
        if self.left[row[THROTTLE]] < 1:
            return "as many tasks of its array run as its throttle allows"
        for at in range(first[0], first[OTHER_MINUTES]):
            left, field = self.left[self.counter[at]], self.field[at]
            if field == SIZE and left < size:
                return f"it needs {size} processors and a limit on those in use leaves it {max(left, 0)}"
            if field != SIZE and max(left, 0) < int(row[field] * (limit if at >= first[HOLDING_MINUTES] else 1)):
                return "a limit on the number of running jobs, or on what they hold, is reached"
        return None


class Listener(Stage):
    """The part of a stage that runs a user's code. If it has a function, `core.listeners` calls that with news."""

    is_active: bool  # the user's code is running, so that an exception comes from there

    def explain(self, error: Exception) -> str:
        """An exception from that code, with its place."""
        raise NotImplementedError


class PolicyStage(Stage):
    _listeners: tuple[Listener, ...] = ()  # its own, and those of the stages inside it

    def prepare(self, workload: "Workload") -> None:
        """Called before the run. A stage may take what jobs state on submission, and what the machine says."""

    def connect(self, effects: "Mapping[str, Effect]") -> None:
        """Called after `prepare`, with the run's effects by name. A stage may keep what a scheduler can see of them."""

    def knows_every_job(self) -> bool:
        """Whether it keeps arrays per job, which jobs added later would be missing from."""
        return type(self).prepare is not PolicyStage.prepare


class Scorer(PolicyStage):
    """A number per job: `function(stage, view, batch)`. Orders and run-time estimates are scorers."""

    changes_with_time: bool
    valid_until: float  # an order that changes only now and then sets this to the time of its next change
    is_sequence: bool  # an estimate that has further requests for a job that outlives its first

    def keeps_own_memory(self) -> bool:
        """Whether all that it remembers lies in the stage, so that a copy can be called without affecting the run."""
        return True


class Corrector(Scorer):
    """Replaces an estimate that its job has outlived, or requeues the job. Without one, the limit is the estimate."""

    quiet: bool  # no pass follows a correction


class Selector(PolicyStage):
    """One scheduling pass: `function(stage, view)` starts jobs and returns PASS_OVER or NEED_DECISION."""

    books_many: bool  # it may hold more than one reservation at a time
    books_whole_nodes: bool  # it chooses nodes as Slurm does, and its reservations hold them whole
    booking_resolution: float  # then they begin and end at multiples of this time
    booking_window: float  # and none begins further ahead than this
    ignores_licenses: bool  # it reserves no licences, so they hold a job back in the way that a usage limit does


class Placer(PolicyStage):
    """Which nodes a job gets: `function(stage, view, job, batch)` moves those that it prefers to the front.

    The batch lists the nodes, or types of whole nodes, that have room, keyed by what the job would leave unused there.
    Without a placer, a job gets the nodes with the lowest numbers.
    """

    may_choose_slower: bool  # it is offered slower nodes even if enough faster ones have room
    begin: float  # during a call: the span for which the nodes have room
    end: float


class Allocator(PolicyStage):
    """How many processors each moldable task gets. It has no compiled code, and chooses before the run."""

    def sizes(self, workload: "Workload") -> Ints:
        """A size for each job. The sizes of rigid jobs are ignored."""
        raise NotImplementedError

    def choose(self, workload: "Workload") -> tuple[Ints, dict[str, Floats]]:
        """The sizes, and by the name of a pool the amounts that replace those which the tasks state."""
        return self.sizes(workload), {}


class Controller(PolicyStage):
    """Acts on running jobs: `function(stage, view, after)`, before and after each pass, even if nothing waits."""


class Tester(Controller):
    """A controller that starts test runs through `core.short_runs`, which keeps these fields."""

    stop: int  # the address of `stop_test`
    nodes_of: int  # that of `ledgers.fingerprint.nodes_of`; 0 if a job can always get the nodes of its test again
    stopped: Batch  # the jobs whose tests were stopped at this instant, with their places in `State.interruptions`

    # Per job
    began: Floats  # the start of its test; minus infinity if it has had none
    key: Floats  # in the queue
    credit: Floats  # seconds of work that it saves by going on; 0 unless it is in `stopped`
    nodes: Ints
    went_on: Ints


class Sharer(PolicyStage):
    """Divides the file system's bandwidth when there is too little: `function(stage, view, transfers)`."""


class Ledger(Stage):
    """What is free of every resource: `function(stage, view, request, job)`; `core.ledger` lists the requests."""

    time: float  # the answer to EARLIEST and BOOK
    speed: float  # the answer to TAKE
    top_speed: float  # of the fastest node
    usable_types: int  # a mask of the node types that FITS may use
    scored_route: int  # if not 0, an order is to score its job as in the partition of this route
    seeks: bool  # it answers SEEK
    plans: bool  # it is a `Planner`, which holds any number of bookings
    counts_nodes: bool  # a count of processors does not tell which nodes are free, so jobs cannot be resized
    limits: UsageCounters

    _workload: "Workload"

    def shortage(self, state: "State", job: int) -> str:
        """Why a job does not fit now."""
        raise NotImplementedError

    def _limit_or_pool_shortage(self, state: "State", job: int, free: Ints) -> str | None:
        requests = self._workload.requests
        if state.has_limits and (reason := self.limits.shortage(job, state.size[job], state.limit[job])):
            return reason
        for pool, (name, capacity) in enumerate(requests.machine.pools.items()):
            if requests.pool_demand[job, pool] > free[pool]:
                left = capacity * free[pool] / requests.pool_capacity[pool]
                return f"it needs {self._workload.amounts(name)[job]:g} of {name} and {left:g} of {capacity:g} are free"
        return None


class Effect(Stage):
    """A part of the world: `function(stage, state, event, subject)`; `core.hooks` lists the events."""

    number: int  # its place in `State.effects`
    gates: bool  # it answers PERMIT
    timers: int  # about how many it may set, which the run's budget of events allows for

    _listeners: tuple[Listener, ...] = ()  # the part that runs a user's code

    def connect(self, effects: "Mapping[str, Effect]") -> None:
        """Called before the run, with all of its effects by name."""

    def close(self, state: "State") -> None:
        """Called when all jobs have ended. Keep what the metrics need, and not the state."""


class View(Block):
    """What a real scheduler knows. A job's entries are zero until it arrives, and a task's until it is ready."""

    now: float
    origin: float  # the first submit
    machine_size: int
    free: int  # processors that no running job has asked for
    arrived: int  # how many jobs have arrived
    disruptions: int  # counts the events that make reservations void, such as an overrun, a resize or a failure
    timers: int  # counts the timers that have been handled, other than the policy's own
    policy_stream: int  # seed of the policy's random numbers
    down: int  # processors that are out of service: neither free nor held by a job
    has_effects: bool
    is_gated: bool  # an effect limits what may start
    has_ledger: bool  # the machine is more than a count of processors
    has_limits: bool
    has_dependencies: bool  # jobs may be held outside the queue or cancelled, or may not age in it

    ledger: Ledger
    eligible: Floats  # per job, with dependencies: when it joins the queue, once that is known
    accrues_from: Floats  # per job, with dependencies: see `core.arrivals.ages_from`
    displaced: Ints  # the jobs that ran in a recorded state, but found no room; they go first in any order
    queue: Queue
    releases: Releases
    order: Scorer  # without a function, first come is first served
    running: Ints  # the first `running_count` are the running jobs, in no order
    running_count: int
    finished: Ints  # the first `finished_count` are the finished jobs, earliest first
    finished_count: int

    # Per job
    status: Ints
    place: Ints  # its slot in the queue, or in `running`
    submit: Floats
    size: Ints  # while it runs: what it holds now
    user: Ints  # numbered by first appearance in the whole log; -1 if unknown
    limit: Floats
    estimate: Floats  # the run time that planning assumes
    start: Floats  # of the current attempt
    planned_end: Floats  # later than `now` while the job runs
    stretch: Floats  # time that effects and slow nodes have added to the limit of the current attempt
    ran_before: Floats  # time spent in interrupted attempts other than stopped tests, which is not wait


class State(View):
    """The view, and what only the engine and its effects may see."""

    # Per job, from the log
    log_submit: Floats
    log_size: Ints
    log_user: Ints
    log_limit: Floats
    work: Floats  # seconds at full speed that the current or next attempt needs

    began: float  # the first submit, or the time of a recorded state
    done_before: Floats  # per job: seconds at full speed that its interrupted attempts have taken off `work`
    end: Floats  # per job; recomputed only when its rate changes
    rate: Floats  # per job: work done per second; kept only when there are effects or a ledger
    dependencies: Dependencies
    rerun_if_failed: int  # the address of that function of `core.reruns`; 0 if no job will fail
    events: Events
    interruptions: Interruptions
    resizes: Resizes
    resized: bool  # some job has had another size than the log's
    reshaped: bool  # some job has been given another size and limit while it waited
    progress: Progress
    single: Batch  # scratch for scoring one job

    estimator: Scorer  # without a function, the estimate is the limit
    corrector: Corrector
    selector: Selector
    controllers: Stages
    tester: Tester  # one of them, if it has a function
    effects: Stages
    listeners: Stages
    proposed_start: float  # during PERMIT: when the job would start; an effect that objects moves it later
    reserved_start: float  # during RESERVED: when the job is to start
    in_pass: bool  # the selector is waiting for a decision
    in_control: bool  # the controllers are due after the pass
    instants: int  # how many instants have been handled
    saves_every: float  # seconds of work between the points from which a preempted job goes on; 0: any point
    restart_cost: float  # seconds of work that each attempt after a preemption adds

    _job_ids: pa.ChunkedArray
    _listeners: tuple[Listener, ...] = ()  # including those without a function

    def explain(self, error: Exception) -> str:
        """An exception that has come out of the event loop, as a message."""
        if active := next((listener for listener in self._listeners if listener.is_active), None):
            return f"at time {self.now:.15g}, {active.explain(error)}"
        return f"at time {self.now:.15g} a stage raised {type(error).__name__}: {error}"

    def name_of(self, job: int) -> str:
        return f"job {self._job_ids[job].as_py()}"

    def refuse_start(self, job: int) -> NoReturn:
        if not 0 <= job < self.arrived:
            raise PolicyError(f"the policy started job number {job}, but only {self.arrived} have arrived.")
        if self.status[job] == HELD:
            reason = "it waits for the jobs that it depends on, or for a limit on submitted jobs"
        elif self.status[job] != QUEUED:
            reason = "it is already running" if self.status[job] == RUNNING else "it has finished"
        elif self.size[job] > self.free:
            reason = f"it needs {self.size[job]} processors and {self.free} of {self.machine_size} are free"
        elif self.has_ledger and self.proposed_start <= self.now:
            reason = self.ledger.shortage(self, job)
        else:
            reason = f"an effect holds it until {self.proposed_start:.15g}"
        raise PolicyError(f"the policy started {self.name_of(job)} at time {self.now:.15g}, but {reason}.")

    def refuse_size(self, job: int, size: int) -> NoReturn:
        too_few = f"it holds {self.size[job]} and {self.free} are free"
        reason = too_few if self.status[job] == RUNNING else "it is not running"
        raise PolicyError(
            f"the policy gave {self.name_of(job)} {size} processors at time {self.now:.15g}, but {reason}."
        )

    def refuse_key(self, job: int) -> NoReturn:
        raise PolicyError(
            f"the order gave NaN for {self.name_of(job)} at time {self.now:.15g}. "
            "Look for 0/0, 0*inf or the logarithm of a negative number; wait is 0 on arrival."
        )

    def refuse_estimate(self, job: int, estimate: float) -> NoReturn:
        raise PolicyError(f"the estimate for {self.name_of(job)} is {estimate}; it must be positive and finite.")

    def refuse_timer(self, time: float) -> NoReturn:
        raise PolicyError(f"a timer was set for {time:.15g} at time {self.now:.15g}; it must lie in the future.")
