"""Scenarios that send jobs elsewhere: to another partition, QOS or type of GPU, or to a merged partition."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, model_validator

from policies.slurm.measures import features_in
from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import Seconds, Section, Share, at_key
from sim_engine.base.errors import excerpt, suggest
from sim_engine.machine.limits import Partition
from sim_engine.machine.node_types import Count, Names
from sim_engine.streams import stream
from sim_engine.workloads.arrays import alike, numbers, places_in, user_column, with_column
from sim_engine.workloads.job_table import STARTED_AT
from sweeps.scenarios.demand import Jobs, Mask
from sweeps.values import Name


class ChosenJobs(Jobs):
    """Some of a site's jobs, chosen by what they ask for today."""

    users: Names = ()
    """Only the jobs of these users."""
    max_time: Seconds | None = None
    """Only the jobs that ask for at most this much time, as `4h`."""
    max_size: Count | None = None
    """Only the jobs of at most this many processors."""
    share: Share = 1
    """Only this share of those submissions, drawn at random. The draw is the same in every scenario."""

    def chosen(self, log: Workload) -> Mask:
        """The jobs that meet every key. Those that had started before the replay stay as they were."""
        mask = self.mask(log) & (numbers(log, STARTED_AT) < 0)
        mask &= (log.limit <= (np.inf if self.max_time is None else self.max_time)) & (
            log.size <= (self.max_size or np.inf)
        )
        if self.users:
            with at_key("users"):
                users = [named(user, log.texts(user_column(log))[0], "user") for user in self.users]
            mask &= places_in(log, user_column(log), users) >= 0
        if self.share < 1:
            array = numbers(log, "array")
            submission, first = alike([np.where(array >= 0, array, -1.0 - np.arange(len(log)))])
            mask &= np.random.default_rng(stream(0, "chosen jobs")).random(len(first))[submission] < self.share
        if not mask[log.counted].any():
            raise InputError(f"no job of {log.name} meets all of these conditions. Loosen them, and check their units.")
        return mask


class Destination(Section):
    """What the jobs ask for instead. An empty text, as `gpu_type: ""`, means any."""

    partition: str | None = None
    """Their partition, or several with commas."""
    qos: Name | None = None
    """Their QOS."""
    gpu_type: str | None = None
    """The type of GPU of those that have GPUs."""
    constraint: str | None = None
    """The features that their nodes must have."""
    reservation: str | None = None
    """Their reservation."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError(f"say what the jobs ask for instead. {suggest('', type(self).model_fields)}")
        return self


class Move(ChosenJobs):
    """Some jobs ask for something else, as users would after a change."""

    to: Destination
    """What they ask for."""


def _by_name(value: Any) -> Any:
    return {value[0]: value} if isinstance(value, list | tuple) and value and isinstance(value[0], str) else value


Merges = Annotated[dict[Name, Annotated[Names, Field(min_length=1)]], BeforeValidator(_by_name)]


def named(name: str, known: Iterable[str], noun: str) -> str:
    """A name as the site spells it."""
    names = dict.fromkeys(filter(None, known))
    if found := name if name in names else next((own for own in names if own.lower() == name.lower()), None):
        return found
    raise InputError(f"there is no {noun} {excerpt(name)}. {suggest(name, names)}")


def rewritten(jobs: Workload, column: str, rows: Mask | bool, text: str | Callable[[str], str]) -> Workload:
    """The jobs with another text in some rows of a column. It may follow from the text that they have."""
    names, codes = jobs.texts(column)
    texts = pa.array([*names, *(text if isinstance(text, str) else text(name) for name in names)], pa.string())
    return with_column(jobs, column, texts.take(codes + len(names) * rows))


def moved(log: Workload, jobs: Workload, machine: Machine, move: Move) -> Workload:
    """The jobs after a move. It chooses among today's jobs, `log`, and its destination is on the new `machine`."""
    chosen, to = move.chosen(log), move.to.model_dump(exclude_none=True)
    kinds = machine.nodes.values()
    known = {
        "partition": (machine.partitions, "partition"),
        "qos": ([*machine.qos, *log.texts("qos")[0]], "QOS"),
        "gpu_type": ([name for kind in kinds for name in kind.gpu_types], "type of GPU"),
        "reservation": (machine.reservations, "reservation"),
    }
    for column, text in to.items():
        with at_key("to", column):
            if text and column in known:
                parts = text.split(",") if column == "partition" else [text]
                text = ",".join(named(part.strip(), *known[column]) for part in parts)
            for feature in filter(None, features_in(text) if column == "constraint" else ()):
                if feature not in (features := {name for kind in kinds for name in kind.features}):
                    raise InputError(f"no node has the feature {excerpt(feature)}. {suggest(feature, features)}")
        rows = chosen & (log.amounts("gpus") > 0) if column == "gpu_type" else chosen
        if column == "partition":
            jobs = rewritten(jobs, "partitions", rows, text if "," in text else "")
        first = text.split(",")[0] if column == "partition" else text
        jobs = rewritten(jobs, column, rows, first)
    return jobs


def merged(jobs: Workload, machine: Machine, merges: Mapping[str, Sequence[str]]) -> tuple[Workload, Machine]:
    """Each merged partition has the nodes of all its members, and accepts every job that one of them accepts.

    Its tier, priority, QOS and other settings are those of its first member.
    """
    for name, others in merges.items():
        with at_key(name):
            listed = [name, *others] if name in machine.partitions else others
            members = [*dict.fromkeys(named(own, machine.partitions, "partition") for own in listed)]
            if len(members) < 2:
                hint = suggest(name, machine.partitions.keys() - members)
                raise InputError(f"a merge needs two partitions, and {excerpt(name)} is not another one. {hint}")
        one = _one_partition(machine, [machine.partitions[own] for own in members])
        partitions = {
            name if own in members else own: one if own in members else it for own, it in machine.partitions.items()
        }
        machine = machine.model_copy(update={"partitions": partitions})

        def renamed(text: str, name: str = name, members: list[str] = members) -> str:
            return ",".join(dict.fromkeys(name if own in members else own for own in text.split(",")))

        for column in sorted({"partition", "partitions"} & jobs.column_names):
            jobs = rewritten(jobs, column, True, renamed)
    return jobs, machine


def _one_partition(machine: Machine, members: list[Partition]) -> Partition:
    kinds = {kind for own in members for kind in own.nodes or machine.nodes}
    keys: dict[str, Any] = {"nodes": tuple(filter(kinds.__contains__, machine.nodes))}
    keys["min_size"] = min(own.min_size for own in members)
    for key in ("max_time", "max_size", "max_nodes"):
        limits = [getattr(own, key) for own in members]
        keys[key] = max(limits) if all(limits) else None
    if any(own.billing for own in members):
        weights = (own.billing or {"cores": 1.0} for own in reversed(members))
        keys["billing"] = {name: weight for own in weights for name, weight in own.items()}
    return members[0].model_copy(update=keys)
