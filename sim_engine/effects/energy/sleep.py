"""Switching idle nodes off. Nodes are counted, not named: a job takes those that fell idle last."""

from sim_engine.core.effects import pause, set_effect_timer
from sim_engine.core.state import Effect, State
from sim_engine.effects.energy.model import BOOTED, FALLS_ASLEEP, PowerModel
from sim_engine.native import ROOM, Block, Floats, Stage, address_of, call_python, compiled

_ROUNDING = 1e-6  # the fraction of a node that rounding may leave


class Awake(Block):
    """Idle nodes that are on, in groups `first` to `stop` by the time at which they go off."""

    until: Floats
    nodes: Floats
    first: int
    stop: int


class Sleep(Stage):
    """`function(sleep, state, effect, free, job)` follows the number of free nodes. A job that took some may boot.

    It is absent if nodes never sleep.
    """

    model: PowerModel
    after: float
    free: float
    asleep: float
    awake: Awake
    booting: Floats  # per job: how many of its nodes boot
    booted: Floats  # per job: when those nodes are up


@compiled
def _follow(sleep: Sleep, state: State, effect: Effect, free: float, job: int) -> int:
    awake, taken = sleep.awake, sleep.free - free
    sleep.free = free
    while awake.first < awake.stop and awake.until[awake.first] <= state.now:
        sleep.asleep += awake.nodes[awake.first]
        awake.first += 1
    if taken < -_ROUNDING:
        if awake.stop == len(awake.until):
            call_python(awake, "grow")
        awake.until[awake.stop], awake.nodes[awake.stop] = state.now + sleep.after, -taken
        awake.stop += 1
        set_effect_timer(effect, state, state.now + sleep.after, FALLS_ASLEEP)
    while taken > _ROUNDING and awake.first < awake.stop:
        some = min(taken, awake.nodes[awake.stop - 1])
        taken -= some
        awake.nodes[awake.stop - 1] -= some
        awake.stop -= awake.nodes[awake.stop - 1] <= _ROUNDING
    if taken > _ROUNDING:
        sleep.asleep -= taken
        if job >= 0 and state.now + sleep.model.boot_time > state.now:
            before, booted = max(sleep.booted[job], state.now), state.now + sleep.model.boot_time
            sleep.booting[job] = taken + (sleep.booting[job] if before > state.now else 0.0)
            sleep.booted[job] = booted
            set_effect_timer(effect, state, booted, BOOTED + job)
            pause(state, job, booted - before)
    return 0


def new_sleep(model: PowerModel, after: float | None) -> Sleep:
    if not after:
        return Sleep.zeros(0, model=model, awake=Awake.zeros(0))
    jobs = len(model.nodes)
    return Sleep.zeros(jobs, function=address_of(_follow), model=model, after=after, awake=Awake.zeros(ROOM))
