"""The keys of a mix of jobs: those of the network, and what runs on it."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_serializer, model_validator

from sim_engine.base.documents import BadKeyError, Number, Section, Whole, parse_assignments, validate
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import split_reference
from sim_engine.base.units import parse_duration
from sim_engine.interconnect.settings import NetworkSettings

MAX_JOBS = 256
MAX_RANKS = 1 << 18  # of a job
MAX_CYCLES = 10**14  # that a rank computes for
SYNTHETIC_KEYS = ("traffic", "load", "shift", "arrivals", "patience", "warmup", "cycles", "slices")

_SHORT_TIME = re.compile(r"(.*[\d.])\s*([mnuµμ])s", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9][a-z0-9_+-]{0,59}")


def parse_seconds(value: object) -> float:
    """A duration, which may also be in ms, us or ns."""
    try:
        if match := isinstance(value, str) and _SHORT_TIME.fullmatch(value.strip()):
            return parse_duration(float(match[1])) / {"m": 1e3, "n": 1e9}.get(match[2].lower(), 1e6)
        if (seconds := parse_duration(value)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise InputError(f"{excerpt(value)} is not a time. Write seconds, or a number with ns, us, ms or s, as 10us.")


def _node_list(value: Any) -> Any:
    """Read nodes from `0-7+16`, or from a list of numbers and such ranges."""
    items = re.split("[+,]", value) if isinstance(value, str) else value if hasattr(value, "__iter__") else [value]
    nodes: list[Any] = []
    for item in items:
        span = isinstance(item, str) and re.fullmatch(r"\s*(\d{1,6})-(\d{1,6})\s*", item)
        if span and int(span[1]) > int(span[2]):
            raise InputError(f"the range {excerpt(item)} runs backwards.")
        nodes += range(int(span[1]), int(span[2]) + 1) if span else [item]
        if len(nodes) > MAX_RANKS:
            raise InputError(f"it lists more than {MAX_RANKS:,} nodes.")
    return nodes


def _placement(text: str) -> str:
    from sim_engine.interconnect.placement import PLACEMENTS, placement_number

    return PLACEMENTS[placement_number(re.sub("[_ ]", "-", text.lower()))]


def _skeleton(value: Any) -> Any:
    if not (callable(value) or (isinstance(value, str) and value)):
        raise InputError(f"it is {excerpt(value)}, and must be the name of a skeleton or of a Python file.")
    return value


Time = Annotated[float, BeforeValidator(parse_seconds)]
Nodes = Annotated[tuple[Annotated[Whole, Field(ge=0)], ...], BeforeValidator(_node_list), Field(min_length=1)]
Placement = Annotated[str, AfterValidator(_placement)]
Scale = Annotated[Number, Field(gt=0, le=1e6)]


class MixJob(Section):
    """One job of a mix. Any keys besides these are parameters of its skeleton."""

    model_config = ConfigDict(extra="allow")

    skeleton: Annotated[Any, AfterValidator(_skeleton), Field(description="a name or a Python file")]
    """A [shipped skeleton](../models/applications.md#shipped-patterns), a `.py` file or, in Python, a function. Its
    parameters are further keys of the job."""
    function: str | None = None
    """The generator function to use, if the skeleton's file has several. Names that start with `_` do not count."""
    ranks: Annotated[Whole, Field(ge=1, le=MAX_RANKS)] | None = None
    """The job's size. If absent, it follows from `nodes`, a `grid` or a matrix, or else is an equal share of the
    nodes that other jobs leave."""
    ranks_per_node: Annotated[Whole, Field(ge=1, le=1024)] = 1
    """Consecutive ranks that share a node and its link."""
    nodes: Nodes | None = None
    """Its nodes in the order of the ranks, as a list or as `0-7+16`, in place of a placement."""
    placement: Placement | None = None
    """How it gets its nodes. If absent, as the mix says."""
    heavy: bool | None = None
    """Whether the placement `hybrid` scatters it. If absent, a job is heavy if it is in the background, or sends at
    least the jobs' mean of bytes per node."""
    rounds: Annotated[Whole, Field(ge=1, le=10**9)] | None = None
    """How often each rank runs the skeleton, with no barrier between. If absent, the skeleton's own number, or 1."""
    scale: Scale | None = None
    """Multiplies every size and compute time. If absent, the mix's, or else the skeleton's."""
    start: Time = Field(default=0.0, description="seconds, or a time such as 10us")
    """When it begins. This time is not scaled."""
    background: bool = False
    """Whether it repeats its rounds until all jobs have done theirs. Only the first `rounds` are measured."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Read the shorthand `SKELETON:KEY=VALUE,KEY=VALUE`."""
        if not isinstance(value, str):
            return {"skeleton": value} if callable(value) else value
        skeleton, _, listed = value.partition(":")
        keys: dict[str, Any] = {"skeleton": skeleton.strip()}
        for item in filter(str.strip, listed.split(",")):
            key, _, text = (part.strip() for part in item.partition("="))
            if not (key and text):
                raise InputError(f"{excerpt(item)} must have the form KEY=VALUE. Join nodes with +, as in 0-7+16.")
            if key.lower() in keys:
                raise InputError(f"{key} appears twice in {excerpt(value)}. Keep one.")
            keys[key.lower()] = parse_assignments([item])[key]
        return keys

    @property
    def parameters(self) -> dict[str, Any]:
        return {key: value for key, value in (self.model_extra or {}).items() if value is not None}

    @property
    def is_file(self) -> bool:
        return isinstance(self.skeleton, str) and split_reference(self.skeleton)[0].lower().endswith(".py")

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if self.function and not self.is_file:
            raise BadKeyError(("function",), "it chooses among the skeletons of a Python file. Drop it.")
        if self.nodes and self.placement:
            raise BadKeyError(("placement",), "the job lists its nodes. Keep one of the two.")
        if self.nodes and self.ranks and (need := -(-self.ranks // self.ranks_per_node)) != len(self.nodes):
            raise BadKeyError(("nodes",), f"it lists {len(self.nodes):,}, and {self.ranks:,} ranks take {need:,}.")
        return self


def _named(jobs: Any) -> Any:
    """A job in a list has a `name`, or that of its skeleton."""
    if isinstance(jobs, Mapping):
        pairs = [(str(name).lower(), job) for name, job in jobs.items()]
    else:
        pairs = []
        for job in map(MixJob.expand, jobs if isinstance(jobs, list | tuple) else [jobs]):
            keys = dict(job) if isinstance(job, MixJob) else job
            if not isinstance(keys, Mapping):
                raise InputError(f"{excerpt(job)} is not a job. Give a skeleton's name, or keys with values.")
            keys = {str(key).lower(): value for key, value in keys.items()}
            name = keys.pop("name", None) or _fresh_name(keys, [name for name, _ in pairs])
            pairs.append((str(name).lower(), keys))
    for at, (name, _) in enumerate(pairs[: MAX_JOBS + 1]):
        if not _NAME.fullmatch(name):
            raise InputError(f"a job is called {excerpt(name)}. Use up to 60 letters, digits, _, + and -.")
        if any(name == other for other, _ in pairs[:at]):
            raise InputError(f"two jobs are called {excerpt(name)}. Rename one.")
    return dict(pairs)


def _fresh_name(keys: Mapping[str, Any], taken: list[str]) -> str:
    skeleton: str | Callable[..., Any] = keys.get("function") or keys.get("skeleton", "job")
    stem = Path(split_reference(str(getattr(skeleton, "__name__", skeleton))[:200])[0]).stem
    stem = re.sub("[^a-z0-9_+-]", "", stem.lower()).lstrip("_+-")[:50] or "job"
    return next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 3))) if name not in taken)


def _count_or_list(value: Any) -> int | tuple[int, ...]:
    is_count = isinstance(value, Integral)
    items = [str(item).strip() for item in ([value] if is_count else _node_list(value))]
    if not all(re.fullmatch("[0-9]{1,9}", item) for item in items):
        raise InputError(f"it is {excerpt(value)}, and must be a count, or a list of nodes such as [0, 8].")
    return int(value) if is_count else tuple(map(int, items))


class NetworkForJobs(NetworkSettings):
    @model_serializer(mode="wrap")
    def _without_traffic(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key not in SYNTHETIC_KEYS}

    @model_validator(mode="after")
    def _has_no_traffic(self) -> Self:
        if key := min(self.model_fields_set.intersection(SYNTHETIC_KEYS), default=None):
            raise BadKeyError((key,), "it belongs to synthetic traffic, and here the traffic comes from jobs. Drop it.")
        return self


class Mix(NetworkForJobs):
    jobs: Annotated[dict[str, MixJob], BeforeValidator(_named), Field(min_length=1, max_length=MAX_JOBS)]
    """A [job](../models/applications.md#jobs), of up to 256. They may also be listed, or written as the text that
    `--job` takes."""
    placement: Placement = "contiguous"
    """The jobs' default placement: `contiguous`, `random-node`, `random-router`, `random-group` or `hybrid`."""
    scale: Scale | None = None
    """The jobs' default `scale`. If absent, each job has its skeleton's."""
    io_nodes: Annotated[Any, AfterValidator(_count_or_list), Field(description="a count or a list of nodes")] = 0
    """The nodes that answer `read` and `write`, which no job gets. A count takes the last nodes of as many equal
    stretches of the machine."""
    flit_bytes: Annotated[Whole, Field(ge=1, le=1 << 20)] = 32
    """Bytes in a flit."""
    alone: bool = True
    """Whether each job is also run by itself, which the slowdowns need."""
    max_flits: Annotated[Number, Field(ge=1)] = 1e9
    """The most flits that one run may send. A larger run is refused, or stopped if a background job causes it."""

    @property
    def unread(self) -> dict[str, str]:
        """Dotted keys that were given and change nothing, and why."""
        why = f"it does nothing with {self.routing} on a {self.shape.kind}."
        found, jobs = {key: why for key in self.unused if key != "cycle_ns"}, self.jobs.values()
        if self.placement != "contiguous" and all(job.nodes or job.placement for job in jobs):
            found["placement"] = "every job has its own placement or nodes."
        if self.scale and all(job.scale for job in jobs):
            found["scale"] = "every job has its own scale."
        for name, job in self.jobs.items():
            if job.heavy is not None and (job.nodes or (job.placement or self.placement) != "hybrid"):
                found[f"jobs.{name}.heavy"] = "only the placement hybrid reads it."
        return found

    @property
    def servers(self) -> tuple[int, ...]:
        """The I/O nodes. With a count, they are the last of as many equal stretches of the machine."""
        if isinstance(count := self.io_nodes, int):
            return tuple((at + 1) * self.shape.nodes // count - 1 for at in range(count))
        return tuple(self.io_nodes)

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        count, holders = self.shape.nodes, dict[int, str]()
        if isinstance(self.io_nodes, int) and self.io_nodes >= count:
            raise BadKeyError(("io_nodes",), f"it is {self.io_nodes:,}, and the network has {count:,} nodes in all.")
        lists = {("io_nodes",): self.servers} | {("jobs", name, "nodes"): job.nodes for name, job in self.jobs.items()}
        for key, nodes in lists.items():
            for node in nodes or ():
                if node >= count:
                    raise BadKeyError(key, f"there is no node {node}: {self.topology} has 0 to {count - 1}.")
                if node in holders:
                    raise BadKeyError(key, f"node {node} is already in {holders[node]}. A node has one use.")
                holders[node] = ".".join(key)
        return self


def read_mix(keys: Mix | Mapping[str, Any]) -> Mix:
    return keys if isinstance(keys, Mix) else validate(Mix, keys)
