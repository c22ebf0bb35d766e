"""The compiled effect `malleability`. A job that changes size pauses, then goes on at the pace of its new size."""

from sim_engine.core.effects import pause, set_pace
from sim_engine.core.hooks import RESIZED, STARTED
from sim_engine.core.state import State
from sim_engine.effects.malleability.settings import Malleability
from sim_engine.effects.reporting import ReportingEffect
from sim_engine.effects.section import EffectContext
from sim_engine.metrics.schedule import Schedule
from sim_engine.native import Block, Floats, Ints, address_of, compiled, inlined, ints
from sim_engine.workflows.speedup import Curves
from sim_engine.workloads.workload import Workload


class Elasticity(Block):
    """What a scheduler knows of malleable jobs. The arrays are per job, and the first five those of `Curves`."""

    serial: Floats
    communication: Floats
    parallelism: Floats
    least: Ints
    most: Ints
    asked: Ints  # its size in the queue
    changed: Floats  # when it last started or changed size; another change at that instant is free
    resumes: Floats  # the end of the pause that followed
    pause: float


class Resizing(ReportingEffect):
    elasticity: Elasticity
    steered: bool  # a controller sets this. Without one, only another effect changes sizes.
    resizes: Ints  # per job

    def metrics(self, workload: Workload, schedule: Schedule) -> dict[str, float]:
        return {"resizes": int(self.resizes[workload.counted].sum())}


@inlined
def time_on(elasticity: Elasticity, job: int, size: int) -> float:
    """As `Curves.time`."""
    serial = elasticity.serial[job]
    return (1 - serial) / min(size, elasticity.parallelism[job]) + serial + elasticity.communication[job] * (size - 1)


@compiled
def _follow_size(resizing: Resizing, state: State, event: int, job: int) -> int:
    elasticity = resizing.elasticity
    if resizing.steered and (event == STARTED or event == RESIZED):
        size = state.size[job]
        asked = elasticity.asked[job] = state.progress.asked[job] if state.progress.asked[job] else size
        set_pace(resizing, state, job, time_on(elasticity, job, asked) / time_on(elasticity, job, size))
        if event == RESIZED and elasticity.changed[job] < state.now:
            resizing.resizes[job] += 1
            pause(state, job, elasticity.pause)
        elasticity.changed[job], elasticity.resumes[job] = state.now, state.progress.resumes[job]
    return 0


def new_elasticity(curves: Curves, seconds: float) -> Elasticity:
    return Elasticity.zeros(len(curves.least), **curves._asdict(), pause=seconds)


def new_malleability(keys: Malleability, context: EffectContext) -> Resizing:
    elasticity = new_elasticity(keys.curves(context.workload, context.seed), keys.pause)
    return Resizing(function=address_of(_follow_size), elasticity=elasticity, resizes=ints(len(context.workload)))
