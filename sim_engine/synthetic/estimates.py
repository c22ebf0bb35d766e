"""Made-up time limits of a chosen accuracy, for studies of how much users' estimates matter."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sim_engine.base.documents import Number, Section, lower_case
from sim_engine.workloads.columns import set_columns
from sim_engine.workloads.time_limits import NO_LIMIT, explained
from sim_engine.workloads.workload import Workload


class Estimates(Section):
    factor: Number = Field(ge=1, le=1e6)
    """The most by which a limit exceeds the run time, as a multiple; 1 gives exact limits. It may stand alone."""
    spread: Annotated[Literal["uniform", "none"], lower_case] = "uniform"
    """`uniform` draws each job's multiple from 1 to `factor`, and `none` gives every job `factor` itself."""

    shorthand = "factor"


def with_estimates(workload: Workload, rule: Estimates, random: np.random.Generator) -> Workload:
    """Each job runs for as long as it would have under its old limit, so every factor gives the same work."""
    runtime = workload.replayed_runtime
    multiple = 1 + (rule.factor - 1) * (random.random(len(workload)) if rule.spread == "uniform" else 1)
    limit = runtime * multiple
    columns = {"runtime": runtime, "limit": limit if (runtime % 1).any() else np.ceil(limit)}
    jobs = set_columns(workload.jobs, columns).drop_columns(list(workload.column_names & {"limit_unknown"}))
    warnings = tuple(warning for warning in workload.warnings if NO_LIMIT not in warning)
    return explained(replace(workload, jobs=jobs, warnings=warnings))
