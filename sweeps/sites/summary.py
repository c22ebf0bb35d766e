"""What was understood of a site, as the object that `schedlab site show --json` prints."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np

import policies
from policies.slurm.calendar import Calendar
from policies.slurm.folder import FACTS, NAMES, TIME
from sim_engine import Machine, Workload
from sim_engine.base.overrides import unprefixed
from sim_engine.machine.hostlist import fold_hosts
from sim_engine.workloads.holds import holds_in
from sweeps.sites.records import SLURM
from sweeps.sites.site import Site

SUMMARY_VERSION = 1

_SHORTEST_HOLD = 60  # seconds. Slurm itself may take a moment to make a job eligible.
_RULES = {
    "depends_on": "dependencies",
    "array_throttle": "array_throttles",
    "constraint": "constraints",
    "gpu_type": "gpu_types",
    "partitions": "several_partitions",
    "reservation": "reservations",
    "exclusive": "exclusive",
    "nice": "nice",
}


def summarize_site(site: Site) -> dict[str, Any]:
    """It names accounts, but no user."""
    records, log = site.require_slurm(), site.read()
    placed = site.model.place(log)
    workload, files = placed.from_start, records.files
    machine, doubts = workload.machine or Machine(), site.doubts(log)
    measured, settings = workload.foreground, policies.make(SLURM, site.settings).settings
    times = {"first_submit": log.submit[0], "last_submit": log.submit[-1], "start": placed.start}
    found = {name: [str(path) for path in paths] for name, paths in files.files.items()}
    return {
        "version": SUMMARY_VERSION,
        "workload": workload.name,
        "cluster": records.cluster(log),
        "slurm_version": files.fact("slurm_version"),
        "files": {"jobs.sacct": [str(files.jobs or site.log)], **found},
        "missing_files": [name for name in NAMES if name not in (*found, FACTS, TIME)] if site.folder else [],
        **{key: _date(log, time) for key, time in (times | {"dumped": files.stated_time(log)}).items()},
        "machine_size": workload.machine_size,
        "jobs_read": workload.jobs_read,
        "jobs_simulated": len(measured),
        "set_aside": dict(measured.set_aside),
        "nodes": {name: kind.model_dump(mode="json") for name, kind in machine.nodes.items()},
        "pools": machine.pools,
        "partitions": _with_jobs(machine.partitions, _counts(measured, "partition")),
        "qos": _with_jobs(machine.qos, _counts(measured, "qos")),
        "accounts": _accounts(machine, _counts(measured, "account")),
        "priority": unprefixed("order", settings) | machine.resource_priority,
        "backfill": unprefixed("backfill", settings),
        "stated_settings": list(site.settings),
        "preemption": machine.preemption.model_dump(mode="json"),
        **_periods(placed.calendar, log),
        "associations_with_past_usage": sum(len(account.usage) for account in machine.accounts.values()),
        "rules": _rules(measured),
        "doubts": doubts,
        "warnings": [text for text in workload.warnings if text not in doubts and not text.startswith("not modelled")],
        "omissions": [item._asdict() for item in placed.omissions],
    }


def _date(log: Workload, time: float | None) -> str | None:
    if time is None or log.local_epoch is None:
        return None
    return (datetime(1970, 1, 1) + timedelta(seconds=round(time + log.local_epoch))).isoformat()


def _counts(workload: Workload, column: str) -> dict[str, int]:
    names, codes = workload.texts(column)
    return {name: int(count) for name, count in zip(names, np.bincount(codes), strict=False) if name}


def _with_jobs(sections: dict[str, Any], jobs: dict[str, int]) -> dict[str, dict[str, Any]]:
    """The keys of a machine file that differ from their defaults, and the number of jobs."""
    return {
        name: {"jobs": jobs.get(name, 0), **section.model_dump(mode="json", exclude_defaults=True)}
        for name, section in sections.items()
    }


def _accounts(machine: Machine, jobs: dict[str, int]) -> dict[str, dict[str, Any]]:
    accounts = _with_jobs(machine.accounts, jobs)
    for name, keys in accounts.items():
        keys.pop("usage", None)
        keys |= {"users": len(keys.pop("users", ())), "shares": machine.accounts[name].shares}
        keys["users_with_limits"] = len(keys.pop("user_limits", ()))
    return accounts


def _periods(calendar: Calendar | None, log: Workload) -> dict[str, Any]:
    outages, bookings = (calendar.outages, calendar.bookings) if calendar else ([], {})
    jobs = np.bincount(calendar.rows + 1, minlength=len(bookings) + 1)[1:].tolist() if calendar else []
    return {
        "drains": [{"host": host, "start": _date(log, start), "duration": end - start} for host, start, end in outages],
        "reservations": [
            {
                "name": row.name,
                "hosts": fold_hosts(row.hosts or ()),
                "start": _date(log, row.start),
                "duration": row.end - row.start,
                "jobs": count,
            }
            for row, count in zip(bookings.values(), jobs, strict=True)
        ],
    }


def _rules(workload: Workload) -> dict[str, int]:
    """How many jobs each kind of request or hold applies to."""
    rules = {}
    for column, name in _RULES.items():
        counts = _counts(workload, column)
        wanted = [text for text in counts if ("," in text if column == "partitions" else text not in ("0", "false"))]
        rules[name] = sum(counts[text] for text in wanted)
    rules["holds"] = int(np.count_nonzero(holds_in(workload) > _SHORTEST_HOLD))
    return rules
