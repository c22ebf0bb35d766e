"""What a folder keeps of the calibration, so that its advice can be given again."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim_engine import InputError
from sim_engine.units import WEEK
from sweeps.files import write_file
from sweeps.folder import TUNING
from sweeps.site import Site
from sweeps.tuning.calibration import CalibratedReplay, Match, Step

TUNING_VERSION = 1

_EDITED = ("prioritytype", "priorityflags", "schedulerparameters")
_MOST_SPANS = 60


@dataclass(frozen=True)
class TuningRecord:
    today: str  # the name of today's policy
    steps: list[Step]
    held_out: Match | None
    doubts: list[str]
    not_modelled: list[str]
    written: dict[str, str]  # the lines of slurm.conf that advice may have to edit
    course: list[list[float]]  # per span: its middle since the first submit, and recorded and replayed mean wait

    @classmethod
    def of(cls, calibration: CalibratedReplay, site: Site) -> "TuningRecord":
        written = site.slurm.written if site.slurm else {}
        return cls(
            calibration.policy[0],
            calibration.steps,
            calibration.held_out,
            calibration.doubts,
            list(site.slurm.not_modelled) if site.slurm else [],
            {key: written[key] for key in _EDITED if key in written},
            _course(calibration),
        )

    def content(self) -> dict[str, Any]:
        """The part of the advice that needs no search."""
        return {
            "reliable": not self.doubts,
            "doubts": self.doubts,
            "calibration": [{"step": name, "finding": text, **asdict(match)} for name, text, match in self.steps],
            "held_out_match": self.held_out and asdict(self.held_out),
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
            return cls(**content)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / TUNING} is damaged ({error}). Run the same 'schedlab tune' again.") from None


def _course(calibration: CalibratedReplay) -> list[list[float]]:
    if calibration.waits is None:
        return []
    known = calibration.waits[0] >= 0
    since = (calibration.workload.submit - calibration.workload.submit[0])[known]
    length = WEEK * math.ceil(since[-1] / WEEK / _MOST_SPANS) if since[-1] > 8 * WEEK else max(since[-1] / 12, 1)
    spans, group, counts = np.unique(since // length, return_inverse=True, return_counts=True)
    means = [np.bincount(group, waits[known]) / counts for waits in calibration.waits]
    return np.column_stack([(spans + 0.5) * length, *means]).tolist()
