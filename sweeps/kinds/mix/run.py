"""Running jobs together on the flit-level network. A seed draws the placements, the jobs' targets and the routes."""

from dataclasses import replace
from typing import Self

import sim_engine
from sim_engine import InputError
from sim_engine.base.documents import BadKeyError, at_key, below_key
from sim_engine.base.files import DataFile
from sim_engine.models.applications.results import MixResult
from sim_engine.programs.program import UserProgram
from sim_engine.programs.record import Record
from sweeps.kinds.mix.schema import MixStudy, mix_of
from sweeps.kinds.network.run import FlitPlan
from sweeps.stored.folder import JOBS, LINKS
from sweeps.study.checks import corners, sample_settings
from sweeps.study.plan import Origin, digest_of
from sweeps.study.schema import Settings

_MOST_REHEARSED = 20  # the most mixes that `check` expands
_OF_PROGRAMS = ("topology", "io_nodes", "scale", "flit_bytes", "cycle_ns", "max_flits", "jobs")


class MixPlan(FlitPlan):
    study: MixStudy
    tables = (JOBS, LINKS)

    def load(self, origin: Origin) -> Self:
        from sim_engine.models.applications.skeletons import loaded, pinned, program_of, use_program

        jobs, found, skeletons = {}, dict[str, DataFile](), dict[str, UserProgram]()
        for name, job in self.study.mix.jobs.items():
            own = f"mix.jobs.{name}"
            here = {key for key in dict(job) if {"mix", "mix.jobs", own, f"{own}.{key}"} & {*origin.overridden}}
            with below_key("mix", "jobs", name):
                jobs[name], files = pinned(job, origin.folder, here)
            found |= {file.digest: file for file in files}
        for name, job in jobs.items():
            if job.is_file and (reference := str(job.skeleton)) not in skeletons:
                file = program_of(job)
                skeletons[reference] = use_program(reference, UserProgram(file.path, file.source, Record(file.path)))
                with at_key("mix", "jobs", name, "skeleton"):
                    loaded(skeletons[reference])
        study = self.study.model_copy(update={"mix": self.study.mix.model_copy(update={"jobs": jobs})})
        plan = replace(self, study=study, files=tuple(found[digest] for digest in sorted(found)), skeletons=skeletons)
        return plan.with_space()

    def install(self) -> None:
        from sim_engine.models.applications.skeletons import loaded, use_program

        for reference, program in self.skeletons.items():
            loaded(use_program(reference, program))

    def check(self) -> None:
        """Also expand the jobs, which reveals deadlocks and mistakes in users' skeletons."""
        from sim_engine.models.applications.expansion import prepare

        super().check()
        study, cases = self.study, dict[str, tuple[Settings, Settings]]()
        changes: Settings
        for changes in (*study.baselines, *corners(study)):
            settings = study.candidate(None, changes)[0]
            programs = {key: value for key, value in settings.items() if key.split(".")[1] in _OF_PROGRAMS}
            cases.setdefault(digest_of(programs), (changes, settings))
        for changes, settings in list(cases.values())[:_MOST_REHEARSED]:
            try:
                prepare(mix_of(settings), study.seed)
            except BadKeyError as error:
                raise BadKeyError(("mix", *error.key), study.naming_case(error.problem, changes)) from None

    def check_metric(self, name: str) -> None:
        if "slowdown" in name and not all(settings["mix.alone"] for settings in sample_settings(self.study)):
            raise InputError(f"{name} needs each job's run alone. Drop mix.alone.")

    def warm_up(self) -> None:
        sim_engine.run_mix({"topology": "mesh:k=2,n=1", "jobs": "ping-pong"})

    def simulate(self, settings: Settings, number: int) -> MixResult:
        return sim_engine.run_mix(mix_of(settings), self.scenarios[number].seed)
