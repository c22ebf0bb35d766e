"""The keys of a study of job mixes."""

from typing import Any, ClassVar

from sim_engine.base.documents import BadKeyError, below_key
from sim_engine.base.overrides import assign, prefixed, unprefixed
from sim_engine.models.applications.results import MIX_METRICS
from sim_engine.models.applications.settings import SYNTHETIC_KEYS, Mix, MixJob, read_mix
from sim_engine.models.flits.results import LEARNING_METRICS
from sweeps.kinds.network.schema import FlitStudy
from sweeps.study.schema import Settings


class MixStudy(FlitStudy):
    kind = "mix"
    defaults: ClassVar = {"baselines": (), "objectives": ("mean_comm_time",)}
    why_no_other_keys = "its jobs are skeletons, which no scheduler starts"
    variable_keys = tuple(f"mix.{key}" for key in Mix.model_fields if key not in (*SYNTHETIC_KEYS, "jobs"))
    metrics = MIX_METRICS
    headline = tuple(name for name in MIX_METRICS if name not in LEARNING_METRICS)
    always_shown = ("mean_comm_time", "max_comm_slowdown", "max_job_slowdown")

    mix: Mix
    """Makes it a study of [jobs together on the flit-level network](../models/applications.md#studies-of-mixes),
    without workloads."""

    @property
    def program_files(self) -> list[str]:
        return list(dict.fromkeys(str(job.skeleton) for job in self.mix.jobs.values() if job.is_file))

    def allowed_keys(self, changes: Settings) -> tuple[str, ...]:
        """A job's parameters depend on its skeleton, which may change too. So they pass here, and `resolved` checks."""
        jobs = [f"mix.jobs.{name}" for name in self.mix.jobs]
        asked = [key for key in changes if key.rpartition(".")[0] in jobs and key == key.lower()]
        return *self.variable_keys, *asked, *(f"{job}.{key}" for job in jobs for key in MixJob.model_fields)

    def own_settings(self) -> dict[str, Any]:
        return _flat(self.mix)

    def resolved(self, settings: Settings) -> Settings:
        """Keys without effect take their defaults, so that equal runs have equal settings."""
        from sim_engine.models.applications.skeletons import file_keys, resolve_jobs

        unread = self.unread(settings)
        mix = mix_of({key: value for key, value in settings.items() if key not in unread})
        for name, job in mix.jobs.items():
            for key in file_keys(job):
                if "#" not in str(getattr(job, key)):
                    problem = "a study cannot vary files. Name one at the top; 'function' chooses among its skeletons."
                    raise BadKeyError(("mix", "jobs", name, key), problem)
        with below_key("mix"):
            entries = resolve_jobs(mix)
        given = {
            f"mix.jobs.{name}.{key}": entry.arguments[key]
            for name, entry in entries.items()
            for key in entry.job.parameters
        }
        return _flat(mix) | given

    def unread(self, settings: Settings) -> dict[str, str]:
        return prefixed("mix", mix_of(settings).unread)


def _flat(mix: Mix) -> dict[str, Any]:
    """`mix.jobs` lists the names of the jobs, because their order decides which is placed first."""
    keys = mix.model_dump(mode="json", exclude_none=True)
    jobs = keys.pop("jobs")
    flat = prefixed("mix", keys | {"jobs": list(jobs)})
    return flat | {key: value for name, job in jobs.items() for key, value in prefixed(f"mix.jobs.{name}", job).items()}


def mix_of(settings: Settings) -> Mix:
    own = unprefixed("mix", settings)
    keys: dict[str, Any] = {"jobs": {name: {} for name in own.pop("jobs")}}
    for key, value in own.items():
        assign(keys, key.split(".", 2), value)
    with below_key("mix"):
        return read_mix(keys)
