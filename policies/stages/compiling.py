"""Compiling a user's code into the engine's templates, and explaining why that has failed."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from numba.core.errors import NumbaError

from policies.stages.function import FORMULA, UserCode
from policies.stages.job_facts import ColumnReads, JobSource, Sight
from sim_engine.base.errors import InputError
from sim_engine.core.state import View
from sim_engine.native import Block, specialize
from sim_engine.native.objects.calls import objection_in
from sim_engine.native.objects.fields import Layout
from sim_engine.native.objects.functions import CompileError, allow_compiled_calls, caller, checking_indices
from sim_engine.native.objects.handles import Facade, HandleType
from sim_engine.native.objects.words import TypesChangedError
from sim_engine.workloads.workload import Workload

_STEP = "Failed in nopython mode pipeline"  # this begins each of the messages that Numba nests


class Compilation:
    """The machine code of a `UserCode` for one set of types of its state. Values of parameters and columns are data.

    A *template* is a function of the engine's with global names that `address` fills in, such as a `call` of one of the
    user's methods and the maker of a `job`.
    """

    def __init__(
        self,
        code: UserCode,
        kinds: Mapping[str, Any],
        workload: Workload | None,
        build: Callable[["Compilation"], dict[str, int]],
    ) -> None:
        """`build` compiles the templates. Without a workload, it may raise a NeedsLogError."""
        self.code, self.kinds, self.layout, self.columns = code, kinds, Layout(kinds), ColumnReads(workload)
        self.reads: set[tuple[str, str]] = set()  # the attributes that the code reads, each with its handle's label
        self._files = {own.__code__.co_filename for own in code.functions}
        if not code.label:
            for namespace in {id(own.__globals__): own.__globals__ for own in code.functions}.values():
                allow_compiled_calls(namespace)
        while True:
            self._own = self.layout.new_type(code.methods if code.is_class else {})
            try:
                with checking_indices(self._files):
                    self.addresses = build(self)
                break
            except TypesChangedError:
                continue
            except CompileError as error:
                raise InputError(self._explain(*error.args)) from error
            except NumbaError as error:
                raise InputError(self._explain(str(error), code.main)) from error
        self.columns.workload = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Compilation":
        return self

    def call(self, method: str, check: Callable[[Any], str | None] | None = None) -> Any:
        """For a template: `call(scope.memory, *arguments)`. It does nothing if there is no such method."""
        return caller(self.code.methods.get(method), self._own, check)

    def handle(
        self, label: str, scope: type[Block], facade: Facade, methods: Mapping[str, Callable[..., Any]] | None = None
    ) -> Any:
        """For a template: `make(view, scope, number)`, which makes a thing with the attributes of `facade`."""

        def getter(name: str) -> Any:
            self.reads.add((label, name))
            return facade(name)

        return HandleType(label, View, scope, getter, methods).maker()

    def job(self, sight: Sight, only_waiting: bool = False) -> Any:
        """For a template: `make(view, scope, number)`, which makes a job."""
        sight = sight._replace(sees_log=sight.sees_log or self.code.sees_log)
        facade = functools.partial(self.columns.getter, sight, only_waiting)
        for _, read in self.code.reads_from("job") if self.code.label else ():
            facade(read.attribute)  # code that comes from the disk is never typed
        return self.handle("job", JobSource, facade)

    def address(self, template: Callable[..., int], **names: Any) -> int:
        label = self.code.label or f"user_{id(self):x}"
        return specialize(template, label, names, cache=bool(self.code.label)).address

    def _explain(self, message: str, function: Any) -> str:
        message = re.sub(r"\x1b\[[0-9;]*m", "", message)
        objection = objection_in(message)
        innermost = message[objection.start() if objection else max(message.rfind(_STEP), 0) :]
        files = "|".join(map(re.escape, self._files))
        found = re.search(rf"({files}) \((\d+)\)", innermost + message)
        file, line = found.groups() if found else (self.code.source, function.__code__.co_firstlineno)
        place = f"{self.code.place_of()}: " if file == FORMULA else f"{file}, line {line}: "
        if objection:
            return f"{place}{objection[1]}{'' if objection[1].endswith('?') else '.'}"
        lines = [
            line.strip().lstrip("> ") for line in innermost.splitlines() if line.strip() and "pipeline" not in line
        ]
        reason, detail, *_ = [*lines, "", ""]
        if reason.endswith(":"):
            reason = f"no compiled form of {detail}"
        reason = re.sub(r"#\d+", "", reason)[:200].rstrip(".")
        if "Untyped global name" in reason and "dict" in reason:
            reason += ". A compiled stage can use a dict that a class's __init__ puts into self"
        return (
            f"{place}Numba cannot compile '{function.__qualname__.rpartition('<locals>.')[2]}': {reason}. "
            "Mend it, or pass compiled=False to run it as plain Python."
        )
