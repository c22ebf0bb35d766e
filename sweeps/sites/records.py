"""Slurm's files as a replay uses them: the settings in force, and what the site recorded besides its jobs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import policies
from policies.slurm.calendar import Calendar, make_calendar
from policies.slurm.files import SlurmFiles, read_files
from policies.slurm.folder import CONF, EVENTS, RESERVATIONS, SDIAG, SINFO, SSHARE, SiteFolder
from policies.slurm.omissions import Omission
from policies.slurm.past_usage import Usage, read_usage, usage_before
from policies.slurm.periods import read_events, read_nodes_out, read_reservations
from policies.slurm.site import SlurmSite, site_of
from sim_engine import Workload

SLURM = "slurm"  # the preset

_SOME_JOBS = (
    "site.txt says that whoever dumped the folder could not see every job, so the replay runs on a machine that is too "
    "empty, and its waits say nothing of the site's. Dump the site as root, or as an operator of Slurm's database"
)


@dataclass(frozen=True)
class SiteRecords:
    """`own` has the files of the folder, and `files` has those in force, since the user may replace some."""

    own: SiteFolder
    files: SiteFolder

    @classmethod
    def of(cls, folder: SiteFolder | None, conf: Path | None, dumps: Iterable[Path]) -> Self | None:
        """None if none of Slurm's files are given."""
        files = (folder or SiteFolder()).replaced(conf, dumps)
        return cls(folder or SiteFolder(), files) if folder or files.files else None

    @cached_property
    def parsed(self) -> SlurmFiles:
        return parsed_files(self.files)

    @cached_property
    def slurm(self) -> SlurmSite:
        return site_of(self.parsed)

    @cached_property
    def as_recorded(self) -> SlurmSite:
        """The settings under which the records were made, as far as they are known."""
        files = replace(self.own, files={**self.files.files, **self.own.files})
        is_same = all(paths == self.files.files[name] for name, paths in self.own.files.items())
        return self.slurm if is_same else site_of(parsed_files(files))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The changes to the preset `slurm`."""
        seconds = self.files.test_time
        return {**self.slurm.settings, **({"backfill.test_time": seconds} if seconds else {})}

    def cluster(self, log: Workload) -> str:
        """The site's name in lower case; empty if nothing says."""
        logged = [name for name in log.texts("cluster")[0] if name]
        stated = self.as_recorded.written.get("clustername") or self.files.fact("cluster")
        return (stated or (logged[0] if len(logged) == 1 else "")).lower()

    def doubts(self, log: Workload) -> list[str]:
        """Why a replay of this log may not show the site, apart from the doubts that `slurm` has."""
        doubts = [_SOME_JOBS] if self.files.fact("all_jobs").lower() == "no" else []
        if self.files.files.keys() & {EVENTS, RESERVATIONS} and self.files.is_zone_unknown(log):
            doubts.append(
                "of the jobs and Slurm's other files, some have Unix times and some have dates, and nothing gives the "
                f"site's time zone, so drains and reservations may be hours off. Add the output of sdiag as {SDIAG}"
            )
        return doubts

    def calendar(self, log: Workload) -> Calendar | None:
        """None if no file says when nodes were out of general use."""
        files = self.files.files
        if not files.keys() & {EVENTS, RESERVATIONS, SINFO}:
            return None
        clock, cluster, time = self.files.clock(log), self.cluster(log), self.files.time(log)
        outages = [item for path in files.get(EVENTS, ()) for item in read_events(path, clock, cluster)]
        outages += [item for path in files.get(SINFO, ()) for item in read_nodes_out(path, time)]
        bookings = [item for path in files.get(RESERVATIONS, ()) for item in read_reservations(path, clock, cluster)]
        return make_calendar(outages, bookings, log, self.as_recorded.machine_for(None), clock, time)

    def usage(self, log: Workload) -> Usage:
        """The fair-share usage at the log's first submit."""
        if not ((path := self.files.file(SSHARE)) and (at_dump := read_usage(path, self.cluster(log)))):
            return {}
        half_life = policies.make(SLURM, self.as_recorded.settings).settings["order.half_life"]
        return usage_before(log, self.as_recorded.machine_for(log), at_dump, self.files.time(log), half_life)

    def omissions(self, log: Workload, calendar: Calendar | None) -> list[Omission]:
        """What is not modelled, with the number of jobs that it can touch. The largest number comes first."""
        of_periods = [
            Omission(text, min(jobs, len(log)))
            for text, jobs in (calendar.omissions.items() if calendar else ())
            if jobs
        ]
        return sorted([*self.slurm.omissions(log), *of_periods], key=lambda item: -item.jobs)


def parsed_files(files: SiteFolder) -> SlurmFiles:
    return read_files(files.file(CONF), files.dumps, None, files.jobs and files.jobs.parent)
