"""Workloads through the Petri net of power and resilience."""

from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from sim_engine import InputError, Workload
from sim_engine.base.documents import BadKeyError, Section
from sim_engine.effects.settings import Effects
from sim_engine.models.petri.metrics import NET_METRICS
from sim_engine.models.petri.run import SYNTHETIC, PetriResult, PetriRun
from sim_engine.models.petri.settings import Methods, NetCheckpoint, NetFailures, NetPower, read_settings
from sweeps.kinds.kind import Settings
from sweeps.kinds.model import NO_POLICY, Model, dotted, keys_of
from sweeps.stored.folder import JOBS
from sweeps.study.checks import corners
from sweeps.study.plan import Plan, Scenario
from sweeps.study.schema import Study

_EFFECTS: dict[str, type[Section]] = {"power": NetPower, "failures": NetFailures, "checkpoint": NetCheckpoint}
_NEEDS = {
    **dict.fromkeys(("energy_joules", "peak_watts"), "power"),
    **dict.fromkeys(("interruptions", "work_redone", "recovery_time"), "failures"),
    "checkpoint_overhead": "checkpoint",
}


class _Run(NamedTuple):
    metrics: dict[str, float]
    result: PetriResult
    window: Workload


class PetriNets(Model):
    name = "petri"
    refused: ClassVar = {
        **dict.fromkeys(NO_POLICY, "the net serves jobs first come, first served"),
        **{name: "the net has no such effect" for name in Effects.model_fields if name not in _EFFECTS},
    }
    defaults: ClassVar = {"baselines": ()}
    keys = (*_EFFECTS, *(key for item in (_EFFECTS | {"petri": Methods}).items() for key in keys_of(*item)))
    metrics = NET_METRICS
    headline = tuple(NET_METRICS)

    def recorded(self, study: dict[str, Any]) -> dict[str, Any]:
        return super().recorded(study) | {
            name: {key: value for key, value in study[name].items() if key in kind.model_fields}
            for name, kind in _EFFECTS.items()
            if study.get(name)
        }

    def own_settings(self, study: Study) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name in (*_EFFECTS, self.name):
            if section := getattr(study, name):
                settings |= dotted(name, section.model_dump(exclude_defaults=True)) or {name: True}
        return settings

    def resolved(self, settings: Settings) -> Settings:
        net, found = read_settings(settings), dict[str, Any]()
        for name in _EFFECTS:
            if section := getattr(net, name):
                found |= dotted(name, section.model_dump(exclude_none=True))
        return found | dotted(self.name, net.petri.model_dump(exclude_defaults=True))  # most apply to one method only

    def check_study(self, study: Study) -> None:
        for name, kind in _EFFECTS.items():
            for key in sorted(section.model_fields_set if (section := getattr(study, name)) else ()):
                if key not in kind.model_fields:
                    problem = f"the net takes only {', '.join(kind.model_fields)} here. Drop it, or drop 'petri'."
                    raise BadKeyError((name, key), problem)
        foreign: list[tuple[str | int, ...]] = [("replay", "overrun")] * bool(study.replay.overrun)
        foreign += [("machine", key) for key in study.machine.model_dump(exclude_defaults=True) if key != "size"]
        for place, entry in enumerate(study.workloads):
            foreign += [("workloads", place, key) for key in ("workflow", "add") if getattr(entry, key)]
        for where in foreign:
            problem = (
                "the net runs independent jobs, each up to its limit, on a count of nodes. Drop it, or drop 'petri'."
            )
            raise BadKeyError(where, problem)

    def check_metric(self, plan: Plan, name: str) -> None:
        if name in _NEEDS and _NEEDS[name] not in _in_use(plan.study):
            raise InputError(f"{name} needs {_NEEDS[name]}, and the study has no such key.")

    def check_plan(self, plan: Plan) -> None:
        for workload in filter(lambda workload: workload.machine, plan.workloads):
            raise BadKeyError(
                ("workloads",), f"the net takes a count of nodes, but {workload.name} needs more of a machine."
            )

    def draws(self, study: Study, settings: Settings) -> bool:
        return any(key.partition(".")[0] == "failures" for key in settings) or bool(settings.get("petri.spread"))

    def notes(self, plan: Plan, workload: int) -> list[str]:
        return [note for name, note in SYNTHETIC.items() if name in _in_use(plan.study)]

    def subject(self, study: Study, workloads: list[str]) -> str:
        return f"{', '.join(workloads)} in the Petri net"

    def run(self, plan: Plan, settings: Settings, scenario: Scenario, window: Workload | None) -> _Run:
        assert window is not None
        net = read_settings({**settings, "seed": scenario.seed, "max_events": plan.study.replay.max_events})
        is_first = scenario.start <= plan.workloads[scenario.workload].submit[0]  # it agrees with `schedlab petri`
        result = PetriRun(window, net, "" if is_first else f"@{scenario.start!r}").to_the_end()
        return _Run(result.metrics, result, window)

    def tables_of(self, run: _Run) -> dict[str, pa.Table]:
        """Sizes are the log's, without replicas, so that jobs compare between nets."""
        jobs, logged = run.result.jobs.drop_columns("size"), run.window.jobs.take(run.result.rows)
        for name in ("size", "user", "job_class"):
            jobs = jobs.append_column(name, logged[name]) if name in logged.column_names else jobs
        return {JOBS: jobs}


def _in_use(study: Study) -> set[str]:
    """The sections that some trial or baseline has."""
    cases = [*((None, params) for params in corners(study)), *((entry, {}) for entry in study.baselines)]
    return {key.partition(".")[0] for case in cases for key in KIND.candidate(study, *case)[0]}


KIND = PetriNets()
