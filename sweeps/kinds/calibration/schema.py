"""The keys of a calibration."""

from typing import Any, ClassVar

from sim_engine.base.documents import BadKeyError, below_key, validate
from sim_engine.base.overrides import prefixed, unprefixed
from sim_engine.models.applications.results import MIX_METRICS
from sim_engine.models.applications.settings import SYNTHETIC_KEYS
from sim_engine.models.calibration.settings import Calibration
from sweeps.kinds.model import ModelStudy
from sweeps.study.schema import Periods, Settings

SAME_FOR_ALL_TRIALS = ("timings", "mixes")
_OF_SEARCHES = ("search", "objectives", "constraints")  # a calibration has fixed values for these keys


class CalibrationStudy(ModelStudy):
    kind = "calibration"
    defaults: ClassVar = {
        "baselines": (),
        "objectives": ("mean_job_slowdown",),
        "search": {"sampler": "grid", "held_out": "all"},
    }
    variable_keys = tuple(
        f"calibration.{key}" for key in Calibration.model_fields if key not in (*SYNTHETIC_KEYS, *SAME_FOR_ALL_TRIALS)
    )
    metrics: ClassVar = {name: MIX_METRICS[name] for name in ("mean_job_slowdown", "max_job_slowdown")}
    headline = always_shown = tuple(metrics)
    period_names: ClassVar = {"train": "fitting", "held_out": "held-out"}
    period_noun = "mixes"
    has_front = False

    periods: Periods = Periods()
    calibration: Calibration
    """Makes it a [fit of the link-load model](../models/interference.md#calibration), without workloads."""

    @classmethod
    def top_keys(cls) -> list[str]:
        return [key for key in super().top_keys() if key not in _OF_SEARCHES]

    @classmethod
    def why_not(cls, key: str) -> str:
        return "it fits each point of 'space' in turn" if key in _OF_SEARCHES else "it replays no log"

    @property
    def has_held_out(self) -> bool:
        return self.periods.train < 1

    def own_settings(self) -> dict[str, Any]:
        return _flat(self.calibration)

    def resolved(self, settings: Settings) -> Settings:
        """Keys without effect take their defaults, so that equal runs have equal settings."""
        unread = self.unread(settings)
        return _flat(calibration_of({key: value for key, value in settings.items() if key not in unread}))

    def unread(self, settings: Settings) -> dict[str, str]:
        return prefixed("calibration", calibration_of(settings).unread)

    def check_keys(self) -> None:
        if keys := self.periods.model_dump(exclude_defaults=True).keys() - {"train"}:
            problem = "a calibration takes only 'train' here, the share of mixes to fit."
            raise BadKeyError(("periods", min(keys)), problem)
        if self.baselines:
            problem = "a fit is compared with no slowdown and with the unfitted model. Drop it."
            raise BadKeyError(("baselines",), problem)
        if why := self.calibration.unread.get("mixes"):
            raise BadKeyError(("calibration", "mixes"), f"{why} Drop it.")


def _flat(keys: Calibration) -> dict[str, Any]:
    """The number of mixes is left out, because the result of a mix does not depend on it."""
    return prefixed("calibration", keys.model_dump(mode="json", exclude={"mixes"}, exclude_none=True))


def calibration_of(settings: Settings) -> Calibration:
    with below_key("calibration"):
        return validate(Calibration, unprefixed("calibration", settings))
