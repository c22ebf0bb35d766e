"""Finding a job's skeleton, parameters and size. Loading a user's file runs it, like any Python program."""

import functools
import inspect
import math
import os
import types
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any, NamedTuple

import pydantic

from sim_engine.base.documents import BadKeyError, Section, at_key, below_key, validate
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.files import DataFile, digest_of, open_file
from sim_engine.base.units import parse_amount
from sim_engine.models.applications import patterns
from sim_engine.models.applications.matrices import matrix, measured
from sim_engine.models.applications.rank import Operations
from sim_engine.models.applications.rounds import DeadlockError
from sim_engine.models.applications.settings import MAX_RANKS, Mix, MixJob, parse_seconds
from sim_engine.programs.program import UserProgram


class Skeleton(NamedTuple):
    function: Callable[..., Operations]
    rounds: int = 1
    scale: float = 1.0
    ranks: int = MAX_RANKS  # the most that a job without a size gets
    file: str = ""  # of a user's own skeleton; empty for a shipped one

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The function's parameters after the rank, by their names in lower case."""
        _, *others = inspect.signature(self.function).parameters.values()
        return {item.name.lower(): item for item in others}


SKELETONS = {
    "uniform": Skeleton(patterns.uniform, 10),
    "adversarial": Skeleton(patterns.adversarial, 10),
    "stencil": Skeleton(patterns.stencil, 10),
    "many-to-many": Skeleton(patterns.many_to_many, 10),
    "ping-pong": Skeleton(patterns.ping_pong, 100, ranks=2),
    "allreduce": Skeleton(patterns.allreduce, 10),
    "all-to-all": Skeleton(patterns.all_to_all),
    "broadcast": Skeleton(patterns.broadcast, 10),
    "storage": Skeleton(patterns.storage),
    "matrix": Skeleton(matrix),
    "cosmoflow": Skeleton(patterns.cosmoflow, 10, 0.001, 64),
    "alexnet": Skeleton(patterns.alexnet, 2, 0.001, 64),
    "milc": Skeleton(patterns.milc, 10, 0.001, 256),
    "lammps": Skeleton(patterns.lammps, 30, 0.001, 64),
    "nekbone": Skeleton(patterns.nekbone, 100, 0.001, 64),
}
_SPELLINGS = {name.replace("-", ""): name for name in SKELETONS}

_programs: dict[str, UserProgram] = {}  # by the pinned name of their file


def shipped_name(job: MixJob) -> str | None:
    return _SPELLINGS.get("".join(filter(str.isalnum, job.skeleton.lower()))) if isinstance(job.skeleton, str) else None


def file_keys(job: MixJob) -> list[str]:
    if job.is_file:
        return ["skeleton"]
    return [key for key in ("sizes", "counts") if key in job.parameters and shipped_name(job) == "matrix"]


def pinned(
    job: MixJob, folder: str | os.PathLike[str] = "", as_given: Collection[str] = ()
) -> tuple[MixJob, list[DataFile]]:
    """Read a job's files and add digests to their names. Paths start at `folder`, except for the keys `as_given`."""
    files, references = [], {}
    for key in file_keys(job):
        with at_key(key):
            files.append(open_file(name := str(getattr(job, key)), "" if key in as_given else folder))
        references[key] = files[-1].reference(name)
        if key == "skeleton" and references[key] != name:
            _note_program(references[key], files[-1])
    return job.model_copy(update=references), files


def program_of(job: MixJob) -> UserProgram:
    """The program of a job whose skeleton is a file. It has not necessarily run."""
    file = open_file(name := str(job.skeleton))
    reference = file.reference(name)
    return _programs.get(reference) or use_program(reference, UserProgram(os.path.realpath(file.path), file.content))


def use_program(reference: str, program: UserProgram) -> UserProgram:
    """Register the program that a skeleton's `PATH#DIGEST` stands for."""
    _programs[reference] = program
    return program


def loaded(program: UserProgram) -> types.ModuleType:
    return program.main or program.run(f"schedlab_skeleton_{digest_of(program.source)}")


def _note_program(reference: str, file: DataFile) -> None:
    """Make a skeleton's file run again after it is read, unless it and everything that it loaded are unchanged."""
    earlier, path = _programs.get(reference), os.path.realpath(file.path)
    if not (earlier and earlier.path == path and earlier.is_current()):
        use_program(reference, UserProgram(path, file.content))


def _users_skeleton(function: Callable[..., Operations]) -> Skeleton:
    name = getattr(function, "__name__", excerpt(function))
    if not inspect.isgeneratorfunction(function):
        raise InputError(f"{name} yields nothing. A skeleton yields its operations, as in 'yield me.barrier()'.")
    kinds = [item.kind for item in inspect.signature(function).parameters.values()]
    if not kinds or {*kinds[1:]} - {inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY}:
        raise InputError(f"{name} must take its rank and then parameters by name, as in '{name}(me, size=1024)'.")
    code = getattr(getattr(function, "func", function), "__code__", None)
    skeleton = Skeleton(function, file=code.co_filename if code else name)
    if key := min(skeleton.parameters.keys() & {"name", *MixJob.model_fields} - {"rounds"}, default=None):
        raise InputError(f"{name} has a parameter {key}, which is a key of every job. Rename it.")
    rounds = skeleton.parameters["rounds"].default if "rounds" in skeleton.parameters else None
    return skeleton._replace(rounds=int(float(rounds))) if isinstance(rounds, Real) and rounds % 1 == 0 else skeleton


def skeleton_of(job: MixJob) -> Skeleton:
    with at_key("skeleton"):
        if callable(job.skeleton):
            return _users_skeleton(job.skeleton)
        if not job.is_file:
            if name := shipped_name(job):
                return SKELETONS[name]
            problem = f"there is no skeleton {excerpt(job.skeleton)}. {suggest(job.skeleton, SKELETONS)}"
            raise InputError(f"{problem} A file of your own ends in .py.")
        file = program_of(job)
        module = loaded(file)
        functions = {
            name: item
            for name, item in vars(module).items()
            if inspect.isgeneratorfunction(item) and item.__module__ == module.__name__ and not name.startswith("_")
        }
        if not functions:
            raise InputError(f"{file.path} has no skeleton: a function of a rank that yields its operations.")
    with at_key("function"):
        if job.function is None and len(functions) > 1:
            raise InputError(f"{file.path} has several skeletons. Choose from: {', '.join(functions)}.")
        if job.function and job.function not in functions:
            raise InputError(f"{file.path} has no {excerpt(job.function)}. {suggest(job.function, functions)}")
        return _users_skeleton(functions[job.function or next(iter(functions))])


@functools.cache
def _section(function: Callable[..., Operations]) -> type[Section]:
    fields: dict[str, Any] = {
        key: (item.annotation, ... if item.default is item.empty else item.default)
        for key, item in Skeleton(function).parameters.items()
        if key != "rounds"
    }
    return pydantic.create_model(function.__name__, __base__=Section, **fields)


def _like(default: Any, value: Any) -> Any:
    """Convert a value to the kind of its default. If that is a number, text is read as an amount or a time."""
    if isinstance(default, bool) or not isinstance(default, int | float):
        return value
    if not isinstance(value, int | float) or isinstance(value, bool) or not math.isfinite(value):
        for parse in (parse_amount, parse_seconds):
            with suppress(InputError):
                return _like(default, parse(value))
        raise InputError(f"it is {excerpt(value)}, and must be a number, an amount such as 4K or a time such as 10us.")
    return int(value) if isinstance(default, int) and value % 1 == 0 else value


def arguments_of(job: MixJob, skeleton: Skeleton) -> dict[str, Any]:
    """By key, the value of every parameter but `rounds`."""
    known, given = {key: item for key, item in skeleton.parameters.items() if key != "rounds"}, job.parameters
    if (key := min(given.keys() - known.keys(), default=None)) is not None:
        raise BadKeyError((key,), f"unknown key. {suggest(key, [*known, *MixJob.model_fields])}")
    if not skeleton.file:
        return validate(_section(skeleton.function), given).model_dump()
    arguments = {}
    for key, item in known.items():
        with at_key(key):
            if key not in given and item.default is item.empty:
                raise InputError("this key is required.")
            arguments[key] = _like(item.default, given[key]) if key in given else item.default
    return arguments


class ResolvedJob(NamedTuple):
    job: MixJob
    skeleton: Skeleton
    arguments: dict[str, Any]
    ranks: int
    files: list[DataFile]  # holding them lets the job's references find them

    @property
    def nodes(self) -> int:
        return -(-self.ranks // self.job.ranks_per_node)


def _own_ranks(job: MixJob, skeleton: Skeleton, arguments: dict[str, Any]) -> int:
    """The number of ranks that follows from the job's own keys, or 0 if none does."""
    ranks = job.ranks or len(job.nodes or ()) * job.ranks_per_node
    if shipped_name(job) == "matrix":
        count = len(measured(arguments["sizes"], arguments["counts"]).count)
        if ranks not in (0, count):
            raise BadKeyError(("ranks" if job.ranks else "nodes",), f"the matrix has {count:,} ranks, not {ranks:,}.")
        return count
    if not ranks and not skeleton.file and arguments.get("grid"):
        ranks = math.prod(map(int, arguments["grid"].split("x")))
    if ranks > MAX_RANKS:
        raise InputError(f"it has more than {MAX_RANKS:,} ranks. Choose a smaller one.")
    return ranks


@contextmanager
def in_job(name: str) -> Iterator[None]:
    try:
        with below_key("jobs", name), at_key():
            yield
    except BadKeyError as error:
        if isinstance(error.__cause__, DeadlockError):
            raise DeadlockError(error.key, error.problem, error.__cause__.ranks) from None
        raise


def resolve_jobs(mix: Mix) -> dict[str, ResolvedJob]:
    """Find each job's skeleton, arguments and size, without running it. Jobs without a size share the free nodes."""
    entries = {}
    for name, job in mix.jobs.items():
        with in_job(name):
            job, files = pinned(job)
            skeleton = skeleton_of(job)
            arguments = arguments_of(job, skeleton)
            entries[name] = ResolvedJob(job, skeleton, arguments, _own_ranks(job, skeleton, arguments), files)
    unsized = sorted((name for name in entries if not entries[name].ranks), key=lambda n: entries[n].skeleton.ranks)
    room, need = mix.shape.nodes - len(mix.servers), sum(entry.nodes or 1 for entry in entries.values())
    if need > room:
        problem = f"they need {need:,} nodes, and {mix.topology} has {room:,} for them."
        raise BadKeyError(("jobs",), f"{problem} Choose smaller jobs or a larger topology.")
    for at, name in enumerate(unsized):
        entry, share = entries[name], (room - sum(entry.nodes for entry in entries.values())) // (len(unsized) - at)
        entries[name] = entry._replace(ranks=min(share * entry.job.ranks_per_node, entry.skeleton.ranks))
    return entries


def described_skeletons() -> dict[str, dict[str, Any]]:
    """The shipped skeletons, as `schedlab list` shows them."""
    described = {}
    for name, skeleton in SKELETONS.items():
        defaults = {
            key: None if item.default is item.empty else item.default for key, item in skeleton.parameters.items()
        }
        defaults |= {"rounds": skeleton.rounds, "scale": skeleton.scale}
        parameters = {key: {"default": value} for key, value in defaults.items()}
        described[name] = {"summary": skeleton.function.__doc__, "parameters": parameters}
    return described
