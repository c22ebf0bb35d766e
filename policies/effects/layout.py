"""What schedlab keeps for a user's effect in one replay, and the mistakes for which it stops that replay."""

from typing import NoReturn

from policies.stages.function import HOOKS
from policies.stages.scope import Scope
from sim_engine.base.errors import PolicyError
from sim_engine.base.units import format_duration
from sim_engine.core.state import Batch, Effect, State
from sim_engine.native import Block, Floats, Ints

ARGUMENTS = {
    **dict.fromkeys((*HOOKS, "on_resize", "on_job_timer"), ("job", "world")),
    "on_timer": ("tag", "world"),
    "on_begin": ("world",),
    "on_finish": ("world",),
    "gate": ("job", "time", "world"),
}
"""The methods that an effect may have. The first five have the numbers of the news in `core.listeners`."""

ON_SUBMIT, ON_START, ON_INTERRUPT, ON_END, ON_CANCEL, ON_RESIZE = range(6)
ON_JOB_TIMER, ON_TIMER, ON_BEGIN, ON_FINISH, GATE = range(6, 11)

# The subject of a timer is one of these, plus KINDS times a tag or a job.
TAGGED, OF_JOB, STOP, OPENING, KINDS = range(5)

ACTIONS = ("set_rate", "pause", "interrupt", "suspend", "kill", "set_job_timer", "work_done", "work_left", "rate")
SET_RATE, PAUSE, INTERRUPT, SUSPEND, KILL, SET_JOB_TIMER, WORK_DONE, WORK_LEFT, RATE = range(len(ACTIONS))

ROUNDING = 1e-3  # seconds by which a timer may lie in the past
MOST_TAGS = 1_000_000
MOST_REPEATS = 10_000  # of a step that gets the replay no further
IDLE_TIMERS, IDLE_SECONDS = 1000, 100 * 86400.0  # a machine that stays idle through both will stay so for ever


class Tags(Block):
    due: Floats  # per tag: when its timer is meant to go off; others are stale
    drawn: Ints  # per stream: how many numbers it has given


class WorldScope(Scope):
    """`entry(scope, view, method, subject)` calls one of the user's methods."""

    methods: int  # a bit for each that the code has
    own: Effect  # it has the number of the effect, and says whether that gates
    has_begun: bool
    has_sped_up: bool
    epoch: float  # the site's wall clock at time 0 of the log
    measured_from: float
    job_stream: int
    machine_stream: int
    tags: Tags
    hurried: int  # how many timers have been set for the present, since `hurried_at`
    hurried_at: float

    # Per job
    ids: Ints
    is_measured: Ints
    is_running: Ints  # as far as the effect has heard
    due: Floats
    drawn: Ints
    stops_by: Ints  # the action that is to stop it at this instant, or 0
    saved: Floats  # the seconds of work that it then keeps
    least_work: Floats  # the least that it has had left after an interruption
    repeats: Ints  # its interruptions since then
    opens: Floats  # the gate's last later time for it
    entry_of: Ints  # its last place in `reserved`

    gate: int  # as `entry`, for the gate
    time: float  # the question to the gate, and then its answer
    reserved: Batch  # the reservations of the instant `instant`, keyed by their starts
    instant: int
    next_opening: float  # the earliest pass that the gate has asked for
    moved_job: int  # the gate has moved this job's start `moves` times in a row, lastly to `moved_to`
    moved_to: float
    moves: int

    # While the machine is idle and jobs wait
    idle_timers: int
    idle_since: float
    held_job: int  # one that the gate has refused since the last start, or -1

    def _refuse(self, method: str, problem: str) -> NoReturn:
        """Code in Python gets the line from its traceback."""
        place = f"{self._code.place_of(method)}: " if self._code.is_compiled else ""
        raise PolicyError(f"{place}{problem}")

    def _stop(self, problem: str) -> NoReturn:
        raise PolicyError(f"the effect '{self._code.name}' ({self._code.source}) {problem}")

    def refuse_idle_job(self, state: State, action: int, job: int) -> NoReturn:
        problem = f"world.{ACTIONS[action]} needs a running job, and {state.name_of(job)} does not run."
        self._refuse(ACTIONS[action], f"{problem} Ask world.is_running(job) first.")

    def refuse_value(self, action: int, value: float) -> NoReturn:
        wanted = {SET_RATE: "above 0, and finite. To halt a job, use world.pause", PAUSE: "at least 0, and finite"}
        problem = f"world.{ACTIONS[action]} was given {value:g}. It must be {wanted.get(action, 'at least 0')}."
        self._refuse(ACTIONS[action], problem)

    def refuse_number(self, state: State, job: int) -> NoReturn:
        self._refuse("job", f"world.job was given {job}, but no job of that number has been submitted.")

    def refuse_tag(self, tag: int) -> NoReturn:
        self._stop(f"used the tag or stream {tag}. It must be a whole number from 0 to {MOST_TAGS - 1:,}.")

    def refuse_time(self, state: State, kind: int, time: float) -> NoReturn:
        method, now = "set_timer" if kind == TAGGED else "set_job_timer", state.now - state.origin
        if time >= now - ROUNDING:
            self._refuse(method, f"world.{method} is called again and again for the present time, {now:.15g}.")
        self._refuse(
            method, f"world.{method} was given {time:.15g} at time {now:.15g}. Give world.now plus a number of seconds."
        )

    def refuse_interruptions(self, state: State, job: int) -> NoReturn:
        self._stop(
            f"has interrupted {state.name_of(job)} {MOST_REPEATS:,} times, and the job gets no further. Let it keep "
            "some work with saved=, or give up on it with world.kill."
        )

    def refuse_answer(self, state: State, job: int, time: float) -> NoReturn:
        problem = f"moves the start of {state.name_of(job)} later and later" if time == time else "returned NaN"
        self._stop(
            f"has a gate that {problem}. Return a time at which the gate would agree. If that is not known yet, return "
            "math.inf: the gate is asked again after each start, end and timer."
        )

    def refuse_idleness(self, state: State) -> NoReturn:
        idle = f"the machine has been idle for {format_duration(state.now - self.idle_since)}"
        if self.held_job >= 0:
            self._stop(f"has a gate that never opens for {state.name_of(self.held_job)}: {idle}. {NEVER_OPENS}")
        first = state.name_of(state.queue.job[state.queue.first])
        raise PolicyError(f"the policy never started {first}: {idle}, and the queue holds {state.queue.count}.")


NEVER_OPENS = "Let the gate return the time at which it opens, or set a timer that opens it."
