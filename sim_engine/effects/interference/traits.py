"""How each job communicates: the patterns, and each job's traits from the workload's columns or else from a draw."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.effects.draws import job_draws
from sim_engine.effects.section import check_column
from sim_engine.native import Floats, Ints
from sim_engine.workloads.columns import COMM_CLASSES, COMM_PATTERNS
from sim_engine.workloads.workload import Workload

FRACTION, PATTERN, CLASS = COLUMNS = ("comm_fraction", "comm_pattern", "comm_class")
PATTERNS = COMM_PATTERNS
UNIFORM, MANY_TO_MANY, STENCIL, RING = map(PATTERNS.index, ("uniform", "many-to-many", "stencil", "ring"))


class Traits(NamedTuple):
    """How each job communicates."""

    fraction: Floats
    pattern: Ints
    heavy: NDArray[np.bool_]


def place_among(text: str, names: tuple[str, ...], what: str) -> int:
    spellings = [name.replace("-", "") for name in names]
    if (spelt := re.sub(r"[-_\s]", "", text.lower())) not in spellings:
        raise InputError(f"there is no {what} {excerpt(text)}. {suggest(text, names)}")
    return spellings.index(spelt)


def read_mix(text: str) -> Floats:
    """The weight of each pattern, from `stencil=2,ring`."""
    weights = np.full(len(PATTERNS), np.nan)
    for item in filter(str.strip, text.split(",")):
        name, is_weighed, weight = item.partition("=")
        at = place_among(name, PATTERNS, "pattern")
        if not np.isnan(weights[at]):
            raise InputError(f"{PATTERNS[at]} appears twice in {excerpt(text)}. Keep one.")
        if is_weighed and not re.fullmatch(r"\d{1,9}(\.\d*)?|\.\d+", weight.strip(), re.ASCII):
            raise InputError(f"the weight of {PATTERNS[at]} is {excerpt(weight)}. Give a number, as in stencil=2.")
        weights[at] = float(weight) if is_weighed else 1
    if not np.nansum(weights) > 0:
        raise InputError(f"{excerpt(text)} gives no pattern any weight. Write, for example, stencil=2,uniform=1.")
    return np.nan_to_num(weights)


def _named(workload: Workload, column: str, names: tuple[str, ...]) -> Ints:
    texts, codes = workload.texts(column)
    places = []
    for at, text in enumerate(texts):
        try:
            places.append(place_among(text, names, column) if text.strip() else -1)
        except InputError as error:
            raise InputError(f"job {workload.jobs['job_id'][int((codes == at).argmax())]}: {error}") from None
    return np.array(places)[codes]


def stated(workload: Workload) -> tuple[Floats, Ints, Ints]:
    """Each of the `COLUMNS`, with -1 where it says nothing."""
    fraction = workload.amounts(FRACTION)
    check_column(workload, FRACTION, fraction > 1, "from 0 to 1")
    is_given = FRACTION in workload.jobs.column_names and workload.jobs[FRACTION].to_numpy() >= 0
    return np.where(is_given, fraction, -1), _named(workload, PATTERN, PATTERNS), _named(workload, CLASS, COMM_CLASSES)


def traits(workload: Workload, seed: int, fraction: float, patterns: str, heavy: float) -> Traits:
    fractions, pattern, kind = stated(workload)
    edges = np.cumsum(read_mix(patterns))
    drawn = np.searchsorted(edges / edges[-1], job_draws(workload, seed, PATTERN), "right")
    return Traits(
        np.where(fractions < 0, fraction, fractions),
        np.where(pattern < 0, drawn, pattern),
        np.where(kind < 0, job_draws(workload, seed, CLASS) < heavy, kind == COMM_CLASSES.index("heavy")),
    )


def peers(pattern: str, rank: int, ranks: int) -> list[int]:
    """The ranks among which one rank divides its unit of a round. `traffic.add_pattern` does the same for all ranks."""
    if pattern in ("uniform", "many-to-many"):
        stride = 1 if pattern == "uniform" else math.isqrt(ranks)
        team = range(rank % stride, ranks, stride)
        return [team[(rank // stride + ahead) % len(team)] for ahead in range(1, len(team))]
    if pattern == "stencil":
        side = round(ranks ** (1 / 3))
        return [(rank + way * side**axis) % ranks for axis in range(3) for way in (1, -1)]
    return [(rank + (1 if pattern == "ring" else ranks // 2)) % ranks]
