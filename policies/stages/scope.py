"""A user's code in one replay: its parameters or its object, the columns that it reads, and the news that it hears."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from policies.stages.columns import HiddenError, cells, column
from policies.stages.compiling import Compilation
from policies.stages.function import CALL, HOOKS, UserCode
from policies.stages.job import Job, describe
from policies.stages.job_facts import JobSource, NeedsLogError, Sight
from sim_engine.base.errors import InputError, excerpt
from sim_engine.core.listeners import CANCEL, END, INTERRUPT, START, SUBMIT
from sim_engine.core.state import Batch, PolicyStage, State, View
from sim_engine.native import Ints, address_of, call_python, compiled, inlined, ints
from sim_engine.native.objects.fields import UnfitValueError, blank_words, kinds_in
from sim_engine.native.objects.words import Words
from sim_engine.workloads.workload import Workload

# Filled in for each copy of the template `_hear`.
_on_submit = _on_start = _on_interrupt = _on_end = _on_cancel = _job = _ended_job = None  # type: Any

_NO_MEMORY, _NO_CELLS, _NO_JOBS = blank_words(), ints(0), Batch.zeros(0)  # stand-ins, which all scopes share


class Scope(JobSource):
    """A subclass says how the engine calls the code, in `compile` and in `in_python`, and what each method may see."""

    memory: Words  # of compiled code: the fields of its object, or the parameters of its function
    entry: int  # the address at which the engine calls it
    heard: int  # a bit for each kind of news for which it has a method
    reorders: bool  # it is an order, so the queue is scored again after such news

    _code: UserCode
    _values: Mapping[str, Any]  # the parameters of a function, or until they are in `memory` the fields of an object
    _instance: Any  # of a class that runs as Python
    _compilation: "Compilation | None"
    _workload: Workload | None

    @classmethod
    def of(cls, code: UserCode, values: Mapping[str, Any], /, **fields: Any) -> Self:
        """The code with fresh state. It is compiled at once, unless that has to wait for a log."""
        scope = cls(memory=_NO_MEMORY, cells=_NO_CELLS, listed=_NO_JOBS, **fields)
        scope._code, scope._values, scope._instance, scope._compilation, scope._workload = (
            code,
            values,
            None,
            None,
            None,
        )
        scope.heard = sum(1 << news for news, name in enumerate(HOOKS) if name in code.methods)
        if code.is_class and code.is_compiled:
            scope._values = copy.deepcopy(vars(code.new_instance(values)))
        elif code.is_class:
            scope._instance = code.new_instance(values)
        if not (code.is_compiled and scope._load()):
            scope._set(scope.in_python())
        return scope

    def compile(self, compilation: Compilation) -> dict[str, int]:
        """Compile the templates, and return their addresses by the fields that hold them."""
        if not self.heard:
            return {}
        calls = {f"_{name}": compilation.call(name) for name in HOOKS}
        job, ended = (compilation.job(self.sight(name)) for name in ("on_start", "on_end"))
        return {"function": compilation.address(_hear, _job=job, _ended_job=ended, **calls)}

    def in_python(self) -> dict[str, int]:
        """The same fields, for code that is not compiled."""
        return {"function": address_of(_hear_in_python)} if self.heard else {}

    def sight(self, method: str) -> Sight:
        return Sight(has_ended=method == "on_end", sees_log=self._code.sees_log)

    def _set(self, addresses: Mapping[str, int]) -> None:
        for field, address in addresses.items():
            setattr(self, field, address)

    def _load(self) -> bool:
        """Find or make the machine code, and return False if that needs a log."""
        code, workload = self._code, self._workload
        try:
            kinds = kinds_in(self._values)
        except UnfitValueError as error:
            name = error.args[0]
            raise InputError(
                f"{code.place_of(name)}: compiled code cannot keep self.{name}, which is "
                f"{excerpt(self._values[name])}. It can keep a number, a text, a NumPy array, and a dict or "
                "defaultdict whose values are all one of those. With compiled=False it can keep any object."
            ) from None
        found = [known for known in code.compilations if known.kinds == kinds]
        if found and found[0].columns.own_kinds:
            if workload is None:
                return False
            found = [known for known in found if known.columns.suits(workload)]
        if not found:
            try:
                found = [Compilation(code, kinds, workload, self.compile)]
            except NeedsLogError:
                return False
            code.compilations += found
        self._compilation = found[0]
        self._set(found[0].addresses)
        self.memory, self._values = found[0].layout.words(self._values), {}
        return True

    def prepare(self, workload: Workload) -> None:
        """Take the columns that the code reads, or refuse it if one is hidden or missing."""
        code, self._workload = self._code, workload
        if code.is_compiled and not self._compilation:
            self._load()
        for name, knowledge in self._columns():
            try:
                column(workload, name, knowledge)
            except HiddenError as error:
                raise InputError(f"{code.place_of(name)}: {error}") from None
        if self._compilation and self._compilation.columns.knowledge:
            self.cells, self.jobs = cells(workload, tuple(self._compilation.columns.knowledge)), len(workload)

    def _columns(self) -> list[tuple[str, Any]]:
        """The columns that the code is known to read, each with what the reader may know."""
        if self._compilation:
            return list(self._compilation.columns.knowledge.items())
        found = []
        for method, read in self._code.reads_from("job"):
            try:
                if not self.sight(method).getter(read.attribute):
                    found.append((read.attribute, self.sight(method).knowledge))
            except HiddenError as error:
                raise InputError(f"{read.place}: {error}") from None
        return found

    def knows_every_job(self) -> bool:
        return self._code.is_class or (self._code.is_compiled and not self._compilation) or bool(self._columns())

    def explain(self, error: Exception) -> str:
        return (
            f"'{self._code.name}' ({self._code.place_of()}) raised {type(error).__name__}: {error}. "
            "With compiled=False, the message names the line."
        )

    def described(self, view: View, numbers: list[int] | Ints, sight: Sight) -> list[Job]:
        """Jobs for code that runs as Python."""
        is_current = self._workload is not None and len(self._workload) == len(view.status)
        return describe(view, self, numbers, sight, self._workload if is_current else None)

    def job(self, view: View, number: int, sight: Sight) -> Job:
        return self.described(view, [number], sight)[0]

    def call(self, method: str, *subjects: Any) -> Any:
        """Run a method, or with CALL the function, as Python."""
        if self._instance is not None:
            return self._code.call(self._code.methods[method], self._instance, *subjects)
        return self._code.call(self._code.methods[CALL], *subjects, **self._values)

    def hear(self, state: State, news: int, job: int) -> None:
        method = list(HOOKS)[news]
        self.call(method, self.job(state, job, self.sight(method)))


class ScopedStage:
    """Mixed into a stage whose field `scope` holds a user's code, and whose function is the scope's entry."""

    scope: Any
    function: int

    @classmethod
    def around(cls, scope: Scope, **fields: Any) -> Any:
        stage: PolicyStage = cls(function=scope.entry, scope=scope, **fields)  # type: ignore[assignment,call-arg]
        stage._listeners = (scope,)
        return stage

    def prepare(self, workload: Workload) -> None:
        self.scope.prepare(workload)
        self.function = self.scope.entry

    def knows_every_job(self) -> bool:
        return bool(self.scope.knows_every_job())


@inlined
def enter(scope: Scope) -> bool:
    """A template calls this before the user's code, and afterwards sets `is_active` to the answer."""
    was_active, scope.is_active = scope.is_active, True
    if scope.memory.discards.is_full and not was_active:
        call_python(scope.memory.discards, "empty")
    return was_active


@inlined
def _is_heard(scope: Scope, view: View, news: int) -> bool:
    if scope.heard >> news & 1 and scope.reorders:
        view.queue.outdated = True
    return scope.heard >> news & 1 == 1


def _hear(scope: Scope, view: View, news: int, job: int) -> int:
    if _is_heard(scope, view, news):
        was_active = enter(scope)
        if news == SUBMIT:
            _on_submit(scope.memory, _job(view, scope, job))
        elif news == START:
            _on_start(scope.memory, _job(view, scope, job))
        elif news == INTERRUPT:
            _on_interrupt(scope.memory, _job(view, scope, job))
        elif news == END:
            _on_end(scope.memory, _ended_job(view, scope, job))
        elif news == CANCEL:
            _on_cancel(scope.memory, _job(view, scope, job))
        scope.is_active = was_active
    return 0


@compiled
def _hear_in_python(scope: Scope, view: View, news: int, job: int) -> int:
    if _is_heard(scope, view, news):
        call_python(scope, "hear", view, news, job)
    return 0
