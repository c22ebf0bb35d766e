"""The file of published claims."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sim_engine import InputError
from sim_engine.base.documents import BadKeyError, Document, Number, Section, Whole, listed, lower_case, validate
from sim_engine.base.errors import excerpt, suggest
from sweeps.reproduction.probes import PROBES
from sweeps.values import Name, Scalar

CLAIMS_VERSION = 1

Text = Annotated[str, Field(min_length=1, max_length=2000)]
Range = tuple[Number, Number]
Params = dict[str, Scalar]
Subject = Name | Params  # a baseline, an agent or a probe's series by its label, or a trial of a grid


class Claim(Section):
    """With a row's `against`, figures are changes: -0.25 is a quarter less."""

    figure: Number | None = None
    """The paper's value. A number may stand in place of these keys."""
    up_to: Number | None = None
    """The paper's best case, which is judged like `figure`."""
    between: Range | None = None
    """The two ends of the paper's range. A list of two may stand in place of these keys."""
    at_least: Number | None = None
    """A value that the mean is not below."""
    at_most: Number | None = None
    """A value that the mean is not above."""
    guarantee: Number | None = None
    """A value that no single run exceeds."""
    direction: Annotated[Literal["lower", "higher"], lower_case] | None = None
    """The direction of the difference from `against`, without a figure. The word may stand in place of these keys."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return value
        return {"direction" if isinstance(value, str) else "between" if isinstance(value, list) else "figure": value}

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}.")
        return self

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest value that agree with it."""
        ((form, value),) = self.model_dump(exclude_none=True).items()
        if form == "direction":
            return (-math.inf, 0) if value == "lower" else (0, math.inf)
        if form == "between":
            return min(value), max(value)
        return -math.inf if form in ("at_most", "guarantee") else value, math.inf if form == "at_least" else value


class Measure(Section):
    """All that decides a row's numbers, given its study."""

    metric: Annotated[Name, lower_case]
    """A metric of the study or the probe, or an agent's `training_seconds`."""
    of: Subject
    """A label of a baseline, an agent or a probe's series; or a grid's trial by its parameters, as in `{share:
    fair}`."""
    against: Subject | None = None
    """What `of` is compared with, named in the same way. Figures are then changes: -0.25 is a quarter less."""
    at: Params = Field(default_factory=dict)
    """Parameters that both trials share."""
    workload: Name | None = None
    """The name of the workload. Without it, the study's workloads are pooled by the geometric mean."""
    among: dict[str, Range | str] | None = None
    """Makes `metric` the mean of a column of the jobs' table, over those with a name or in a range, as in `{job: amg}`
    or `{size: [64, 128]}`. A range leaves out its lower end."""
    over: Annotated[Literal["blocks", "seeds", "windows", "workloads"], lower_case] = "blocks"
    """What [the interval](../findings/published-claims.md#reading-the-table) rests on. `blocks` of time give
    [the report's interval](comparisons.md#confidence-intervals), from the study's verdict replicas."""


class Row(Measure):
    method: Name
    """What the row is about, as the table names it."""
    claim: Claim | None = None
    """What was published, in one of these forms; nothing if absent."""
    basis: Annotated[Literal["abstract", "repository", "recalled"], lower_case] | None = None
    """Where the claim comes from: the paper's abstract, its authors' repository, or memory."""
    why: Text
    """Why the result may differ from the claim."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.claim is None) != (self.basis is None):
            raise ValueError("give both 'claim' and 'basis', or neither.")
        if self.against is None and (self.claim is None or self.claim.direction):
            raise BadKeyError(("against",), "a row without a claimed figure needs something to compare with.")
        if self.claim and self.claim.guarantee is not None and (self.against or self.over == "blocks"):
            raise BadKeyError(("claim",), "a guarantee is about single runs. Drop 'against', and set 'over'.")
        if self.at and isinstance(self.of, str) and not isinstance(self.against, dict):
            raise BadKeyError(("at",), "it applies to trials, and the row names none. Drop it.")
        if self.among is not None and self.over == "blocks":
            raise BadKeyError(("among",), "it needs an interval over runs. Write 'over: seeds'.")
        if self.workload and self.over == "workloads":
            raise BadKeyError(("workload",), "the row is over all workloads. Drop it.")
        return self

    @property
    def measure(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(Measure.model_fields), exclude_defaults=True)


class ClaimGroup(Section):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")
    """The name for `--only`, in lower-case letters, digits and `-`."""
    study: str | None = None
    """A [study](../guide/studies.md) file. Its path is relative to this file."""
    probe: str | None = None
    """In place of a study, a small experiment on synthetic inputs: `ten-runs`, `round-robin`, `one-long-job`,
    `sensors` or `bit-flips`."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Changes to the study, as for `--set`."""
    smaller: dict[str, Any] = Field(default_factory=dict)
    """Further changes, which `--full` leaves out."""
    every_row: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """Keys for all rows that do not set them."""
    rows: Annotated[tuple[Row, ...], listed, Field(min_length=1, max_length=1000)]
    """The rows of the table."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        given = {str(key).lower(): item for key, item in value.items()} if isinstance(value, Mapping) else {}
        shared, rows = given.get("every_row"), given.get("rows")
        if not (isinstance(shared, Mapping) and isinstance(rows, list)):
            return value
        return given | {"rows": [{**shared, **row} if isinstance(row, Mapping) else row for row in rows]}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.study is None) == (self.probe is None):
            raise ValueError("give either 'study' or 'probe'.")
        if self.probe is not None and self.probe not in PROBES:
            raise BadKeyError(("probe",), f"there is no probe {excerpt(self.probe)}. {suggest(self.probe, PROBES)}")
        if self.probe and (self.set or self.smaller):
            raise ValueError("'set' and 'smaller' change a study, and this is a probe. Drop them.")
        return self

    def changes(self, full: bool) -> dict[str, Any]:
        return self.set if full else self.set | self.smaller


class ClaimFile(Section):
    version: Whole = CLAIMS_VERSION
    """The version of this file format."""
    comparisons: Annotated[tuple[ClaimGroup, ...], listed, Field(min_length=1, max_length=1000)]
    """Each comparison is a study or a probe, with the rows that are measured on it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Check the version before anything else, since a later version may have other keys."""
        version = next((item for key, item in value.items() if str(key).lower() == "version"), None)
        if version not in (None, CLAIMS_VERSION, str(CLAIMS_VERSION)):
            problem = f"this schedlab reads version {CLAIMS_VERSION}, not {excerpt(version)}."
            raise BadKeyError(("version",), f"{problem} Upgrade it, or mend the key.")
        return value


class PublishedClaims:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.document = Document(path)
        with self.document.blame():
            self.comparisons = validate(ClaimFile, self.document.content).comparisons
            self.names = [comparison.name for comparison in self.comparisons]
            for place, name in enumerate(self.names):
                if self.names.index(name) < place:
                    raise BadKeyError(("comparisons", place, "name"), f"'{name}' appears twice. Rename one.")

    def chosen(self, names: list[str]) -> list[ClaimGroup]:
        """The comparisons with these names, or all of them if there are no names."""
        for name in names:
            if name not in self.names:
                raise InputError(f"{self.document.path} has no comparison {excerpt(name)}. {suggest(name, self.names)}")
        return [comparison for comparison in self.comparisons if comparison.name in names or not names]

    def study_file(self, comparison: ClaimGroup) -> Path:
        return self.document.path.parent / os.path.expanduser(comparison.study or "")
