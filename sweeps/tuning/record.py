"""What a folder keeps of the calibration, so that its advice can be given again."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import policies
from policies.slurm.patching import NoDiffError, SiteFiles
from sim_engine import InputError, Workload
from sim_engine.base.atomic import write_file
from sim_engine.base.units import WEEK
from sweeps.sites.site import SLURM, Site
from sweeps.stored.folder import TUNING
from sweeps.tuning.calibration import CalibratedReplay, Step
from sweeps.tuning.match import GroupMatch, Match

TUNING_VERSION = 2

_EDITED = (
    *("prioritytype", "priorityflags", "schedulerparameters"),
    *("priorityweightassoc", "priorityweighttres", "priorityusageresetperiod"),
)
_MOST_SPANS = 60


@dataclass(frozen=True)
class TuningRecord:
    """It holds values of slurm.conf but none of its lines, whose comments may be private."""

    today: str  # the name of today's policy
    steps: list[Step]
    held_out: Match | None
    doubts: list[str]
    not_modelled: list[str]
    written: dict[str, str]  # the values of slurm.conf that advice may have to edit
    course: list[list[float]]  # per span: its middle since the first submit, and recorded and replayed mean wait
    groups: list[GroupMatch] = field(default_factory=list)
    is_slurm: bool = True  # whether anything shows that the site runs Slurm
    no_diff: str = ""  # why the site's slurm.conf cannot be edited; nothing if it can
    site_settings: dict[str, Any] | None = None  # those that slurm.conf gives; empty without one, None in version 1

    @classmethod
    def of(cls, calibration: CalibratedReplay, site: Site, log: Workload) -> "TuningRecord":
        slurm, written = site.slurm, site.slurm.written if site.slurm else {}
        return cls(
            calibration.policy[0],
            calibration.steps,
            calibration.held_out,
            [*(slurm.doubts(log) if slurm else ()), *calibration.doubts],
            list(slurm.not_modelled) if slurm else [],
            {key: written[key] for key in _EDITED if key in written},
            _course(calibration),
            calibration.groups,
            bool(slurm) or (site.policy_name.lower() == SLURM if site.policy_name else log.from_slurm),
            _why_no_diff(site),
            dict(policies.make(SLURM, slurm.settings).settings) if slurm and site.slurm_conf else {},
        )

    def content(self) -> dict[str, Any]:
        """The part of the advice that needs no search."""
        return {
            "reliable": not self.doubts,
            "doubts": self.doubts,
            "calibration": [{"step": name, "finding": text, **asdict(match)} for name, text, match in self.steps],
            "held_out_match": self.held_out and asdict(self.held_out),
            "group_matches": [
                {"name": name, "jobs": jobs, **asdict(whole), "held_out_match": asdict(later)}
                for name, jobs, whole, later in self.groups
            ],
            "not_modelled": self.not_modelled,
        }

    def write(self, folder: Path) -> None:
        write_file(folder / TUNING, json.dumps({"version": TUNING_VERSION, **asdict(self)}, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "TuningRecord":
        try:
            content: dict[str, Any] = json.loads((folder / TUNING).read_bytes())
            if (version := content.pop("version")) > TUNING_VERSION:
                raise InputError(f"{folder / TUNING} has version {version}, which a later schedlab wrote. Upgrade it.")
            content["steps"] = [Step(name, finding, Match(**match)) for name, finding, match in content["steps"]]
            content["held_out"] = content["held_out"] and Match(**content["held_out"])
            content["groups"] = [
                GroupMatch(name, jobs, Match(**whole), Match(**later))
                for name, jobs, whole, later in content.get("groups", ())
            ]
            content.setdefault("no_diff", "" if content["written"] else "the site's slurm.conf is not known")
            return cls(**content)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / TUNING} is damaged ({error}). Run the same 'schedlab tune' again.") from None


def _why_no_diff(site: Site) -> str:
    if not (site.slurm and site.slurm_conf):
        return "no --slurm-conf was given"
    try:
        SiteFiles(site.slurm_conf, site.slurm.written)
    except NoDiffError as error:
        return str(error)
    return ""


def _course(calibration: CalibratedReplay) -> list[list[float]]:
    if calibration.waits is None:
        return []
    known = calibration.waits[0] >= 0
    since = (calibration.workload.submit - calibration.workload.submit[0])[known]
    length = WEEK * math.ceil(since[-1] / WEEK / _MOST_SPANS) if since[-1] > 8 * WEEK else max(since[-1] / 12, 1)
    spans, group, counts = np.unique(since // length, return_inverse=True, return_counts=True)
    means = [np.bincount(group, waits[known]) / counts for waits in calibration.waits]
    return np.column_stack([(spans + 0.5) * length, *means]).tolist()
