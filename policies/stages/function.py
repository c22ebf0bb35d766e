"""What all stages that are made from a user's function or class share: their names, parameters, methods and errors."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numba

from policies.parameters import StageParameter, users_parameters
from policies.registry import ORACLE, STAGES, Role, StageKind, register
from policies.stages.columns import OPTIONAL, is_optional
from policies.stages.source import Read, certain_reads, names_in, reachable, reads_in
from sim_engine.base.errors import InputError, PolicyError, describe_failure, excerpt, suggest
from sim_engine.combinations.rules import Caution, Combination, Part, Rule

CALL = "__call__"
FORMULA = "formula"  # stands for the source file of an order that is a formula

HOOKS = dict.fromkeys(("on_submit", "on_start", "on_interrupt", "on_end", "on_cancel"), ("job",))
"""The methods by which a class hears of jobs, with their arguments, in the order of the news in `core.listeners`."""


class UserCode:
    """A function whose first arguments come from the engine, or a class with such methods.

    A function's further arguments are its parameters. A class has those of its `__init__`, and is made once per replay.
    """

    def __init__(
        self,
        target: Any,
        arguments: Mapping[str, Sequence[str]],
        *,
        name: str | None = None,
        compiled: bool = True,
        label: str | None = None,
        parameters: tuple[StageParameter, ...] | None = None,
    ) -> None:
        """`arguments` names those of each method that the engine may call. A function stands for the method `CALL`.

        `label` stands for the code in the disk cache. Users' code gets none and is compiled in each process, since it
        may depend on any other file.
        """
        self.target = target = getattr(target, "py_func", target)
        self.is_class, self.arguments = inspect.isclass(target), arguments
        if not (self.is_class or inspect.isfunction(target)):
            raise InputError(f"a stage must be a function or a class, and this is a {type(target).__name__}.")
        self.name = name or (_in_snake_case(target.__name__) if self.is_class else target.__name__)
        self.summary = (inspect.getdoc(target) or "").partition("\n")[0] if target.__doc__ else ""
        self.methods: dict[str, Any] = self._checked_methods() if self.is_class else {CALL: target}
        self.source: str = self.main.__code__.co_filename
        is_built_in = (target.__module__ or "").startswith("policies.") and parameters is None
        self.label = label or (target.__name__ if is_built_in else None)
        if parameters is None and self.is_class:
            parameters = () if target.__init__ is object.__init__ else users_parameters(target.__init__, ["self"])
        self.parameters = users_parameters(target, arguments[CALL]) if parameters is None else parameters
        self.is_compiled = compiled and not numba.config.DISABLE_JIT
        self.sees_log = self.name.partition("-")[0] == ORACLE
        self.compilations: list[Any] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> "UserCode":
        return self

    @property
    def main(self) -> Any:
        """The method that stands for the class in messages."""
        return next(self.methods[name] for name in self.arguments if name in self.methods)

    def _checked_methods(self) -> dict[str, Any]:
        title, members = self.target.__name__, _members(self.target)
        methods = {name: item for name, item in members.items() if inspect.isfunction(item)}
        for name, method in methods.items():
            if name.startswith("on_") and name not in self.arguments:
                hint = suggest(name, [other for other in self.arguments if other != CALL])
                raise InputError(f"{title}.{name} would never be called. {hint}")
            wanted = ["self", *self.arguments.get(name, ())]
            if name in self.arguments and len(inspect.signature(method).parameters) != len(wanted):
                raise InputError(f"{title}.{name} must take ({', '.join(wanted)}). Parameters belong to __init__.")
        if CALL in self.arguments and CALL not in methods:
            raise InputError(f"{title} needs the method __call__({', '.join(['self', *self.arguments[CALL]])}).")
        if methods.keys().isdisjoint(self.arguments):
            raise InputError(f"{title} needs one of the methods {', '.join(self.arguments)}.")
        return {name: method for name, method in methods.items() if name == CALL or not name.startswith("__")}

    def new_instance(self, values: Mapping[str, Any]) -> Any:
        """An object of the class that shares nothing with the class itself, or with the objects of other replays."""
        try:
            instance = self.target.__new__(self.target)
            for name, value in _members(self.target).items():
                if not (name[0] == name[-1] == "_" or hasattr(value, "__get__") or callable(value)):
                    vars(instance)[name] = copy.deepcopy(value)
            instance.__init__(**values)
        except Exception as error:
            raise InputError(describe_failure(error, self.source)) from error
        return instance

    @cached_property
    def functions(self) -> list[Callable[..., Any]]:
        """All of the user's functions that this code may call."""
        return reachable(self.methods.values())

    def mentions(self, name: str) -> bool:
        return any(name in names_in(function) for function in self.functions)

    def reads_from(self, subject: str) -> list[tuple[str, Read]]:
        """Each method with what it is sure to read from an argument, such as `job`, or from a variable of that name."""
        found = []
        for name in self.arguments:
            if method := self.methods.get(name):
                variables = dict(zip(self.arguments[name], method.__code__.co_varnames[self.is_class :], strict=False))
                found += [(name, read) for read in certain_reads(method, variables.get(subject, subject))]
        return found

    def place_of(self, attribute: str | None = None) -> str:
        """The file and the line at which an attribute is read, or else those of the code's beginning."""
        if self.source == FORMULA:
            return f"the formula {excerpt(self.name)}"
        reads = [read for function in self.functions for read in reads_in(function) if read.attribute == attribute]
        reads.sort(key=lambda read: read.variable == "self")
        return reads[0].place if reads else f"{self.source}, line {self.main.__code__.co_firstlineno}"

    def call(self, function: Callable[..., Any], *subjects: Any, **values: Any) -> Any:
        """Run a part of it as plain Python."""
        try:
            return function(*subjects, **values)
        except Exception as error:
            raise PolicyError(describe_failure(error, self.source)) from error

    def unasked_resources(self, part: Part, run: Combination) -> str:
        names = dict.fromkeys(read.attribute for _, read in self.reads_from("job"))
        resources = (name for name in names if is_optional(name) and OPTIONAL.get(name, float) is float)
        return " and ".join(f"job.{name}" for name in resources if not run.workload.amounts(name).any())


def _members(owner: type) -> dict[str, Any]:
    return {name: item for base in owner.__mro__[-2::-1] for name, item in vars(base).items()}


def _in_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def register_code(
    role: Role,
    code: UserCode,
    build: Callable[..., Any],
    rules: tuple[Rule, ...] = (),
    parameters: tuple[StageParameter, ...] = (),
) -> None:
    """Register it as a stage, which `build` makes from the values of its parameters and of these further ones."""
    if not code.label:
        text = f"{{key}}={code.name} reads {{found}}, which is 0 for every job of this log"
        rules += (Caution(text, when=code.unasked_resources),)
    register(STAGES[role], StageKind(code.name, code.summary, code.parameters + parameters, build, code.source, rules))


def decorator(target: Any, declare: Callable[[Any], None]) -> Any:
    """For a decorator that may be used with or without options: declare `target`, or return a decorator that does."""

    def decorate(target: Any) -> Any:
        declare(target)
        return target

    return decorate if target is None else decorate(target)
