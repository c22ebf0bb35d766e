"""Fitting the link-load model. A simulation measures one mix of jobs, and the report fits what they have stored."""

import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from sim_engine import Workload
from sim_engine.base.documents import BadKeyError, at_key, below_key, validate
from sim_engine.base.files import DataFile, open_file, split_reference
from sim_engine.effects.settings import Effects
from sim_engine.models.applications.results import MIX_METRICS
from sim_engine.models.applications.settings import SYNTHETIC_KEYS
from sim_engine.models.calibration.settings import Calibration
from sim_engine.models.calibration.timings import read_timings
from sweeps.kinds.kind import Settings
from sweeps.kinds.model import NO_POLICY, Model, dotted
from sweeps.stored.folder import JOBS
from sweeps.study.checks import corners
from sweeps.study.plan import Period, Plan, Scenario
from sweeps.study.schema import Study

if TYPE_CHECKING:
    from sweeps.report.entries import Results
    from sweeps.report.page import Section

_FIXED = ("timings", "mixes")  # all trials meet the same mixes


class _Run(NamedTuple):
    metrics: dict[str, float]
    jobs: pa.Table


class Calibrations(Model):
    name = "calibration"
    refused: ClassVar = {
        **dict.fromkeys((*NO_POLICY, "workloads", "machine", "replay", *Effects.model_fields), "it replays no log"),
        **dict.fromkeys(("search", "objectives", "constraints"), "it fits each point of 'space' in turn"),
    }
    defaults: ClassVar = {
        "baselines": (),
        "objectives": ("mean_job_slowdown",),
        "search": {"sampler": "grid", "held_out": "all"},
    }
    keys = tuple(f"calibration.{key}" for key in Calibration.model_fields if key not in (*SYNTHETIC_KEYS, *_FIXED))
    metrics: ClassVar = {name: MIX_METRICS[name] for name in ("mean_job_slowdown", "max_job_slowdown")}
    headline = always_shown = tuple(metrics)
    searches = False
    period_names: ClassVar[Mapping[Period, str]] = {"train": "fitting", "held_out": "held-out"}
    period_noun = "mixes"

    def pinned(
        self, study: Study, folder: os.PathLike[str], as_given: Collection[str]
    ) -> tuple[Study, tuple[DataFile, ...]]:
        if not (name := (section := _section(study)).timings):
            return study, ()
        with at_key(self.name, "timings"):
            file = open_file(name, "" if {self.name, f"{self.name}.timings"} & {*as_given} else folder)
        section = section.model_copy(update={"timings": file.reference(name)})
        return study.model_copy(update={self.name: section}), (file,)

    def own_settings(self, study: Study) -> dict[str, Any]:
        return _flat(_section(study))

    def resolved(self, settings: Settings) -> Settings:
        """Keys that it does not read take their defaults, so that they do not tell equal runs apart."""
        unread = self.unread(settings)
        return _flat(read_calibration({key: value for key, value in settings.items() if key not in unread}))

    def unread(self, settings: Settings) -> dict[str, str]:
        return dotted(self.name, read_calibration(settings).unread)

    def check_study(self, study: Study) -> None:
        for key in sorted(study.periods.model_dump(exclude_defaults=True).keys() - {"train"}):
            raise BadKeyError(("periods", key), "a calibration takes only 'train' here, the share of mixes to fit.")
        if study.baselines:
            raise BadKeyError(
                ("baselines",), "a fit is compared with no slowdown and with the unfitted model. Drop it."
            )
        if why := _section(study).unread.get("mixes"):
            raise BadKeyError((self.name, "mixes"), f"{why} Drop it.")

    def check_plan(self, plan: Plan) -> None:
        cases = [self.changed(plan.study, params) for params in corners(plan.study)]
        self.check_all_read(cases)
        for keys in map(read_calibration, cases if _section(plan.study).timings else ()):
            _timed(keys)

    def scenarios(self, plan: Plan) -> tuple[Scenario, ...]:
        """The seed draws a mix, or is its place in the table."""
        study, keys = plan.study, _section(plan.study)
        if keys.timings:
            seeds = np.random.default_rng(study.seed).permutation(len(_timed(keys))).tolist()
        else:
            seeds = list(range(study.seed, study.seed + keys.mixes))
        if len(seeds) == 1 and study.periods.train < 1:
            raise BadKeyError(("periods", "train"), "there is one mix, so none can be held out. Set it to 1.")
        fitted = min(max(1, round(study.periods.train * len(seeds))), len(seeds) - (study.periods.train < 1))
        return tuple(Scenario(0, "train" if at < fitted else "held_out", 0, seed) for at, seed in enumerate(seeds))

    def warm_up(self, plan: Plan) -> None:
        if not _section(plan.study).timings:
            _measure(Calibration(topology="dragonfly:p=2,a=3,h=1", duration=100, tapers=(1,)), 0)

    def run(self, plan: Plan, settings: Settings, scenario: Scenario, window: Workload | None) -> _Run:
        keys = read_calibration(settings)
        jobs = _timed(keys)[scenario.seed] if keys.timings else _measure(keys, scenario.seed)
        slowdown = jobs["slowdown"].to_numpy()
        return _Run(dict(zip(self.metrics, (np.nanmean(slowdown), np.nanmax(slowdown)), strict=True)), jobs)

    def tables_of(self, run: _Run) -> dict[str, pa.Table]:
        return {JOBS: run.jobs}

    def keeps_tables(self, study: Study, is_held_out_pick: bool) -> bool:
        return True

    def subject(self, study: Study, workloads: list[str]) -> str:
        keys = _section(study)
        network = "several networks" if "calibration.topology" in study.space else keys.topology
        return f"the timings in {split_reference(keys.timings)[0]}" if keys.timings else f"the flit level of {network}"

    def split(self, study: Study) -> str:
        return f"The fit saw {study.periods.train:.0%} of the mixes."

    def conditions(self, study: Study) -> dict[str, object]:
        return _section(study).model_dump(include={"topology", "duration", "tapers", *_FIXED})

    def caveats(self, results: "Results") -> list[str]:
        from sweeps.report.calibration_report import caveats

        return ["The jobs are synthetic."] * (not _section(results.study).timings) + caveats(results)

    def findings(self, results: "Results") -> "list[Section]":
        from sweeps.report.calibration_report import findings

        return findings(results)

    def sections(self, results: "Results", user_names: bool) -> "list[Section]":
        from sweeps.report.calibration_report import calibration_sections

        return calibration_sections(results)


def _section(study: Study) -> Calibration:
    assert study.calibration
    return study.calibration


def _flat(keys: Calibration) -> dict[str, Any]:
    """Without the number of mixes, which changes none of them."""
    return dotted("calibration", keys.model_dump(mode="json", exclude={"mixes"}, exclude_none=True))


def read_calibration(settings: Settings) -> Calibration:
    with below_key("calibration"):
        return validate(Calibration, {key.partition(".")[2]: value for key, value in settings.items()})


def _timed(keys: Calibration) -> list[pa.Table]:
    with at_key("calibration", "timings"):
        mixes = open_file(keys.timings or "").parsed(read_timings, keys.shape.nodes)
    return [mixes[name] for name in sorted(mixes)]


def _measure(keys: Calibration, seed: int) -> pa.Table:
    from sim_engine.models.calibration.mixes import measure_mix

    return measure_mix(keys, seed)


KIND = Calibrations()
