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
from sweeps.checking.site import PBS, SiteCheck
from sweeps.sites.site import SLURM, Site
from sweeps.stored.folder import TUNING
from sweeps.tuning.limits import BindingLimit

TUNING_VERSION = 4

_EDITED = (
    *("prioritytype", "accountingstoragetres", "priorityflags", "schedulerparameters"),
    *("priorityweightassoc", "priorityweighttres", "priorityusageresetperiod"),
)


@dataclass(frozen=True, kw_only=True)
class TuningRecord(CheckRecord):
    """It holds values of slurm.conf but none of its lines, whose comments may be private."""

    written: dict[str, str]  # the values of slurm.conf that advice may have to edit
    scheduler: str = SLURM  # or "pbs"; empty if nothing shows which the site runs
    cluster: str = ""  # its name in Slurm's database
    limits: list[BindingLimit] | None = None  # those for which jobs wait, if the search was to include them
    no_diff: str = ""  # why the site's slurm.conf cannot be edited; nothing if it can
    site_settings: dict[str, Any] | None = None  # those that slurm.conf gives; empty without one, None in version 1

    @classmethod
    def of(cls, check: SiteCheck, site: Site, limits: list[BindingLimit] | None = None) -> "TuningRecord":
        written = site.slurm.written if site.slurm else {}
        return cls(
            **vars(check.record),
            written={key: written[key] for key in _EDITED if key in written},
            scheduler=check.scheduler,
            cluster=site.records.cluster(check.described) if site.records else "",
            limits=limits,
            no_diff="the site runs PBS" if check.scheduler == PBS else _why_no_diff(site),
            site_settings=dict(policies.make(SLURM, site.settings).settings) if site.conf else {},
        )

    def about_the_search(self) -> dict[str, Any]:
        """The keys of `--json` that are known before the search."""
        limits = {} if self.limits is None else {"binding_limits": [limit._asdict() for limit in self.limits]}
        return {"scheduler": self.scheduler or None, **limits}

    def write(self, folder: Path) -> None:
        write_file(folder / TUNING, json.dumps({"version": TUNING_VERSION, **asdict(self)}, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "TuningRecord":
        try:
            content: dict[str, Any] = json.loads((folder / TUNING).read_bytes())
            if (version := content.pop("version")) > TUNING_VERSION:
                raise InputError(f"{folder / TUNING} has version {version}, which a later schedlab wrote. Upgrade it.")
            content.setdefault("no_diff", "" if content["written"] else "the site's slurm.conf is not known")
            content.setdefault("scheduler", SLURM if content.pop("is_slurm", True) else "")  # up to version 3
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
