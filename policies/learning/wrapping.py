"""`@agent`, which makes a policy of any function that could play the Gymnasium environment."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from policies.learning.interface import Interface, place_in, shape_of
from policies.learning.observing import Horizon, Observing, Starvation, effects_rules
from policies.learning.signals import feature_named
from policies.parameters import StageParameter
from policies.registry import PRESETS, STAGES, Preset, Role, StageKind, register
from policies.stages.function import CALL, UserCode, decorator
from sim_engine.base.errors import InputError, PolicyError, describe_failure, excerpt
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.state import State, View
from sim_engine.native import address_of, call_python, call_stage, compiled
from sim_engine.programs.declarations import declares, declaring_file
from sim_engine.workloads.workload import Workload

_ON_REQUEST = ("info", "random")  # further arguments, which an agent gets if it names them
_SAME_OPTIONS = "Give @agent the options of the environment in which it was trained."


class _Wrapped(Observing):
    _code: UserCode
    _interface: Interface
    _instance: Any  # of a class
    _values: Mapping[str, Any]  # the parameters of a function
    _shape: tuple[int, ...] | None  # of an observation: the one that it expects, and then the one that it gets
    _obeys_mask: bool
    _random: np.random.Generator | None = None

    def prepare(self, workload: Workload) -> None:
        self._spec = self._interface.spec(workload)
        expected, self._shape = self._shape, shape_of(self._spec)
        if expected not in (None, self._shape):
            of_machine = self._spec.observation in ("nodes", "resources")
            remedy = f"{_SAME_OPTIONS}{' This observation also depends on the machine.' if of_machine else ''}"
            raise InputError(f"{self._subject} expects observations of shape {expected}. {self._sight} {remedy}")
        super().prepare(workload)

    @property
    def _subject(self) -> str:
        code = self._code
        is_adapter = code.main.__code__.co_filename != code.source
        return f"{code.source if is_adapter else code.place_of()}: the agent '{code.name}'"

    @property
    def _sight(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in list(self._interface._asdict().items())[:4])
        return f"Its observations have the shape {self._shape}, from {options}."

    def act(self, state: State) -> None:
        code, choices, window = self._code, self.choices, self._interface.window
        observation = self.observer.values.astype(np.float32).reshape(self._shape or -1)
        subjects = [observation, np.arange(window) < choices.offered]
        subjects += [self._further(name, state) for name in code.arguments[CALL][2:]]
        try:
            action = self._instance(*subjects) if code.is_class else code.main(*subjects, **self._values)
        except Exception as error:
            failure = describe_failure(error, code.source).rstrip(".")
            is_misfit = any(word in failure.lower() for word in ("shape", "size", "dimension", "features"))
            raise PolicyError(f"{failure}. {self._sight} {_SAME_OPTIONS}" if is_misfit else failure) from error
        if (place := place_in(action, window)) is None:
            raise PolicyError(f"{self._subject} returned {_described(action)}. {_remedy(action, window)}")
        if place >= choices.offered and self._obeys_mask:
            raise PolicyError(
                f"{self._subject} chose the action {place} at time {state.now:.15g}, but the mask allows only 0 to "
                f"{choices.offered - 1}. Pass the mask on to the model. If it was trained without masks, declare it "
                "with obeys_mask=False: such an action then counts as 0, as it does in the environment."
            )
        choices.action = place if place < choices.offered else 0

    def _further(self, name: str, state: State) -> Any:
        if name == "info":
            mask = np.arange(self._interface.window) < self.choices.offered
            return {"time": state.now, "backfilling": self.choices.backfilling, "action_mask": mask}
        self._random = self._random or np.random.default_rng(state.policy_stream % 2**64)
        return self._random


def _described(action: Any) -> str:
    shape = tuple(getattr(action, "shape", ()))
    return f"an array of shape {shape}" if shape else excerpt(action)


def _remedy(action: Any, window: int) -> str:
    rule = f"It must return one whole number from 0 to {window - 1}."
    if isinstance(action, tuple):
        return f"{rule} If that is an action and a state, return only the action."
    if (size := math.prod(getattr(action, "shape", None) or [0])) == 1:
        return f"{rule} Take it out of the array with .item()."
    if size > 1:
        return f"{rule} If those are scores, return np.argmax(np.where(mask, scores, -np.inf))."
    return f"{rule} {_SAME_OPTIONS}" if place_in(action, 2**62) else rule


@compiled
def _ask(agent: _Wrapped, view: View) -> int:
    while call_stage(agent.choices, view) == NEED_DECISION:
        call_stage(agent.observer, agent.choices, view)
        call_python(agent, "act", view)
    return PASS_OVER


def _code_of(target: Any, name: str | None) -> UserCode:
    """A callable that is neither a function nor a class, such as a model's method, is called through an adapter."""
    if callable(target) and not (inspect.isfunction(target) or inspect.isclass(target)):
        if not name:
            raise InputError(f"{excerpt(target)} is not a function or a class, so give the agent a name=.")
        arguments = {CALL: ("observation", "mask")}
        code = UserCode(lambda seen, mask: target(seen, mask), arguments, name=name, compiled=False, parameters=())
        code.source = declaring_file()
        return code
    is_class = inspect.isclass(target)
    function = inspect.getattr_static(target, CALL, None) if is_class else target
    given = list(inspect.signature(function).parameters)[2 + is_class :] if inspect.isfunction(function) else []
    further = [word for word in given[: len(_ON_REQUEST)] if word in _ON_REQUEST]
    if further != given[: len(further)]:
        raise InputError(f"{target.__name__} must take '{further[0]}' straight after the observation and the mask.")
    return UserCode(target, {CALL: ("observation", "mask", *further)}, name=name, compiled=False)


def _has_own_horizon(code: UserCode) -> bool:
    """Then `backfill.horizon` sets the user's parameter, and only the option of `@agent` bounds overtaking."""
    return any(item.name == "horizon" for item in code.parameters)


def _builder(code: UserCode, interface: Interface, shape: Any, obeys_mask: bool) -> Callable[..., _Wrapped]:
    def build(starvation: float, **values: Any) -> _Wrapped:
        horizon = interface.horizon if _has_own_horizon(code) else values.pop("horizon")
        for name in interface.features:
            feature_named(name)
        stage = _Wrapped.over(interface.window, starvation, horizon, function=address_of(_ask))
        stage._code, stage._interface, stage._shape, stage._obeys_mask = code, interface, shape, obeys_mask
        stage._instance, stage._values = code.new_instance(values) if code.is_class else None, values
        return stage

    return build


@declares
def agent(
    function: Any = None,
    *,
    name: str | None = None,
    observation: str = "running",
    window: int = 50,
    slots: int = 32,
    features: Sequence[str] = (),
    starvation: float | str = math.inf,
    horizon: float | str = math.inf,
    settings: Mapping[str, Any] | None = None,
    shape: Sequence[int] | None = None,
    obeys_mask: bool = True,
) -> Any:
    """Register `act(observation, mask)` as a policy, which gives the schedule that it gives in the environment.

    The name is that of a preset, and of the backfill stage which that preset chooses.

    Args:
        function: It runs as Python, takes an observation and its mask, and returns an action. It may then take `info`,
            a NumPy generator `random`, and parameters. A class is made afresh for each replay, so it can keep state.
        name: The policy's name. The default is the function's name, or the class's in snake case.
        observation, window, slots, features, starvation, horizon, settings: As for the environment of its training.
        shape: The shape of the observations that it expects. A replay that would give another is refused.
        obeys_mask: With False, an action that the mask forbids counts as 0, as in the environment, and is no error.

    Example:
        >>> import numpy as np, schedlab
        >>> @schedlab.agent(observation="jobs", window=8)
        ... def shortest(observation, mask):
        ...     return np.argmin(np.where(mask, observation[:, 1], np.inf))
        >>> two = schedlab.Workload.from_arrays(
        ...     submit=[0, 0], runtime=[9, 5], limit=[9, 5], size=[1, 1], machine_size=1
        ... )
        >>> schedlab.simulate(two, schedlab.make("shortest")).jobs["start"].to_pylist()
        [5.0, 0.0]
    """
    interface = Interface.read(observation, window, slots, features, starvation, horizon, settings)
    if not (shape is None or (isinstance(shape, Sequence) and all(isinstance(size, int) for size in shape))):
        raise InputError(f"shape is {excerpt(shape)}; give whole numbers, such as model.observation_space.shape.")

    def declare(target: Any) -> None:
        code = _code_of(target, name)
        if any(item.name == "starvation" for item in code.parameters):
            raise InputError(f"every agent has the parameter 'starvation' already. Rename that of '{code.name}'.")
        parameters = (*code.parameters, StageParameter("starvation", Starvation, interface.starvation))
        parameters += () if _has_own_horizon(code) else (StageParameter("horizon", Horizon, interface.horizon),)
        build = _builder(code, interface, None if shape is None else tuple(shape), obeys_mask)
        rules = effects_rules(lambda *_: code.name if observation == "effects" else None)
        source = declaring_file()
        register(PRESETS, Preset(code.name, code.summary, {"backfill": code.name}, source))
        try:
            kind = StageKind(code.name, code.summary, parameters, build, source, rules, interface.settings)
            register(STAGES[Role.BACKFILL], kind)
        except InputError:
            del PRESETS[code.name]
            raise

    return decorator(function, declare)
