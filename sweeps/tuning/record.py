"""What a folder keeps of the check and of the site, so that its advice can be given again."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import policies
from policies.slurm.patching import NoDiffError, SiteFiles
from sim_engine import InputError
from sim_engine.base.atomic import write_file
from sweeps.checking.match import HELD_OUT, WHOLE, Reading, misses
from sweeps.checking.record import CheckRecord, GroupMatch
from sweeps.checking.site import SiteCheck
from sweeps.sites.site import SLURM, Site
from sweeps.stored.folder import TUNING

TUNING_VERSION = 3

_EDITED = (
    *("prioritytype", "accountingstoragetres", "priorityflags", "schedulerparameters"),
    *("priorityweightassoc", "priorityweighttres", "priorityusageresetperiod"),
)


@dataclass(frozen=True, kw_only=True)
class TuningRecord(CheckRecord):
    """It holds values of slurm.conf but none of its lines, whose comments may be private."""

    written: dict[str, str]  # the values of slurm.conf that advice may have to edit
    is_slurm: bool = True  # whether anything shows that the site runs Slurm
    no_diff: str = ""  # why the site's slurm.conf cannot be edited; nothing if it can
    site_settings: dict[str, Any] | None = None  # those that slurm.conf gives; empty without one, None in version 1

    @classmethod
    def of(cls, check: SiteCheck, site: Site) -> "TuningRecord":
        slurm, written = site.slurm, site.slurm.written if site.slurm else {}
        return cls(
            **vars(check.record),
            written={key: written[key] for key in _EDITED if key in written},
            is_slurm=bool(slurm)
            or (site.policy_name.lower() == SLURM if site.policy_name else check.described.from_slurm),
            no_diff=_why_no_diff(site),
            site_settings=dict(policies.make(SLURM, site.settings).settings) if site.conf else {},
        )

    def write(self, folder: Path) -> None:
        write_file(folder / TUNING, json.dumps({"version": TUNING_VERSION, **asdict(self)}, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "TuningRecord":
        try:
            content: dict[str, Any] = json.loads((folder / TUNING).read_bytes())
            if (version := content.pop("version")) > TUNING_VERSION:
                raise InputError(f"{folder / TUNING} has version {version}, which a later schedlab wrote. Upgrade it.")
            content.setdefault("no_diff", "" if content["written"] else "the site's slurm.conf is not known")
            record = TypeAdapter(cls).validate_python(content)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            problem = str(error).partition("\n")[0]
            raise InputError(f"{folder / TUNING} is damaged ({problem}). Run the same 'schedlab tune' again.") from None
        return replace(record, groups=list(map(_judged_without_noise, record.groups))) if version < 3 else record


def _judged_without_noise(group: GroupMatch) -> GroupMatch:
    miss = next(misses([Reading(WHOLE, group.whole), Reading(HELD_OUT, group.held_out)]), None)
    return group._replace(off=miss.clause(group.name)) if miss else group


def _why_no_diff(site: Site) -> str:
    if not (site.slurm and site.conf):
        return "no --slurm-conf was given"
    try:
        SiteFiles(site.conf, site.slurm.written)
    except NoDiffError as error:
        return str(error)
    return ""
