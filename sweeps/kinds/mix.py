"""Jobs together on the flit-level network. A seed draws the placements, the jobs' targets and the routes."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from sim_engine import InputError, Workload
from sim_engine.base.documents import BadKeyError, below_key
from sim_engine.base.files import DataFile
from sim_engine.models.applications.results import MIX_METRICS, MixResult
from sim_engine.models.applications.settings import SYNTHETIC_KEYS, Mix, MixJob, read_mix
from sim_engine.models.flits.results import LEARNING_METRICS
from sweeps.kinds.kind import Settings
from sweeps.kinds.model import dotted
from sweeps.kinds.network import Seeded
from sweeps.stored.folder import JOBS, LINKS
from sweeps.study.checks import corners
from sweeps.study.plan import Plan, Scenario, digest_of
from sweeps.study.schema import Study

if TYPE_CHECKING:
    from sweeps.report.entries import Results
    from sweeps.report.page import Section

_MOST_REHEARSED = 20
_OF_PROGRAMS = ("topology", "io_nodes", "scale", "flit_bytes", "cycle_ns", "max_flits", "jobs")


class Mixes(Seeded):
    name = "mix"
    refused: ClassVar = dict.fromkeys(Seeded.refused, "its jobs are skeletons, which no scheduler starts")
    defaults: ClassVar = {"baselines": (), "objectives": ("mean_comm_time",)}
    keys = tuple(f"mix.{key}" for key in Mix.model_fields if key not in (*SYNTHETIC_KEYS, "jobs"))
    metrics = MIX_METRICS
    headline = tuple(name for name in MIX_METRICS if name not in LEARNING_METRICS)
    always_shown = ("mean_comm_time", "max_comm_slowdown", "max_job_slowdown")
    tables = (JOBS, LINKS)

    def pinned(
        self, study: Study, folder: os.PathLike[str], as_given: Collection[str]
    ) -> tuple[Study, tuple[DataFile, ...]]:
        from sim_engine.models.applications.skeletons import pinned

        jobs, found = {}, dict[str, DataFile]()
        for name, job in _section(study).jobs.items():
            own = f"mix.jobs.{name}"
            here = {key for key in dict(job) if {"mix", "mix.jobs", own, f"{own}.{key}"} & {*as_given}}
            with below_key("mix", "jobs", name):
                jobs[name], files = pinned(job, folder, here)
            found |= {file.digest: file for file in files}
        mix = _section(study).model_copy(update={"jobs": jobs})
        return study.model_copy(update={"mix": mix}), tuple(found[digest] for digest in sorted(found))

    def keys_in(self, study: Study, changes: Settings) -> tuple[str, ...]:
        """Any key of a job that there is, since its skeleton may be changed too. `resolved` checks those."""
        jobs = [f"mix.jobs.{name}" for name in _section(study).jobs]
        asked = [key for key in changes if key.rpartition(".")[0] in jobs and key == key.lower()]
        return *self.keys, *asked, *(f"{job}.{key}" for job in jobs for key in MixJob.model_fields)

    def own_settings(self, study: Study) -> dict[str, Any]:
        return _flat(_section(study))

    def resolved(self, settings: Settings) -> Settings:
        """Keys that it does not read take their defaults, so that they do not tell equal runs apart."""
        from sim_engine.models.applications.skeletons import file_keys
        from sim_engine.models.applications.survey import survey

        unread = self.unread(settings)
        mix = _read({key: value for key, value in settings.items() if key not in unread})
        for name, job in mix.jobs.items():
            for key in file_keys(job):
                if "#" not in str(getattr(job, key)):
                    problem = "a study cannot vary files. Name one at the top; 'function' chooses among its skeletons."
                    raise BadKeyError(("mix", "jobs", name, key), problem)
        with below_key("mix"):
            entries = survey(mix)
        given = {
            f"mix.jobs.{name}.{key}": entry.arguments[key]
            for name, entry in entries.items()
            for key in entry.job.parameters
        }
        return _flat(mix) | given

    def unread(self, settings: Settings) -> dict[str, str]:
        return dotted(self.name, _read(settings).unread)

    def check_metric(self, plan: Plan, name: str) -> None:
        if "slowdown" in name and not all(settings["mix.alone"] for _, settings in self._cases(plan.study)):
            raise InputError(f"{name} needs each job's run alone. Drop mix.alone.")

    def check_plan(self, plan: Plan) -> None:
        """Expanding the jobs shows deadlocks, and the mistakes in users' skeletons."""
        from sim_engine.models.applications.expansion import prepare

        super().check_plan(plan)
        cases: dict[str, tuple[Settings, Settings]] = {}
        for changes, settings in self._cases(plan.study):
            programs = {key: value for key, value in settings.items() if key.split(".")[1] in _OF_PROGRAMS}
            cases.setdefault(digest_of(programs), (changes, settings))
        for changes, settings in list(cases.values())[:_MOST_REHEARSED]:
            try:
                prepare(_read(settings), plan.study.seed)
            except BadKeyError as error:
                case = f" This is with {self.label(changes)}." * bool(changes)
                raise BadKeyError(("mix", *error.key), error.problem + case) from None

    def _cases(self, study: Study) -> list[tuple[Settings, Settings]]:
        return [(case, self.candidate(study, None, case)[0]) for case in (*study.baselines, *corners(study))]

    def warm_up(self, plan: Plan) -> None:
        _run(read_mix({"topology": "mesh:k=2,n=1", "jobs": "ping-pong"}), 0)

    def run(self, plan: Plan, settings: Settings, scenario: Scenario, window: Workload | None) -> MixResult:
        return _run(_read(settings), scenario.seed)

    def tables_of(self, run: MixResult) -> dict[str, pa.Table]:
        return {JOBS: run.jobs, LINKS: run.links}

    def subject(self, study: Study, workloads: list[str]) -> str:
        mix = _section(study)
        return f"{', '.join(mix.jobs)} in {'several networks' if 'mix.topology' in study.space else mix.topology}"

    def conditions(self, study: Study) -> dict[str, object]:
        own = {key: study.space.get(key) or value for key, value in self.own_settings(study).items()}
        jobs = {key: value for key, value in own.items() if key.startswith("mix.jobs.") and "placement" not in key}
        return {key: own.get(f"mix.{key}") for key in ("topology", "scale", "flit_bytes", "cycle_ns")} | {"jobs": jobs}

    def caveats(self, results: "Results") -> list[str]:
        from sweeps.report.mix_report import mix_notes

        return mix_notes(results) + super().caveats(results)

    def sections(self, results: "Results", user_names: bool) -> "list[Section]":
        from sweeps.report.mix_report import mix_sections

        return mix_sections(results)


def _section(study: Study) -> Mix:
    assert study.mix
    return study.mix


def _flat(mix: Mix) -> dict[str, Any]:
    """`jobs` keeps their order, which decides who is placed first."""
    keys = mix.model_dump(mode="json", exclude_none=True)
    jobs = keys.pop("jobs")
    flat = dotted("mix", keys | {"jobs": list(jobs)})
    return flat | {key: value for name, job in jobs.items() for key, value in dotted(f"mix.jobs.{name}", job).items()}


def _read(settings: Settings) -> Mix:
    keys: dict[str, Any] = {"jobs": {name: {} for name in settings["mix.jobs"]}}
    for key, value in settings.items():
        match key.split(".", 3):
            case [_, "jobs", name, own]:
                keys["jobs"][name][own] = value
            case [_, own] if own != "jobs":
                keys[own] = value
    with below_key("mix"):
        return read_mix(keys)


def _run(mix: Mix, seed: int) -> MixResult:
    from sim_engine.models.applications.run import run_mix

    return run_mix(mix, seed)


KIND = Mixes()
