"""Running workloads through the Petri net."""

from functools import cached_property
from typing import NamedTuple, Self

import pyarrow as pa

from sim_engine import InputError, Workload
from sim_engine.base.documents import BadKeyError
from sim_engine.base.overrides import top_key
from sim_engine.models.petri.run import SYNTHETIC, PetriResult, PetriRun
from sim_engine.models.petri.settings import read_settings
from sweeps.kinds.workloads import with_workloads
from sweeps.stored.folder import JOBS
from sweeps.study.checks import sample_settings
from sweeps.study.plan import Origin
from sweeps.study.schema import Settings
from sweeps.study.workload_plan import WorkloadPlan

_EFFECT_NEEDED = {
    **dict.fromkeys(("energy_joules", "peak_watts"), "power"),
    **dict.fromkeys(("interruptions", "work_redone", "recovery_time"), "failures"),
    "checkpoint_overhead": "checkpoint",
}


class _NetRun(NamedTuple):
    metrics: dict[str, float]
    result: PetriResult
    segment: Workload


class PetriPlan(WorkloadPlan):
    tables = (JOBS,)

    def load(self, origin: Origin) -> Self:
        return with_workloads(self.with_space(), origin.folder)

    @cached_property
    def _sections_in_use(self) -> set[str]:
        return {top_key(key) for settings in sample_settings(self.study) for key in settings}

    def check(self) -> None:
        super().check()
        if names := [workload.name for workload in self.workloads if workload.machine]:
            problem = f"the net takes a count of nodes, but {names[0]} needs more of a machine."
            raise BadKeyError(("workloads",), problem)

    def check_metric(self, name: str) -> None:
        if name in _EFFECT_NEEDED and _EFFECT_NEEDED[name] not in self._sections_in_use:
            raise InputError(f"{name} needs {_EFFECT_NEEDED[name]}, and the study has no such key.")

    def depends_on_seed(self, settings: Settings) -> bool:
        return "failures" in map(top_key, settings) or bool(settings.get("petri.spread"))

    def warnings(self, workload: int) -> list[str]:
        return super().warnings(workload) + [note for name, note in SYNTHETIC.items() if name in self._sections_in_use]

    def simulate(self, settings: Settings, number: int) -> _NetRun:
        scenario, segment = self.scenarios[number], self.segment(number)
        net = read_settings({**settings, "seed": scenario.seed, "max_events": self.study.replay.max_events})
        is_first = scenario.start <= self.workloads[scenario.workload].submit[0]  # then it agrees with `schedlab petri`
        result = PetriRun(segment, net, "" if is_first else f"@{scenario.start!r}").to_the_end()
        return _NetRun(result.metrics, result, segment)

    def tables_of(self, run: _NetRun) -> dict[str, pa.Table]:
        """Sizes are those of the log, without replicas, so that jobs can be compared between nets."""
        jobs, logged = run.result.jobs.drop_columns("size"), run.segment.jobs.take(run.result.rows)
        for name in ("size", "user", "job_class"):
            jobs = jobs.append_column(name, logged[name]) if name in logged.column_names else jobs
        return {JOBS: jobs}
