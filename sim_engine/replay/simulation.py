"""One policy on one workload with one seed: run it whole, or pause it, copy it and go on."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, PolicyError, SchedlabError
from sim_engine.combinations.rules import Combination, Part
from sim_engine.core import loop
from sim_engine.core.hooks import BEGIN, notify
from sim_engine.core.run_minutes import UPDATE_PERIOD
from sim_engine.core.short_runs import join_continued
from sim_engine.core.state import Effect, State
from sim_engine.effects.reporting import reporting
from sim_engine.effects.switches import warn_of_unswitched
from sim_engine.metrics.bounds import BoundFactors, lower_bounds
from sim_engine.metrics.schedule import Refused
from sim_engine.native import Ints
from sim_engine.replay.initial_state import PolicyStages, extend_state, new_state
from sim_engine.replay.result import Result
from sim_engine.workflows.speedup import resized
from sim_engine.workloads.columns import LOG_ROW, set_columns
from sim_engine.workloads.workload import Workload

if TYPE_CHECKING:
    from sim_engine.effects.settings import Effects

_STEPS_PER_CALL = 1024  # compiled code cannot see Ctrl-C, so it hands back control this often


class BuildsStages(Protocol):
    """What the engine needs of a policy."""

    @property
    def parts(self) -> Sequence[Part]: ...

    def build(self) -> PolicyStages: ...


class Simulation:
    """A replay that can pause between instants, be copied and resume.

    Args:
        workload, policy, seed, overrun, unknown_limit, max_events, effects: As in `simulate`.
        built: Compiled effects by name, which are copied into the run. This serves tests of the engine.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> simulation = schedlab.Simulation(jobs, schedlab.make("easy")).run(until=7)
        >>> simulation.now, simulation.done
        (5.0, False)
        >>> simulation.copy().result().metrics["makespan"]
        40.0
    """

    def __init__(
        self,
        workload: Workload,
        policy: BuildsStages,
        *,
        seed: int = 0,
        overrun: bool | None = None,
        unknown_limit: str = "longest",
        max_events: int | None = None,
        effects: "Effects | Mapping[str, Any] | None" = None,
        built: Mapping[str, Effect] | None = None,
    ) -> None:
        if isinstance(policy, str):
            raise InputError(f"the policy is the text {policy!r}; pass schedlab.make({policy!r}).")
        if not hasattr(policy, "build"):
            remedy = "pass what schedlab.make returns, as in schedlab.make('easy', order=mine)"
            raise InputError(f"the policy is {getattr(policy, '__name__', 'a ' + type(policy).__name__)}; {remedy}.")
        stages, parts, settings = policy.build(), policy.parts, None
        if effects:
            from sim_engine.effects.settings import read_effects  # a replay without effects never imports their keys

            settings = read_effects(effects)
            overrun, parts = settings.overrun_option(overrun), [*settings.parts, *parts]
        warn_of_unswitched()
        self._log = workload.under(overrun, unknown_limit)
        self._stated = workload = self._log.released  # for the lower bounds, which all policies share
        workload.check_has_measured_jobs()
        Combination(parts, workload).check()
        if stages.allocate:
            workload = resized(workload, *stages.allocate.choose(workload))
            Combination(parts, workload).check()  # the new sizes may change how jobs lie on the machine's nodes
        self.effects = copy.deepcopy(dict(built)) if built else {}  # the compiled effects by name
        self._effect_names: tuple[str, ...] = ()
        self._bound_factors: BoundFactors | None = None
        self._refused: Refused | None = None
        if settings is not None:
            settings = settings.settled(workload, overrun)
            self._effect_names, self._bound_factors = settings.names, settings.bound_factors(workload, seed)
            workload, self._refused = settings.admit(workload, seed)
            self.effects |= settings.build(workload, seed)
        self.workload = workload
        self.state = new_state(workload, stages, self.effects, seed)
        self._max_events = max_events
        self._timers = sum(effect.timers for effect in self.effects.values())
        if self.effects:
            self.state.progress.kills_delayed = settings is not None and settings.delays == "kill"
            self._explained(notify, BEGIN, 0)
        if self.state.ledger.limits.function:
            self._timers += int(workload.replayed_runtime.sum() / UPDATE_PERIOD)
        if self.state.origin < self.state.began:
            from sim_engine.replay.history import resume_running

            self._explained(resume_running)

    def _explained(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function of the state. An exception from a user's compiled code gets its place."""
        try:
            return function(self.state, *arguments)
        except (SchedlabError, MemoryError):
            raise
        except Exception as error:
            raise PolicyError(self.state.explain(error)) from error

    @property
    def now(self) -> float:
        """The last instant handled, on the log's clock."""
        return self.state.now

    @property
    def done(self) -> bool:
        """Whether every job has ended."""
        return self.state.finished_count == len(self.workload)

    @property
    def needs_decision(self) -> bool:
        """Whether the selector has paused in mid-pass. Write the answer into `state.selector`, then `run` again."""
        return self.state.in_pass

    @property
    def result_rows(self) -> Ints:
        """For each job of `workload`, its row in the result's `jobs`; -1 for a background job."""
        workload = self.workload
        jobs = np.arange(len(workload)) if workload.background is None else np.flatnonzero(~workload.background)
        if self._stated is not self._log:
            jobs = jobs[np.argsort(workload.jobs[LOG_ROW].to_numpy()[jobs])]
        rows = np.full(len(workload), -1)
        rows[jobs] = np.arange(len(jobs))
        return rows

    def run(self, until: float = math.inf) -> Self:
        """Go on to the end, to the last instant up to `until`, or to the next decision.

        Args:
            until: A time in seconds on the log's clock.

        Returns:
            This simulation, so that calls can be chained.
        """
        return self.run_with(loop.advance, until)

    def run_with(self, advance: Callable[[State, float, int], int], until: float) -> Self:
        """As `run`, with a function that stands in for `loop.advance`."""
        state = self.state
        budget = 1_000_000 + 100 * len(self.workload) + self._timers if self._max_events is None else self._max_events
        while True:
            stop = self._explained(advance, float(until), min(_STEPS_PER_CALL, max(0, budget - state.instants)))
            if stop == loop.STALLED:
                for message in filter(None, (effect.explain_stall(state) for effect in reporting(self.effects))):
                    raise PolicyError(message)
                first = state.name_of(state.queue.job[state.queue.first])
                raise PolicyError(
                    f"the policy never started {first}: at time {state.now:.15g} the machine is idle, "
                    f"nothing more will happen, and the queue holds {state.queue.count}."
                )
            if stop != loop.OUT_OF_STEPS:
                return self
            if state.instants >= budget:
                raise PolicyError(
                    f"the replay used its budget of {budget:,} events with {state.finished_count:,} of "
                    f"{len(self.workload):,} jobs finished. Raise max_events if the policy needs that many."
                )

    def copy(self) -> Self:
        """An independent replay in the same state."""
        twin = copy.copy(self)
        shared = {id(self.state._job_ids): self.state._job_ids}
        twin.state, twin.effects = copy.deepcopy((self.state, self.effects), shared)
        return twin

    def add_jobs(self, jobs: pa.Table) -> None:
        """Add jobs, with the workload's columns, that are submitted after `now`.

        This is refused on a described machine, with effects, and with a stage that keeps data for each job.

        Args:
            jobs: The new jobs, with the same columns as `workload.jobs`.

        Example:
            >>> import schedlab
            >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
            >>> simulation = schedlab.Simulation(jobs, schedlab.make("easy")).run(until=2)
            >>> simulation.add_jobs(jobs.jobs.slice(1))
            >>> simulation.result().metrics["jobs"]
            3
        """
        log = self._log.with_jobs(jobs)
        first = min(jobs["submit"].to_numpy(), default=math.inf)
        if first < self.now or (first == self.now and self.state.instants):
            raise InputError(f"a job submitted at {first:.15g} cannot join a replay that is at {self.now:.15g}.")
        extend_state(self.state, log.released)
        self._log, self.workload, self._stated = log, log.released, log.released

    def result(self) -> Result:
        """Run to the end, if that is still to do, and return the outcome."""
        if not self.run().done:
            raise PolicyError("the policy is waiting for a decision; drive it with Simulation.run.")
        for effect in self.effects.values():
            self._explained(effect.close)
        if self.state.tester.function:
            join_continued(self.state)
        workload = _as_reshaped(self.workload, self.state) if self.state.reshaped else self.workload
        bounds = partial(self._bound_factors.bounds if self._bound_factors else lower_bounds, self._stated)
        was_released = self._stated is not self._log
        return Result(workload, self.state, self.effects, self._effect_names, bounds, self._refused, was_released)


def _as_reshaped(workload: Workload, state: State) -> Workload:
    """The workload with the size and the times that each job had when it last left the queue."""
    asked, is_same = state.progress.asked, state.limit == workload.limit
    columns = {
        "size": np.where(asked, asked, state.size) if len(asked) else state.size.copy(),
        "runtime": np.where(is_same, workload.runtime, state.limit * (workload.runtime / workload.limit)),
        "limit": state.limit.copy(),
    }
    return replace(workload, jobs=set_columns(workload.jobs, columns))


def simulate(
    workload: Workload,
    policy: BuildsStages,
    *,
    seed: int = 0,
    overrun: bool | None = None,
    unknown_limit: str = "longest",
    max_events: int | None = None,
    effects: "Effects | Mapping[str, Any] | None" = None,
) -> Result:
    """Replay a workload under a policy, and return the schedule with its metrics.

    Args:
        workload: The jobs and their machine, as from `read_workload` or `generate_workload`.
        policy: A policy from `make`.
        seed: The seed of all random numbers that the policy and the effects draw.
        overrun: Whether jobs run past their time limits. By default they do only if cutting them at their limits
            would remove over 2% of the log's work.
        unknown_limit: What a job that requests no time is planned with: "longest", the longest limit of its partition
            or of the log, or "runtime", its true run time.
        max_events: The most instants to handle, so that a runaway policy fails at the same point on every computer.
            The default is a million plus 100 per job, and more with effects that set timers.
        effects: The keys of effects with their values, as in `{"power.node_watts": 300}`.

    Example:
        >>> import schedlab
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> result = schedlab.simulate(jobs, schedlab.make("easy"), effects={"power.node_watts": 100})
        >>> result.metrics["mean_wait"], result.metrics["energy_joules"]
        (2.5, 16000.0)
    """
    return Simulation(
        workload,
        policy,
        seed=seed,
        overrun=overrun,
        unknown_limit=unknown_limit,
        max_events=max_events,
        effects=effects,
    ).result()
