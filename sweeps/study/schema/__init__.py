"""The keys of a study file, a module for each group of them."""

from sweeps.search.samplers import Search
from sweeps.study.schema.ensemble import EnsembleStudy
from sweeps.study.schema.study import STUDY_VERSION, Period, Settings, Study
from sweeps.study.schema.training import AgentEntry
from sweeps.study.schema.workloads import Periods, WorkloadStudy
