"""The base class of an effect's settings, and what those settings are told about the rest of the run."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from sim_engine.base.documents import BadKeyError, Section
from sim_engine.core.state import Effect
from sim_engine.metrics.bounds import BoundFactors
from sim_engine.workloads.set_aside import Reasons
from sim_engine.workloads.workload import Workload

AnySection = TypeVar("AnySection", bound="EffectSection")


def must_parse(parse: Callable[[str], object]) -> AfterValidator:
    """A validator that keeps a key's text as it was written, provided that `parse` accepts it."""
    return AfterValidator(lambda text: (parse(text), text)[1])


def check_column(workload: Workload, column: str, is_wrong: NDArray[np.bool_], rule: str) -> None:
    """Refuse the first job whose value in the column is wrong. `rule` completes "it must be ..."."""
    if is_wrong.any():
        job, value = workload.jobs["job_id"][int(is_wrong.argmax())], workload.amounts(column)[is_wrong][0]
        raise BadKeyError((), f"job {job} has {column} {value:g}; it must be {rule}.")


class EffectSection(Section):
    """The keys of one effect, and what follows from their values. The first line of the docstring is the summary.

    Values are numbers, text or truth values. A study stores every key with its value, so nothing may depend on
    whether a default was written out.
    """

    columns: ClassVar[tuple[str, ...]] = ()  # the columns of the workload that it reads if they are there
    files: ClassVar[tuple[str, ...]] = ()  # the keys whose values name files, for `files.open_file`
    enlarges_last: ClassVar[bool] = False  # its `enlarge` must see the sizes that the other effects have left
    draws: ClassVar[bool] = True  # it depends on the seed, so a study may have to repeat its replays

    def is_changed(self, key: str) -> bool:
        """Whether the key has another value than its default."""
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    def refuse_changed(self, keys: Iterable[str], reason: str) -> None:
        """Refuse a value for any of these keys. `reason` says why it would have no effect."""
        if key := next(filter(self.is_changed, keys), None):
            raise BadKeyError((key,), f"it is {getattr(self, key):g}, but {reason}. Drop it.")

    def settled(self, workload: Workload, others: "ActiveEffects") -> Self:
        """Refuse values that cannot work with this log, and fill in the settings that depend on it.

        This runs on the whole log first, so that all its segments get the same values. Settling again, for a segment,
        changes nothing. The key of a BadKeyError is relative to this section.
        """
        return self

    def notes(self, workload: Workload) -> list[str]:
        """What a reader of the results must know, such as which inputs are synthetic. The jobs are enlarged."""
        return []

    def enlarge(self, workload: Workload) -> Workload:
        """The workload with any nodes that the effect adds to jobs. See `admission.enlarged`."""
        return workload

    def refusals(self, workload: Workload, seed: int) -> Reasons:
        """By reason, the jobs that could never start. They are set aside, and count as unfinished work."""
        return {}

    def bound_factors(self, workload: Workload, seed: int, others: "ActiveEffects") -> BoundFactors | None:
        """How far the effect lets any policy beat the lower bounds, or None if it can only delay jobs."""
        return None


class DatedSection(EffectSection):
    """The keys of an effect that may follow a file of dated rows. A replay that outlasts the file is refused."""

    _is_open_ended: bool = False  # if so it goes on, and nothing changes after the last row

    def open_ended(self) -> Self:
        section = self.model_copy()
        section._is_open_ended = True
        return section


class ActiveEffects(NamedTuple):
    """The settings of all the effects that are on in a run."""

    sections: Mapping[str, EffectSection]
    kills_delayed: bool

    def get(self, kind: type[AnySection]) -> AnySection | None:
        return next((section for section in self.sections.values() if isinstance(section, kind)), None)

    def enlarged(self, workload: Workload) -> Workload:
        for section in sorted(self.sections.values(), key=lambda section: section.enlarges_last):
            workload = section.enlarge(workload)
        return workload


class EffectContext(NamedTuple):
    """What the compiled effects of one run are built from."""

    workload: Workload
    seed: int
    others: ActiveEffects
    built: Mapping[str, Effect]  # the shared effects, and those that come earlier in the registry
