"""The keys of a study file, a module for each group of them."""

from sweeps.search.samplers import Search
from sweeps.search.space import MAX_TRIALS, Dimension
from sweeps.study.schema.study import STUDY_VERSION, Period, Settings, Study
from sweeps.study.schema.training import AgentEntry
from sweeps.study.schema.workloads import Periods, WorkloadStudy

__all__ = [
    "MAX_TRIALS",
    "STUDY_VERSION",
    "AgentEntry",
    "Dimension",
    "Period",
    "Periods",
    "Search",
    "Settings",
    "Study",
    "WorkloadStudy",
]
