"""Slurm's trackable resources (TRES), by the names that a machine file gives them."""

import re
from collections.abc import Mapping
from typing import Any

from policies.slurm.conf import Value
from policies.slurm.notes import SITE, Notes, Subject, shown
from sim_engine.base.units import prefix_factor
from sim_engine.machine.limits import JOB_LIMITS
from sim_engine.machine.resources import GRES, LICENSE, TYPED_GPUS

MEGABYTE = 1 << 20
IN_MEGABYTES = ("memory", "burst_buffer")

_BY_RESOURCE = ("pools", "billing", "resource_priority", "max_resources", "max_run_minutes", *JOB_LIMITS)
_FIXED = {"cpu": "cores", "mem": "memory", "node": "nodes", "gres/gpu": "gpus", "billing": "billing"}


def resource_named(tres: str) -> str | None:
    """The resource that a name such as `gres/gpu:a100` stands for, or None if the model has no such resource."""
    kind, _, name = tres.strip().partition("/")
    if fixed := _FIXED.get(tres.strip().lower()):
        return fixed
    if not name:
        return None
    if kind.lower() == "gres" and name.lower().startswith("gpu:"):
        return TYPED_GPUS + name[4:].lower()
    if kind.lower() == "gres" and ":" not in name:
        return GRES + name.lower()
    return {"license": LICENSE + name, "bb": "burst_buffer"}.get(kind.lower())


def tres_named(resource: str) -> str:
    """The opposite of `resource_named`."""
    for prefix, kind in ((TYPED_GPUS, "gres/gpu:"), (GRES, "gres/"), (LICENSE, "license/")):
        if resource.startswith(prefix):
            return kind + resource.removeprefix(prefix)
    return next((tres for tres, name in _FIXED.items() if name == resource), "bb/lua")


def amount_of(value: Value, resource: str) -> int:
    """Suffixes are powers of 1,024, and memory without one is in megabytes."""
    if not (match := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,6})?)([KMGTP]?)", value.text.upper())):
        value.refuse("an amount such as 4 or 500G. If it is cut short, run the command again with -P")
    return round(float(match[1]) * prefix_factor(match[2] or ("M" if resource in IN_MEGABYTES else "")))


def weights_in(listed: Value, notes: Notes, subject: Subject = SITE) -> dict[str, float]:
    """From a list such as `CPU=1,Mem=0.25G`, the weight of one unit of each resource. Memory's unit is the megabyte."""
    weights = {}
    for key, _, text in (item.strip().partition("=") for item in listed.text.split(",") if item.strip()):
        whole = listed._replace(text=f"{key}={text}")
        with notes.unless_readable(whole, subject):
            if not (
                match := re.fullmatch(r"((?:\d{1,12}(?:\.\d*)?|\.\d+)(?:E[-+]?\d)?)(?:([KMGTP])\w*)?", text.upper())
            ):
                whole.refuse("a weight")
            resource = resource_named(key)
            if resource and resource != "billing":
                units = prefix_factor(match[2] or "") / (MEGABYTE if resource in IN_MEGABYTES else 1)
                weights[resource] = float(match[1]) / max(units, 1)
            elif float(match[1]):
                notes.add(shown(whole), subject, "the model has no such resource")
    return weights


def respelt(keys: Mapping[str, Any], licences: Mapping[str, str], of_resources: bool = False) -> dict[str, Any]:
    """A machine's keys with each licence as `licences` spells its name in lower case, in which Slurm's TRES have it."""
    return {
        licences.get(key.lower(), key) if of_resources else key: (
            respelt(value, licences, key.endswith(_BY_RESOURCE)) if isinstance(value, dict) else value
        )
        for key, value in keys.items()
    }
